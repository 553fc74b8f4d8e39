-- The shop of the guides: a hundred orders on each of three days.
CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE orders (
  id bigserial PRIMARY KEY, customer int NOT NULL REFERENCES customers,
  total numeric(9,2) NOT NULL, order_date date NOT NULL);
INSERT INTO customers VALUES (1, 'Ada'), (2, 'Grace');
INSERT INTO orders (customer, total, order_date)
SELECT n % 2 + 1, 100 + n * 1.25, date '2026-03-01' + n / 100 FROM generate_series(0, 299) n;
