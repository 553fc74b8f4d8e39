//! Joins with `USING` and `NATURAL` give the columns and the rows that PostgreSQL gives.

use concord_error::ErrorKind;

use crate::support::{Concord, Database, Kind, Row};

const TABLES: &str = r#"
    CREATE TABLE a (x int, id int, "Day" int); INSERT INTO a VALUES (5, 1, 1), (6, 2, 1), (7, NULL, 2);
    CREATE TABLE b (id bigint, y int, "Day" int); INSERT INTO b VALUES (1, 8, 1), (3, 9, 1), (2, 4, 2);
    CREATE TABLE c (z int, id int); INSERT INTO c VALUES (1, 3), (2, 4), (3, 1)"#;

/// `?` is the kind of join.
const QUERIES: &[&str] = &[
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
];

fn table(rows: Vec<Row>) -> (Vec<String>, Vec<Vec<Option<String>>>) {
    let names = rows.first().map(|row| row.columns.clone()).unwrap_or_default();
    let mut cells: Vec<_> = rows.into_iter().map(|row| row.cells).collect();
    cells.sort();
    (names, cells)
}

async fn start() -> (Database, Concord) {
    let pg = Database::with(Kind::Postgres, TABLES).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    for name in ["a", "b", "c"] {
        concord.execute(&format!("CREATE VIEW {name} AS SELECT * FROM pg.{name}")).await;
    }
    (pg, concord)
}

#[tokio::test]
async fn a_shared_column_is_merged() {
    let (pg, concord) = start().await;
    for (query, kind) in
        QUERIES.iter().flat_map(|query| ["", "LEFT", "RIGHT", "FULL"].map(|kind| (query, kind)))
    {
        let sql = query.replace('?', kind);
        assert_eq!(table(concord.rows(&sql).await), table(pg.query(&sql).await), "{sql}");
    }
}

#[tokio::test]
async fn forms_that_postgres_lacks_and_slips() {
    let (_pg, concord) = start().await;
    for (sql, expected) in [
        (r#"SELECT * EXCLUDE (x, "Day") FROM pg.a FULL JOIN pg.c USING (id) WHERE id = 4"#, "4|2"),
        ("SELECT * FROM (SELECT 4 AS id) RIGHT JOIN (SELECT 5 AS id) USING (id)", "5"),
        ("SELECT * FROM c LEFT ANTI JOIN b USING (id)", "2|4"),
        ("SELECT * FROM (SELECT 1 AS m) NATURAL JOIN (SELECT 2 AS n)", "1|2"),
    ] {
        assert_eq!(concord.lines(sql).await, [expected], "{sql}");
    }
    for (sql, kind) in [
        ("SELECT * FROM a JOIN c USING (x)", ErrorKind::UndefinedColumn),
        ("SELECT * FROM a CROSS JOIN b JOIN c USING (id)", ErrorKind::Ambiguous),
        ("SELECT * FROM a JOIN nothing USING (id)", ErrorKind::UndefinedTable),
    ] {
        assert_eq!(concord.error(sql).await.kind, kind, "{sql}");
    }
}
