//! The queries of `tests/cases/pushdown.toml` give PostgreSQL's rows, and fetch only their result
//! from the engines that the file lists.

use serde::Deserialize;

use super::{fetches, same_rows};
use crate::oracle::Oracle;
use crate::support::{Concord, Database, Kind, Warehouse, repository_path, service_variable};

#[derive(Deserialize)]
struct Cases {
    shape: Vec<Shape>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shape {
    /// The engines, besides PostgreSQL, that send only the result.
    also: Vec<String>,
    time_zone: Option<String>,
    /// The queries use types that only PostgreSQL's tables have.
    #[serde(default)]
    postgres_only: bool,
    queries: Vec<String>,
}

/// How an engine spells the types and the constants that differ.
struct Engine {
    name: &'static str,
    text: &'static str,
    /// The type, and the keyword of a constant.
    timestamp: [&'static str; 2],
    /// The type, and a constant with `{}` for the time in UTC.
    instant: [&'static str; 2],
}

const POSTGRES: Engine = Engine {
    name: "postgres",
    text: "varchar(20)",
    timestamp: ["timestamp", "TIMESTAMP"],
    instant: ["timestamptz", "'{}+00'"],
};

const ORDERS: &str = "id, customer_id, amount, quantity, status, due, placed, paid";
const CUSTOMERS: &str = "id, name, tier";

impl Engine {
    /// For `orders` and `customers`: the definitions of the columns, and the rows.
    fn tables(&self) -> [(String, Vec<String>); 2] {
        let Self { text, timestamp: [timestamp, keyword], instant: [instant, constant], .. } = self;
        let order = |id: usize| {
            let unless = |divisor: usize, sql: String| {
                if id.is_multiple_of(divisor) { "NULL".into() } else { sql }
            };
            let status = ["paid", "Paid", "paid ", "new", "né", "50%", "a_b", "axb", "Zed"][id % 9];
            let day = format!("{}-{:02}-{:02}", 2025 + id % 2, 1 + id * 5 % 12, 1 + id * 3 % 28);
            // Around the night on which Berlin's clocks go back.
            let minutes = 23 * 60 + id * 7;
            let paid = format!(
                "2026-10-{} {:02}:{:02}:00",
                24 + minutes / 1440,
                minutes / 60 % 24,
                minutes % 60
            );
            [
                id.to_string(),
                unless(10, (id % 7).to_string()),
                unless(13, format!("{}.{:02}", id as i64 * 37 % 101 - 20, id * 25 % 100)),
                (id % 5).to_string(),
                unless(11, format!("'{status}'")),
                unless(17, format!("DATE '{day}'")),
                format!("{keyword} '{day} {:02}:{:02}:07.25'", id % 24, id % 60),
                unless(19, constant.replace("{}", &paid)),
            ]
            .join(", ")
        };
        let customers = [
            "1, 'Ann', 'gold'",
            "2, 'ann', 'Gold'",
            "3, 'Émile', 'gold'",
            "4, 'paid', NULL",
            "9, 'Bo', 'tin'",
        ];
        [
            (
                format!(
                    "id integer NOT NULL, customer_id integer, amount decimal(12,2), quantity integer, \
                     status {text}, due date, placed {timestamp}, paid {instant}"
                ),
                (1..=60).map(order).collect(),
            ),
            (
                format!("id integer NOT NULL, name {text}, tier {text}"),
                customers.map(Into::into).into(),
            ),
        ]
    }

    fn statements(&self) -> Vec<String> {
        let tables = ["orders", "customers"].into_iter().zip(self.tables());
        let create = |(name, (columns, rows)): (&str, (String, Vec<String>))| {
            [
                format!("CREATE TABLE {name} ({columns})"),
                format!("INSERT INTO {name} VALUES ({})", rows.join("), (")),
            ]
        };
        tables.flat_map(create).collect()
    }
}

/// The tables on a server of PostgreSQL's. Their text has this collation.
async fn postgres(variable: &str, collation: &str) -> Database {
    let options = "TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'";
    let database = Database::on_server(Kind::Postgres, service_variable(variable), options).await;
    database.execute(&POSTGRES.statements().join(";")).await;
    let more = format!(
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
         ALTER TABLE orders ALTER status TYPE varchar(20) COLLATE {collation};
         ALTER TABLE customers ALTER tier TYPE varchar(20) COLLATE {collation};
         CREATE TYPE stage AS ENUM ('new', 'paid', 'closed');
         CREATE TABLE events AS SELECT n AS id, md5(n::text)::uuid AS uid, n / 4.0::float8 AS score,
           (n % 3 = 0) AS is_open, (enum_range(NULL::stage))[1 + n % 3] AS stage, n / 8.0 AS rate,
           ('c' || n % 4)::char(5) AS code, n::bigint * 100000000000000000 AS big
         FROM generate_series(1, 40) n"
    );
    database.execute(&more).await;
    database
}

/// Holds every shape to PostgreSQL, with the two tables under these names in the source `db`.
async fn try_shapes(engine: &str, url: &str, [orders, customers]: [&str; 2]) {
    let reference = postgres("CONCORD_TEST_POSTGRES_URL", "\"C\"").await;
    let concord = Concord::new().await;
    concord.add_url("db", url, "").await;
    let views = format!(
        "CREATE TEMP VIEW orders ({ORDERS}) AS SELECT * FROM db.{orders};
         CREATE TEMP VIEW customers ({CUSTOMERS}) AS SELECT * FROM db.{customers};
         SET search_path = db"
    );
    concord.execute(&views).await;
    let text = std::fs::read_to_string(repository_path("tests/cases/pushdown.toml")).unwrap();
    let is_postgres = engine == POSTGRES.name;
    let mut faults = Vec::new();
    for shape in toml::from_str::<Cases>(&text).unwrap().shape {
        let set_zone = format!("SET TimeZone = '{}'", shape.time_zone.as_deref().unwrap_or("UTC"));
        reference.execute(&set_zone).await;
        concord.execute(&set_zone).await;
        let is_pushed = is_postgres || shape.also.iter().any(|name| name == engine);
        // Oracle and Snowflake have no integer types, so some other queries mean something else.
        if !is_pushed && (shape.postgres_only || engine != "mysql") {
            continue;
        }
        for sql in &shape.queries {
            let expected = reference.query(sql).await;
            let answer = concord.try_rows(sql).await.map_err(|error| format!("{error:?}"));
            if let Err(fault) = answer.and_then(|rows| same_rows(&rows, &expected)) {
                faults.push(format!("{sql}\n  {fault}"));
            } else if is_pushed {
                let fetched = fetches(&concord, sql).await;
                if !matches!(&fetched[..], [only] if only.rows == expected.len()) {
                    faults.push(format!("{sql}\n  {fetched:?} for {} rows", expected.len()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn on_postgres() {
    for variable in ["CONCORD_TEST_POSTGRES_URL", "CONCORD_TEST_POSTGRES18_URL"] {
        let database = postgres(variable, "blind").await;
        try_shapes(POSTGRES.name, &database.url, ["orders", "customers"]).await;
    }
}

#[tokio::test]
async fn on_mariadb_and_mysql() {
    let engine = Engine {
        name: "mysql",
        timestamp: ["datetime(6)", "TIMESTAMP"],
        instant: ["timestamp NULL", "'{}'"],
        ..POSTGRES
    };
    for variable in ["CONCORD_TEST_MYSQL_URL", "CONCORD_TEST_MYSQL8_URL"] {
        let server = service_variable(variable);
        let database = Database::on_server(Kind::Mysql, server, "CHARACTER SET utf8mb4").await;
        let script = format!(
            "SET time_zone = '+00:00'; {};
             ALTER TABLE orders ADD PRIMARY KEY (id), ADD INDEX (customer_id);
             ALTER TABLE customers ADD PRIMARY KEY (id), MODIFY name varchar(20) CHARACTER SET latin1",
            engine.statements().join(";")
        );
        database.execute(&script).await;
        try_shapes(engine.name, &database.url, ["orders", "customers"]).await;
    }
}

#[tokio::test]
async fn on_snowflake() {
    let engine = Engine {
        name: "snowflake",
        timestamp: ["timestamp_ntz(6)", ""],
        instant: ["timestamp_tz(6)", "'{}+00:00'"],
        ..POSTGRES
    };
    try_on_warehouse(&engine, Warehouse::snowflake().await).await;
}

#[tokio::test]
async fn on_databricks() {
    let engine = Engine {
        name: "databricks",
        text: "string",
        timestamp: ["timestamp_ntz", "TIMESTAMP_NTZ"],
        instant: ["timestamp", "TIMESTAMP '{}+00:00'"],
    };
    try_on_warehouse(&engine, Warehouse::databricks().await).await;
}

async fn try_on_warehouse(engine: &Engine, warehouse: Warehouse) {
    for sql in engine.statements() {
        warehouse.execute(&sql).await;
    }
    try_shapes(engine.name, &warehouse.url, ["orders", "customers"]).await;
}

#[tokio::test]
async fn on_oracle() {
    let engine = Engine {
        name: "oracle",
        text: "varchar2(20)",
        timestamp: ["timestamp(6)", "TIMESTAMP"],
        instant: ["timestamp(6) with time zone", "TIMESTAMP '{} +00:00'"],
    };
    let oracle = Oracle::new();
    let names = engine.tables().map(|(columns, rows)| {
        oracle.table(&columns.replace("decimal", "number").replace("integer", "number(9)"), &rows)
    });
    try_shapes(engine.name, &oracle.url, [&names[0], &names[1]]).await;
}

#[tokio::test]
async fn what_a_source_computes_fails_where_postgres_does() {
    let table = "CREATE TABLE t (small smallint, medium int, large bigint, zero int);
                 INSERT INTO t VALUES (32767, -2147483648, -9223372036854775808, 0)";
    for kind in [Kind::Postgres, Kind::Mysql] {
        let database = Database::with(kind, table).await;
        let concord = Concord::over(&[("db", &database)]).await;
        for (value, sqlstate) in [
            ("small + small", "22003"),
            ("medium - 1", "22003"),
            ("-medium", "22003"),
            ("zero - large", "22003"),
            ("large * 2", "22003"),
            ("medium::smallint", "22003"),
            ("small / zero", "22012"),
            ("small % zero", "22012"),
        ] {
            let error =
                concord.error(&format!("SELECT count(*) FROM db.t WHERE {value} <> 7")).await;
            assert_eq!(error.kind.sqlstate(), sqlstate, "{kind:?}: {value}: {error}");
        }
        let at_the_limits =
            "SELECT sum(medium + zero), sum(large - zero), sum(small * 1) FROM db.t";
        assert_eq!(concord.lines(at_the_limits).await, ["-2147483648|-9223372036854775808|32767"]);
    }
}

#[tokio::test]
async fn a_zero_date_is_an_error_in_a_group_too() {
    let table =
        "SET sql_mode = ''; CREATE TABLE t (at datetime); INSERT INTO t VALUES ('0000-00-00')";
    let database = Database::with(Kind::Mysql, table).await;
    let concord = Concord::over(&[("my", &database)]).await;
    for key in ["date_trunc('week', at)", "date_trunc('hour', at)", "at::date"] {
        let error = concord.error(&format!("SELECT {key}, count(*) FROM my.t GROUP BY 1")).await;
        assert!(error.to_string().contains("0000-00-00"), "{key}: {error}");
    }
    let error = concord.error("SELECT extract(dow FROM at), count(*) FROM my.t GROUP BY 1").await;
    assert_eq!(error.kind.sqlstate(), "22003", "{error}");
}
