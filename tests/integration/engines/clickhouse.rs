//! ClickHouse: its own engine and HTTP interface, and a scripted server for the replies of other
//! versions. The logins are in `tests/services/clickhouse/config.xml`.

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use concord_error::ErrorKind;
use concord_federation::Lease;
use futures::StreamExt;

use super::a_statement_is_cancelled;
use crate::support::{
    ClickHouse, Concord, Database, Kind, assert_contains, open_source, run_concord,
    service_variable, source_texts,
};
use crate::warehouses::mock::Mock;

const STRATEGIES: [&str; 2] = ["strategy => 'pushdown'", "strategy => 'stream'"];

/// The database's URL for another login.
fn url_of(login: &str, clickhouse: &ClickHouse) -> String {
    clickhouse.url.replacen("concord:", &format!("{login}:"), 1)
}

/// ClickHouse is the source `ch`, with the manual's least grants.
async fn beside_postgres(clickhouse: &ClickHouse, script: &str) -> (Concord, Database) {
    let pg = Database::with(Kind::Postgres, script).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    concord.add_url("ch", &url_of("reader", clickhouse), "").await;
    (concord, pg)
}

#[tokio::test]
async fn rows_that_are_yet_to_merge_count_once_and_other_duplicates_are_found() {
    let clickhouse = ClickHouse::new().await;
    clickhouse
        .execute(
            "CREATE TABLE merging (id Int32, v String, part UInt8, version UInt8, gone UInt8)
               ENGINE = ReplacingMergeTree(version, gone) PARTITION BY part ORDER BY id;
            SYSTEM STOP MERGES merging;
            INSERT INTO merging SELECT number, if(number < 9, 'old', 'v'), 0, 1, 0 FROM numbers(3001);
            INSERT INTO merging SELECT number, 'v', 0, 2, 0 FROM numbers(9);
            INSERT INTO merging VALUES (3000, 'v', 0, 2, 1);
            CREATE VIEW seen AS SELECT id, v FROM merging;
            CREATE TABLE plain ENGINE = MergeTree ORDER BY id AS SELECT id, v FROM merging FINAL;
            INSERT INTO plain VALUES (5, 'v')",
        )
        .await;
    let original = "CREATE TABLE t (id int PRIMARY KEY, v text);
        INSERT INTO t SELECT g, 'v' FROM generate_series(0, 2999) g";
    let (concord, _pg) = beside_postgres(&clickhouse, original).await;
    concord.add_url("stored", &format!("{}?final=false", clickhouse.url), "").await;
    concord.add_url("across", &format!("{}?final=across_partitions", clickhouse.url), "").await;
    let check = async |target: &str, strategy: &str| {
        let options = format!("columns => ['v'], {strategy}");
        concord
            .row(&format!("SELECT * FROM reconcile_content('pg.t', '{target}', {options})"))
            .await
    };
    for strategy in STRATEGIES {
        let merged = check("ch.merging", strategy).await;
        assert_eq!((&merged["status"], merged.int("target_rows")), ("pass", 3000), "{merged:?}");
        assert_contains(&merged["notes"], &["read with FINAL", "no snapshot"]);
        let seen = check("ch.seen", strategy).await;
        assert_eq!(&seen["status"], "pass");
        assert_contains(&seen["notes"], &["read with FINAL"]);
        assert_eq!(check("ch.plain", strategy).await.counts(), (0, 1, 0));
        assert_eq!(check("stored.merging", strategy).await.counts(), (0, 11, 0));
    }
    // No merge will ever remove a twin in another partition.
    clickhouse.execute("INSERT INTO merging VALUES (7, 'v', 1, 3, 0)").await;
    assert_eq!(check("ch.merging", STRATEGIES[0]).await.counts(), (0, 1, 0));
    assert_eq!(check("across.merging", STRATEGIES[0]).await.counts(), (0, 0, 0));
}

#[tokio::test]
async fn a_repair_deletes_only_the_twin_in_another_partition_and_sets_no_version() {
    let clickhouse = ClickHouse::new().await;
    clickhouse
        .execute(
            "CREATE TABLE t (id Int32, part Int32, version UInt32)
               ENGINE = ReplacingMergeTree(version) PARTITION BY part ORDER BY id;
            INSERT INTO t VALUES (1, 0, 1), (1, 9, 1), (2, 0, 1)",
        )
        .await;
    let original = "CREATE TABLE t (id int PRIMARY KEY, part int, version bigint);
        INSERT INTO t VALUES (1, 0, 1), (2, 0, 2)";
    let (concord, _pg) = beside_postgres(&clickhouse, original).await;
    let repair = "SELECT * FROM reconcile_repair('pg.t', 'ch.t') ORDER BY row_key";
    let steps = concord.rows(repair).await;
    assert_eq!(steps.len(), 2, "{steps:?}");
    clickhouse.execute(&steps[0]["statement"]).await;
    assert_eq!(clickhouse.lines("SELECT id, part FROM t ORDER BY id").await, ["1\t0", "2\t0"]);
    assert_contains(&steps[1]["reason"], &["\"version\"", "lets no statement set it"]);
}

#[tokio::test]
async fn a_repair_finds_and_writes_collections_exactly() {
    let clickhouse = ClickHouse::new().await;
    clickhouse
        .execute(
            "CREATE TABLE t (amounts Array(Nullable(Decimal(38, 6))), tags Map(String, Array(UInt8)),
                pair Tuple(`a b` LowCardinality(String), at DateTime64(3, 'Asia/Tokyo'))) ORDER BY ();
            INSERT INTO t VALUES ([0.5], {'a/b': [1]}, ('a/b', 0))",
        )
        .await;
    let original = r#"CREATE TABLE t (amounts numeric[], tags jsonb, pair jsonb);
        INSERT INTO t VALUES
          ('{12345678901234567890.123456,NULL}', '{"k": [255], "l": []}', '{"a b": "è", "at": "2030-01-01T00:00:00.125Z"}'),
          ('{}', '{}', '{"a b": "", "at": "2031-01-01T00:00:00.125Z"}')"#;
    let (concord, pg) = beside_postgres(&clickhouse, original).await;
    let repair = "SELECT * FROM reconcile_repair('pg.t', 'ch.t')";
    for step in concord.rows(repair).await {
        clickhouse.execute(&step["statement"]).await;
    }
    let verdict = concord.row("SELECT * FROM reconcile_content('pg.t', 'ch.t')").await;
    assert_eq!((&verdict["status"], verdict.int("target_rows")), ("pass", 2), "{verdict:?}");

    pg.execute(r#"INSERT INTO t SELECT amounts, '{"k": [256]}', pair FROM t LIMIT 1"#).await;
    assert_contains(&concord.row(repair).await["reason"], &["\"tags\""]);
}

#[tokio::test]
async fn columns_and_rows_that_a_login_is_not_shown_are_reported() {
    let clickhouse = ClickHouse::new().await;
    clickhouse
        .execute(
            "CREATE DATABASE IF NOT EXISTS restricted;
            CREATE OR REPLACE TABLE restricted.some_columns ORDER BY id AS SELECT 1 AS id, 2 AS v;
            CREATE OR REPLACE TABLE restricted.some_rows ORDER BY id AS SELECT arrayJoin([1, 2]) AS id",
        )
        .await;
    let (concord, _pg) = beside_postgres(&clickhouse, "CREATE TABLE t AS SELECT 1 AS id").await;
    let url = format!("{}?database=restricted", url_of("restricted", &clickhouse));
    concord.add_url("few", &url, "").await;
    let check = |table| format!("SELECT * FROM reconcile_content('pg.t', '{table}', key => 'id')");
    assert_contains(&concord.row(&check("few.some_rows")).await["notes"], &["row policy"]);
    let refusal = concord.error(&check("few.some_columns")).await;
    assert_eq!(refusal.kind, ErrorKind::PermissionDenied, "{refusal:?}");
}

#[tokio::test]
async fn bytes_in_strings_and_collections_are_compared_by_their_values() {
    let clickhouse = ClickHouse::new().await;
    clickhouse
        .execute(
            r"CREATE TABLE t (id Int32, name String, raw String, fixed FixedString(2),
                list Array(Nullable(Int64)), pair Tuple(a Float64, at DateTime('Asia/Tokyo')),
                tags Map(String, String), twice Int64 MATERIALIZED id * 2) ORDER BY id;
            INSERT INTO t VALUES
              (1, 'a', '\xff\x00', '\xff', [9007199254740993, NULL], (0.5, 0), {'k': 'a/b'}),
              (2, 'caf\xe9', 'a', 'ab', [], (1, 0), {}), (3, '\x80', '', 'cd', [1], (1, 0), {});
            CREATE TABLE twin ORDER BY id AS SELECT id, replaceAll(name, '\xe9', '\xe8') AS name FROM t",
        )
        .await;
    let original = r#"CREATE TABLE t (id int PRIMARY KEY, name text, raw bytea, fixed bytea,
            list bigint[], pair jsonb, tags jsonb, twice bigint);
        INSERT INTO t VALUES
          (1, 'a', '\xff00', '\xff00', '{9007199254740993,NULL}', '{"a": 0.5, "at": "1970-01-01T00:00:00Z"}', '{"k": "a/b"}', 2),
          (2, U&'caf\FFFD', 'a', 'ab', '{}', '{"a": 1, "at": "1970-01-01T00:00:00Z"}', '{}', 4),
          (3, NULL, '', 'cd', '{2}', '{"a": 1, "at": "1970-01-01T00:00:00Z"}', '{}', 6)"#;
    let (concord, _pg) = beside_postgres(&clickhouse, original).await;
    let differences = async |arguments: &str| {
        let call = format!("reconcile_diff({arguments})");
        concord.lines(&format!("SELECT row_key, column_name FROM {call} ORDER BY 1, 2")).await
    };
    let expected = [r#"{"id":2}|name"#, r#"{"id":3}|list"#, r#"{"id":3}|name"#];
    assert_eq!(differences("'pg.t', 'ch.t'").await, expected);
    for strategy in STRATEGIES {
        let options =
            format!("ignore_columns => ['raw', 'fixed'], normalize => 'relaxed', {strategy}");
        assert_eq!(differences(&format!("'pg.t', 'ch.t', {options}")).await, expected);
        let by_name = format!("'ch.t', 'ch.twin', key => 'name', columns => ['id'], {strategy}");
        let verdict = concord.row(&format!("SELECT * FROM reconcile_content({by_name})")).await;
        assert_eq!(verdict.counts(), (1, 1, 0), "{verdict:?}");
    }
}

#[tokio::test]
async fn answers_are_postgresqls_whatever_the_login_has_set() {
    let clickhouse = ClickHouse::new().await;
    clickhouse
        .execute(
            "CREATE TABLE t (id Int64, n Nullable(Int32), price Decimal(9, 4), at DateTime, day Date)
               ORDER BY id;
            INSERT INTO t SELECT number, nullIf(number, 3), number / 4, number * 3600, number
               FROM numbers(3000) SETTINGS max_threads = 1;
            CREATE TABLE huge ORDER BY () AS SELECT toInt256('5' || repeat('0', 76)) AS n FROM numbers(2)",
        )
        .await;
    let original = "CREATE TABLE t AS SELECT g::bigint AS id, nullif(g, 3) AS n,
        (g / 4.0)::numeric(9,4) AS price, to_timestamp(g * 3600) AS at, date '1970-01-01' + g AS day
        FROM generate_series(0, 2999) g";
    let (concord, _pg) = beside_postgres(&clickhouse, original).await;
    concord.add_url("careless", &url_of("careless", &clickhouse), "").await;
    for query in [
        "SELECT min(id), max(at), min(day), sum(price), count(*) FROM {} WHERE id < 0",
        "SELECT count(DISTINCT id), sum(id), max(price), max(at) FROM {}",
        "SELECT id FROM {} ORDER BY n NULLS FIRST LIMIT 3",
        "SELECT id FROM {} ORDER BY n DESC NULLS LAST LIMIT 3 OFFSET 1",
        "SELECT id FROM {} WHERE price IN (0.25, 0.2501, 2) OR day IN ('1960-01-01', '1970-01-06') ORDER BY 1",
        "SELECT count(*) FROM {} WHERE at > '1969-01-01' AND at < '1970-01-02 00:00:00.5' AND price < 10000000",
    ] {
        let on = async |table: &str| concord.lines(&query.replace("{}", table)).await;
        assert_eq!(on("careless.t").await, on("pg.t").await, "{query}");
    }
    let swapped = |table| format!("'SELECT id AS n, n AS id FROM {table} WHERE id > 2'");
    let sides = [swapped("pg.t"), swapped("ch.t")].join(", ");
    for arguments in [
        "'pg.t', 'careless.t', key => 'day'".into(),
        format!("{sides}, key => 'n', filter => 'n < 9'"),
    ] {
        let call = format!("reconcile_content({arguments}, strategy => 'pushdown')");
        assert_eq!(concord.lines(&format!("SELECT status FROM {call}")).await, ["pass"], "{call}");
    }
    let capped = concord.error("SELECT id FROM careless.t").await;
    assert_eq!(capped.kind, ErrorKind::LimitExceeded, "{capped:?}");
    assert_contains(
        &concord.error("SELECT sum(n) FROM ch.huge").await.message,
        &["too many digits"],
    );
}

#[tokio::test]
async fn a_login_reads_over_tls_cannot_write_and_can_cancel() {
    let clickhouse = ClickHouse::new().await;
    let secure_url = service_variable("CONCORD_TEST_CLICKHOUSE_TLS_URL");
    let source = open_source(&secure_url);
    assert_eq!(source_texts(&source, "SELECT currentDatabase()").await.unwrap(), ["default"]);
    let write = source_texts(&source, "CREATE TABLE t (id Int8) ORDER BY id").await;
    assert_eq!(write.unwrap_err().kind, ErrorKind::PermissionDenied);

    let plain = secure_url.split('?').next().unwrap();
    for (url, kind, words) in [
        (format!("{plain}?sslmode=verify-full"), ErrorKind::Connection, "sslrootcert"),
        (plain.into(), ErrorKind::Connection, "sslmode=verify-full"),
        (clickhouse.url.replacen(":pw", ":wrong", 1), ErrorKind::Authentication, "code 516"),
        (url_of("locked", &clickhouse), ErrorKind::PermissionDenied, "readonly = 2"),
    ] {
        let refusal = source_texts(&open_source(&url), "SELECT 1").await.unwrap_err();
        assert_eq!(refusal.kind, kind, "{refusal:?}");
        assert_contains(&format!("{refusal:?}"), &[words]);
    }

    let mark = &clickhouse.database;
    let wait = format!(
        "SELECT sum(sleepEachRow(0.1)) AS {mark} FROM numbers(9000) SETTINGS max_block_size = 1"
    );
    let count =
        format!("SELECT count() FROM system.processes WHERE query LIKE 'SELECT sum%{mark}%'");
    // This login may not run `KILL QUERY`.
    let reader = url_of("reader", &clickhouse);
    for source in [source, open_source(&reader)] {
        let is_running = async || clickhouse.lines(&count).await != ["0"];
        a_statement_is_cancelled(&source, &wait, is_running).await;
    }

    clickhouse.execute("CREATE TABLE t ORDER BY id AS SELECT 1 AS id").await;
    let report = run_concord(&["doctor", &clickhouse.url, "--table", "t"]).await.exits(0).stdout;
    let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&report, &["PASS self-test", "PASS reading", "PASS cancel"]);
}

#[tokio::test]
async fn an_error_that_follows_rows_ends_them() {
    let source = open_source(&service_variable("CONCORD_TEST_CLICKHOUSE_URL"));
    // The server holds back the first megabyte of a reply, after compressing it.
    let sql = "SELECT hex(randomString(100)), throwIf(number = 39999, 'too late') \
        FROM numbers(40000) SETTINGS max_block_size = 1000";
    let mut lease = Lease::take(&source).await.unwrap();
    let mut batches: Vec<_> = lease.query(sql).collect().await;
    lease.release().await;
    assert_contains(&batches.pop().unwrap().unwrap_err().message, &["too late (code 395)"]);
    assert!(!batches.is_empty() && batches.iter().all(Result::is_ok));
}

#[tokio::test]
async fn an_error_after_the_status_200_is_an_error_and_no_row() {
    const FAILURE: &str = "Code: 241. DB::Exception: Memory limit exceeded. (version 24.8)\n";
    let server = Mock::start(|request| match request.body.as_str() {
        sql if sql.contains("system.settings") => "readonly,0,0,0;final,0,0,0\n".into_response(),
        sql if sql.contains("currentDatabase") => "|a\tb\n|default\t\\N\n#end\n".into_response(),
        "appended" => format!("|v\n|1\n|2{FAILURE}").into_response(),
        "framed" => {
            let frame = format!("\r\n__exception__\r\ntag\r\n{FAILURE}64 tag\r\n__exception__\r\n");
            format!("|v\n|1\n{frame}").into_response()
        }
        "short" => "|v\n|1\n".into_response(),
        "broken" => {
            let parts = [Ok(Bytes::from("|v\n|1\n")), Err(std::io::Error::other("cut"))];
            Body::from_stream(futures::stream::iter(parts)).into_response()
        }
        _ => (StatusCode::INTERNAL_SERVER_ERROR, FAILURE).into_response(),
    })
    .await;
    let source = open_source(&format!("{}?token=t0ken", server.url.replace("http", "clickhouse")));
    for sql in ["appended", "framed", "refused"] {
        let failure = source_texts(&source, sql).await.unwrap_err();
        assert_contains(&failure.message, &["Memory limit exceeded. (code 241)"]);
    }
    for sql in ["short", "broken"] {
        assert_eq!(source_texts(&source, sql).await.unwrap_err().kind, ErrorKind::Connection);
    }
    let requests = server.requests("");
    assert_eq!(requests.iter().filter(|request| request.body == "refused").count(), 1);
    assert!(requests.iter().all(|request| request.header("authorization") == "Bearer t0ken"));
}
