//! The queries in `tests/cases/sql`, and the same expressions in filters and mappings on files.

use super::{Pair, ask, serve};
use crate::support::{Concord, Database, Kind, literal, repository_path, run_concord};

/// The queries of a file. `{orders}` stands for that table.
fn queries(file: &str) -> Vec<String> {
    let text =
        std::fs::read_to_string(repository_path(&format!("tests/cases/sql/{file}"))).unwrap();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    lines
        .map(|line| line.replace("{orders}", "orders").replace("{customers}", "customers"))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn everyday_queries_give_the_rows_of_postgres() {
    let tables = std::fs::read_to_string(repository_path("tests/cases/sql/tables.sql")).unwrap();
    let database = Database::with(Kind::Postgres, &tables).await;
    let server = serve(&database).await;
    let pair = Pair::connect(&database, &server, "UTC").await;
    let mut faults = Vec::new();
    for (file, percent) in [("queries.sql", 95), ("answered.sql", 100)] {
        let queries = queries(file);
        let mut unanswered = Vec::new();
        for sql in &queries {
            match (pair.compare(sql).await, ask(&pair.postgres, sql).await) {
                (Err(fault), _) => faults.push(fault),
                (Ok(true), _) => {}
                // Where PostgreSQL finds a value wrong, an error is the answer.
                (Ok(false), Err(refusal)) if !refusal.is_about_the_query() => {}
                (Ok(false), _) => {
                    unanswered.push(format!("{sql}\n  {:?}", ask(&pair.concord, sql).await))
                }
            }
        }
        eprintln!(
            "{file}: {} of {} unanswered\n{}",
            unanswered.len(),
            queries.len(),
            unanswered.join("\n")
        );
        if 100 * unanswered.len() > (100 - percent) * queries.len() {
            faults.push(format!("less than {percent}% of {file} is answered"));
        }
    }
    for sql in queries("refused.sql") {
        match ask(&pair.concord, &sql).await {
            Err(refusal) if !refusal.is_leak() => {}
            other => faults.push(format!("{sql}\n  is not plainly refused: {other:?}")),
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

/// A file and a table with the same rows. A filter or a mapping runs in Concord for the one, and in
/// PostgreSQL for the other.
async fn file_and_table(folder: &std::path::Path) -> (Database, Concord, String) {
    let database = Database::with(
        Kind::Postgres,
        r#"CREATE TABLE t (id bigint PRIMARY KEY, amount numeric(6,2), day date, at timestamp, doc text);
           INSERT INTO t VALUES (1, 10.50, '2026-01-31', '2026-01-01 23:30', '{"k": "a"}'),
             (2, 2.25, '2026-02-01', '2026-01-09 10:00', '{"k": "b"}'),
             (3, 7.00, '2026-02-28', '2026-02-27 16:00', '{}')"#,
    )
    .await;
    let path = folder.join("t.csv");
    let rows = r#"id,amount,day,at,doc
1,10.50,2026-01-31,2026-01-01 23:30:00,"{""k"": ""a""}"
2,2.25,2026-02-01,2026-01-09 10:00:00,"{""k"": ""b""}"
3,7.00,2026-02-28,2026-02-27 16:00:00,{}
"#;
    std::fs::write(&path, rows).unwrap();
    let concord = Concord::over(&[("pg", &database)]).await;
    (database, concord, literal(&path.to_string_lossy()))
}

#[tokio::test]
async fn a_filter_on_a_file_picks_the_rows_that_postgres_picks() {
    let folder = tempfile::tempdir().unwrap();
    let (database, concord, file) = file_and_table(folder.path()).await;
    for filter in [
        "to_char(day, 'YYYY-MM') = '2026-01'",
        "day - at > interval '2 days'",
        "(at AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo')::date = '2026-01-02'",
        "day - date '2026-01-31' = 1",
        "id ^ 2 = 4",
        "doc::jsonb ->> 'k' = 'a' OR doc::jsonb ? 'z'",
        "amount / 3 > 2.3333333333333333",
        "regexp_replace(doc, '[a-z]', '\\&\\&') LIKE '%kk%\"b%'",
    ] {
        let picked = database.query(&format!("SELECT id FROM t WHERE {filter}")).await.len();
        assert!((1..3).contains(&picked), "{filter} picks {picked} rows");
        let sql = format!(
            "SELECT * FROM reconcile_content({file}, 'pg.t', key => 'id', filter => {})",
            literal(filter)
        );
        let row = concord.row(&sql).await;
        assert_eq!((&row["status"], row.int("source_rows")), ("pass", picked as i64), "{filter}");
    }
}

#[tokio::test]
async fn a_mapping_on_a_file_gives_the_values_of_postgres() {
    let folder = tempfile::tempdir().unwrap();
    let (database, concord, file) = file_and_table(folder.path()).await;
    let check = |mapping: &str| {
        let map = literal(&format!("{mapping} = v"));
        format!(
            "SELECT * FROM reconcile_content({file}, 'pg.copy', key => 'id', mapping => {map}, ignore_columns => ['amount', 'day', 'at', 'doc'])"
        )
    };
    for mapping in [
        "to_char(at, 'DD Mon YYYY')",
        "amount / 7",
        "extract(second from at) + extract(dow from day)",
        "at::text",
    ] {
        database
            .execute(&format!(
                "DROP TABLE IF EXISTS copy; CREATE TABLE copy AS SELECT id, {mapping} AS v FROM t"
            ))
            .await;
        assert_eq!(&concord.row(&check(mapping)).await["status"], "pass", "{mapping}");
    }
    let error = concord.error(&check("id * 9223372036854775807")).await;
    assert!(error.message.contains("bigint out of range"), "{error}");
}

#[tokio::test]
async fn a_query_takes_the_key_of_a_difference_apart() {
    let database = Database::with(
        Kind::Postgres,
        "CREATE TABLE a (id int, part text, PRIMARY KEY (id, part)); CREATE TABLE b (LIKE a);
         INSERT INTO a VALUES (7, 'x')",
    )
    .await;
    let concord = Concord::over(&[("pg", &database)]).await;
    let sql = "SELECT (row_key ->> 'id')::int + 1, row_key ->> 'part' FROM reconcile_diff('pg.a', 'pg.b')";
    assert_eq!(concord.lines(sql).await, ["8|x"]);
}

#[tokio::test]
async fn the_program_prints_a_quotient_without_padding() {
    for (format, expected) in [("csv", "a,b\n2.5,10\n"), ("json", "{\"a\":2.5,\"b\":10}\n")] {
        let query = "SELECT 10 / 4.0 AS a, 20 / 2.0 AS b";
        assert_eq!(
            run_concord(&["sql", "--format", format, "-c", query]).await.exits(0).stdout,
            expected
        );
    }
}

#[tokio::test]
async fn the_notations_of_datafusion_keep_working() {
    let concord = Concord::new().await;
    for (expression, expected) in [
        ("to_char(timestamp '2026-01-31 14:05:00', '%Y-%m %H')", "2026-01 14"),
        ("to_char(date '2026-01-31', '%d/%m')", "31/01"),
        ("to_date('31/01/2026', '%d/%m/%Y')::text", "2026-01-31"),
        ("to_timestamp('2026-01-31T14:05:00Z')::date::text", "2026-01-31"),
        (
            "date_bin(interval '1 month', timestamp '2026-02-10', timestamp '2026-01-01')::date::text",
            "2026-02-01",
        ),
        ("round(1.256::float8, 2)", "1.26"),
        ("array_has(['a', 'b'], 'b')", "true"),
        ("array_sort([3, 1, 2])[1]", "1"),
        ("named_struct('a', 1)['a'] + 1", "2"),
        ("levenshtein('kitten', 'sitting')", "3"),
        ("arrow_typeof(arrow_cast(1, 'UInt8'))", "UInt8"),
        ("arrow_cast('2026-01-01', 'Timestamp(Second, None)') >= '2026-01-01 00:00:00.5'", "false"),
        ("TRY_CAST('x' AS int) IS NULL", "true"),
        ("(SELECT sum(value) FROM generate_series(1, 4))::int", "10"),
        ("(SELECT median(value) FROM range(1 + 2))::int", "1"),
    ] {
        assert_eq!(
            concord.lines(&format!("SELECT {expression}")).await,
            [expected],
            "{expression}"
        );
    }
}
