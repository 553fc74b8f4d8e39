//! Running the statements of `reconcile_repair` makes the check pass.

use rand::prelude::*;

use crate::support::{Concord, Database, Kind, literal};

/// A column's type on PostgreSQL and on MariaDB, and a random value for it. A type that is empty
/// on one engine is tried only between two databases of the other.
struct Type(&'static str, &'static str, fn(&mut StdRng) -> Cell);

#[derive(Clone)]
enum Cell {
    Null,
    /// The same SQL on both engines.
    Sql(String),
    Text(String),
    Hex(String),
}

fn text_of(rng: &mut StdRng, choices: &[&str]) -> Cell {
    Cell::Text((*choices.choose(rng).unwrap()).into())
}

fn sql_of(rng: &mut StdRng, choices: &[&str]) -> Cell {
    Cell::Sql((*choices.choose(rng).unwrap()).into())
}

fn number(value: impl ToString) -> Cell {
    Cell::Sql(value.to_string())
}

fn awkward_text(rng: &mut StdRng) -> Cell {
    let parts = [
        "", "a", "A", " ", "'", "\"", "\\", "\\'", "'); --", "%", "\n", "\r", "é", "雪", "🙂", "$$",
    ];
    Cell::Text((0..3).map(|_| *parts.choose(rng).unwrap()).collect())
}

fn moment(rng: &mut StdRng) -> Cell {
    let (year, hour) = (rng.random_range(1971..2037), rng.random_range(0..24));
    Cell::Text(format!("{year}-03-28 {hour:02}:30:59.{:06}", rng.random_range(0..1_000_000)))
}

/// Any finite float, drawn by its bits.
fn float(value: f64) -> Cell {
    Cell::Text(format!("{:e}", if value.is_normal() { value } else { 0.1 }))
}

#[rustfmt::skip]
const TYPES: &[Type] = &[
    Type("smallint", "smallint", |rng| number(rng.random::<i16>())),
    Type("bigint", "bigint", |rng| number(rng.random::<i64>())),
    Type("numeric(20)", "bigint unsigned", |rng| number(rng.random::<u64>())),
    Type("numeric(38,19)", "decimal(38,19)", |rng| number(format!("{}.{}", rng.random::<i64>(), rng.random::<u64>() / 2))),
    Type("float8", "double", |rng| float(f64::from_bits(rng.random()))),
    Type("real", "float", |rng| float(f64::from(rng.random::<f32>() * 1e7))),
    Type("boolean", "boolean", |rng| number(rng.random::<bool>())),
    Type("bit(8)", "bit(8)", |rng| Cell::Sql(format!("b'{:08b}'", rng.random::<u8>()))),
    Type("char(5)", "char(5)", |rng| text_of(rng, &["", "a", "A", " a", "abcde"])),
    Type("varchar(20)", "varchar(20)", awkward_text),
    Type("text", "longtext", awkward_text),
    Type("varchar(9)", "varchar(9) CHARACTER SET latin1", |rng| text_of(rng, &["é", "e", "É", "ß"])),
    Type("mood", "enum('sad', 'it''s ok')", |rng| text_of(rng, &["sad", "it's ok"])),
    Type("bytea", "blob", |rng| Cell::Hex((0..rng.random_range(0..4)).map(|_| *["00", "27", "5c", "ff"].choose(rng).unwrap()).collect())),
    Type("date", "date", |rng| text_of(rng, &["1000-01-01", "1969-12-31", "2028-02-29", "9999-12-31"])),
    Type("time(6)", "time(6)", |rng| text_of(rng, &["00:00:00", "12:00:00.000001", "23:59:59.999999"])),
    Type("timestamp(6)", "datetime(6)", moment),
    Type("timestamptz(6)", "timestamp(6) NULL ON UPDATE current_timestamp(6)", moment),
    Type("uuid", "uuid", |rng| Cell::Text(format!("{:08x}-0000-4000-8000-00000000beef", rng.random::<u32>()))),
    Type("jsonb", "json", |rng| text_of(rng, &["null", "[]", r#"{"a": "it's \"x\" \\"}"#, r#"{"n": 12345678901234567890.125}"#])),
    Type("json", "", |rng| text_of(rng, &["{}", r#"{"b": 1,  "a": [2]}"#])),
    Type("numeric", "", |rng| text_of(rng, &["NaN", "Infinity", "1e-40", "-1.5e60"])),
    Type("float8", "", |rng| text_of(rng, &["NaN", "-Infinity", "5e-324"])),
    Type("timestamp", "", |rng| text_of(rng, &["infinity", "-infinity", "0044-03-15 12:00 BC", "20000-01-01"])),
    Type("money", "", |rng| text_of(rng, &["-0.01", "92233720368547758.07"])),
    Type("interval", "", |rng| text_of(rng, &["1 month", "30 days", "-1 day +00:00:00.000001"])),
    Type("text[]", "", |rng| text_of(rng, &["{}", "{NULL}", r#"{"NULL","it's"}"#])),
    Type("inet", "", |rng| text_of(rng, &["10.0.0.1", "10.0.0.1/8", "::1"])),
    Type("point", "", |rng| text_of(rng, &["(0.1,2)", "(1e300,0)"])),
    Type("int4range", "", |rng| text_of(rng, &["empty", "[1,5)", "(,)"])),
    Type("xml", "", |rng| text_of(rng, &["<a/>", "<a b='c'/>"])),
    Type("timetz", "", |rng| text_of(rng, &["01:02:03+05:30", "01:02:03Z"])),
    Type("varbit", "", |rng| text_of(rng, &["", "0", "010"])),
    Type("", "set('a', 'b')", |rng| text_of(rng, &["", "a", "a,b"])),
    Type("", "year", |rng| sql_of(rng, &["0", "1901", "2155"])),
    Type("", "time", |rng| text_of(rng, &["-838:59:59", "100:00:00"])),
    Type("", "datetime", |rng| text_of(rng, &["0000-00-00 00:00:00", "2030-00-00 00:00:00", "2030-01-01 00:00:00"])),
    Type("", "binary(2)", |rng| Cell::Hex(format!("{:02x}", rng.random::<u8>()))),
    Type("", "inet6", |rng| text_of(rng, &["::1", "2001:db8::7"])),
    Type("", "point", |rng| sql_of(rng, &["POINT(1, 2)", "POINT(0.1, -3)"])),
];

impl Type {
    fn on(&self, kind: Kind) -> &'static str {
        if kind == Kind::Postgres { self.0 } else { self.1 }
    }

    fn draw(&self, rng: &mut StdRng) -> Cell {
        if rng.random_ratio(1, 6) { Cell::Null } else { self.2(rng) }
    }
}

impl Cell {
    fn sql(&self, kind: Kind) -> String {
        match (self, kind) {
            (Self::Null, _) => "NULL".into(),
            (Self::Sql(sql), _) => sql.clone(),
            (Self::Text(text), Kind::Mysql) => literal(&text.replace('\\', "\\\\")),
            (Self::Text(text), _) => literal(text),
            (Self::Hex(hex), Kind::Mysql) => format!("X'{hex}'"),
            (Self::Hex(hex), _) => format!("'\\x{hex}'"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Key {
    Primary,
    /// Text under a collation that ignores case, with NULLs and duplicates.
    Loose,
    None,
}

fn tables(rng: &mut StdRng, key: Key, types: &[&Type]) -> [Vec<Vec<Cell>>; 2] {
    let row = |rng: &mut StdRng, id: usize| -> Vec<Cell> {
        let key = match key {
            Key::Primary => number(id),
            _ if rng.random_ratio(1, 10) => Cell::Null,
            _ => awkward_text(rng),
        };
        [key].into_iter().chain(types.iter().map(|ty| ty.draw(rng))).collect()
    };
    let mut source: Vec<_> = (0..30).map(|id| row(rng, id)).collect();
    let mut target = source[5..].to_vec();
    target.extend((30..35).map(|id| row(rng, id)));
    // Every column changes somewhere.
    for (column, ty) in types.iter().enumerate().cycle().take(2 * types.len()) {
        target[rng.random_range(0..15)][column + 1] = ty.draw(rng);
    }
    if !matches!(key, Key::Primary) {
        source.extend([source[0].clone(), source[28].clone()]);
        target.extend([target[0].clone(), target[22].clone(), target[22].clone()]);
    }
    [source, target]
}

async fn create(database: &Database, name: &str, key: Key, types: &[&Type], rows: &[Vec<Cell>]) {
    let kind = database.kind;
    let key = if matches!(key, Key::Primary) { "int PRIMARY KEY" } else { "varchar(20)" };
    let columns: String =
        types.iter().enumerate().map(|(at, ty)| format!(", c{at} {}", ty.on(kind))).collect();
    let row = |cells: &Vec<Cell>| {
        format!("({})", cells.iter().map(|cell| cell.sql(kind)).collect::<Vec<_>>().join(", "))
    };
    let rows = rows.iter().map(row).collect::<Vec<_>>().join(", ");
    database.execute(&format!("CREATE TABLE {name} (k {key}{columns})")).await;
    database.execute(&format!("INSERT INTO {name} VALUES {rows}")).await;
}

/// What the rows are written under, and the unlike settings of the client that repairs them.
fn settings(kind: Kind) -> [&'static str; 2] {
    match kind {
        Kind::Postgres => [
            "RESET ALL; SET TIME ZONE 'UTC'",
            "SET TIME ZONE 'Asia/Tokyo'; SET standard_conforming_strings = off; SET DateStyle = 'SQL, DMY'",
        ],
        _ => [
            "SET time_zone = '+00:00', sql_mode = ''",
            "SET time_zone = '-03:30', sql_mode = 'NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'",
        ],
    }
}

async fn repairs_random_tables(kinds: [Kind; 2]) {
    let seeds = std::env::var("CONCORD_TEST_SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    let (source, target) = tokio::join!(Database::new(kinds[0]), Database::new(kinds[1]));
    for database in [&source, &target].into_iter().filter(|own| own.kind == Kind::Postgres) {
        database.execute("CREATE TYPE mood AS ENUM ('sad', 'it''s ok')").await;
    }
    let types: Vec<_> =
        TYPES.iter().filter(|ty| kinds.iter().all(|kind| !ty.on(*kind).is_empty())).collect();
    let concord = Concord::over(&[("a", &source), ("b", &target)]).await;
    for seed in 0..seeds {
        let key = [Key::Primary, Key::Loose, Key::None][seed as usize % 3];
        let (name, mut rng) = (format!("t{seed}"), StdRng::seed_from_u64(seed));
        for (database, rows) in [&source, &target].into_iter().zip(tables(&mut rng, key, &types)) {
            database.execute(settings(database.kind)[0]).await;
            create(database, &name, key, &types, &rows).await;
        }
        let key_option = if matches!(key, Key::Loose) { ", key => 'k'" } else { "" };
        let arguments = format!("'a.{name}', 'b.{name}', normalize => 'strict'{key_option}");
        let check = format!("SELECT * FROM reconcile_content({arguments})");
        assert!(concord.row(&check).await.int("differences") >= 10, "seed {seed}");

        target.execute(settings(target.kind)[1]).await;
        for repair in concord.rows(&format!("SELECT * FROM reconcile_repair({arguments})")).await {
            assert_eq!(repair.get("reason"), None, "seed {seed}: {repair:?}");
            target.execute(&repair["statement"]).await;
        }
        let left = concord.rows(&format!("SELECT * FROM reconcile_diff({arguments})")).await;
        assert!(left.is_empty(), "seed {seed}, {key:?}: {left:?}");
        assert_eq!(&concord.row(&check).await["status"], "pass", "seed {seed}");
    }
}

#[tokio::test]
async fn from_postgres_to_mariadb() {
    repairs_random_tables([Kind::Postgres, Kind::Mysql]).await;
}

#[tokio::test]
async fn from_mariadb_to_postgres() {
    repairs_random_tables([Kind::Mysql, Kind::Postgres]).await;
}

#[tokio::test]
async fn within_postgres() {
    repairs_random_tables([Kind::Postgres; 2]).await;
}

#[tokio::test]
async fn within_mariadb() {
    repairs_random_tables([Kind::Mysql; 2]).await;
}

#[tokio::test]
async fn rows_outside_the_filter_stay_and_a_value_that_cannot_be_held_is_named() {
    let table = "CREATE TABLE t (id int, region varchar(9), x double precision)";
    let original = format!("{table}; INSERT INTO t VALUES (1, 'eu', 1), (2, 'eu', 'NaN')");
    let copy = format!("{table}; INSERT INTO t VALUES (1, 'eu', 5), (1, 'us', 5), (3, 'us', 0)");
    let (pg, my) =
        tokio::join!(Database::with(Kind::Postgres, &original), Database::with(Kind::Mysql, &copy));
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let repair = "reconcile_repair('pg.t', 'my.t', key => 'id', filter => 'region = ''eu''')";
    let rows = concord.rows(&format!("SELECT * FROM {repair}")).await;
    assert_eq!(rows[0].get("statement"), None);
    assert_eq!(&rows[0]["reason"], r#"column "x" cannot hold the source's value"#);
    my.execute(&rows[1]["statement"]).await;
    let rows = concord.lines("SELECT * FROM my.t ORDER BY id, region").await;
    assert_eq!(rows, ["1|eu|1.0", "1|us|5.0", "3|us|0.0"]);
}

#[tokio::test]
async fn generated_and_identity_columns_do_not_stop_the_statements() {
    let original = "CREATE TABLE t (id int PRIMARY KEY, a int, twice int);
                    INSERT INTO t VALUES (1, 5, 10), (2, 6, 12)";
    let original = Database::with(Kind::Postgres, original).await;
    for (kind, id) in [
        (Kind::Postgres, "int PRIMARY KEY GENERATED ALWAYS AS IDENTITY"),
        (Kind::Mysql, "int PRIMARY KEY AUTO_INCREMENT"),
        (Kind::Sqlite, "integer PRIMARY KEY"),
    ] {
        let columns = format!("id {id}, a int, twice int GENERATED ALWAYS AS (2 * a) STORED");
        let copy = format!("CREATE TABLE t ({columns}); INSERT INTO t (a) VALUES (0)");
        let copy = Database::with(kind, &copy).await;
        let concord = Concord::over(&[("a", &original), ("b", &copy)]).await;
        for sql in concord.lines("SELECT statement FROM reconcile_repair('a.t', 'b.t')").await {
            copy.execute(&sql).await;
        }
        assert_eq!(concord.lines("SELECT * FROM b.t ORDER BY id").await, ["1|5|10", "2|6|12"]);
    }
}

#[tokio::test]
async fn a_key_of_zero_and_the_digits_that_the_check_overlooks_are_kept() {
    let table = "CREATE TABLE t (n decimal(9,4), at time(6), id int PRIMARY KEY";
    let original = format!("{table}); INSERT INTO t VALUES (12.3456, '01:02:03.123456', 0)");
    let pg = Database::with(Kind::Postgres, &original).await;
    let my = Database::with(Kind::Mysql, &format!("{table} AUTO_INCREMENT)")).await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let repair = "reconcile_repair('pg.t', 'my.t', decimals => 1, time_precision => 0)";
    my.execute(&concord.lines(&format!("SELECT statement FROM {repair}")).await.concat()).await;
    assert_eq!(my.query("SELECT * FROM t").await[0].joined(), "12.3456|01:02:03.123456|0");
}

#[tokio::test]
async fn sqlite_finds_a_key_in_any_usual_spelling() {
    let (table, uuid) =
        ("CREATE TABLE t (at timestamp, u uuid, v int)", "0a1b2c3d-0000-4000-8000-00000000beef");
    let original = format!("{table}; INSERT INTO t VALUES ('2030-01-02 03:04:05.6', '{uuid}', 1)");
    let copy = format!(
        "{table}; INSERT INTO t VALUES ('2030-01-02T03:04:05.600Z', upper('{uuid}'), 2), ('2030-01-03', NULL, 3)"
    );
    let pg = Database::with(Kind::Postgres, &original).await;
    let lite = Database::with(Kind::Sqlite, &copy).await;
    let concord = Concord::over(&[("pg", &pg), ("lite", &lite)]).await;
    let repair = "SELECT statement FROM reconcile_repair('pg.t', 'lite.t', key => ['at', 'u'])";
    lite.execute(&concord.lines(repair).await.concat()).await;
    assert_eq!(concord.lines("SELECT v FROM lite.t").await, ["1"]);
}

#[tokio::test]
async fn sqlites_untyped_values_and_its_column_named_rowid_are_left_whole() {
    let tables = "CREATE TABLE a (rowid int, v text); INSERT INTO a VALUES (1, 'a');
        CREATE TABLE b (rowid int, v text); INSERT INTO b VALUES (1, 'a'), (1, 'b');
        CREATE TABLE c (k PRIMARY KEY, v); INSERT INTO c VALUES (x'61', 1), (0.30000000000000004, 2), (7, 5), (8, x'00ff');
        CREATE TABLE d (k PRIMARY KEY, v); INSERT INTO d VALUES (x'61', 1), (0.30000000000000004, 2), ('a', 3), (0.3, 4), (x'62', 6)";
    let lite = Database::with(Kind::Sqlite, tables).await;
    let concord = Concord::over(&[("lite", &lite)]).await;
    for sides in ["'lite.a', 'lite.b'", "'lite.c', 'lite.d'"] {
        let sql = format!("SELECT statement FROM reconcile_repair({sides}) WHERE reason IS NULL");
        lite.execute(&concord.lines(&sql).await.join("\n")).await;
    }
    assert_eq!(concord.lines("SELECT v FROM lite.b").await, ["a"]);
    let left = "SELECT * FROM native_query('lite', 'SELECT typeof(k), quote(v) FROM d ORDER BY v')";
    assert_eq!(concord.lines(left).await, ["blob|1", "real|2", "integer|5"]);
}
