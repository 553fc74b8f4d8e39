//! What a saved pair does to the monitors that it applies to, and to their alerts.

use std::sync::Arc;

use serde_json::json;

use super::receivers::{Mailbox, Receiver};
use super::{ORDERS, shop_and_dw};
use crate::support::{Concord, Database, Kind, assert_contains};

const FIRST_HALF: &str =
    "CREATE PAIR half FROM shop.orders TO dw.orders WITH (filter = 'id <= 50')";

/// A monitor `m` of the two whole databases, which alerts the receiver.
async fn watch_everything(concord: &Concord, receiver: &Receiver) {
    let sql = format!(
        "CREATE MONITOR m SCHEDULE '1 day' AS SELECT * FROM reconcile_all('shop', 'dw');
         CREATE CHANNEL hook FROM '{}';
         CREATE ALERT a ON m NOTIFY hook",
        receiver.url
    );
    concord.execute(&sql).await;
}

async fn notices(concord: &Concord, sql: &str) -> Vec<String> {
    let run = Arc::new(concord.session.new_run());
    concord.run(sql, run.clone()).await.unwrap();
    run.take_notices()
}

#[tokio::test]
async fn a_filter_that_leaves_out_the_failed_rows_is_no_recovery() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    let receiver = Receiver::start().await;
    watch_everything(&concord, &receiver).await;
    dw.execute("UPDATE orders SET amount = 0 WHERE id IN (10, 90)").await;
    concord.execute(&format!("RUN MONITOR m; {FIRST_HALF}; RUN MONITOR m")).await;
    dw.execute("UPDATE orders SET amount = id * 1.25 WHERE id = 10").await;
    let results = concord.rows("RUN MONITOR m").await;
    assert!(results.iter().all(|row| &row["status"] == "pass"), "{results:?}");
    assert_eq!(receiver.kinds(), ["alert", "alert"]);

    dw.execute("UPDATE orders SET amount = id * 1.25 WHERE id = 90").await;
    concord.execute("DROP PAIR half; RUN MONITOR m").await;
    assert_eq!(receiver.kinds(), ["alert", "alert", "recovery"]);
}

#[tokio::test]
async fn leaving_out_the_failed_column_is_no_recovery() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    let receiver = Receiver::start().await;
    watch_everything(&concord, &receiver).await;
    dw.execute("UPDATE orders SET amount = 0 WHERE id = 10").await;
    concord.execute("RUN MONITOR m").await;
    for option in ["ignore_columns = 'amount'", "columns = 'customer'"] {
        let pair =
            format!("CREATE OR REPLACE PAIR p FROM shop.orders TO dw.orders WITH ({option})");
        concord.execute(&pair).await;
        let results = concord.rows("RUN MONITOR m").await;
        assert!(results.iter().all(|row| &row["status"] == "pass"), "{results:?}");
        assert_eq!(receiver.kinds(), ["alert"], "{option}");
    }
}

#[tokio::test]
async fn a_pair_that_leads_to_another_table_is_no_recovery() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    dw.execute("CREATE TABLE good AS TABLE orders; DELETE FROM orders WHERE id = 90").await;
    let receiver = Receiver::start().await;
    let sql = format!(
        "CREATE PAIR p FROM shop.orders TO dw.orders;
         CREATE MONITOR m SCHEDULE '1 day' AS SELECT * FROM reconcile_content(pair => 'p');
         CREATE CHANNEL hook FROM '{}';
         CREATE ALERT a ON m NOTIFY hook;
         RUN MONITOR m;
         CREATE OR REPLACE PAIR p FROM shop.orders TO dw.good;
         RUN MONITOR m",
        receiver.url
    );
    assert_eq!(&concord.row(&sql).await["status"], "pass");
    assert_eq!(receiver.kinds(), ["alert"]);
}

#[tokio::test]
async fn a_source_that_leads_to_another_database_is_no_recovery() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    let other = Database::with(Kind::Postgres, ORDERS).await;
    let receiver = Receiver::start().await;
    watch_everything(&concord, &receiver).await;
    dw.execute("UPDATE orders SET amount = 0 WHERE id = 10").await;
    let repoint = format!("RUN MONITOR m; ALTER SOURCE dw FROM '{}'; RUN MONITOR m", other.url);
    let results = concord.rows(&repoint).await;
    assert!(results.iter().all(|row| &row["status"] == "pass"), "{results:?}");
    assert_eq!(receiver.kinds(), ["alert"]);

    // A failure in the new place has a recovery of its own.
    for amount in ["0", "id * 1.25"] {
        other.execute(&format!("UPDATE orders SET amount = {amount} WHERE id = 10")).await;
        concord.execute("RUN MONITOR m").await;
    }
    assert_eq!(receiver.kinds(), ["alert", "alert", "recovery"]);
}

#[tokio::test]
async fn a_failure_under_a_filter_recovers_under_that_filter() {
    let (_shop, dw, concord) = shop_and_dw(ORDERS).await;
    let receiver = Receiver::start().await;
    watch_everything(&concord, &receiver).await;
    dw.execute("UPDATE orders SET amount = 0 WHERE id = 10").await;
    concord.execute(&format!("{FIRST_HALF}; RUN MONITOR m")).await;
    dw.execute("UPDATE orders SET amount = id * 1.25").await;
    concord.execute("RUN MONITOR m").await;
    assert_eq!(receiver.kinds(), ["alert", "recovery"]);
    assert_contains(receiver.messages()[1]["text"].as_str().unwrap(), &["filter: id <= 50"]);
}

#[tokio::test]
async fn a_change_to_a_pair_names_the_monitors_that_it_changes() {
    let (shop, _dw, concord) = shop_and_dw(ORDERS).await;
    concord.add_source("other", &shop).await;
    let monitors = "
        CREATE VIEW everything AS SELECT * FROM reconcile_all('shop', 'dw');
        CREATE MONITOR whole SCHEDULE '1 day' AS SELECT * FROM everything;
        CREATE MONITOR elsewhere SCHEDULE '1 day' AS SELECT * FROM reconcile_all('shop', 'other');
        CREATE MONITOR direct SCHEDULE '1 day' AS SELECT * FROM reconcile('shop.orders', 'dw.orders')";
    concord.execute(monitors).await;
    let changes = |monitor| format!("pair \"half\" changes what monitor \"{monitor}\" checks");
    assert_eq!(notices(&concord, FIRST_HALF).await, [changes("whole")]);

    let by_name =
        "CREATE MONITOR named SCHEDULE '1 day' AS SELECT * FROM reconcile(pair => 'half')";
    concord.execute(by_name).await;
    assert!(notices(&concord, "ALTER PAIR half SET (description = 'early')").await.is_empty());
    for sql in ["ALTER PAIR half RESET (filter)", "ALTER PAIR half DISABLE", "DROP PAIR half"] {
        assert_eq!(notices(&concord, sql).await, ["named", "whole"].map(changes), "{sql}");
    }
}

#[tokio::test]
async fn every_kind_of_message_has_the_servers_the_options_and_the_notes() {
    let (shop, dw, concord) = shop_and_dw(ORDERS).await;
    dw.execute("DELETE FROM orders WHERE id = 10").await;
    let (hook, slack) = tokio::join!(Receiver::start(), Receiver::start());
    let mailbox = Mailbox::new();
    let sql = format!(
        "{FIRST_HALF};
         CREATE MONITOR m SCHEDULE '1 day'
           AS SELECT * FROM reconcile_content(pair => 'half', window_column => 'id', trim => true);
         CREATE CHANNEL hook FROM '{}';
         CREATE CHANNEL slack FROM '{}' WITH (kind = 'slack');
         CREATE CHANNEL mail {};
         CREATE ALERT a ON m NOTIFY hook, slack, mail;
         RUN MONITOR m",
        hook.url,
        slack.url,
        mailbox.channel()
    );
    concord.execute(&sql).await;
    let note = "deletes behind the window are not seen";
    let result = &hook.messages()[0]["results"][0];
    assert_eq!(result["pair"], "half");
    assert_eq!(result["filters"], json!([{ "option": "filter", "value": "id <= 50" }]));
    assert_contains(&result["notes"].to_string(), &[note]);
    let [source, target] = [&shop, &dw].map(|database| database.url.rsplit('@').next().unwrap());
    assert_eq!([&result["source_location"], &result["target_location"]], [source, target]);
    let scope = [&format!("source: {source}"), &format!("target: {target}"), "trim: true"];
    let mail = &mailbox.mails().await[0];
    assert_contains(mail["Text"].as_str().unwrap(), &scope);
    assert_contains(mail["Text"].as_str().unwrap(), &["pair: half", "filter: id <= 50", note]);
    for escaped in [&mail["HTML"], &slack.messages()[0]["text"]] {
        assert_contains(escaped.as_str().unwrap(), &["pair: half", "filter: id &lt;= 50", note]);
    }
}
