use serde_json::{Value, json};
use tempfile::TempDir;

use super::write;
use crate::reconcile::{endless_filter, is_sleeping, orders};
use crate::support::{Database, Kind, Output, Proxy};
use crate::support::{assert_contains, closed_port, concord_command, eventually, run_concord};

async fn diff(sides: &[&str], flags: &[&str]) -> Output {
    run_concord(&[&["diff"], sides, flags].concat()).await
}

async fn diff_json(sides: &[&str], flags: &[&str], status: i32) -> Value {
    let output = diff(sides, &[flags, &["--format", "json"]].concat()).await.exits(status);
    serde_json::from_str(&output.stdout).unwrap()
}

fn counts(report: &Value) -> [u64; 3] {
    ["missing", "extra", "changed"].map(|name| report[name].as_u64().unwrap())
}

/// The text with each run of spaces as one.
fn squeezed(text: &str) -> String {
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn the_report_goes_from_the_verdict_to_the_rows() {
    let (pg, my) = orders().await;
    my.execute("ALTER TABLE orders ADD loaded_at datetime").await;
    let output = diff(&[&pg.url, "orders", &my.url, "orders"], &[]).await.exits(1);
    let report = squeezed(&output.stdout);
    let parts = [
        "✗ FAIL source.orders → target.orders",
        "2 rows missing, 1 extra and 3 changed, of 2,000.",
        "\nFindings\n",
        "became NULL",
        "\nSchema differences\n",
        "loaded_at missing in source",
        "\nRows\n",
        "2,000 1,999 2 1 3 id",
        "\nDifferences\n",
        "changed id=640 amount 7770640.25 7770640.26",
        "--drilldown",
    ];
    assert_contains(&report, &parts);
    assert!(parts.map(|part| report.find(part)).is_sorted(), "{report}");
    assert_contains(&report, &["- missing id=17\n", "+ extra id=2500\n"]);
    assert!(!report.contains('\u{1b}') && !report.contains(&pg.password()));
    assert_eq!(output.stderr, "");
}

#[tokio::test]
async fn json_is_one_object_and_the_tables_are_scanned_once() {
    let (pg, my) = orders().await;
    let proxy = Proxy::plain(&pg).await;
    let sides = [&proxy.url, "orders", &my.url, "orders"];
    let report = diff_json(&sides, &["--strategy", "stream", "--max-connections", "1"], 1).await;
    assert_eq!(
        (counts(&report), &report["status"], &report["exact"]),
        ([2, 1, 3], &json!("fail"), &json!(true))
    );
    assert_eq!(report["schema"].as_array().unwrap().len(), 4);
    let rows = report["rows"].as_array().unwrap();
    assert_eq!((rows.len(), &report["more_rows"]), (6, &json!(false)));
    let nulled = rows.iter().find(|row| row["cause"] == "became_null").unwrap();
    assert_eq!(
        (&nulled["source_value"], &nulled["target_value"]),
        (&json!("private 1999"), &Value::Null)
    );
    assert_eq!(proxy.received_text().matches("private 1000").count(), 1);
    assert_eq!(proxy.most_connections(), 1);

    let report = diff_json(&sides, &["--show", "2"], 1).await;
    assert_eq!((report["rows"].as_array().unwrap().len(), &report["more_rows"]), (2, &json!(true)));
    assert_eq!(counts(&report), [2, 1, 3]);
}

#[tokio::test]
async fn options_are_flags_and_variables() {
    let folder = TempDir::new().unwrap();
    let a = write(
        &folder,
        "a.csv",
        "k,j,name,cents,note\n1,1,Ann,100,x\n1,2,Bob ,250,y\n2,1,O'Neil,5,z\n",
    );
    let b = write(
        &folder,
        "b.csv",
        "k,j,name,amount,note\n1,1,ANN,100,p\n1,2,Bob,251,q\n2,1,O'Neil,5,r\n",
    );
    let sides = [a.as_str(), &b];
    let base = ["--key", "k,j", "--mapping", "cents = amount", "--compare-as", "cents = integer"];
    for (flags, changed) in [
        (&[][..], 3),
        (&["--ignore-columns", "note"], 2),
        (&["--ignore_columns", "note", "--ignore-columns", "cents", "--ignore-case"], 1),
        (
            &[
                "--ignore-columns=note",
                "--ignore-case",
                "name",
                "--trim",
                "--tolerance",
                "cents = 1",
            ],
            0,
        ),
        (&["--ignore-columns", "note", "--filter", "name = 'O''Neil'"], 0),
    ] {
        let report = diff_json(&sides, &[&base, flags].concat(), changed.min(1)).await;
        assert_eq!(counts(&report), [0, 0, changed as u64], "{flags:?}");
    }
    diff(&sides, &[&base[..], &["--threshold", "3"]].concat()).await.exits(0);
    // A flag that needs no value does not take a side for one.
    diff(&["--trim", &a, &a], &[]).await.exits(0);

    let mut command = concord_command();
    command.arg("diff").args(sides).env("CONCORD_KEY", "k,j").env("CONCORD_COLUMNS", "name");
    command.env("CONCORD_NORMALIZE", "relaxed");
    assert_contains(&Output::of(command.spawn().unwrap()).await.exits(0).stdout, &["✓ PASS"]);
}

#[tokio::test]
async fn each_hint_is_a_flag_that_accepts_its_finding() {
    let sql = "CREATE TABLE s (id integer PRIMARY KEY, a text, b text, n int, at timestamp);
        INSERT INTO s VALUES (1, 'x', NULL, 5, '2030-01-01 10:00:00');
        CREATE TABLE t (id integer PRIMARY KEY, a text, b text, n int, at timestamp);
        INSERT INTO t VALUES (1, 'X ', '', -5, '2030-01-01 11:00:00')";
    let lite = Database::with(Kind::Sqlite, sql).await;
    let report = diff(&[&lite.url, "s", "t"], &[]).await.exits(1).stdout;
    let hints: Vec<_> =
        report.lines().filter_map(|line| Some(line.split_once("expected: ")?.1)).collect();
    assert_eq!(hints.len(), 4, "{report}");
    let script = format!("exec \"$0\" diff \"$1\" s t {}", hints.join(" "));
    let mut shell = tokio::process::Command::new("/bin/sh");
    let again = shell
        .args(["-c", &script, env!("CARGO_BIN_EXE_concord"), &lite.url])
        .output()
        .await
        .unwrap();
    assert_eq!(again.status.code(), Some(0), "{script}: {again:?}");
}

#[tokio::test]
async fn values_that_look_alike_are_shown_apart() {
    let long = "w".repeat(500);
    let sql = format!(
        "CREATE TABLE s (id integer PRIMARY KEY, v text); CREATE TABLE t (id integer PRIMARY KEY, v text);
         INSERT INTO s VALUES (1, NULL), (2, NULL), (3, 'a'), (4, 'a b'), (5, 'red'), (6, '{long}1'), (7, 'a\\nb');
         INSERT INTO t VALUES (1, ''), (2, 'NULL'), (3, 'a '), (4, 'a\u{a0}b'), (5, '\u{1b}[31mred'), (6, '{long}2'), (7, 'a\nb')"
    );
    let lite = Database::with(Kind::Sqlite, &sql).await;
    let report = diff(&[&lite.url, "s", "t"], &[]).await.exits(1).stdout;
    assert_contains(
        &squeezed(&report),
        &[
            "id=1 v NULL ''",
            "id=2 v NULL 'NULL'",
            "id=3 v 'a' 'a '",
            r"id=4 v 'a b' 'a\u{a0}b'",
            r"id=5 v 'red' '\u{1b}[31mred'",
            "www1 …www",
            "www2\n",
            r"id=7 v 'a\\nb' 'a\nb'",
        ],
    );
    assert!(!report.contains(&long));
}

#[tokio::test]
async fn a_side_is_a_url_and_a_table_a_file_or_a_saved_name() {
    let folder = TempDir::new().unwrap();
    let sql =
        "CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')";
    let (one, other) =
        (Database::with(Kind::Sqlite, sql).await, Database::with(Kind::Sqlite, sql).await);
    other.execute("DELETE FROM t WHERE id = 2").await;
    let (url, other_url, other_path) =
        (one.url.as_str(), other.url.as_str(), &other.url["sqlite://".len()..]);
    let file = write(&folder, "t.csv", "id,v\n1,a\n");
    let state = folder.path().join("state.db");
    let state = ["--state", state.to_str().unwrap()];
    // Named as the sources that `diff` makes, which must neither replace it nor be saved.
    let save =
        format!("CREATE SOURCE saved FROM '{other_url}'; CREATE SOURCE source FROM '{other_url}'");
    run_concord(&["sql", "-c", &save, state[0], state[1]]).await.exits(0);

    for (sides, expected) in [
        (&[url, "t", other_url, "t"][..], [1, 0, 0]),
        (&[url, "t", other_url], [1, 0, 0]),
        (&[url, other_path, "t"], [1, 0, 0]),
        (&[url, "t", &file], [1, 0, 0]),
        (&[&file, url, "t"], [0, 1, 0]),
        (&[url, "t", "saved.t"], [1, 0, 0]),
        (&[url, "t", "source.t"], [1, 0, 0]),
    ] {
        assert_eq!(counts(&diff_json(sides, &state, 1).await), expected, "{sides:?}");
    }
    diff(&["source.t", &file], &state).await.exits(0);
    write(&folder, "target.csv", "id,v\n1,a\n");
    let beside =
        concord_command().args(["diff", "target.csv", other_url, "t"]).current_dir(&folder).spawn();
    Output::of(beside.unwrap()).await.exits(0);
    let list = [
        "sql",
        "-c",
        "SELECT name FROM concord.sources ORDER BY 1",
        "--format=csv",
        state[0],
        state[1],
    ];
    assert_eq!(run_concord(&list).await.exits(0).stdout, "name\nsaved\nsource\n");

    let refused = diff(&[url, "t", "saved.t", "--egress", "hashes"], &state).await.exits(2);
    assert_contains(&refused.stderr, &["egress", "target"]);
}

#[tokio::test]
async fn under_egress_hashes_the_report_has_counts_and_no_keys() {
    let (pg, my) = orders().await;
    let proxy = Proxy::plain(&pg).await;
    let sides = [&proxy.url, "orders", &my.url, "orders"];
    for flags in [["--egress", "hashes"], ["--source-option", "egress=hashes"]] {
        let report = diff_json(&sides, &[&flags[..], &["--key", "code"]].concat(), 1).await;
        assert_eq!((counts(&report), &report["rows"]), ([2, 1, 3], &json!([])));
    }
    let text = diff(&sides, &["--egress", "hashes"]).await.exits(1).stdout;
    assert!(!text.contains("--show"), "{text}");
    let direct = [&pg.url, "orders", &my.url, "orders"];
    assert_contains(&diff(&direct, &["--show", "1"]).await.exits(1).stdout, &["--show N"]);
    let unsure = ["--egress", "hashes", "--tolerance", "amount = 1", "--filter", "id = 640"];
    assert_contains(&diff(&sides, &unsure).await.exits(2).stdout, &["! ERROR"]);
    assert!(!proxy.received_text().contains("K-") && !proxy.received_text().contains("private"));
}

#[tokio::test]
async fn groups_are_listed_and_summed() {
    let sql = "CREATE TABLE s (id integer PRIMARY KEY, region text, v int);
        INSERT INTO s VALUES (1, 'north', 1), (2, 'south', 2), (3, 'west', 3);
        CREATE TABLE t (id integer PRIMARY KEY, region text, v int);
        INSERT INTO t VALUES (1, 'north', 1), (2, 'south', 9)";
    let lite = Database::with(Kind::Sqlite, sql).await;
    let (sides, flags) = ([&lite.url, "s", "t"], ["--group-by", "region"]);
    let report = diff(&sides, &flags).await.exits(1).stdout;
    assert_contains(&report, &["1 of 3 groups passed", "south", "west"]);
    assert!(!report.contains("north"), "{report}");
    let report = diff_json(&sides, &flags, 1).await;
    assert_eq!((counts(&report), report["groups"].as_array().unwrap().len()), ([1, 0, 1], 3));
}

#[tokio::test]
async fn two_databases_or_schemas_get_an_overview() {
    let (pg, my) = orders().await;
    for database in [&pg, &my] {
        database
            .execute("CREATE TABLE same (id int PRIMARY KEY); INSERT INTO same VALUES (1)")
            .await;
    }
    pg.execute("CREATE TABLE lonely (id int); CREATE TABLE broken (id int PRIMARY KEY, n int)")
        .await;
    my.execute("CREATE TABLE broken (id int PRIMARY KEY, n int)").await;
    let states = |report: &Value| {
        ["total", "consistent", "inconsistent", "failed", "unreconciled"]
            .map(|name| report[name].as_u64().unwrap())
    };
    let urls = [pg.url.as_str(), &my.url];
    let report = diff(&urls, &[]).await.exits(1).stdout;
    assert_contains(
        &squeezed(&report),
        &[
            "2 of 4 tables passed",
            "total pass fail error skipped",
            "4 2 2 0 0",
            "lonely",
            "3 changed",
        ],
    );
    let schemas = [pg.url.as_str(), "public", &my.url, &my.name];
    assert_eq!(states(&diff_json(&schemas, &[], 1).await), [4, 2, 2, 0, 0]);

    let passing = ["--ignore-tables", "orders,broken", "--unmatched-tables", "skip"];
    assert_eq!(states(&diff_json(&urls, &passing, 0).await), [4, 1, 0, 0, 3]);
    // Only one of these tables has the filter's column.
    let failing = ["--tables", "same,orders", "--filter", "code <> ''"];
    assert_eq!(states(&diff_json(&urls, &failing, 2).await), [2, 0, 1, 1, 0]);
    // Where nothing was compared, nothing is known.
    diff(&urls, &["--tables", "lonely", "--unmatched-tables", "skip"]).await.exits(2);
    diff(&urls, &["--tables", "absent"]).await.exits(2);
}

#[tokio::test]
async fn bad_input_exits_2_with_no_verdict_and_no_password() {
    let (pg, my) = orders().await;
    let (a, b) = (pg.url.as_str(), my.url.as_str());
    let down = format!("mysql://app:hunter2@127.0.0.1:{}/shop", closed_port());
    let wrong = a.replace(&pg.password(), "hunter2");
    let cut = Proxy::plain(&my).await;
    cut.cut_after(60_000);
    let slow = endless_filter(Kind::Mysql);
    let cases: [(&[&str], &[&str]); 17] = [
        (&[a, "orders", &down, "orders"], &["target", "refused"]),
        (&[&wrong, "orders", b, "orders"], &["source", "password authentication failed"]),
        (&[a, "orders", b, "ordrs"], &["target", "ordrs"]),
        (&[a, "orders", b, "orders", "--key", "idd"], &["source", "idd"]),
        (&[a, "orders", b, "orders", "--ignore-colums", "x"], &["--ignore-columns"]),
        (&[a, "orders", b, "orders", "--target-filter", "1=1; SELECT 1"], &["target", "filter"]),
        (&[a, "orders", b, "orders", "--target-filter", slow, "--timeout", "2 seconds"], &["time"]),
        (&[a, "orders", &cut.url, "orders", "--strategy", "stream"], &["target", "connection"]),
        (&[a, "orders", b, "orders", "--source-option", "egres=hashes"], &["egres"]),
        (&[a, "orders", "absent.csv"], &["target", "absent.csv"]),
        (&[a, "orders"], &["two sides"]),
        (&[a, b, a], &["two sides"]),
        (&[a, "orders", "app:hunter2@db/shop"], &["not a URL"]),
        (&[a, "orders", "Server=db;Password=hunter2"], &["not a URL"]),
        (
            &[a, "orders", b, "orders", "--format", "postgres://app:hunter2 too@db/shop"],
            &["--format"],
        ),
        (&[a, "orders", b, "orders", "--strategy", &down], &["strategy"]),
        (&[a, "orders", b, "orders", "--memory-limit", "lots"], &["512M"]),
    ];
    for (words, parts) in cases {
        let output = diff(words, &[]).await.exits(2);
        assert_eq!(output.stdout, "", "{words:?}");
        assert_contains(&output.stderr, parts);
        for secret in ["hunter2", &pg.password(), &my.password()] {
            assert!(!output.stderr.contains(secret), "{}", output.stderr);
        }
    }
}

#[tokio::test]
async fn the_help_lists_the_options_and_no_variables_value() {
    let mut command = concord_command();
    command.args(["diff", "--help"]).env("CONCORD_SOURCE_OPTION", "password=hunter2");
    let help = Output::of(command.spawn().unwrap()).await.exits(0).stdout;
    for option in
        concord_checks::OPTIONS.iter().filter(|option| option.accepted_by("reconcile_content"))
    {
        assert_contains(&help, &[&format!("--{} ", option.name.replace('_', "-"))]);
    }
    assert!(!help.contains("hunter2"));
}

#[tokio::test]
async fn a_signal_cancels_the_queries_on_both_sources() {
    let (pg, my) = orders().await;
    for signal in ["-INT", "-TERM"] {
        let mut command = concord_command();
        command.args(["diff", &pg.url, "orders", &my.url, "orders", "--key", "code"]);
        command.args(["--source-filter", endless_filter(pg.kind)]);
        let child = command.args(["--target-filter", endless_filter(my.kind)]).spawn().unwrap();
        eventually("both are busy", async || is_sleeping(&pg).await && is_sleeping(&my).await)
            .await;

        let kill = format!("kill {signal} {}", child.id().unwrap());
        assert!(
            std::process::Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success()
        );
        let output = Output::of(child).await.exits(2);
        assert_eq!((output.stdout.as_str(), output.stderr.contains("cancel")), ("", true));
        eventually("both are idle", async || !is_sleeping(&pg).await && !is_sleeping(&my).await)
            .await;
    }
}
