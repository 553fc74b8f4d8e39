//! The cases of tests/cases/tables.toml, each in both directions and under both strategies.

use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt};
use serde::Deserialize;

use super::STRATEGIES;
use crate::support::{Concord, Database, Kind, literal, repository_path, run_concord};

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    key: Vec<String>,
    arguments: Option<String>,
    expect: Expected,
    source_engine: Kind,
    source_sql: String,
    target_engine: Kind,
    target_sql: String,
}

#[derive(Deserialize)]
struct Expected {
    missing: i64,
    extra: i64,
    changed: i64,
}

/// A case's tables, as `a.s` and `b.t`.
struct Loaded {
    case: Case,
    concord: Concord,
    /// One, when both tables are on the same engine.
    databases: Vec<Database>,
}

#[tokio::test]
async fn every_case_gives_its_counts() {
    let runs = futures::stream::iter(cases()).map(|case| async {
        let name = case.name.clone();
        let run = AssertUnwindSafe(async {
            let loaded = Loaded::new(case).await;
            let Expected { missing, extra, changed } = loaded.case.expect;
            loaded.expect(loaded.case.arguments.as_deref(), (missing, extra, changed)).await;
            loaded.expect_one_status_with_and_without_an_inferred_key().await;
        });
        run.catch_unwind().await.is_err().then_some(name)
    });
    let outcomes: Vec<_> = runs.buffer_unordered(2).collect().await;
    assert!(!outcomes.is_empty());
    assert_eq!(outcomes.into_iter().flatten().collect::<Vec<_>>(), [""; 0], "these cases failed");
}

#[tokio::test]
async fn sums_and_extremes_of_large_numbers_differ_by_exactly_one() {
    let loaded = load("large numbers through float64").await;
    for metric in ["sum", "min", "max"] {
        for strategy in STRATEGIES {
            let options =
                format!("metric => '{metric}', column_name => 'n', strategy => '{strategy}'");
            let row = loaded
                .concord
                .row(&format!("SELECT * FROM reconcile_metric('a.s', 'b.t', {options})"))
                .await;
            let values =
                [&row["status"], &row["source_value"], &row["target_value"], &row["difference"]];
            assert_eq!(values, ["fail", "70000000000000000001", "70000000000000000002", "1"]);
        }
    }
}

#[tokio::test]
async fn rounding_ties_of_doubles_are_equal_at_any_number_of_decimals() {
    let loaded = load("float rounding tie").await;
    loaded.expect(Some("decimals => 0"), (0, 0, 0)).await;
    loaded.expect(Some("decimals => 2"), (0, 0, 0)).await;
}

#[tokio::test]
async fn a_truncated_time_differs_when_strict() {
    let loaded = load("timestamp precision").await;
    loaded.expect(Some("normalize => 'strict'"), (0, 0, 1)).await;
    assert_eq!(loaded.differences(Some("normalize => 'strict'")).await, ["changed 2 ts"]);
}

#[tokio::test]
async fn two_empty_tables_are_equal() {
    let loaded = load("empty table").await;
    loaded.databases[0].execute("DELETE FROM s").await;
    loaded.expect(None, (0, 0, 0)).await;
    let row = loaded.concord.row("SELECT * FROM reconcile_content('a.s', 'b.t', key => 'k')").await;
    assert_eq!(row["difference_percent"].parse(), Ok(0.0));
    assert_eq!((row["percent_clean"].parse(), &row["severity"]), (Ok(100.0), "identical"));
}

#[tokio::test]
async fn json_has_the_same_verdict_in_every_output_mode() {
    let loaded = load("JSON key order").await;
    let sides =
        ["diff", &loaded.databases[0].url, "s", &loaded.databases[1].url, "t", "--key", "id"];
    let report = run_concord(&sides).await.exits(1).stdout;
    assert!(report.contains("1 changed"), "{report}");
    let json = run_concord(&[&sides[..], &["--format", "json"]].concat()).await.exits(1).stdout;
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!((json["changed"].as_u64(), json["rows"].as_array().unwrap().len()), (Some(1), 1));
}

/// The rows that each case's `why` names.
#[tokio::test]
async fn the_differing_rows_are_the_ones_named() {
    let named: [(&str, &[&str]); 16] = [
        ("duplicate multiplicity", &["missing 7", "missing 7"]),
        ("NULL taken for a missing row", &["changed 2 v", "missing 1"]),
        ("NULL in a composite key", &["changed 2,null v"]),
        ("NULL against empty text", &["changed 4 v", "changed 5 v"]),
        ("negative zero", &["changed 2 n"]),
        ("session time zones", &["changed 2 ts"]),
        ("character set", &["changed 2 a"]),
        ("long text cut short", &["changed 2 v"]),
        ("wide table", &["changed 2 c120"]),
        ("JSON key order", &["changed 2 j"]),
        ("boolean", &["changed 3 b"]),
        ("only key columns", &["extra 2,1", "missing 1,2"]),
        ("infinity and nan", &["changed 2 x", "changed 3 ts"]),
        ("relaxed text rules", &["changed 2 v"]),
        ("fewer decimals in the target", &["changed 2 n"]),
        ("no key at all", &[r#"extra 2,"z""#, r#"missing 1,"x""#, r#"missing 2,"y""#]),
    ];
    futures::stream::iter(named)
        .for_each_concurrent(2, async |(name, expected)| {
            let loaded = load(name).await;
            assert_eq!(
                loaded.differences(loaded.case.arguments.as_deref()).await,
                expected,
                "{name}"
            );
        })
        .await;
}

fn cases() -> Vec<Case> {
    let text = std::fs::read_to_string(repository_path("tests/cases/tables.toml")).unwrap();
    toml::from_str::<Cases>(&text).unwrap().case
}

async fn load(name: &str) -> Loaded {
    Loaded::new(cases().into_iter().find(|case| case.name == name).unwrap()).await
}

impl Loaded {
    async fn new(case: Case) -> Self {
        let mut databases = vec![Database::with(case.source_engine, &case.source_sql).await];
        if case.target_engine != case.source_engine {
            databases.push(Database::new(case.target_engine).await);
        }
        let target = databases.last().unwrap();
        target.execute(&case.target_sql).await;
        let concord = Concord::over(&[("a", &databases[0]), ("b", target)]).await;
        Self { case, concord, databases }
    }

    fn call(&self, function: &str, sides: &str, strategy: &str, arguments: Option<&str>) -> String {
        let key: Vec<_> = self.case.key.iter().map(|column| literal(column)).collect();
        let key =
            if key.is_empty() { String::new() } else { format!(", key => [{}]", key.join(", ")) };
        let arguments = arguments.map(|arguments| format!(", {arguments}")).unwrap_or_default();
        format!("SELECT * FROM {function}({sides}{key}, strategy => '{strategy}'{arguments})")
    }

    async fn expect(&self, arguments: Option<&str>, (missing, extra, changed): (i64, i64, i64)) {
        let directions = [
            ("'a.s', 'b.t'", (missing, extra, changed)),
            ("'b.t', 'a.s'", (extra, missing, changed)),
        ];
        let differences = missing + extra + changed;
        for strategy in STRATEGIES {
            for (sides, counts) in directions {
                let sql = self.call("reconcile_content", sides, strategy, arguments);
                let row = self.concord.row(&sql).await;
                assert_eq!(
                    (row.counts(), row.int("differences"), &row["status"], &row["exact"]),
                    (counts, differences, if differences == 0 { "pass" } else { "fail" }, "true"),
                    "{}: {sql}\n{row:?}",
                    self.case.name
                );
            }
        }
    }

    async fn expect_one_status_with_and_without_an_inferred_key(&self) {
        let arguments = self.case.arguments.iter().map(|arguments| format!(", {arguments}"));
        let arguments: String = arguments.collect();
        let status = async |infers: bool| {
            let sql = format!(
                "SELECT status FROM reconcile_content('a.s', 'b.t', infer_key => {infers}{arguments})"
            );
            self.concord.lines(&sql).await
        };
        assert_eq!(status(true).await, status(false).await, "{}", self.case.name);
    }

    /// The sorted rows of `reconcile_diff`, as `kind key column`, which both strategies must give.
    async fn differences(&self, arguments: Option<&str>) -> Vec<String> {
        let mut found = Vec::new();
        for strategy in STRATEGIES {
            let rows = self
                .concord
                .rows(&self.call("reconcile_diff", "'a.s', 'b.t'", strategy, arguments))
                .await;
            let lines = rows.iter().map(|row| {
                let key: serde_json::Map<_, _> = serde_json::from_str(&row["row_key"]).unwrap();
                let key: Vec<_> = key.values().map(ToString::to_string).collect();
                let column = row.get("column_name").unwrap_or_default();
                format!("{} {} {column}", &row["kind"], key.join(",")).trim_end().to_owned()
            });
            let mut lines: Vec<_> = lines.collect();
            lines.sort();
            found.push(lines);
        }
        assert_eq!(found[0], found[1], "{}", self.case.name);
        found.remove(0)
    }
}
