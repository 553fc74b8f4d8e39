//! `concord diff --dbt`, on what the real dbt builds in PostgreSQL. dbt is slow to start, so one
//! test goes through the guide and then through the other cases.

use std::path::Path;

use serde_json::{Value, json};
use url::Url;

use super::follower::Follower;
use crate::support::{Database, assert_contains, repository_path, service_variable};

const DIFF: &str = r#"concord diff "$WAREHOUSE""#;
const MANIFEST: &str = "--dbt target/manifest.json";
const WITH_STATE: &str = "--dbt target/manifest.json --dbt-state prod-state/manifest.json";

#[tokio::test]
async fn a_change_to_a_project_is_reviewed() {
    let warehouse = Database::postgres().await;
    let reader = with_project(&warehouse).await;
    let outputs = reader.follow("dbt", &[0, 0, 1, 1]).await;
    assert_contains(
        &outputs[2],
        &[
            "| `orders` | ❌ differs | 1,000 | 990 | 10 | 0 | 250 | `amount` |",
            "| `daily_revenue` | ❌ differs | 20 | 20 | 0 | 0 | 7 | `revenue` |",
            "| `refunds` | ❌ new |",
            "| `countries` | ✅ matches | 4 | 4 | 0 | 0 | 0 |",
            "| `stg_orders` | ✅ matches | 1,000 | 1,000 |",
            "| `country_history` | ➖ not compared |",
            "all where country = 'FR'; net difference +250.00",
            "Not compared: 1 ephemeral model.",
            "Not compared: 2 disabled models.",
        ],
    );
    assert!(!outputs.concat().contains(&warehouse.password()));

    keys_are_those_of_the_project(&reader).await;
    // The table of `totals` before it got its alias.
    warehouse.execute("CREATE TABLE dev.totals AS SELECT 2 AS id").await;
    the_state_selects_what_dbt_selects(&reader).await;
    differences_can_be_accepted(&reader).await;
    the_workflow_posts_the_report(&reader).await;
    what_is_not_checked_does_not_pass(&reader, &warehouse).await;
}

/// A repository with the project on `main`, and a change to it on `my-change`.
async fn with_project(warehouse: &Database) -> Follower {
    let url = Url::parse(&warehouse.url).unwrap();
    let reader = Follower::new(&[
        ("WAREHOUSE", &warehouse.url),
        ("DBT_HOST", url.host_str().unwrap()),
        ("DBT_PORT", &url.port().unwrap_or(5432).to_string()),
        ("DBT_USER", url.username()),
        ("DBT_ENV_SECRET_PASSWORD", &warehouse.password()),
        ("DBT_DATABASE", &warehouse.name),
        ("DBT_SEND_ANONYMOUS_USAGE_STATS", "false"),
        ("DBT_VERSION_CHECK", "false"),
        ("DO_NOT_TRACK", "1"),
        ("CASES", repository_path("tests/cases/dbt").to_str().unwrap()),
        ("WORKFLOW", repository_path("packaging/dbt-review.yml").to_str().unwrap()),
        ("PYTHON", &service_variable("CONCORD_TEST_DBT_PYTHON")),
    ]);
    reader.install(
        "dbt",
        &Path::new(&service_variable("CONCORD_TEST_DBT_PYTHON")).with_file_name("dbt"),
    );
    let set_up = r#"
        git init --quiet --initial-branch main
        git config user.name Ada && git config user.email ada@example.com
        echo bin > .git/info/exclude
        cp -r "$CASES"/project/. . && git add . && git commit --quiet -m 'Add the project'
        git checkout --quiet -b my-change
        cp -r "$CASES"/change/. . && git rm --quiet models/old_report.sql
        git add . && git commit --quiet -m 'Change the project'"#;
    reader.run(set_up).await.exits(0);
    reader
}

async fn report(reader: &Follower, words: &str, status: i32) -> Value {
    let output = reader.run(&format!("{DIFF} {words} --format json")).await.exits(status);
    serde_json::from_str(&output.stdout).unwrap()
}

/// Each model as `name outcome status`, in the order of their names.
fn outcomes(report: &Value) -> Vec<String> {
    let outcome = |model: &Value| {
        let rows = results_of(report, model);
        let statuses = ["error", "fail", "pass", "skipped"].into_iter();
        let mut statuses =
            statuses.filter(|status| rows.iter().any(|row| row["status"] == *status));
        let [name, outcome] = ["name", "outcome"].map(|member| model[member].as_str().unwrap());
        format!("{name} {outcome} {}", statuses.next().unwrap())
    };
    let mut outcomes: Vec<_> = models(report).iter().map(outcome).collect();
    outcomes.sort();
    outcomes
}

fn models(report: &Value) -> &[Value] {
    report["dbt"]["models"].as_array().unwrap()
}

fn results_of<'a>(report: &'a Value, model: &Value) -> Vec<&'a Value> {
    let is_its =
        |row: &&Value| json!([row["source_table"], row["target_table"]]) == model["tables"];
    report["results"].as_array().unwrap().iter().filter(is_its).collect()
}

/// Writes a changed copy of a JSON file.
fn edit(reader: &Follower, from: &str, to: &str, change: impl FnOnce(&mut Value)) {
    let mut json =
        serde_json::from_slice(&std::fs::read(reader.path().join(from)).unwrap()).unwrap();
    change(&mut json);
    reader.save(to, &json.to_string());
}

async fn keys_are_those_of_the_project(reader: &Follower) {
    let report = report(reader, &format!("prod dev {MANIFEST}"), 1).await;
    for (name, tables, options) in [
        ("orders", ["db.prod.Order Facts", "db.dev.Order Facts"], "key => 'order_id'"),
        (
            "daily_revenue",
            ["db.prod_marts.daily_revenue", "db.dev_marts.daily_revenue"],
            "key => ['day', 'country']",
        ),
        ("customers", ["db.prod.customers", "db.dev.customers"], "key => 'customer_id'"),
        ("events", ["db.prod.events", "db.dev.events"], "key => ['order_id', 'step']"),
        ("countries", ["db.prod.countries", "db.dev.countries"], "key => 'Code'"),
        (
            "customer_history",
            ["db.prod.customer_history", "db.dev.customer_history"],
            "key => 'customer_id'",
        ),
    ] {
        let model = models(&report).iter().find(|model| model["name"] == name).unwrap();
        assert_eq!(model["tables"], json!(tables));
        assert_contains(&json!(results_of(&report, model)).to_string(), &[options]);
    }
}

async fn the_state_selects_what_dbt_selects(reader: &Follower) {
    let changed = [
        "customer_history compared pass", // It is downstream of `customers`.
        "customers compared pass",        // Its macro calls one that has changed.
        "daily_revenue compared fail",
        "events compared pass", // It has another setting.
        "old_report removed fail",
        "orders compared fail",
        "refunds new fail",
        "retired removed fail", // It is disabled now.
        "totals compared pass", // It has another alias.
    ];
    assert_eq!(outcomes(&report(reader, &format!("prod dev {WITH_STATE}"), 1).await), changed);
    let flags = "--ignore-tables 'orders,daily_*,customer*' --unmatched-tables skip";
    report(reader, &format!("prod {WITH_STATE} {flags}"), 0).await;

    // A change reaches through an ephemeral model, and from a seed.
    edit(reader, "target/manifest.json", "edited/manifest.json", |manifest| {
        manifest["nodes"]["model.shop.paid_orders"]["raw_code"] = "select 1".into();
        manifest["nodes"]["seed.shop.countries"]["checksum"]["checksum"] = "0".into();
    });
    assert_eq!(
        outcomes(&report(reader, &format!("prod dev {MANIFEST} --dbt-state edited"), 2).await),
        [
            "countries compared pass",
            "country_history not_compared error",
            "daily_revenue compared fail",
            "orders compared fail"
        ]
    );
    // Either target's manifest will do, and either target may be the source.
    let reversed = "dev prod --dbt prod-state --tables orders,stg_orders";
    assert_eq!(
        outcomes(&report(reader, reversed, 1).await),
        ["orders compared fail", "stg_orders compared pass"]
    );
}

async fn differences_can_be_accepted(reader: &Follower) {
    let diff = format!("{DIFF} prod dev {MANIFEST} --tables orders,daily_revenue");
    reader.run(&format!("{diff} --format csv > known.csv")).await.exits(1);
    let list = std::fs::read_to_string(reader.path().join("known.csv")).unwrap();
    assert_eq!(list.lines().count(), 1 + 10 + 250 + 7);
    let accepted = reader.run(&format!("{diff} --accept known.csv --format markdown")).await;
    assert_contains(&accepted.exits(0).stdout, &["| `orders` | ✅ matches, 260 accepted |"]);
    // Only some models have these columns.
    let text = reader.run(&format!("{diff} --ignore-columns amount,revenue")).await.exits(1).stdout;
    assert_contains(&text, &["10 rows missing, 0 extra and 0 changed", "1 ephemeral model"]);
    let page = reader.run(&format!("{diff} --format html")).await.exits(1).stdout;
    assert_contains(&page, &["<html", "Order Facts", "db.prod_marts.daily_revenue"]);
}

/// Runs the last step of the workflow, with a `gh` that only notes what it is asked to post.
async fn the_workflow_posts_the_report(reader: &Follower) {
    let step = r#"
        gh() { echo "$*" > asked; cp "${@: -1}" posted; }
        GITHUB_STEP_SUMMARY=summary PULL_REQUEST=7
        eval "$("$PYTHON" -c 'import sys, yaml
print(yaml.safe_load(sys.stdin)["jobs"]["review"]["steps"][-1]["run"])' < "$WORKFLOW")""#;
    let posted = async || reader.run("cat asked posted").await.exits(0).stdout;
    reader.run(step).await.exits(0);
    assert_contains(&posted().await, &["pr comment 7 ", "| `orders` | ❌ differs |"]);
    // The comment of an earlier commit must not stand for this one.
    reader.run(&format!("WAREHOUSE=sqlite://absent.db\n{step}")).await.exits(2);
    assert_contains(&posted().await, &["could not compare"]);
    let unchanged = "mkdir same && cp -r target same && cp -r target same/prod-state && cd same";
    reader.run(&format!("{unchanged}\n{step}")).await.exits(0);
    assert_contains(
        &reader.run("cat same/posted").await.exits(0).stdout,
        &["No model has changed"],
    );
}

async fn what_is_not_checked_does_not_pass(reader: &Follower, warehouse: &Database) {
    let markdown = async |words: &str| {
        reader.run(&format!("{DIFF} {words} --format markdown")).await.exits(2).stdout
    };
    let unchanged = format!("prod dev {MANIFEST} --dbt-state target");
    assert_contains(&markdown(&unchanged).await, &["Nothing was compared", "No model has changed"]);
    for one_schema in ["", "dev dev", "prod prod --tables customers"] {
        let comment = markdown(&format!("{one_schema} {MANIFEST}")).await;
        assert!(comment.contains("the same table") && !comment.contains('✅'), "{comment}");
    }
    edit(reader, "target/manifest.json", "edited/manifest.json", |manifest| {
        let node = &mut manifest["nodes"]["model.shop.customers"];
        node["config"]["database"] = "other".into();
        node["database"] = "other".into();
    });
    let elsewhere = markdown("prod dev --dbt edited --tables customers").await;
    assert_contains(&elsewhere, &["in the database \"other\""]);

    // `customers` fails, and leaves its old table, which still matches. So does that of `events`.
    warehouse.execute("DROP TABLE dev.totals_v2").await;
    reader.save("models/customers.sql", "select * from absent");
    reader.run("dbt run --target dev --select customers").await.exits(1);
    let chosen = "--tables customers,events,orders,totals";
    assert_eq!(
        outcomes(&report(reader, &format!("{WITH_STATE} {chosen}"), 2).await),
        [
            "customers not_built error",
            "events not_built error",
            "orders compared fail",
            "totals not_built error"
        ]
    );
    let comment = markdown(&format!("prod dev {MANIFEST} --tables customers,events")).await;
    assert_contains(&comment, &["| `customers` | ⚠️ not built |", "may be out of date: events."]);

    reader.save("list.json", "[1]");
    for (words, error) in [
        (unchanged.as_str(), "nothing was compared"),
        ("prod dev --dbt absent.json", "cannot read dbt's manifest"),
        ("prod dev --dbt target/run_results.json", "is not dbt's manifest"),
        ("prod dev --dbt list.json", "is not dbt's manifest"),
        ("prod dev --dbt target --tables ordrs", "no model \"ordrs\""),
        ("prod.customers dev.customers --dbt target", "two databases or schemas"),
        ("prod dev --dbt target --format sql", "--format sql"),
        ("prod dev --dbt-state target", "--dbt"),
    ] {
        let output = reader.run(&format!("{DIFF} {words}")).await.exits(2);
        assert_eq!(output.stdout, "");
        assert_contains(&output.stderr, &[error]);
    }
}
