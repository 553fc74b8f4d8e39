//! Checks between PostgreSQL and each warehouse, with the hash pushed down on both sides.

use crate::support::{Concord, Database, Row, Warehouse, assert_contains};

struct Pairing {
    concord: Concord,
    postgres: Database,
    warehouse: Warehouse,
}

/// A column on both sides: its name, its type on PostgreSQL, on Snowflake and on Databricks.
type Column = [&'static str; 4];

impl Pairing {
    async fn with(warehouse: Warehouse) -> Self {
        let postgres = Database::postgres().await;
        let concord = Concord::over(&[("pg", &postgres)]).await;
        concord.add_url("dw", &warehouse.url, "").await;
        Self { concord, postgres, warehouse }
    }

    fn is_snowflake(&self) -> bool {
        self.warehouse.url.starts_with("snowflake")
    }

    /// Makes `table` on both sides, from rows of text with `|` between the cells. Its first column
    /// is PostgreSQL's primary key.
    async fn load(&self, table: &str, columns: &[Column], source: &[String], target: &[String]) {
        let statements = |engine: usize, rows: &[String]| {
            let listed: Vec<_> =
                columns.iter().map(|c| format!("{} {}", c[0], c[engine])).collect();
            let cell = |text: &str| match text {
                "NULL" => "NULL".to_owned(),
                _ if engine == 1 => crate::support::literal(text),
                _ => concord_dialects::snowflake::quote_text(text),
            };
            let row = |row: &String| {
                format!("({})", row.split('|').map(cell).collect::<Vec<_>>().join(", "))
            };
            let rows = rows.iter().map(row).collect::<Vec<_>>().join(", ");
            let names: Vec<_> = columns.iter().map(|column| column[0]).collect();
            let casts: Vec<_> =
                columns.iter().map(|c| format!("CAST({} AS {})", c[0], c[engine])).collect();
            let (casts, names) = (casts.join(", "), names.join(", "));
            [
                format!("CREATE TABLE {table} ({})", listed.join(", ")),
                format!("INSERT INTO {table} SELECT {casts} FROM (VALUES {rows}) AS v({names})"),
            ]
        };
        self.postgres.execute(&statements(1, source).join(";")).await;
        self.postgres
            .execute(&format!("ALTER TABLE {table} ADD PRIMARY KEY ({})", columns[0][0]))
            .await;
        for sql in statements(if self.is_snowflake() { 2 } else { 3 }, target) {
            self.warehouse.execute(&sql).await;
        }
    }

    async fn content(&self, table: &str, options: &str) -> Row {
        let sides = format!("'pg.{table}', 'dw.{table}', strategy => 'pushdown'");
        self.concord.row(&format!("SELECT * FROM reconcile_content({sides}{options})")).await
    }
}

const ORDERS: &[Column] = &[
    ["id", "bigint", "NUMBER(38,0)", "BIGINT"],
    ["customer", "text", "VARCHAR(40)", "STRING"],
    ["amount", "numeric(12,2)", "NUMBER(12,2)", "DECIMAL(12,2)"],
    ["weight", "float8", "FLOAT", "DOUBLE"],
    ["paid", "boolean", "BOOLEAN", "BOOLEAN"],
    ["due", "date", "DATE", "DATE"],
    ["placed", "timestamptz", "TIMESTAMP_TZ(6)", "TIMESTAMP"],
];

fn order(id: i32) -> String {
    let (day, paid, weight) = (id % 28 + 1, id % 2 == 0, f64::from(id) / 7.0);
    let customer = if id % 50 == 0 { "NULL".into() } else { format!("Zoë's \"{id}\"") };
    format!(
        "{id}|{customer}|{id}.50|{weight}|{paid}|2030-02-{day:02}|2030-11-03 0{}:30:00.25+00:00",
        id % 10
    )
}

async fn planted_differences_are_found(pairing: Pairing) {
    let source: Vec<_> = (1..=300).map(order).collect();
    let mut target = source.clone();
    let next_weight = (f64::from(30) / 7.0).next_up().to_string();
    for (id, from, to) in [
        (10, "Zoë", "ZOË"),
        (20, "20.50", "20.51"),
        (30, &*(f64::from(30) / 7.0).to_string(), &*next_weight),
        (50, "NULL", ""),
        // In New York both instants read 01:30, once in summer time and once in winter time.
        (65, "05:30", "06:30"),
        (70, "00.25", "00.250001"),
    ] {
        target[id - 1] = target[id - 1].replace(from, to);
    }
    target.retain(|row| !row.starts_with("200|"));
    target.extend([order(301), order(7)]);
    pairing.load("orders", ORDERS, &source, &target).await;

    let verdict = pairing.content("orders", "").await;
    assert_eq!((verdict.counts(), verdict.int("values_read")), ((1, 2, 6), 0), "{verdict:?}");
    let drilled = pairing.warehouse.lines(&verdict["target_drilldown_sql"]).await;
    assert!(drilled.len() >= 8 && drilled.len() < 300, "{}", drilled.len());
    let diff = "SELECT kind, row_key, column_name FROM reconcile_diff('pg.orders', 'dw.orders') ORDER BY 1, 2";
    assert_eq!(
        pairing.concord.lines(diff).await.iter().map(|l| l.replace(' ', "")).collect::<Vec<_>>(),
        [
            r#"changed|{"id":10}|customer"#,
            r#"changed|{"id":20}|amount"#,
            r#"changed|{"id":30}|weight"#,
            r#"changed|{"id":50}|customer"#,
            r#"changed|{"id":65}|placed"#,
            r#"changed|{"id":70}|placed"#,
            r#"extra|{"id":301}|NULL"#,
            r#"extra|{"id":7}|NULL"#,
            r#"missing|{"id":200}|NULL"#,
        ]
    );
    for (options, counts) in [
        (", key => ['customer', 'due', 'id']", (3, 4, 4)),
        (
            ", normalize => 'relaxed', time_precision => 3, tolerance => ['amount = 0.01']",
            (1, 2, 2),
        ),
        (", filter => 'id BETWEEN 71 AND 199'", (0, 0, 0)),
    ] {
        assert_eq!(pairing.content("orders", options).await.counts(), counts, "{options}");
    }
    let streamed =
        "SELECT * FROM reconcile_content('pg.orders', 'dw.orders', strategy => 'stream')";
    assert_eq!(pairing.concord.row(streamed).await.counts(), (1, 2, 6));
}

async fn metrics_and_plain_queries_are_pushed_down(pairing: Pairing) {
    let columns = [ORDERS[0], ORDERS[1], ["big", "bigint", "NUMBER(38,0)", "BIGINT"], ORDERS[2]];
    let max = i64::MAX;
    let rows = [format!("1|a|{max}|0.25"), format!("2|A|{max}|-0.04"), format!("3|a |{max}|NULL")];
    pairing.load("t", &columns, &rows, &rows).await;
    for (metric, column, expected) in [
        ("sum", "big", "27670116110564327421"),
        ("distinct_count", "customer", "3"),
        ("min", "customer", "A"),
        ("missing_count", "amount", "1"),
    ] {
        let options = format!("metric => '{metric}', column_name => '{column}'");
        let row = pairing
            .concord
            .row(&format!("SELECT * FROM reconcile_metric('pg.t', 'dw.t', {options})"))
            .await;
        assert_eq!((&row["status"], &row["target_value"]), ("pass", expected), "{metric}");
    }
    let view = "CREATE VIEW v AS SELECT * FROM native_query('dw', 'SELECT id AS {id}, amount AS {amount} FROM t')";
    let quote =
        |name: &str| if pairing.is_snowflake() { format!("\"{name}\"") } else { name.into() };
    pairing
        .concord
        .execute(&view.replace("{id}", &quote("id")).replace("{amount}", &quote("amount")))
        .await;
    let checksum = |table| {
        format!(
            "SELECT recon_checksum(id, recon_normalize(amount, 'standard', 1)) FROM {table} WHERE id < 9"
        )
    };
    assert_eq!(
        pairing.concord.lines(&checksum("v")).await,
        pairing.concord.lines(&checksum("pg.t")).await
    );
    let plan = pairing.concord.lines(&format!("EXPLAIN {}", checksum("v"))).await.join("\n");
    assert_contains(&plan.to_lowercase(), &["md5(", "split_part("]);
}

/// Each table has rows that are equal under the rule, and one row, 9, that is just not.
async fn columns_of_different_types_are_compared_by_their_rule(pairing: Pairing) {
    let uuid = "0a1b2c3d-0000-4000-8000-00000000beef";
    let (braced, broken) = (format!("{{{}}}", uuid.to_uppercase()), format!("{uuid}\n"));
    const ROUNDING: &str = ", allow_rounding => true";
    type Case<'a> = (Column, &'a str, &'a [(&'a str, &'a str)], (&'a str, &'a str));
    let cases: [Case<'_>; 8] = [
        (
            ["v", "numeric(12,2)", "FLOAT", "DOUBLE"],
            ROUNDING,
            &[("0.10", "0.1"), ("0.13", "0.125"), ("2.68", "2.675"), ("0", "-0")],
            ("0.12", "0.1251"),
        ),
        (
            ["v", "numeric", "FLOAT", "DOUBLE"],
            "",
            &[
                ("0.1", "0.1"),
                ("5", "5"),
                ("1e22", "1e22"),
                ("NaN", "NaN"),
                ("0.3", "0.30000000000000004"),
            ],
            ("0.3", "0.300000000000001"),
        ),
        (
            ["v", "numeric(12,2)", "NUMBER(38,10)", "DECIMAL(38,10)"],
            ROUNDING,
            &[("-0.13", "-0.125"), ("0", "-0.0000000001")],
            ("1", "1.0050000001"),
        ),
        (
            ["v", "numeric", "NUMBER(38,30)", "DECIMAL(38,30)"],
            "",
            &[("0", "0"), ("-1e-30", "-0.000000000000000000000000000001")],
            ("0.000000123456789012345678901234", "0.000000123456789012345678901235"),
        ),
        (
            ["v", "real", "FLOAT", "DOUBLE"],
            "",
            &[("0.1", "0.1"), ("1e30", "1e30")],
            ("0.1", "0.1000001"),
        ),
        (["v", "uuid", "VARCHAR", "STRING"], "", &[(uuid, uuid), (uuid, &braced)], (uuid, &broken)),
        (
            ["v", "timestamp(0)", "TIMESTAMP_NTZ(6)", "TIMESTAMP_NTZ"],
            ROUNDING,
            &[
                ("2030-03-10 02:30:00", "2030-03-10 02:30:00.4"),
                ("2030-01-01", "2029-12-31 23:59:59.7"),
            ],
            ("2030-03-10 03:30:00", "2030-03-10 02:30:00"),
        ),
        (
            ["v", "timestamptz", "TIMESTAMP_NTZ(6)", "TIMESTAMP_NTZ"],
            ", target_time_zone => 'Europe/Paris'",
            &[
                ("2030-07-01 10:00:00.5Z", "2030-07-01 12:00:00.5"),
                ("2030-01-01 11:00Z", "2030-01-01 12:00:00"),
            ],
            ("2030-07-01 11:00Z", "2030-07-01 12:00:00"),
        ),
    ];
    for (index, (column, options, equal, (source, target))) in cases.into_iter().enumerate() {
        let numbered = (1..).zip(equal.iter().copied()).chain([(9, (source, target))]);
        let (source, target): (Vec<_>, Vec<_>) =
            numbered.map(|(id, (a, b))| (format!("{id}|{a}"), format!("{id}|{b}"))).unzip();
        let table = format!("t{index}");
        pairing.load(&table, &[ORDERS[0], column], &source, &target).await;
        let sides = format!("'pg.{table}', 'dw.{table}', strategy => 'pushdown'{options}");
        let keys =
            pairing.concord.lines(&format!("SELECT row_key FROM reconcile_diff({sides})")).await;
        assert_eq!(keys.concat().replace(' ', ""), r#"{"id":9}"#, "{column:?}");
    }
}

macro_rules! on_each_warehouse {
    ($($test:ident),*) => {$(
        mod $test {
            use super::{Pairing, Warehouse};

            #[tokio::test]
            async fn snowflake() {
                super::$test(Pairing::with(Warehouse::snowflake().await).await).await;
            }

            #[tokio::test]
            async fn databricks() {
                super::$test(Pairing::with(Warehouse::databricks().await).await).await;
            }

            #[tokio::test]
            async fn legacy_databricks() {
                super::$test(Pairing::with(Warehouse::legacy_databricks().await).await).await;
            }
        }
    )*};
}

on_each_warehouse!(
    planted_differences_are_found,
    metrics_and_plain_queries_are_pushed_down,
    columns_of_different_types_are_compared_by_their_rule
);
