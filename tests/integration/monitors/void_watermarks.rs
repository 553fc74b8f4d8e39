//! A watermark holds only for the sides, filters and rules that it was reached with.

use super::windows::{monitor, run, run_briefly};
use super::{ORDERS, shop_and_dw};
use crate::support::{Concord, Database, Kind, assert_contains};

const BY_ID: &str =
    "SELECT * FROM reconcile_content('shop.orders', 'dw.orders', window_column => 'id')";
const VOID: &str = "the watermark is void";

async fn replace_dw(concord: &Concord, url: &str) {
    concord.execute(&format!("CREATE OR REPLACE SOURCE dw FROM '{url}'")).await;
}

#[tokio::test]
async fn another_database_behind_a_source_voids_the_watermark() {
    for kind in [Kind::Postgres, Kind::Mysql, Kind::Sqlite] {
        let table = "CREATE TABLE orders (id int PRIMARY KEY)";
        let filled = format!("{table}; INSERT INTO orders VALUES (1), (2), (3)");
        let shop = Database::with(kind, &filled).await;
        let dw = Database::with(kind, &filled).await;
        let empty = Database::with(kind, table).await;
        let concord = Concord::over(&[("shop", &shop), ("dw", &dw)]).await;
        monitor(&concord, BY_ID).await;
        assert_eq!(run_briefly(&concord).await, "pass|NULL|3|3");

        replace_dw(&concord, &empty.url).await;
        let result = run(&concord).await;
        assert_eq!((&result["status"], result.counts()), ("fail", (3, 0, 0)), "{kind:?}");
        assert_contains(&result["notes"], &[VOID, "starts again from the beginning"]);
        assert!(concord.rows("SELECT * FROM concord.watermarks").await.is_empty());
        assert_eq!(run_briefly(&concord).await, "fail|NULL|3|3");
    }
}

#[tokio::test]
async fn another_schema_on_the_search_path_voids_the_watermark() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    dw.execute("CREATE SCHEMA next; CREATE TABLE next.orders (LIKE orders)").await;
    monitor(&concord, "SELECT * FROM reconcile_all('shop.public', 'dw', window_column => 'id')")
        .await;
    let statuses = async || -> Vec<String> {
        let results = concord.rows("RUN MONITOR m").await;
        results.iter().map(|row| row["status"].into()).collect()
    };
    assert_eq!(statuses().await, ["pass"; 3]);
    replace_dw(&concord, &format!("{}?search_path=next", dw.url)).await;
    assert_eq!(statuses().await, ["pass", "fail", "fail"]);
}

#[tokio::test]
async fn another_login_or_limit_keeps_the_watermark() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    monitor(&concord, BY_ID).await;
    assert_eq!(run_briefly(&concord).await, "pass|NULL|100|100");
    let user = &dw.name;
    dw.execute(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD 'pw'; GRANT SELECT ON orders TO {user}"
    ))
    .await;
    let mut url = url::Url::parse(&dw.url).unwrap();
    url.set_username(user).and(url.set_password(Some("pw"))).unwrap();
    let source = format!("dw FROM '{url}?connect_timeout=20' WITH (max_connections = 2)");
    concord.execute(&format!("CREATE OR REPLACE SOURCE {source}")).await;
    assert_eq!(run_briefly(&concord).await, "pass|100|100|0");
    dw.execute(&format!("DROP OWNED BY {user}; DROP ROLE {user}")).await;
}

#[tokio::test]
async fn another_filter_or_rule_in_a_pair_voids_the_watermark() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    dw.execute("UPDATE orders SET amount = amount + 1 WHERE id = 5").await;
    for (option, value) in
        [("filter", "'id <> 5'"), ("ignore_columns", "'amount'"), ("tolerance", "'amount = 1'")]
    {
        let options = format!("window_column = 'id', {option} = {value}");
        let pair = format!("PAIR p FROM shop.orders TO dw.orders WITH ({options})");
        concord.execute(&format!("CREATE OR REPLACE {pair}")).await;
        monitor(&concord, "SELECT * FROM reconcile_content(pair => 'p')").await;
        assert_eq!(&run(&concord).await["status"], "pass", "{option}");
        concord.execute("ALTER PAIR p SET (timeout = '1 hour', description = 'slow')").await;
        assert_eq!(run_briefly(&concord).await, "pass|100|100|0", "{option}");
        concord.execute(&format!("ALTER PAIR p RESET ({option})")).await;
        assert_eq!(run_briefly(&concord).await, "fail|NULL|100|100", "{option}");
    }
}

#[tokio::test]
async fn another_text_of_a_view_beneath_a_side_voids_the_watermark() {
    let (shop, _dw, concord) = shop_and_dw(ORDERS).await;
    shop.execute("INSERT INTO orders (id) VALUES (0)").await;
    let views = "CREATE VIEW chosen AS SELECT * FROM shop.orders WHERE id > 0;
                 CREATE VIEW side AS SELECT * FROM chosen";
    concord.execute(views).await;
    monitor(&concord, &BY_ID.replace("shop.orders", "side")).await;
    assert_eq!(run_briefly(&concord).await, "pass|NULL|100|100");
    assert_eq!(run_briefly(&concord).await, "pass|100|100|0");
    concord.execute("CREATE OR REPLACE VIEW chosen AS SELECT * FROM shop.orders").await;
    assert_eq!(run_briefly(&concord).await, "fail|NULL|100|101");
}

#[tokio::test]
async fn two_calls_and_a_time_template_keep_their_watermark() {
    let (_shop, _dw, concord) = shop_and_dw(ORDERS).await;
    let call = |filter| BY_ID.replace("'id')", &format!("'id', filter => '{filter}')"));
    let calls = [call("id % 2 = 0"), call("customer <> ''${yyyyMMddHHmmssSSS}''")];
    monitor(&concord, &calls.join(" UNION ALL ")).await;
    concord.execute("RUN MONITOR m; RUN MONITOR m").await;
    let second = "SELECT status, source_rows FROM concord.results WHERE run_id = 2";
    assert_eq!(concord.lines(second).await, ["pass|0"; 2]);
}
