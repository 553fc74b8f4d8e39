use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::write;
use crate::support::{Database, Kind, Output, assert_contains, concord_command, run_concord};

const AWKWARD: &str =
    "SELECT * FROM (VALUES (1, NULL), (2, ''), (3, 'NULL'), (4, 'a,\"b\"\n\u{1b}[1m ')) t (n, v)";

async fn sql(format: &str, statement: &str) -> String {
    run_concord(&["sql", "--format", format, "-c", statement]).await.exits(0).stdout
}

#[tokio::test]
async fn csv_keeps_null_apart_from_the_empty_text() {
    assert_eq!(
        sql("csv", AWKWARD).await,
        "n,v\n1,\n2,\"\"\n3,NULL\n4,\"a,\"\"b\"\"\n\u{1b}[1m \"\n"
    );
    assert_eq!(
        sql("csv", "CREATE VIEW v AS SELECT 1 AS n; SELECT * FROM v WHERE n > 1").await,
        "n\n"
    );
}

#[tokio::test]
async fn json_is_one_exact_object_a_line() {
    let lines = sql("json", AWKWARD).await;
    let rows = lines
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["v"].take());
    assert_eq!(
        rows.collect::<serde_json::Value>(),
        serde_json::json!([null, "", "NULL", "a,\"b\"\n\u{1b}[1m "])
    );
    let exact = "CREATE VIEW v AS SELECT 1; SELECT 12345678901234567890.123456789 AS d, 'NaN'::double AS f, true AS b";
    assert_eq!(
        sql("json", exact).await,
        "{\"d\":12345678901234567890.123456789,\"f\":\"NaN\",\"b\":true}\n"
    );
    assert_eq!(
        sql("json", "SELECT [map([1, 2], ['a', NULL]), NULL] AS m").await,
        "{\"m\":[{\"1\":\"a\",\"2\":null},null]}\n"
    );
}

#[tokio::test]
async fn a_table_lines_up_and_escapes_control_characters() {
    let expected = [
        " n │ v",
        "───┼──────────────",
        " 1 │ NULL",
        " 2 │",
        " 3 │ 'NULL'",
        " 4 │ 'a,\"b\"",
        r"   │ \u{1b}[1m '",
        "(4 rows)",
    ];
    let shown = sql("table", AWKWARD).await;
    assert_eq!(
        shown.lines().map(|line| line.trim_end_matches('─')).collect::<Vec<_>>(),
        expected.map(|line| line.trim_end_matches('─'))
    );
    assert!(
        sql("table", "SELECT * FROM generate_series(1, 2500)")
            .await
            .ends_with("2500\n(2,500 rows)\n")
    );
}

#[tokio::test]
async fn commands_and_files_run_in_their_order_in_one_session() {
    let folder = TempDir::new().unwrap();
    let lite =
        Database::with(Kind::Sqlite, "CREATE TABLE t (v text); INSERT INTO t VALUES ('é')").await;
    let text = "\u{feff}CREATE VIEW v AS SELECT v || 'ü' AS v FROM db.t;\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [text.as_bytes(), &utf16] {
        let file = write(&folder, "view.sql", content);
        let mut command = concord_command();
        command.args([
            "sql",
            "-c",
            "CREATE SOURCE db FROM '${env:THE_URL}'",
            "-f",
            &file,
            "-c",
            "SELECT * FROM v",
        ]);
        command.env("THE_URL", &lite.url).env("CONCORD_FORMAT", "csv");
        assert_eq!(Output::of(command.spawn().unwrap()).await.exits(0).stdout, "v\néü\n");
    }
}

#[tokio::test]
async fn a_script_may_come_on_stdin() {
    let mut child =
        concord_command().args(["sql", "--format=json"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"SELECT 1 AS a;\nSELECT ';' AS b").await.unwrap();
    assert_eq!(Output::of(child).await.exits(0).stdout, "{\"a\":1}\n{\"b\":\";\"}\n");
}

#[tokio::test]
async fn an_error_stops_the_script() {
    let output =
        run_concord(&["sql", "--format=csv", "-c", "SELECT 1 AS a; SELECT 1 / 0; SELECT 2"])
            .await
            .exits(2);
    assert_eq!(output.stdout, "a\n1\n");
    assert!(
        output.stderr.starts_with("error: ") && output.stderr.contains("zero"),
        "{}",
        output.stderr
    );

    let misplaced = "CREATE SOURCE shop 'postgres://app:hunter2@db/shop'";
    let output = run_concord(&["sql", "-c", "SELECT 1", "-c", misplaced]).await.exits(2);
    assert!(output.stdout.is_empty() && !output.stderr.contains("hunter2"), "{output:?}");
    assert_contains(
        &run_concord(&["sql", "-f", "absent.sql"]).await.exits(2).stderr,
        &["absent.sql"],
    );
}

#[tokio::test]
async fn it_ends_quietly_when_its_reader_has_gone() {
    let endless = "SELECT * FROM generate_series(1, 100000000000)";
    let mut child = concord_command().args(["sql", "--format=csv", "-c", endless]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).await.unwrap();
    assert_eq!(Output::of(child).await.exits(2).stderr, "");
}

#[tokio::test]
async fn a_time_that_cannot_be_printed_is_an_error_in_json() {
    let query = "SELECT arrow_cast(9000000000000000000, 'Timestamp(Microsecond, None)') AS t";
    let output = run_concord(&["sql", "--format", "json", "-c", query]).await.exits(2);
    assert_contains(&output.stderr, &["too far off"]);
}
