//! The plain SQL that checks are written in by hand gives the columns and the rows that PostgreSQL gives.

use concord_error::ErrorKind;

use crate::support::{Concord, Database, Kind, Row};

const TABLES: &str = r#"
    CREATE TABLE a (x int, id int, "Day" int); INSERT INTO a VALUES (5, 1, 1), (6, 2, 1), (7, NULL, 2);
    CREATE TABLE b (id bigint, y int, "Day" int); INSERT INTO b VALUES (1, 8, 1), (3, 9, 1), (2, 4, 2);
    CREATE TABLE c (z int, id int); INSERT INTO c VALUES (1, 3), (2, 4), (3, 1);
    CREATE TABLE d (id int, n numeric(14,4), f float8, r real, t text, day date, at timestamp);
    INSERT INTO d VALUES (1, 1.2501, 1e-16, 4e-8, '1.25011', '9999-12-31', '9999-12-31'),
      (2, 1234567.89, 1234567.89, 16777216, '1234567.890', '2030-01-01', '2030-01-01 01:00'),
      (3, 2.7, 'NaN', 0, NULL, NULL, NULL)"#;

/// `?` is the kind of join.
const JOINS: &[&str] = &[
    "SELECT * FROM a ? JOIN c USING (id)",
    "SELECT * FROM c ? JOIN a USING (ID)",
    "SELECT * FROM a NATURAL ? JOIN b",
    r#"SELECT id, "Day", x, y FROM b ? JOIN a USING ("Day", id)"#,
    "SELECT id, a.id, c.id, id + 1 AS next FROM a ? JOIN c USING (id) WHERE id > 1",
    "SELECT id, count(*) FROM a ? JOIN c USING (id) GROUP BY id HAVING id <> 2 ORDER BY id",
    "SELECT z FROM a ? JOIN c USING (id) ORDER BY id DESC NULLS LAST LIMIT 2",
    "SELECT id FROM a ? JOIN c USING (id) ORDER BY -id LIMIT 1",
    "SELECT c.id FROM a ? JOIN c USING (id) ORDER BY id NULLS FIRST LIMIT 2",
    "SELECT DISTINCT id, rank() OVER (ORDER BY id) FROM a ? JOIN c USING (id)",
    "SELECT id, x, y, z FROM a FULL JOIN b USING (id) ? JOIN c USING (id)",
    "SELECT id, x, y, z FROM c ? JOIN (a FULL JOIN b USING (id)) USING (id)",
    "SELECT t.id, t.z FROM (a ? JOIN c USING (id)) t",
    "SELECT id, n FROM a ? JOIN c USING (id) JOIN (VALUES (2), (3)) v (n) ON n = id",
    "SELECT * FROM (SELECT id FROM a) l ? JOIN (SELECT id FROM c) r USING (id)",
    "WITH j AS (SELECT * FROM a ? JOIN c USING (id)) SELECT id, y FROM j ? JOIN b USING (id)",
    "SELECT id FROM a ? JOIN c USING (id) WHERE id IN (SELECT id FROM b FULL JOIN c USING (id))",
    "SELECT id FROM a ? JOIN c USING (id) UNION ALL SELECT id FROM c ? JOIN b USING (id)",
    "SELECT c.*, x FROM a ? JOIN c USING (id)",
    "SELECT * FROM (SELECT x FROM a) l NATURAL ? JOIN (SELECT z FROM c WHERE z > 9) r",
];

const QUERIES: &[&str] = &[
    r#"SELECT "Day" FROM a EXCEPT ALL SELECT "Day" FROM a WHERE x = 5"#,
    r#"SELECT "Day", NULL::int AS n FROM a INTERSECT ALL SELECT z, NULL::int FROM c"#,
    r#"(SELECT "Day" FROM b UNION ALL SELECT "Day" FROM a) EXCEPT ALL SELECT z FROM c EXCEPT ALL SELECT 1.0::int"#,
    r#"SELECT "Day" FROM a EXCEPT SELECT 2"#,
    "SELECT x FROM a WHERE x = 5 IS DISTINCT FROM true OR x = 5 AND id IS NOT DISTINCT FROM 1",
    "SELECT x FROM a WHERE NOT id IS DISTINCT FROM 1 OR x IS NOT DISTINCT FROM 3 + 4",
    "SELECT z FROM c WHERE id NOT IN (SELECT id FROM a)",
    "SELECT z FROM c WHERE id NOT IN (SELECT id FROM a) OR z = 1",
    "SELECT z FROM c WHERE NOT (z = 1 OR id IN (SELECT id FROM a))",
    "SELECT z FROM c WHERE 9 NOT IN (SELECT id FROM a)",
    "SELECT z FROM c WHERE (id IN (SELECT id FROM a)) IS NULL",
    "SELECT z FROM c WHERE id NOT IN (SELECT id FROM a WHERE a.x < c.z + 5)",
    r#"SELECT z FROM c WHERE id NOT IN (SELECT id FROM a WHERE a."Day" = c.z)"#,
    "SELECT z FROM c WHERE id IN (SELECT id FROM a) OR z = 2",
    "SELECT z FROM c WHERE z IN (1, 2) AND z NOT IN (2, NULL)",
    "SELECT z, z IN (1, NULL) AS is_in FROM c",
    "SELECT z FROM c LEFT JOIN b ON b.id = c.id WHERE (b.id, b.y) IS NULL",
    "SELECT x, (x, id) IS NOT NULL AS whole, (x, id) <> (7, NULL) AS other FROM a",
    "SELECT x FROM a WHERE (x, id) IN ((7, NULL), (5, 1))",
    "SELECT NOT EXISTS (SELECT id FROM a EXCEPT SELECT id FROM b) AS same",
    "SELECT z, EXISTS (SELECT 1 FROM a WHERE a.id = c.id) AS is_there FROM c",
    "SELECT id FROM d WHERE f > 0.0 AND r > 0.0",
    "SELECT id FROM d WHERE f = n AND f IN (1234567.89, 2.5) AND r <> 16777217",
    "SELECT id FROM d WHERE coalesce(f, 0.0) > CASE WHEN id = 1 THEN 0.0 ELSE f END",
    "SELECT count(*) FROM (SELECT n FROM d EXCEPT SELECT f FROM d) unlike",
    "SELECT id FROM d WHERE n = '1.25011' OR n = '2.7'",
    "SELECT id FROM d WHERE n::numeric(10,2) = 1.25 OR n::int = 3",
    "SELECT id, n::bigint AS whole, 2.7::float8::int AS three FROM d",
    "SELECT 1.0 * count(*) / 400000001 > 0 AS some, (2 / 3.0)::numeric(12,10) AS third, 7 / 2 AS half FROM d",
    "SELECT id FROM d WHERE day = at",
    "SELECT x FROM a JOIN c ON a.id = c.id AND (c.z NOT IN (SELECT id FROM a) OR x = 6)",
    "SELECT id FROM d WHERE coalesce(f, 0.0) IN (SELECT coalesce(f, 0.0) FROM d WHERE id = 1 UNION SELECT coalesce(f, 0.5) FROM d WHERE id = 2)",
    "SELECT x::int AS whole FROM (SELECT 1 AS x UNION ALL SELECT 2.6) own",
    "SELECT id FROM d WHERE -(r::float8) IN (0, 1, 2, 3) AND r NOT IN (0.1)",
    "SELECT (q * 8)::int AS one FROM (VALUES (1.0 / 8), (coalesce(0.125::float8, 0.5))) own (q)",
    "WITH q AS (SELECT id, sum(n) / count(*) AS mean, max(coalesce(f, 0.0)) AS g FROM d GROUP BY id)
     SELECT id FROM q WHERE EXISTS (SELECT 1 FROM d WHERE d.id = q.id + 1 AND d.n < q.mean AND d.n < q.g)",
    "WITH RECURSIVE r (n, x) AS (SELECT 1, 100.0 / 4 UNION ALL SELECT n + 1, x + 1 FROM r WHERE n < 4) SELECT x::int AS x FROM r",
    "SELECT coalesce(f, 0.0) > 0 AS is_some, count(*) FROM d GROUP BY coalesce(f, 0.0) ORDER BY coalesce(f, 0.0)",
    "SELECT z FROM c WHERE id NOT IN (SELECT id FROM c WHERE z = 1) OR z IS NULL",
    "SELECT z FROM c WHERE (id IN (SELECT id FROM c WHERE z = 1)) IS TRUE",
    "SELECT z FROM c WHERE id <> ALL (SELECT id FROM c WHERE z = 1)",
    "SELECT z FROM c WHERE id NOT IN (SELECT id FROM c other WHERE other.z < c.z + 1 AND other.z > 1)",
    "SELECT z FROM c WHERE '2' NOT IN (SELECT id FROM c)",
    r#"SELECT x FROM a WHERE id IN (SELECT max(id) FROM a other WHERE other."Day" = a."Day")"#,
    "SELECT floor(n)::int AS whole, id IN (1, NULL) AS first, count(*) FROM d GROUP BY ROLLUP (floor(n)::int, id IN (1, NULL))",
    "SELECT id FROM d WHERE coalesce(r, 0) = '4e-8' AND r IN ('4e-8', 1) AND r IN (0.00000004, 2.5)",
    "SELECT (1000000 * (1 + n / 100) * (1 + n / 100) * (1 + n / 100) * (1 + n / 100))::bigint AS v FROM d WHERE id = 3",
    "SELECT id FROM d WHERE (n::numeric(38,0) * 0 + 99999999999999999999999999999999999999)::numeric(38,0) > '0.5'",
    "SELECT id FROM d WHERE f NOT IN (SELECT 0.0) AND NOT f = ANY (SELECT 0.0) AND CASE f WHEN 0.0 THEN false ELSE true END",
    "SELECT id FROM (SELECT id, coalesce(f, 0.0) AS g FROM d) own WHERE g / 3 > 0.0",
    "SELECT id FROM d GROUP BY id HAVING sum(coalesce(f, 0.0)) / count(*) > 0.0",
];

fn table(rows: Vec<Row>) -> (Vec<String>, Vec<Vec<Option<String>>>) {
    let names = rows.first().map(|row| row.columns.clone()).unwrap_or_default();
    // PostgreSQL prints a boolean as its first letter.
    let spell = |cell: Option<String>| Some(cell?.replace("true", "t").replace("false", "f"));
    let mut cells: Vec<_> =
        rows.into_iter().map(|row| row.cells.into_iter().map(spell).collect()).collect();
    cells.sort();
    (names, cells)
}

async fn start() -> (Database, Concord) {
    let pg = Database::with(Kind::Postgres, TABLES).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    for name in ["a", "b", "c", "d"] {
        concord.execute(&format!("CREATE VIEW {name} AS SELECT * FROM pg.{name}")).await;
    }
    (pg, concord)
}

#[tokio::test]
async fn a_shared_column_is_merged() {
    let (pg, concord) = start().await;
    for (query, kind) in
        JOINS.iter().flat_map(|query| ["", "LEFT", "RIGHT", "FULL"].map(|kind| (query, kind)))
    {
        let sql = query.replace('?', kind);
        assert_eq!(table(concord.rows(&sql).await), table(pg.query(&sql).await), "{sql}");
    }
}

#[tokio::test]
async fn sets_conditions_and_numbers_are_the_standards() {
    let (pg, concord) = start().await;
    let mut faults = Vec::new();
    for sql in QUERIES {
        let expected = Ok(table(pg.query(sql).await));
        concord.execute(&format!("CREATE OR REPLACE VIEW v AS {sql}")).await;
        for asked in [sql, "SELECT * FROM v"] {
            let answer = concord.try_rows(asked).await.map(table);
            faults.extend((answer != expected).then(|| format!("{sql}\n{answer:?}\n{expected:?}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[tokio::test]
async fn forms_that_postgres_lacks_and_slips() {
    let (_pg, concord) = start().await;
    for (sql, expected) in [
        (r#"SELECT * EXCLUDE (x, "Day") FROM pg.a FULL JOIN pg.c USING (id) WHERE id = 4"#, "4|2"),
        ("SELECT * FROM (SELECT 4 AS id) RIGHT JOIN (SELECT 5 AS id) USING (id)", "5"),
        ("SELECT * FROM c LEFT ANTI JOIN b USING (id)", "2|4"),
        ("SELECT * FROM (SELECT 1 AS m) NATURAL JOIN (SELECT 2 AS n)", "1|2"),
        ("SELECT id FROM d WHERE n <> t", "1"),
        (
            "SELECT count(*) FROM pg.a JOIN pg.c ON a.id = c.id AND (z NOT IN (SELECT id FROM pg.a) OR x = 6)",
            "0",
        ),
        ("SELECT CASE WHEN id = 1 THEN n ELSE t END FROM d WHERE id = 2", "1234567.890"),
        ("SELECT TRY_CAST(n AS int) FROM d WHERE id = 3", "3"),
        (
            "SELECT count(*) FROM pg.c WHERE id NOT IN (SELECT id FROM pg.c WHERE z = 1) OR z IS NULL",
            "2",
        ),
    ] {
        assert_eq!(concord.lines(sql).await, [expected], "{sql}");
    }
    for (sql, kind) in [
        ("SELECT * FROM a JOIN c USING (x)", ErrorKind::UndefinedColumn),
        ("SELECT * FROM a CROSS JOIN b JOIN c USING (id)", ErrorKind::Ambiguous),
        ("SELECT * FROM a JOIN nothing USING (id)", ErrorKind::UndefinedTable),
        (
            "SELECT z FROM c WHERE EXISTS (SELECT 1 FROM a WHERE a.id = c.id HAVING count(*) <> 1)",
            ErrorKind::Unsupported,
        ),
        (
            "SELECT z FROM c WHERE 0 IN (SELECT count(*) FROM a WHERE a.id = c.id)",
            ErrorKind::Unsupported,
        ),
        (
            "SELECT z FROM c WHERE EXISTS (SELECT 1 FROM a WHERE a.id = c.id OFFSET 1)",
            ErrorKind::Unsupported,
        ),
        (
            "SELECT z FROM c, a WHERE c.id NOT IN (SELECT z FROM c WHERE c.id = a.id)",
            ErrorKind::Unsupported,
        ),
        ("SELECT id FROM d WHERE t SIMILAR TO '_'", ErrorKind::Unsupported),
    ] {
        assert_eq!(concord.error(sql).await.kind, kind, "{sql}");
    }
}
