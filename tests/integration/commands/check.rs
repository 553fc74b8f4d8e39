use quick_xml::events::Event;
use tempfile::TempDir;

use super::write;
use crate::support::{Database, Kind, Output, assert_contains, run_concord};

/// `s` and `same` are equal, and `t` has one row changed.
const TABLES: &str = "CREATE TABLE s (id integer PRIMARY KEY, v text);
    INSERT INTO s VALUES (1, 'it''s'), (2, 'b');
    CREATE TABLE same (id integer PRIMARY KEY, v text); INSERT INTO same SELECT * FROM s;
    CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'it''s'), (2, 'c')";

async fn check(script: &str, flags: &[&str]) -> Output {
    let (folder, lite) = (TempDir::new().unwrap(), Database::with(Kind::Sqlite, TABLES).await);
    let file =
        write(&folder, "checks.sql", format!("CREATE SOURCE db FROM '${{var:url}}';\n{script}"));
    run_concord(&[&["check", &file, "--var", &format!("url={}", lite.url)], flags].concat()).await
}

#[tokio::test]
async fn the_exit_status_follows_from_the_checks() {
    let (pass, fail) = ("RECONCILE db.s WITH db.same", "RECONCILE db.s WITH db.t");
    let cut = "reconcile_diff('db.s', 'db.t', key => 'v', max_diffs => 1) WHERE row_key LIKE '%z%'";
    for (script, status, shown) in [
        (pass.to_owned(), 0, "3 checks: 3 passed"),
        (format!("{fail}; {pass}"), 1, "6 checks: 5 passed, 1 failed"),
        (
            format!("RECONCILE db.s WITH db.absent; {fail}"),
            2,
            "2 passed, 1 failed, 1 in error",
        ),
        ("SELECT * FROM reconcile_diff('db.s', 'db.same')".into(), 0, "no differences"),
        ("SELECT * FROM reconcile_diff('db.s', 'db.t')".into(), 1, "target_value: c"),
        (
            "CREATE VIEW d AS SELECT kind FROM reconcile_diff('db.s', 'db.t'); SELECT * FROM d"
                .into(),
            1,
            "1 row of",
        ),
        ("SELECT count(*) FROM reconcile_diff('db.s', 'db.same')".into(), 0, "no differences"),
        ("SELECT count(*) FROM reconcile_diff('db.s', 'db.t')".into(), 1, "count: 1"),
        (
            "SELECT recon_assert(count(*) < 5, 'many') FROM reconcile_diff('db.s', 'db.t')".into(),
            0,
            "holds",
        ),
        ("SELECT 'pass' AS status UNION ALL SELECT 'skipped'".into(), 0, "1 passed, 1 skipped"),
        ("SELECT 'error' AS status UNION ALL SELECT 'fail'".into(), 2, "1 in error"),
        (format!("{pass}; SELECT 'ok' AS status"), 2, "unknown status \"ok\""),
        (format!("{pass}; SELECT NULL AS status"), 2, "unknown status NULL"),
        ("SELECT recon_assert(count(*) = 2, 'two rows') FROM db.s".into(), 0, "1 passed"),
        ("SELECT recon_assert(count(*) = 3, 'three rows') FROM db.s".into(), 1, "three rows"),
        ("SELECT recon_assert(NOT EXISTS (SELECT * FROM db.s EXCEPT ALL SELECT * FROM db.t), 'lost')".into(), 1, "lost"),
        ("SELECT count(*) FROM (SELECT recon_assert(id = 9, 'nine') FROM db.s) s".into(), 2, "never be evaluated"),
        ("WITH unused AS (SELECT recon_assert(false, 'a')) SELECT recon_assert(true, 'b')".into(), 2, "\"a\" would never"),
        ("SELECT * FROM (SELECT recon_assert(id < 9, 'id ' || id) FROM db.s) s".into(), 0, "holds"),
        (format!("{pass}; SELECT 'fail' AS \"STATUS\""), 1, "1 failed"),
        (format!("{pass}; SELECT recon_assert(false, 'off') FROM db.s WHERE 1 = 0"), 0, "3 passed, 1 skipped"),
        (format!("SELECT * FROM {cut}"), 2, "max_diffs cut"),
        (format!("SELECT recon_assert(count(*) = 0, 'none') FROM {cut}"), 2, "max_diffs cut"),
        (format!("SELECT CASE count(*) WHEN 0 THEN 'pass' END AS status FROM {cut}"), 2, "max_diffs cut"),
    ] {
        let output = check(&script, &[]).await;
        assert_eq!(output.status, Some(status), "{script}: {output:?}");
        assert_contains(&output.stdout, &[shown]);
    }
}

#[tokio::test]
async fn a_script_that_checked_nothing_exits_2() {
    for script in [
        "",
        "SELECT count(*) FROM db.s",
        "SELECT summary FROM reconcile('db.s', 'db.t')",
        "SELECT 'skipped' AS status",
        "SELECT 'pass' AS status WHERE false",
        "EXPLAIN SELECT * FROM reconcile_diff('db.s', 'db.same')",
    ] {
        assert_contains(&check(script, &[]).await.exits(2).stderr, &["checked nothing"]);
    }
}

#[tokio::test]
async fn a_check_whose_status_is_left_out_is_listed_as_skipped() {
    let script = "SELECT summary FROM reconcile('db.s', 'db.t'); RECONCILE db.s WITH db.same";
    let output = check(script, &[]).await.exits(0);
    assert_contains(
        &output.stdout,
        &["statement 2\n", "it gives no status", "3 passed, 1 skipped"],
    );
}

#[tokio::test]
async fn a_failed_definition_stops_the_script() {
    let output = check("CREATE VIEW v AS SELECT nope FROM db.s; RECONCILE db.s WITH db.same", &[])
        .await
        .exits(2);
    assert_eq!(output.stdout, "");
    assert_contains(&output.stderr, &["statement 2", "nope"]);
}

#[tokio::test]
async fn a_variables_value_stays_text() {
    let value = "x'; SELECT 'fail' AS status; -- \"$1 ${var:url}";
    let script = "-- ${var:unset} is in a comment
        SELECT 'pass' AS status, ${var:v} AS bare, '<${var:v}>' AS quoted, 1 AS \"${var:v}\", 5-${var:n} AS sum";
    let output = check(script, &["--var", &format!("v={value}"), "--var", "n=-2"]).await.exits(0);
    assert_contains(
        &output.stdout,
        &[&format!("bare: {value}, quoted: <{value}>, {value}: 1, sum: 7"), "1 check:"],
    );

    let filtered = "SELECT * FROM reconcile_content('db.s', 'db.t', filter => 'v = ''${var:v}''', min_rows => 1)";
    check(filtered, &["--var", "v=it's"]).await.exits(0);
    let widened = check(filtered, &["--var", "v=x' OR 'a' = 'a"]).await.exits(1);
    assert!(!widened.stdout.contains("1 changed"), "{}", widened.stdout);
    assert_contains(&check(filtered, &["--var", r"v=\"]).await.exits(2).stderr, &["backslash"]);

    let named = "RECONCILE db.s WITH db.${var:table}";
    check(named, &["--var", "table=same"]).await.exits(0);
    assert_contains(
        &check(named, &["--var", "table=same; SELECT 1"]).await.exits(2).stderr,
        &["\"table\""],
    );
    assert_contains(&check(named, &[]).await.exits(2).stderr, &["--var table="]);
}

/// Each element as `name`, or as `name message`, after the totals of the suite.
fn read_junit(path: &str) -> Vec<String> {
    let xml = std::fs::read_to_string(path).unwrap();
    assert!(!xml.contains('\u{1}'));
    let (mut reader, mut found) = (quick_xml::Reader::from_str(&xml), Vec::new());
    loop {
        let element = match reader.read_event().unwrap() {
            Event::Start(element) => element,
            Event::Eof => return found,
            _ => continue,
        };
        let attribute = |name: &str| {
            let value = element.try_get_attribute(name).unwrap().unwrap().value;
            quick_xml::escape::unescape(&value).unwrap().into_owned()
        };
        match element.name().as_ref() {
            "testsuite" => {
                found.push(["tests", "failures", "errors", "skipped"].map(attribute).join(" "))
            }
            name @ ("failure" | "error" | "skipped") => {
                found.push(format!("{name} {}", attribute("message")))
            }
            _ => {}
        }
    }
}

#[tokio::test]
async fn junit_has_a_case_for_each_check() {
    let folder = TempDir::new().unwrap();
    let report = write(&folder, "report.xml", "from an earlier run");
    let script = "RECONCILE db.s WITH db.same; SELECT 'fail' AS status, '<a b=\"c\">&\u{1}' AS summary;
        SELECT 'skipped' AS status, 'later' AS summary; SELECT 'error' AS status, 'down' AS summary";
    check(script, &["--junit", &report]).await.exits(2);
    assert_eq!(
        read_junit(&report),
        ["6 1 1 1", r#"failure <a b="c">&\u{1}"#, "skipped later", "error down"]
    );

    // A script that does not even start must not look like one without failures.
    check("SELEC 1", &["--junit", &report]).await.exits(2);
    assert_eq!(read_junit(&report)[0], "1 0 1 0");
}
