//! Reconciling two tables, as a user sees it through SQL.

mod audit;
mod bad_input;
mod by_hand;
mod cases;
mod connections;
mod drilldown;
mod hashes;
mod keys;
mod privacy;
mod properties;
mod random_tables;
mod sides;
mod values_sent;

use crate::support::{Database, Kind};

pub const STRATEGIES: [&str; 2] = ["pushdown", "stream"];

/// What [`orders`] gives as `missing`, `extra` and `changed`.
pub const PLANTED: (i64, i64, i64) = (2, 1, 3);

pub const ORDERS_ON_POSTGRES: &str = "CREATE TABLE orders (id int PRIMARY KEY,
      code varchar(20) NOT NULL UNIQUE, secret varchar(60), amount decimal(12,2));
    INSERT INTO orders SELECT n, concat('K-', n), concat('private ', n), 7770000 + n + 0.25
      FROM generate_series(1, 2000) n;
    ANALYZE orders";

/// A table `orders` of 2,000 rows on PostgreSQL, and a copy on MariaDB in which 17 and 1200 are
/// missing, 2500 is extra, and 5, 640 and 1999 are changed. Each `secret` starts with `private`.
pub async fn orders() -> (Database, Database) {
    let table = "CREATE TABLE orders (id int PRIMARY KEY, code varchar(20) NOT NULL UNIQUE, \
                 secret varchar(60), amount decimal(12,2))";
    let row = "n, concat('K-', n), concat('private ', n), 7770000 + n + 0.25";
    let copy = format!(
        "{table}; INSERT INTO orders SELECT {row} FROM (SELECT seq AS n FROM seq_1_to_2500) numbers
           WHERE n = 2500 OR n <= 2000 AND n NOT IN (17, 1200);
         UPDATE orders SET secret = 'private and changed' WHERE id = 5;
         UPDATE orders SET amount = amount + 0.01 WHERE id = 640;
         UPDATE orders SET secret = NULL WHERE id = 1999"
    );
    tokio::join!(
        Database::with(Kind::Postgres, ORDERS_ON_POSTGRES),
        Database::with(Kind::Mysql, &copy)
    )
}

/// A filter that keeps a query on that engine busy for ten minutes.
pub fn endless_filter(kind: Kind) -> &'static str {
    if kind == Kind::Postgres { "pg_sleep(600) IS NOT NULL" } else { "sleep(600) = 0" }
}

pub async fn is_sleeping(database: &Database) -> bool {
    database.running_queries().await.iter().any(|query| query.contains("sleep(600)"))
}
