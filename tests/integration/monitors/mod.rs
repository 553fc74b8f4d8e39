//! Monitors, windows and alerts, against real databases, Mailpit and a local webhook receiver.

mod channels;
mod examples;
mod guardrails;
mod history;
pub mod receivers;
mod recoveries;
mod serving;
mod statements;
mod void_watermarks;
mod windows;

use crate::support::{Concord, Database, Kind};

const ORDERS: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, customer text, amount numeric(10, 2));
    INSERT INTO orders SELECT n, 'customer ' || n, n * 1.25 FROM generate_series(1, 100) n;";

/// Two PostgreSQL databases in which `sql` has been run, as the sources `shop` and `dw`.
async fn shop_and_dw(sql: &str) -> (Database, Database, Concord) {
    let (shop, dw) =
        tokio::join!(Database::with(Kind::Postgres, sql), Database::with(Kind::Postgres, sql));
    let concord = Concord::over(&[("shop", &shop), ("dw", &dw)]).await;
    (shop, dw, concord)
}
