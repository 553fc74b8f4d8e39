use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, MARKUP_TABLE, items, pick, request, sides};
use crate::support::{assert_contains, eventually};

const COUNTS: &str = "status differences missing extra changed source_rows target_rows";
const SLEEPERS: &str =
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";

#[tokio::test]
async fn each_diff_answers_as_sql_does_and_is_in_the_history() {
    let api = Api::start("").await;
    let columns = "kind row_key column_name source_value target_value cause hint";
    let listed = columns.replace(' ', ", ");
    let diff =
        api.sql(&format!("SELECT {listed} FROM reconcile_diff('shop.orders', 'dw.orders')")).await;
    let mut runs = Vec::new();
    for mode in ["row-level", "column-level", "deep"] {
        let run = api.run(mode, request("orders", json!({ "primary_keys": ["id"] }))).await;
        assert_eq!(pick(&run, COUNTS), json!(["fail", 106, 100, 1, 5, 3000, 2901]));
        assert_eq!(items(&run["diffs"]).map(|each| pick(each, columns)).collect::<Value>(), diff);
        assert_eq!(pick(&run, "mode truncated"), json!([mode, false]));
        assert_eq!(api.ended(&run["run_id"]).await, run);
        runs.push(run);
    }
    let [rows, columns, deep] = &runs[..] else { unreachable!() };
    assert_eq!(pick(&rows["results"][0], "exact key_columns"), json!([true, "id"]));
    assert_eq!(
        rows["findings"][0]["summary"],
        "the 100 missing rows are the keys from 2,001 to 2,100"
    );
    let changed: Value = items(&rows["columns"]).map(|each| each["changed"].clone()).collect();
    assert_eq!(changed, json!([0, 3, 2, 1, 0]));
    assert_eq!(pick(&rows["schema"][2], "source_column category"), json!(["amount", "matched"]));
    assert_eq!(pick(rows, "whole_rows profile"), json!([[], []]));
    assert_eq!(items(&columns["results"]).filter(|row| row["check_name"] == "columns").count(), 5);
    assert_eq!(
        deep["whole_rows"][0]["values"],
        json!(["7", "customer 7", "8.75", null, "2026-01-08"])
    );
    assert_eq!(deep["whole_rows"][1]["position"], 2);
    assert!(items(&deep["profile"]).any(|row| row["column_name"] == "amount"));

    let spans = || items(&rows["bucket_map"]["spans"]);
    let total = |name: &str| spans().map(|span| span[name].as_u64().unwrap()).sum::<u64>();
    assert_eq!(["source_rows", "missing", "extra", "changed"].map(total), [3000, 100, 1, 5]);
    for span in spans().filter(|span| span["missing"] != 0) {
        let key = |name: &str| span[name].as_str().unwrap().parse::<i64>().unwrap();
        assert_eq!(span["missing"], key("key_to").min(2100) - key("key_from").max(2001) + 1);
    }

    let saved = "SELECT mode, monitor, status, differences FROM concord.runs ORDER BY run_id";
    assert_eq!(api.sql(saved).await[2], json!(["deep", null, "fail", "106"]));
    assert_eq!(api.sql("SELECT count(*) FROM concord.differences").await, json!([["321"]]));
    let again = api.sql(rows["sql"][0].as_str().unwrap()).await;
    assert_eq!(again[0][5], rows["summary"]);
    api.conforms().await;
}

#[tokio::test]
async fn options_and_pairs_reach_every_check() {
    let api =
        Api::start("CREATE PAIR early FROM shop.orders TO dw.orders WITH (filter = 'id < 100');")
            .await;
    let mapped = json!({
        "mapping": { "name": "full_name", "cents / 100.0": "balance" },
        "ignore_columns": ["fax"], "key_index": "customers_by_email", "columns": [], "trim": null,
    });
    for mode in ["row-level", "column-level", "deep"] {
        assert_eq!(api.run(mode, request("customers", mapped.clone())).await["status"], "pass");
    }
    for (route, body, expected) in [
        ("row-level", request("orders", json!({ "threshold": 106 })), json!(["pass", 106])),
        ("deep", request("orders", json!({ "columns": ["note"] })), json!(["fail", 102])),
        ("deep", json!({ "pair": "early", "ignore_case": true }), json!(["fail", 3])),
        ("checks/keys", sides("orders"), json!(["fail", 101])),
        ("checks/metric", sides("orders"), json!(["fail", 99])),
        // The groups are 'gift', '' and NULL.
        ("checks/metric", request("orders", json!({ "group_by": "note" })), json!(["fail", 101])),
        ("checks/schema", sides("orders"), json!(["pass", 0])),
        ("checks/profile", sides("products"), json!(["pass", 0])),
        (
            "checks/rules",
            json!({ "pair": "early", "rules": ["amount >= amount"] }),
            json!(["fail", 2]),
        ),
    ] {
        assert_eq!(pick(&api.run(route, body).await, "status differences"), expected, "{route}");
    }
    let all = json!({ "source_fqn": "shop", "target_fqn": "dw", "tables": ["orders", "products"] });
    let all = api.run("checks/all", all).await;
    assert_eq!(pick(&all["overview"], "total consistent inconsistent"), json!([2, 1, 1]));
    let csv = api.get(&format!("/reconciliation/runs/{}/diff", all["run_id"])).await.text;
    assert_contains(
        &csv,
        &["hint,source_table,target_table,row_values\r\n", ",shop.orders,dw.orders,\r\n"],
    );

    let masked = request("orders", json!({ "mask_columns": "customer" }));
    let masked = api.run("deep", masked).await.to_string().to_lowercase();
    assert!(masked.contains("***") && !masked.contains("customer 7"), "{masked}");
    api.conforms().await;
}

#[tokio::test]
async fn max_diffs_caps_the_output_and_not_the_counts() {
    let api = Api::start("").await;
    for (max_diffs, listed) in [(None, 10_000), (Some(0), 0), (Some(3), 3), (Some(10_500), 10_500)]
    {
        let mut body = sides("events");
        max_diffs.inspect(|most| body["max_diffs"] = json!(most));
        let run = api.run("row-level", body).await;
        assert_eq!(pick(&run, "changed truncated"), json!([10_500, listed < 10_500]));
        assert_eq!(run["columns"][1]["changed"], 10_500);
        assert_eq!(items(&run["diffs"]).count(), listed);
        let csv = api.get(&format!("/reconciliation/runs/{}/diff", run["run_id"])).await;
        assert_eq!(csv.text.lines().count(), listed + 1);
        assert_eq!(csv.header("concord-truncated"), (listed < 10_500).to_string());
        assert_eq!(csv.header("transfer-encoding"), "chunked");
    }
    api.conforms().await;
}

#[tokio::test]
async fn the_csv_keeps_null_apart_and_runs_no_formula() {
    let api = Api::start("").await;
    let run = api.run("deep", sides(MARKUP_TABLE)).await;
    let path = format!("/reconciliation/runs/{}/diff", run["run_id"]);
    let csv = api.get(&path).await.with_status(200).text;
    let columns = "kind,row_key,column_name,source_value,target_value,cause,hint,\
                   source_table,target_table,row_values";
    assert_eq!(csv.lines().next(), Some(columns));
    let values = [
        "'=1+1,'@SUM(A1:A9),",
        ",\"\",",
        "a b,\" a b \",",
        "NULL,,",
        "-5.25,'-2+3,",
        "\"one,\"\"two\"\"\nthree\",\"'\t+cmd\",",
        "''quoted,\"' =2\",",
    ];
    values.iter().for_each(|pair| assert_contains(&csv, &[&format!(",<b>it's</b>,{pair}")]));

    let raw = api.get(&format!("{path}?raw=true&bom=true")).await.text;
    assert!(raw.starts_with("\u{feff}kind,"));
    let mut reader = csv::Reader::from_reader(raw.as_bytes());
    let read: Vec<_> = reader.records().map(|record| record.unwrap()[4].to_owned()).collect();
    let kept = items(&run["diffs"]).map(|each| each["target_value"].as_str().unwrap_or_default());
    assert_eq!(read, kept.collect::<Vec<_>>());

    let page = api.get(&format!("/reconciliation/runs/{}/report", run["run_id"])).await.text;
    assert!(page.contains("alert(3)") && !page.contains("<img"), "{page:.3000}");
    api.conforms().await;
}

#[tokio::test]
async fn a_run_in_the_background_shows_progress_and_can_be_canceled() {
    let api = Api::start("").await;
    let is_scanning = async || !api.databases[0].query(SLEEPERS).await.is_empty();
    let slow = || api.to(Method::POST, "/reconciliation/row-level").json(&sides("slow"));
    let reply = api.send(slow().header("Prefer", "wait=1, respond-async")).await;
    let path = reply.header("location").to_owned();
    let started = reply.json(202);
    assert_eq!(pick(&started, "status tables"), json!(["running", ["shop.slow → dw.slow"]]));
    eventually("the check scans", is_scanning).await;
    assert_ne!(api.get(&path).await.json(200)["progress"]["stage"].as_str().unwrap(), "");
    assert_eq!(api.sql("SELECT run_id, monitor FROM concord.activity").await, json!([["1", null]]));
    api.get(&format!("{path}/diff")).await.with_status(409);
    api.send(api.to(Method::POST, &format!("{path}/cancel"))).await.with_status(204);
    let ended = api.ended(&started["run_id"]).await;
    let canceled = json!(["error", "the run was canceled by user \"concord\""]);
    assert_eq!(pick(&ended, "status summary"), canceled);
    api.get(&format!("{path}/diff")).await.with_status(409);
    eventually("the source is idle", async || !is_scanning().await).await;
    api.send(api.to(Method::POST, &format!("{path}/cancel"))).await.with_status(409);

    // A client that waits, and then goes away, takes its run with it.
    tokio::select! {
        _ = slow().send() => panic!("the slow run ended"),
        () = eventually("the check scans", is_scanning) => {}
    }
    assert_contains(api.ended(&json!(2)).await["summary"].as_str().unwrap(), &["went away"]);
    eventually("the source is idle", async || !is_scanning().await).await;
    api.conforms().await;
}

#[tokio::test]
async fn the_history_pages_and_the_metrics_count_every_run() {
    let monitor = "CREATE MONITOR \"a \"\"b\" SCHEDULE '1 day'
        AS SELECT * FROM reconcile_content('shop.orders', 'dw.orders');";
    let api = Api::start(monitor).await;
    for table in ["products", "orders", "products"] {
        api.run("row-level", sides(table)).await;
    }
    let started = api.send(api.to(Method::POST, "/reconciliation/monitors/a \"b/runs")).await;
    let run = api.ended(&started.json(202)["run_id"]).await;
    assert_eq!(pick(&run, "monitor mode missing request"), json!(["a \"b", "manual", 100, null]));
    for (query, runs, next) in [
        ("limit=3", json!([4, 3, 2]), json!(2)),
        ("limit=3&before=2", json!([1]), Value::Null),
        ("status=fail&mode=row-level", json!([2]), Value::Null),
        ("search=PRODUCTS&limit=2", json!([3, 1]), Value::Null),
        ("monitor=a \"b", json!([4]), Value::Null),
    ] {
        let page = api.get(&format!("/reconciliation/runs?{query}")).await.json(200);
        let listed: Value = items(&page["runs"]).map(|run| run["run_id"].clone()).collect();
        assert_eq!((listed, &page["next"]), (runs, &next), "{query}");
    }
    let last = r#"concord_monitor_differences{monitor="a \"b"} 106"#;
    eventually("it is counted", async || api.get("/metrics").await.text.contains(last)).await;
    assert_contains(
        &api.get("/metrics").await.text,
        &[
            r#"concord_runs_total{mode="row-level",monitor="",status="pass"} 2"#,
            r#"concord_differences_total{mode="row-level",monitor=""} 106"#,
            r#"concord_run_duration_seconds_count{mode="row-level",monitor=""} 3"#,
            "concord_runs_active 0",
        ],
    );
    assert_eq!(api.get("/healthz").await.json(200), json!({ "status": "ok" }));
    let found = api.get("/reconciliation/tables?search=SHOP cust").await.json(200);
    assert_eq!(pick(&found["tables"][0], "name is_view"), json!(["shop.customers", false]));
    assert_eq!(found["total"], 1);
    api.conforms().await;
}

#[tokio::test]
async fn column_level_sees_values_that_changed_rows_under_one_key() {
    let api = Api::start("").await;
    let table = "CREATE TABLE crossed (id int, a int, b int); INSERT INTO crossed VALUES";
    api.databases[0].execute(&format!("{table} (1, 1, 1), (1, 2, 2)")).await;
    api.databases[1].execute(&format!("{table} (1, 1, 2), (1, 2, 1)")).await;
    let run = api.run("column-level", request("crossed", json!({ "primary_keys": ["id"] }))).await;
    assert_eq!(pick(&run, "status changed"), json!(["fail", 2]));
    assert_contains(&run["results"][0].to_string(), &["no index makes the key unique"]);
}

#[tokio::test]
async fn the_csv_signs_off_just_its_tables_and_its_values() {
    let api = Api::start("").await;
    let [shop, dw] = &api.databases[..] else { panic!("there are two databases") };
    let empty = "CREATE TABLE fees (id int PRIMARY KEY, amount int)";
    shop.execute(empty).await;
    dw.execute(&format!("{empty}; INSERT INTO fees VALUES (7, -12)")).await;
    let run = api.run("row-level", sides("fees")).await;
    let csv = api.get(&format!("/reconciliation/runs/{}/diff?raw=true", run["run_id"])).await.text;
    let list = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    std::fs::write(&list, &csv).unwrap();
    assert_contains(&csv, &[",shop.fees,dw.fees,"]);

    let mut body = sides("fees");
    body["accept"] = json!(list.path());
    let signed_off = api.run("row-level", body.clone()).await;
    assert_eq!(pick(&signed_off, "status identical"), json!(["pass", false]));
    dw.execute("UPDATE fees SET amount = -1200000").await;
    assert_eq!(api.run("row-level", body).await["status"], "fail");
}
