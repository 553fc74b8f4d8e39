//! Saved objects over HTTP: saving all or nothing, editing beside secrets, and their true state.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, Reply, USERS, items, pick};
use crate::monitors::receivers::{Receiver, TOKEN};
use crate::support::{assert_contains, eventually, literal};

impl Api {
    async fn save(&self, sql: &str) -> Reply {
        self.post("/objects", json!({ "sql": sql })).await
    }

    async fn object(&self, kind: &str, name: &str) -> Value {
        let objects = self.get("/objects").await.json(200);
        items(&objects[kind]).find(|object| object["name"] == name).cloned().unwrap_or_default()
    }

    async fn run_monitor(&self, name: &str) -> Value {
        let run_id = self.sql(&format!("RUN MONITOR {name}")).await[0][0].take();
        self.get(&format!("/reconciliation/runs/{}", run_id.as_str().unwrap())).await.json(200)
    }
}

#[tokio::test]
async fn definitions_are_saved_together_and_keep_the_secrets_that_they_do_not_show() {
    let (api, receiver) = tokio::join!(Api::start(""), Receiver::start());
    let dw = &api.databases[1];
    let script = |condition: &str| {
        format!(
            "DROP SOURCE dw; CREATE SOURCE copy FROM {} WITH (timeout = '5 minutes');
             CREATE PAIR p FROM shop.products TO copy.products;
             CREATE MONITOR m SCHEDULE '1 day'
               AS SELECT * FROM reconcile_content(pair => 'p', window_column => 'id');
             CREATE CHANNEL c FROM '{}' WITH (secret = 'hush-hush');
             CREATE ALERT a ON m WHEN {condition} NOTIFY c",
            literal(&dw.url),
            receiver.url
        )
    };
    let before = api.get("/objects").await.json(200);
    api.save(&script("no_such_column")).await.with_status(400);
    api.save(&(script("true") + "; RUN MONITOR m")).await.with_status(400);
    api.post("/objects", json!({ "sql": script("true"), "dry_run": true })).await.with_status(200);
    assert_eq!(api.get("/objects").await.json(200), before);
    assert_eq!(api.sql("SELECT count(*) FROM dw.products").await, json!([["2"]]));

    api.save(&script("true")).await.with_status(200);
    assert_eq!(api.sql("SELECT name FROM concord.sources").await, json!([["copy"], ["shop"]]));
    assert_eq!(api.run_monitor("m").await["status"], "pass");
    let shown = api.get("/objects").await.text;
    for secret in [&dw.password(), TOKEN, "hush-hush"] {
        assert!(!shown.contains(secret), "{shown}");
    }

    let url = api.object("sources", "copy").await["url"].as_str().unwrap().to_owned();
    let edit = format!(
        "ALTER SOURCE copy FROM {} SET (max_connections = 2) RESET (timeout); TEST SOURCE copy;
         ALTER CHANNEL c FROM '***' SET (description = 'On call', secret = '***');
         ALTER MONITOR m SCHEDULE '2 days'",
        literal(&url.replace("mysql://", "mariadb://"))
    );
    let notices = api.save(&edit).await.json(200)["notices"].take();
    assert_eq!(notices, json!(["source \"copy\" answers, and has 6 tables"]));
    assert_eq!(api.object("sources", "copy").await["options"], json!({ "max_connections": "2" }));
    api.sql("TEST CHANNEL c").await;
    assert!(receiver.requests().last().unwrap().headers.contains_key("x-concord-signature"));
    let watermarks = "SELECT count(*) FROM concord.watermarks";
    assert_eq!(api.sql(watermarks).await, json!([["1"]]));
    api.save("ALTER SOURCE copy RESET (tiemout)").await.with_status(400);
    api.save("ALTER MONITOR m RESET WINDOW").await.with_status(400);
    api.save("DROP MONITOR m; DROP CHANNEL c").await.with_status(200);
    assert_eq!(api.sql(watermarks).await, json!([["0"]]));

    api.save(USERS).await.with_status(200);
    let as_reader = |method| api.to(method, "/objects").basic_auth("rob", Some("second-secret"));
    for dry_run in [false, true] {
        let body = json!({ "sql": "DROP PAIR p", "dry_run": dry_run });
        api.send(as_reader(Method::POST).json(&body)).await.with_status(403);
    }
    let listed = api.send(as_reader(Method::GET)).await.json(200);
    assert_eq!(pick(&listed["sources"][0], "name options"), json!(["copy", {}]));
    api.conforms().await;
}

#[tokio::test]
async fn monitors_and_pairs_tell_how_they_stand() {
    let receiver = Receiver::start().await;
    let api = Api::start(&format!(
        "CREATE PAIR p FROM shop.public.products TO dw.products WITH (key = 'id');
         CREATE PAIR other FROM shop.orders TO dw.orders;
         CREATE MONITOR m SCHEDULE '1 day' AS SELECT * FROM reconcile_content(pair => 'p');
         CREATE CHANNEL c FROM '{}'; CREATE ALERT a ON m NOTIFY c",
        receiver.url
    ))
    .await;
    let pairs = "SELECT last_status, last_run_id FROM concord.pairs";
    api.run_monitor("m").await;
    api.run("row-level", json!({ "pair": "other", "filter": "id < 5" })).await;
    api.run("checks/schema", json!({ "pair": "other" })).await;
    assert_eq!(api.sql(pairs).await, json!([[null, null], ["pass", "1"]]));

    let state = "SELECT last_status, checks_nothing, problems FROM concord.monitors";
    api.sql("ALTER PAIR p DISABLE").await;
    let disabled = "Pair \"p\" is disabled, so it is not checked.";
    assert_eq!(api.sql(state).await, json!([["pass", "true", disabled]]));
    api.run_monitor("m").await;
    api.sql("ALTER PAIR p ENABLE").await;
    assert_eq!(api.sql(state).await, json!([["skipped", "true", "Its last run checked nothing."]]));

    api.databases[1].execute("DROP TABLE products").await;
    receiver.answer_next(404, None);
    assert_eq!(api.run_monitor("m").await["status"], "error");
    assert_eq!(api.sql(pairs).await, json!([[null, null], ["error", "5"]]));
    let has_problem = async || api.object("monitors", "m").await["problems"] != json!([]);
    eventually("the alert is given up", has_problem).await;
    let errors =
        "SELECT a.delivery_error, c.delivery_error FROM concord.alerts a, concord.channels c";
    let refusal = "the receiver answered 404 Not Found";
    let of_alert = format!("channel \"c\": {refusal}");
    assert_eq!(api.sql(errors).await, json!([[of_alert, refusal]]));
    api.sql("TEST CHANNEL c").await;
    assert_eq!(api.sql(errors).await, json!([[of_alert, null]]), "nobody has had the alert");
    api.sql("ALTER PAIR p SET (filter = 'id > 1')").await;
    assert_eq!(api.sql(pairs).await[1], json!([null, null]));

    for (query, runs) in [
        ("table=PRODUCTS&status=fail,error", json!([5])),
        ("table=products&status=pass", json!([1])),
        ("table=orders&since=2001-01-01T00:00:00Z", json!([3, 2])),
        ("until=2001-01-01T00:00:00Z", json!([])),
    ] {
        let page = api.get(&format!("/reconciliation/runs?{query}")).await.json(200);
        let listed: Value = items(&page["runs"]).map(|run| run["run_id"].clone()).collect();
        assert_eq!(listed, runs, "{query}");
    }

    api.sql(
        "CREATE MONITOR slow SCHEDULE '1 second'
           AS SELECT * FROM reconcile_content('shop.slow', 'dw.slow')",
    )
    .await;
    let overdue = "SELECT name FROM concord.monitors WHERE overdue AND problems LIKE '%not ended%'";
    eventually("a run is skipped", async || api.sql(overdue).await == json!([["slow"]])).await;
    api.sql("DROP MONITOR slow").await;
    api.conforms().await;
}

#[tokio::test]
async fn a_failed_run_of_a_monitor_explains_itself_and_its_alert_links_to_it() {
    let receiver = Receiver::start().await;
    let all = "SELECT * FROM reconcile_all('shop', 'dw', tables => 'orders, products',
                 mask_columns => 'customer')";
    let api = Api::start(&format!(
        "CREATE MONITOR m SCHEDULE '1 day' AS {all};
         CREATE MONITOR few SCHEDULE '1 day' WITH (keep_differences = 2) AS {all};
         CREATE MONITOR \"none\" SCHEDULE '1 day' WITH (keep_differences = 0) AS {all};
         CREATE CHANNEL c FROM '{}'; CREATE ALERT a ON m NOTIFY c",
        receiver.url
    ))
    .await;
    let whole = api.run_monitor("m").await;
    let request = json!({ "mask_columns": "customer" });
    let from_form = api.run("row-level", super::request("orders", request)).await;
    api.databases[1].execute("DELETE FROM orders").await;

    let show = async |query: &str| api.get(&format!("/reconciliation/runs/1?{query}")).await;
    let orders = show("source_table=shop.orders&target_table=dw.orders").await.json(200);
    let parts = "status differences missing extra changed findings columns bucket_map diffs";
    assert_eq!(pick(&orders, parts), pick(&from_form, parts));
    assert_eq!(pick(&whole, "findings bucket_map"), json!([from_form["findings"], null]));
    assert!(!whole.to_string().to_lowercase().contains("customer 7"));
    let products = show("source_table=shop.products").await.json(200);
    assert_eq!(pick(&products, "status findings diffs"), json!(["pass", [], []]));
    assert_eq!(items(&show("column_name=amount").await.json(200)["diffs"]).count(), 2);
    show("source_table=shop.events").await.with_status(404);

    eventually("the alert is sent", async || !receiver.messages().is_empty()).await;
    let alert = &receiver.messages()[0];
    let link = format!("{}/data-quality/reconciliation/runs/1", api.url);
    assert_eq!(alert["url"], link);
    assert_contains(alert["text"].as_str().unwrap(), &[&link]);
    let mut quoted =
        items(&alert["results"]).flat_map(|result| items(&result["first_differences"]));
    assert!(quoted.all(|each| pick(each, "source_value row_values") == json!([null, null])));

    api.databases[1].execute("INSERT INTO orders (id, customer) VALUES (1, 'a'), (0, 'b')").await;
    let few = api.run_monitor("few").await;
    let examples = items(&few["findings"]).filter(|finding| finding["example"] != "").count();
    assert!(items(&few["findings"]).count() > 2);
    assert_eq!((items(&few["diffs"]).count(), examples), (2, 2));
    assert_eq!(pick(&api.run_monitor("\"none\"").await, "findings diffs"), json!([[], []]));
    api.conforms().await;
}

#[tokio::test]
async fn a_monitor_that_lists_differences_explains_them_unless_its_query_leaves_some_out() {
    let receiver = Receiver::start().await;
    let sides = "('shop.orders', 'dw.orders', mask_columns => 'customer')";
    let api = Api::start(&format!(
        "CREATE MONITOR cells SCHEDULE '1 day' AS select * from reconcile_diff{sides};
         CREATE MONITOR patterns SCHEDULE '1 day' AS SELECT * FROM reconcile_explain{sides} ORDER BY kind;
         CREATE MONITOR twice SCHEDULE '1 day' CHECK a AS (SELECT * FROM reconcile_diff{sides}),
           CHECK b AS (SELECT * FROM reconcile_content{sides});
         CREATE MONITOR some_columns SCHEDULE '1 day' AS SELECT kind, row_key FROM reconcile_diff{sides};
         CREATE MONITOR some_rows SCHEDULE '1 day' AS SELECT * FROM reconcile_diff{sides} WHERE kind = 'extra';
         CREATE CHANNEL c FROM '{}'; CREATE ALERT a ON some_rows NOTIFY c",
        receiver.url
    ))
    .await;
    let request = json!({ "mask_columns": "customer" });
    let from_form = api.run("row-level", super::request("orders", request)).await;
    let parts = "findings columns bucket_map";
    let cells = api.run_monitor("cells").await;
    assert_eq!(pick(&cells, parts), pick(&from_form, parts));
    assert_eq!(cells["diffs"], from_form["diffs"]);
    assert!(!cells.to_string().to_lowercase().contains("customer 7"));
    for name in ["patterns", "twice"] {
        assert_eq!(pick(&api.run_monitor(name).await, parts), pick(&from_form, parts));
    }
    for name in ["some_columns", "some_rows"] {
        assert_eq!(pick(&api.run_monitor(name).await, parts), json!([[], [], null]));
    }

    eventually("the alert is sent", async || !receiver.messages().is_empty()).await;
    let alert = &receiver.messages()[0];
    let quoted = &alert["results"][0]["first_differences"][0];
    assert_eq!(pick(quoted, "kind row_values"), json!(["extra", null]));
    api.conforms().await;
}
