//! What a run leaves in `concord.runs`, `.results`, `.differences` and `.overview`.

use super::receivers::Receiver;
use super::{ORDERS, shop_and_dw};
use crate::support::assert_contains;

const FAULTS: &str = "DELETE FROM orders WHERE id = 3; UPDATE orders SET amount = 1 WHERE id = 7";

#[tokio::test]
async fn a_content_check_and_a_diff_keep_their_cells() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    dw.execute(FAULTS).await;
    concord
        .execute(
            "CREATE MONITOR m SCHEDULE '1 day'
               CHECK shallow AS (RECONCILE shop.orders WITH dw.orders (min_rows = 10)),
               CHECK deep AS (SELECT * FROM reconcile_diff('shop.orders', 'dw.orders'));
             RUN MONITOR m",
        )
        .await;
    let results = "SELECT check_name, status, differences FROM concord.results ORDER BY result_id";
    assert_eq!(
        concord.lines(results).await,
        ["schema|pass|0", "row_count|fail|1", "content|fail|2", "deep|fail|2"]
    );
    let differences = "SELECT check_name, kind, row_key, column_name, source_value, target_value
                       FROM concord.differences WHERE run_id = 1 ORDER BY 1, 2";
    assert_eq!(
        concord.lines(differences).await,
        [
            r#"content|changed|{"id":7}|amount|8.75|1.00"#,
            r#"content|missing|{"id":3}|NULL|NULL|NULL"#,
            r#"deep|changed|{"id":7}|amount|8.75|1.00"#,
            r#"deep|missing|{"id":3}|NULL|NULL|NULL"#,
        ]
    );
    let content = concord.row("SELECT * FROM concord.results WHERE check_name = 'content'").await;
    assert_eq!((content.int("source_rows"), content.int("target_rows")), (100, 99));
    assert_contains(&content["options"], &["min_rows"]);
    assert_eq!(content["snapshots"].lines().count(), 2);
    assert_eq!(&content["version"], env!("CARGO_PKG_VERSION"));
    let run = concord.row("SELECT * FROM concord.runs").await;
    assert_eq!((run.int("differences"), run.int("source_rows")), (2, 100));
    assert_eq!(&run["tables"], "shop.orders → dw.orders");
}

#[tokio::test]
async fn differences_beyond_the_limit_are_counted_and_marked() {
    let (shop, _dw, concord) = shop_and_dw("CREATE TABLE t (id int PRIMARY KEY)").await;
    concord
        .execute(
            "CREATE MONITOR m SCHEDULE '1 day'
               CHECK keys AS (SELECT * FROM reconcile_content('shop.t', 'dw.t')),
               CHECK cells AS (SELECT * FROM reconcile_diff('shop.t', 'dw.t'))",
        )
        .await;
    for ids in ["generate_series(1, 10000)", "10001"] {
        shop.execute(&format!("INSERT INTO t SELECT {ids}")).await;
        concord.execute("RUN MONITOR m").await;
    }
    let kept = "SELECT r.differences, r.more_differences, count(DISTINCT d.row_key)
                FROM concord.results r JOIN concord.differences d USING (result_id)
                GROUP BY r.result_id, 1, 2 ORDER BY 1";
    let (all, cut) = ("10000|false|10000", "10001|true|10000");
    assert_eq!(concord.lines(kept).await, [all, all, cut, cut]);
}

#[tokio::test]
async fn a_diff_that_max_diffs_cut_is_marked_and_never_passes() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    dw.execute(FAULTS).await;
    let diff = |most| {
        format!("SELECT * FROM reconcile_diff('shop.orders', 'dw.orders', max_diffs => {most})")
    };
    let (one, two) = (diff(1), diff(2));
    concord
        .execute(&format!(
            "CREATE MONITOR m SCHEDULE '1 day' CHECK whole AS ({two}), CHECK cut AS ({one}),
               CHECK build_filtered AS ({one} WHERE kind = 'extra'),
               CHECK asserted AS (SELECT recon_assert(count(*) = 0, 'none') FROM ({one}) d WHERE kind = 'extra'),
               CHECK shouted AS (SELECT 'fail' AS \"STATUS\");
             RUN MONITOR m"
        ))
        .await;
    let results = "SELECT status, more_differences FROM concord.results ORDER BY result_id";
    assert_eq!(
        concord.lines(results).await,
        ["fail|false", "fail|true", "error|true", "error|true", "fail|false"]
    );
    assert_contains(&concord.error(&diff(0)).await.message, &["max_diffs", "from 1"]);
}

#[tokio::test]
async fn masked_and_hashed_values_reach_no_history_and_no_alert() {
    let ((_shop, dw, concord), receiver) = (shop_and_dw(ORDERS).await, Receiver::start().await);
    dw.execute("UPDATE orders SET customer = 'customer 7 private' WHERE id = 7").await;
    concord.add_url("sealed", &dw.url, "egress = 'hashes'").await;
    concord
        .execute(&format!(
            "CREATE MONITOR m SCHEDULE '1 day'
               CHECK masked AS (SELECT * FROM reconcile_diff('shop.orders', 'dw.orders',
                                                             mask_columns => 'customer')),
               CHECK hashed AS (SELECT * FROM reconcile_content('shop.orders', 'sealed.orders'));
             CREATE CHANNEL c FROM '{}'; CREATE ALERT a ON m NOTIFY c; RUN MONITOR m",
            receiver.url
        ))
        .await;
    assert_eq!(concord.lines("SELECT differences FROM concord.results").await, ["1", "1"]);
    assert_eq!(
        concord
            .lines("SELECT monitor_check, source_value, target_value FROM concord.differences")
            .await,
        ["masked|***|***"]
    );
    let body = &receiver.requests()[0].body;
    assert!(body.contains("***") && !body.contains("customer 7"), "{body}");
}

#[tokio::test]
async fn the_overview_counts_tables() {
    let tables = ["same", "other", "disabled"].map(|name| ORDERS.replace("orders", name));
    let (_shop, dw, concord) = shop_and_dw(&tables.concat()).await;
    dw.execute(&FAULTS.replace("orders", "other")).await;
    concord
        .execute(
            "CREATE PAIR p FROM shop.disabled TO dw.disabled; ALTER PAIR p DISABLE;
             CREATE MONITOR m SCHEDULE '1 day' AS
               SELECT * FROM reconcile_all('shop.public', 'dw.public');
             RUN MONITOR m",
        )
        .await;
    let overview =
        "SELECT total, consistent, inconsistent, errors, unreconciled FROM concord.overview";
    assert_eq!(concord.lines(overview).await, ["3|1|1|0|1"]);
    assert_eq!(concord.lines("SELECT count(*) FROM concord.differences").await, ["2"]);
}

#[tokio::test]
async fn an_assertion_is_a_check() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    let query = "SELECT recon_assert(count(*) = 100, 'orders are missing') FROM dw.orders";
    concord.execute(&format!("CREATE MONITOR m SCHEDULE '1 day' AS {query}")).await;
    assert_eq!(&concord.row("RUN MONITOR m").await["status"], "pass");
    dw.execute(FAULTS).await;
    let result = concord.row("RUN MONITOR m").await;
    assert_eq!(&result["status"], "fail");
    assert_contains(&result["summary"], &["orders are missing"]);
}
