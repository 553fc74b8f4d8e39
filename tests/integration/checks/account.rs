//! A sign-off covers just what was signed, and a report tells all that was set aside.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Concord, Database, Kind, assert_contains, literal, run_concord};

/// The copy lacks row 2 of both tables, has an extra payment, and a cent less in another.
async fn ledgers() -> [Database; 2] {
    let tables = "CREATE TABLE payments (id int PRIMARY KEY, amount numeric(12,2));
        CREATE TABLE test_accounts (id int PRIMARY KEY); CREATE TABLE audit (id int PRIMARY KEY);";
    let original = format!(
        "{tables} INSERT INTO payments VALUES (1, 5), (2, 6); INSERT INTO test_accounts VALUES (1), (2)"
    );
    let copy = format!(
        "{tables} INSERT INTO payments VALUES (1, 4.99), (3, -12); INSERT INTO test_accounts VALUES (1)"
    );
    tokio::join!(Database::with(Kind::Postgres, &original), Database::with(Kind::Mysql, &copy))
        .into()
}

/// Saves a query's rows as a user would, and gives the file's path.
async fn save(folder: &TempDir, [pg, my]: &[Database; 2], names: [&str; 2], query: &str) -> String {
    let ([source, target], urls) = (names, [literal(&pg.url), literal(&my.url)]);
    let script = format!(
        "CREATE SOURCE {source} FROM {}; CREATE SOURCE {target} FROM {}; {query}",
        urls[0], urls[1]
    );
    let output = run_concord(&["sql", "-c", &script, "--format", "csv"]).await.exits(0);
    let path = folder.path().join(format!("{}.csv", query.len()));
    std::fs::write(&path, output.stdout).unwrap();
    path.to_str().unwrap().into()
}

#[tokio::test]
async fn a_sign_off_is_for_its_own_table() {
    let (databases, folder) = (ledgers().await, TempDir::new().unwrap());
    let concord = Concord::over(&[("pg", &databases[0]), ("my", &databases[1])]).await;
    let diff = "FROM reconcile_diff('pg.test_accounts', 'my.test_accounts')";
    let all = |list: &str| {
        format!(
            "SELECT source_table, status, missing, accepted FROM reconcile_all('pg', 'my',
               checks => 'content', tables => ['payments', 'test_accounts'], accept => '{list}') ORDER BY 1"
        )
    };
    let list = save(&folder, &databases, ["pg", "my"], &format!("SELECT * {diff}")).await;
    assert_eq!(
        concord.lines(&all(&list)).await,
        ["pg.payments|fail|1|0", "pg.test_accounts|pass|0|1"]
    );

    // A list with the five columns that it must have serves for one pair only.
    let columns = "kind, row_key, column_name, source_value, target_value";
    let bare = save(&folder, &databases, ["pg", "my"], &format!("SELECT {columns} {diff}")).await;
    let refused = concord.rows(&all(&bare)).await;
    assert_eq!(refused.iter().map(|row| &row["status"]).collect::<Vec<_>>(), ["error"; 2]);
    let one = format!(
        "SELECT status FROM reconcile_content('pg.test_accounts', 'my.test_accounts', accept => '{bare}')"
    );
    assert_eq!(concord.lines(&one).await, ["pass"]);
}

#[tokio::test]
async fn a_sign_off_is_for_the_values_that_the_row_had() {
    let (databases, folder) = (ledgers().await, TempDir::new().unwrap());
    let concord = Concord::over(&[("pg", &databases[0]), ("my", &databases[1])]).await;
    let diff = "SELECT * FROM reconcile_diff('pg.payments', 'my.payments')";
    let list = save(&folder, &databases, ["pg", "my"], diff).await;
    let check = format!(
        "SELECT status, extra, accepted FROM reconcile_content('pg.payments', 'my.payments', accept => '{list}')"
    );
    assert_eq!(concord.lines(&check).await, ["pass|0|3"]);
    databases[1].execute("UPDATE payments SET amount = -1200000 WHERE id = 3").await;
    assert_eq!(concord.lines(&check).await, ["fail|1|2"]);
}

#[tokio::test]
async fn the_overview_tells_what_was_left_out_and_set_aside() {
    let (databases, folder) = (ledgers().await, TempDir::new().unwrap());
    let diff = "SELECT * FROM reconcile_diff('source.payments', 'target.payments') WHERE kind <> 'changed'";
    let list = save(&folder, &databases, ["source", "target"], diff).await;
    let [pg, my] = &databases;
    let command = [
        "diff",
        &pg.url,
        &my.url,
        "--ignore-tables",
        "test_accounts",
        "--accept",
        &list,
        "--tolerance",
        "amount = 0.01",
    ];
    let report = run_concord(&command).await.exits(0).stdout;
    let squeezed = report.split_whitespace().collect::<Vec<_>>().join(" ");
    let places = [pg, my]
        .map(|database| database.url.rsplit_once('@').unwrap().1.split('?').next().unwrap());
    assert_contains(
        &squeezed,
        &[
            "2 of 3 tables passed",
            "It is left out by ignore_tables.",
            "tables tolerated accepted source.payments → target.payments 1 2",
            &format!("source {} target {}", places[0], places[1]),
            "with tolerance: amount = 0.01",
        ],
    );
    assert!(!report.contains(&pg.password()));

    let json = run_concord(&[&command[..], &["--format", "json"]].concat()).await.exits(0).stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&json["total"], &json["unreconciled"]], [3, 1]);
    assert_eq!(json["scope"]["target"], json!([places[1]]));
}

#[tokio::test]
async fn a_script_names_each_statement_that_checked_nothing() {
    let ([pg, _], folder) = (ledgers().await, TempDir::new().unwrap());
    let script = format!(
        "CREATE SOURCE pg FROM {}; SELECT 'pass' AS status; SELECT * FROM pg.payments;
         SELECT * FROM reconcile_diff('pg.payments', 'pg.payments', filter => 'id < 0');
         SELECT recon_assert(count(*) = 0, 'm') FROM (SELECT * FROM reconcile_diff('pg.payments', 'pg.audit') LIMIT 0)",
        literal(&pg.url)
    );
    let path = folder.path().join("checks.sql");
    std::fs::write(&path, script).unwrap();
    let report = run_concord(&["check", path.to_str().unwrap()]).await.exits(0).stdout;
    assert_contains(&report, &["statement 3\n", "its rows do not count", "1 passed, 3 skipped"]);
}

#[tokio::test]
async fn a_list_and_a_filter_hold_and_show_in_a_diff_of_whole_databases() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY);
        INSERT INTO u VALUES (1); INSERT INTO t VALUES (1)";
    let shop = Database::with(Kind::Postgres, &format!("{tables}, (2), (500)")).await;
    let dw = Database::with(Kind::Postgres, tables).await;
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let (state, list) = (format!("--state={}", path("store.db")), path("known.csv"));
    let script = format!(
        "CREATE SOURCE shop FROM '{}'; CREATE SOURCE dw FROM '{}';
         CREATE PAIR p FROM shop.t TO dw.t WITH (filter = 'id <> 2');
         SELECT * FROM reconcile_diff('shop.t', 'dw.t')",
        shop.url, dw.url
    );
    let known = run_concord(&["sql", &state, "--format=csv", "-c", &script]).await.exits(0).stdout;
    std::fs::write(&list, known).unwrap();
    run_concord(&["diff", &shop.url, &dw.url, "--accept", &list]).await.exits(0);
    let other = run_concord(&["diff", &shop.url, &dw.url, "u", "--accept", &list]).await.exits(0);
    assert_contains(&other.stdout, &["accept has 2 rows for other tables, such as shop.t → dw.t"]);

    let whole = ["diff", "shop.public", "dw.public", &state, "--filter=id <= 100"];
    assert_contains(&run_concord(&whole).await.exits(0).stdout, &["filter: id <= 100", "id <> 2"]);
}
