CREATE SOURCE shop FROM 'sqlite://shop.db' WITH (max_connections = 2, time_zone = 'UTC');
CREATE SOURCE warehouse FROM 'sqlite://warehouse.db';
CREATE USER ana PASSWORD 'correct horse' ROLE admin;
CREATE USER rob PASSWORD 'battery staple';
CREATE VIEW cheap AS SELECT * FROM shop.products WHERE price < 10;
CREATE PAIR orders FROM shop.orders TO warehouse.orders WITH (key = ['id'], description = 'Café ☕');
CREATE PAIR customers FROM shop.customers TO warehouse.customers;
ALTER PAIR customers DISABLE;

CREATE MONITOR nightly SCHEDULE '0 2 * * *'
  WITH (time_zone = 'Europe/Paris', keep_differences = 5, retention = '36500 days')
  CHECK cells AS (SELECT * FROM reconcile_diff(pair => 'orders')),
  CHECK new_products AS (SELECT * FROM reconcile_content('shop.products', 'shop.products', window_column => 'id'));
ALTER MONITOR nightly STOP;
CREATE CHANNEL hook FROM '${env:HOOK_URL}' WITH (kind = 'webhook', secret = '${env:HOOK_SECRET}');
CREATE ALERT drift ON nightly WHEN status <> 'pass' NOTIFY hook WITH (max_alerts = 2, per = '1 hour');
RUN MONITOR nightly;
ALTER ALERT drift DISABLE;

CREATE MONITOR masked SCHEDULE '0 3 * * *' WITH (retention = '36500 days')
  CHECK new_customers AS (SELECT * FROM reconcile_content('shop.customers', 'shop.customers',
                                                          window_column => 'id', mask_columns => 'id'));
ALTER MONITOR masked STOP;
RUN MONITOR masked;
