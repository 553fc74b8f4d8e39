//! Types that mean the same match in `reconcile_schema`, for every pair of engines.

use concord_canon::{ColumnType, Quirk, match_types};
use concord_dialects::{databricks, mysql, oracle, postgres, snowflake, sqlite, sqlserver};

use crate::support::{Concord, Database, Kind, Warehouse};

/// Reads a type as each engine's catalog would give it.
type Engine = (&'static str, fn(&str) -> ColumnType);

const ENGINES: [Engine; 7] = [
    ("PostgreSQL", on_postgres),
    ("MySQL", mysql::column_type),
    ("SQLite", sqlite::column_type),
    ("SQL Server", on_sql_server),
    ("Oracle", on_oracle),
    ("Snowflake", snowflake::column_type),
    ("Databricks", databricks::column_type),
];

/// A family, and one meaning in the usual spelling of each of [`ENGINES`], or `-`. Types of
/// different families never match.
const MEANINGS: &str = "
    number  bool          tinyint(1)    BOOLEAN       bit               NUMBER(1,0)    BOOLEAN            boolean
    number  bool          bit(1)        BOOL          bit               BOOLEAN        BOOLEAN            boolean
    number  int2          smallint      SMALLINT      smallint          NUMBER(5,0)    NUMBER(38,0)       smallint
    number  int4          int           INTEGER       int               NUMBER(10,0)   NUMBER(38,0)       int
    number  int8          bigint        BIGINT        bigint            NUMBER(19,0)   NUMBER(38,0)       bigint
    number  numeric(12,2) decimal(12,2) DECIMAL(12,2) decimal(12,2)     NUMBER(12,2)   NUMBER(12,2)       decimal(12,2)
    number  numeric(19,4) decimal(19,4) NUMERIC(19,4) money             NUMBER(19,4)   NUMBER(19,4)       decimal(19,4)
    number  numeric       -             NUMERIC       -                 NUMBER         DECFLOAT           -
    number  float4        float         REAL          real              BINARY_FLOAT   FLOAT              float
    number  float8        double        DOUBLE        float             BINARY_DOUBLE  FLOAT              double
    text    varchar(40)   varchar(40)   VARCHAR(40)   varchar(40)       VARCHAR2(40)   VARCHAR(40)        varchar(40)
    text    varchar(40)   varchar(40)   NVARCHAR(40)  nvarchar(40)      NVARCHAR2(40)  VARCHAR(40)        string
    text    bpchar(3)     char(3)       CHAR(3)       nchar(3)          CHAR(3)        VARCHAR(3)         char(3)
    text    text          longtext      TEXT          nvarchar          CLOB           VARCHAR(16777216)  string
    binary  bytea         longblob      BLOB          varbinary         BLOB           BINARY(8388608)    binary
    binary  bytea         varbinary(9)  BLOB          varbinary(9)      RAW(9)         BINARY(9)          binary
    moment  date          date          DATE          date              DATE           DATE               date
    moment  timestamp     datetime(6)   DATETIME      datetime2(6)      TIMESTAMP(6)   TIMESTAMP_NTZ(9)   timestamp_ntz
    moment  timestamptz   timestamp(6)  TIMESTAMPTZ   datetimeoffset(6) TIMESTAMP(6)~  TIMESTAMP_TZ(9)    timestamp
    moment  timestamptz   timestamp(6)  TIMESTAMPTZ   datetimeoffset(7) TIMESTAMP(9)~  TIMESTAMP_LTZ(9)   timestamp
    time    time          time(6)       TIME          time(7)           -              TIME(9)            time(6)
    uuid    uuid          uuid          UUID          uniqueidentifier  RAW(16)        UUID               -
    json    jsonb         json          JSON          json              JSON           VARIANT            variant";

fn parts(spelling: &str) -> (&str, Option<u32>, Option<u32>) {
    let mut parts = spelling.split(['(', ',', ')']);
    let name = parts.next().unwrap();
    let mut number = || parts.next().and_then(|number| number.parse().ok());
    (name, number(), number())
}

fn on_postgres(spelling: &str) -> ColumnType {
    let (name, size, scale) = parts(spelling);
    let packed = size.map(|size| scale.map_or(size, |scale| size << 16 | scale));
    postgres::column_type(name, packed.map_or(-1, |packed| packed as i32 + 4), false, spelling)
}

/// The catalog gives lengths in bytes, and -1 for `max`.
fn on_sql_server(spelling: &str) -> ColumnType {
    let (name, size, scale) = parts(spelling);
    let bytes = size.map_or(-1, |size| size as i32 * if name.starts_with('n') { 2 } else { 1 });
    sqlserver::column_type(name, bytes, size.unwrap_or(0), scale.or(size).unwrap_or(0))
}

/// `~` is short for `WITH TIME ZONE`.
fn on_oracle(spelling: &str) -> ColumnType {
    match parts(spelling) {
        ("TIMESTAMP", ..) => {
            oracle::column_type(&spelling.replace('~', " WITH TIME ZONE"), 0, None, None)
        }
        (name, size, scale) => {
            oracle::column_type(name, size.unwrap_or(0), size, scale.map(|s| s as i32))
        }
    }
}

/// Each meaning's family, and its type on each engine that has one.
fn meanings() -> Vec<(&'static str, Vec<(&'static str, ColumnType)>)> {
    let meaning = |line: &'static str| {
        let words: Vec<_> = line.split_whitespace().collect();
        assert_eq!(words.len(), ENGINES.len() + 1);
        let spelled = ENGINES.iter().zip(&words[1..]).filter(|(_, spelling)| **spelling != "-");
        (words[0], spelled.map(|((engine, read), spelling)| (*engine, read(spelling))).collect())
    };
    MEANINGS.trim().lines().map(meaning).collect()
}

#[test]
fn types_that_mean_the_same_match_between_all_engines() {
    let mut mismatches = Vec::new();
    for (_, types) in meanings() {
        for (from, source) in &types {
            for (to, target) in types.iter().filter(|(_, to)| !match_types(source, to).matches) {
                mismatches.push(format!("{from} {} to {to} {}", source.native, target.native));
            }
        }
    }
    assert_eq!(mismatches, [""; 0]);
}

#[test]
fn types_of_different_families_do_not() {
    let all = meanings().into_iter();
    let all: Vec<_> =
        all.flat_map(|(family, types)| types.into_iter().map(move |t| (family, t))).collect();
    let mut matches = Vec::new();
    for (family, (from, source)) in &all {
        // A UUID is commonly kept as 16 bytes or as text, and JSON or a time of day as text.
        let is_apart = |other: &str| {
            let both = [other, *family];
            other != *family
                && !both.contains(&"uuid")
                && !(both.contains(&"text") && (both.contains(&"json") || both.contains(&"time")))
        };
        for (_, (to, target)) in all.iter().filter(|(other, _)| is_apart(other)) {
            if match_types(source, target).matches {
                matches.push(format!("{from} {} to {to} {}", source.native, target.native));
            }
        }
    }
    assert_eq!(matches, [""; 0]);
}

#[test]
fn sql_server_migrates_to_snowflake() {
    let judge = |from, to| {
        let verdict = match_types(&on_sql_server(from), &snowflake::column_type(to));
        (verdict.matches, verdict.narrowing.is_some())
    };
    for (from, to) in [
        ("int", "NUMBER(38,0)"),
        ("bigint", "NUMBER(38,0)"),
        ("decimal(18,4)", "NUMBER(18,4)"),
        ("varchar(50)", "VARCHAR(50)"),
        ("nvarchar(50)", "VARCHAR(50)"),
        ("text", "VARCHAR(16777216)"),
        ("ntext", "VARCHAR(16777216)"),
        ("datetime", "TIMESTAMP_NTZ(9)"),
        ("datetime2(7)", "TIMESTAMP_NTZ(9)"),
        ("date", "DATE"),
        ("bit", "BOOLEAN"),
        ("float", "FLOAT"),
    ] {
        assert_eq!(judge(from, to), (true, false), "{from} to {to}");
    }
    for (from, narrower) in [
        ("bigint", "NUMBER(10,0)"),
        ("decimal(18,4)", "NUMBER(18,2)"),
        ("decimal(18,4)", "NUMBER(12,4)"),
        ("nvarchar(50)", "VARCHAR(49)"),
        ("datetime2(7)", "TIMESTAMP_NTZ(3)"),
    ] {
        assert_eq!(judge(from, narrower), (true, true), "{from} to {narrower}");
    }
    assert!(!judge("decimal(18,4)", "VARCHAR(50)").0);
}

#[test]
fn dialects_set_the_quirks_of_their_types_and_arrow_fields_keep_them() {
    let on_postgres = |name, modifier, native| postgres::column_type(name, modifier, false, native);
    for (ty, quirk) in [
        (mysql::column_type("double(10,2) unsigned"), Some(Quirk::RoundedFloat { decimals: 2 })),
        (mysql::column_type("float(10,0)"), None),
        (mysql::column_type("decimal(10,2)"), None),
        (mysql::column_type("bit(8)"), Some(Quirk::BitString)),
        (on_postgres("bit", 8, "bit(8)"), Some(Quirk::BitString)),
        (on_postgres("varbit", -1, "bit varying"), Some(Quirk::BitString)),
        (on_postgres("bitmap", -1, "bitmap"), None),
        (on_postgres("_numeric", -1, "numeric(9,2)[]"), Some(Quirk::Array(','))),
        (on_postgres("_box", -1, "box[]"), Some(Quirk::Array(';'))),
        (sqlite::column_type("boolean[]"), Some(Quirk::Array(','))),
        (sqlite::column_type("BIT VARYING(8)"), Some(Quirk::BitString)),
        (sqlite::column_type("DOUBLE(10,2)"), None),
        (on_oracle("DATE"), Some(Quirk::DateWithTime)),
        (on_oracle("TIMESTAMP(0)"), None),
    ] {
        assert_eq!(ty.quirk, quirk, "{}", ty.native);
        assert_eq!(concord_udfs::column_type(&concord_udfs::field("c", &ty, true)), ty);
    }
}

#[tokio::test]
async fn reconcile_schema_judges_the_types_that_catalogs_report() {
    let table =
        "CREATE TABLE t (a int, b decimal(9,2), c varchar(9), d date, e boolean, f decimal(9,2))";
    let postgres = Database::with(Kind::Postgres, table).await;
    let concord = Concord::over(&[("pg", &postgres)]).await;
    for (name, warehouse) in
        [("sf", Warehouse::snowflake().await), ("db", Warehouse::databricks().await)]
    {
        warehouse
            .execute(
                &table
                    .replace("f decimal(9,2)", "f varchar(9)")
                    .replace("c varchar(9)", "c varchar(8)"),
            )
            .await;
        concord.add_url(name, &warehouse.url, "").await;
        let rows =
            concord.rows(&format!("SELECT * FROM reconcile_schema('pg.t', '{name}.t')")).await;
        let categories: Vec<_> = rows.iter().map(|row| &row["category"]).collect();
        assert_eq!(categories, [&["matched"; 5][..], &["type_mismatch"]].concat());
        let has_note: Vec<_> = rows[..5].iter().map(|row| row.get("notes").is_some()).collect();
        assert_eq!(has_note, [false, false, true, false, false]);
    }
}
