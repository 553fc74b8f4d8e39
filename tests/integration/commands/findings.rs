//! The findings as `concord diff` prints them, for one table and for a whole database.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::write;
use crate::support::{Database, Kind, assert_contains, run_concord};

/// A table with no declared key, and a view of it.
fn payments(changes: &str) -> String {
    format!(
        "CREATE TABLE payments (id integer, country text, status text, amount decimal(10,2));
         WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 200)
         INSERT INTO payments SELECT n, CASE n % 5 WHEN 0 THEN 'FR' ELSE 'DE' END, 'new', n % 13 + 20 FROM numbers;
         CREATE VIEW totals AS SELECT country, count(*) AS n FROM payments GROUP BY 1;
         {changes}"
    )
}

async fn report(arguments: &[&str]) -> String {
    run_concord(&[&["diff"], arguments].concat()).await.exits(1).stdout
}

async fn json_report(arguments: &[&str]) -> Value {
    serde_json::from_str(&report(&[arguments, &["--format", "json"]].concat()).await).unwrap()
}

#[tokio::test]
async fn a_report_says_where_and_how_much() {
    let changes =
        "UPDATE payments SET amount = amount + 2, status = 'pending' WHERE country = 'FR';
        DELETE FROM payments WHERE id = 1;
        ALTER TABLE payments ADD _deleted integer;
        INSERT INTO payments VALUES (201, 'DE', 'new', 1, 1)";
    let source = Database::with(Kind::Sqlite, &payments("")).await;
    let target = Database::with(Kind::Sqlite, &payments(changes)).await;
    let tables = [&source.url, "payments", &target.url, "payments"];
    let parts = [
        "1 row missing, 1 extra and 40 changed",
        "~ amount differs in 40 rows\n    all where country = 'FR'; net difference +80.00\n",
        "~ status differs in 40 rows, always new → pending\n",
        "--target-filter 'coalesce(_deleted, 0) = 0'",
        "id (inferred)",
        "id=1\n    country=\"DE\" status=\"new\" amount=21\n",
    ];
    assert_contains(&report(&tables).await, &parts);

    let object = json_report(&tables).await;
    assert_eq!((&object["key_columns"], &object["key_origin"]), (&json!("id"), &json!("inferred")));
    let findings = object["findings"].as_array().unwrap();
    assert_eq!(findings[0]["segment"], "country = 'FR'");
    assert_eq!(findings[0]["net_difference"], "80.00");
    let extra = findings.iter().find(|finding| finding["kind"] == "extra").unwrap();
    assert_eq!(extra["hint_options"], json!({ "target_filter": "coalesce(_deleted, 0) = 0" }));
    let keyless = json_report(&[&tables[..], &["--infer-key", "false"]].concat()).await;
    assert_eq!((&keyless["missing"], &keyless["key_origin"]), (&json!(41), &json!("none")));

    let databases = [&*source.url, &target.url];
    let parts = [
        "      ~ amount differs in 40 rows\n        all where country = 'FR'",
        "Views that were left out\n  source.totals\n",
    ];
    assert_contains(&report(&databases).await, &parts);
    let object = json_report(&databases).await;
    assert_eq!(object["views_left_out"], json!(["source.totals"]));
    assert_eq!(object["findings"][0]["source_table"], "source.payments");
    assert_eq!(object["findings"][0]["column_name"], "amount");
}

#[tokio::test]
async fn a_mapped_value_is_headed_by_its_expression() {
    let tables = "CREATE TABLE books (id integer PRIMARY KEY, cents integer);
        INSERT INTO books VALUES (1, 98000), (2, 64000);
        CREATE TABLE bank (id integer PRIMARY KEY, amount integer);
        INSERT INTO bank VALUES (1, 965)";
    let database = Database::with(Kind::Sqlite, tables).await;
    let long = "CASE WHEN cents > 0 THEN cents / 100 ELSE 0 END";
    for (expression, title) in [("cents / 100", "cents / 100"), (long, "mapped cents")] {
        let mapping = format!("{expression} = amount");
        let sides = [&database.url, "books", "bank", "--mapping", &mapping];
        let parts = [
            format!("~ {title} differs in 1 row\n    net difference -15\n"),
            format!("id=1  {title}  980"),
            format!("({title})=640"),
        ];
        assert_contains(&report(&sides).await, &parts.each_ref().map(String::as_str));
        assert_eq!(json_report(&sides).await["rows"].to_string().matches(title).count(), 0);
    }
}

#[tokio::test]
async fn the_overview_of_a_folder_has_each_note_once_and_offers_no_cutover() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, a text, b text)";
    let database = Database::with(Kind::Sqlite, table).await;
    let folder = TempDir::new().unwrap();
    write(&folder, "t.csv", "id,a,b,c,d\n1,x,y,2,3\n");
    let overview = report(&[&database.url, folder.path().to_str().unwrap()]).await;
    for note in ["in the target only", "NULL equals ''"] {
        assert_eq!(overview.matches(note).count(), 1, "{overview}");
    }
    assert!(!overview.contains("--cutover"), "{overview}");
}
