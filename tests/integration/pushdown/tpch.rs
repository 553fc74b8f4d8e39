//! The 22 TPC-H queries give PostgreSQL's rows, wherever their tables are.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use datafusion::parquet::arrow::ArrowWriter;
use serde::Deserialize;
use tempfile::TempDir;
use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen::text::TextPool;

use super::same_rows;
use crate::support::{Concord, Database, Kind, Row, literal, repository_path};

/// The generator's default of 300 MB takes long to fill.
const TEXT_POOL_BYTES: i32 = 100_000;

#[derive(Deserialize)]
struct Setup {
    scale: f64,
    tables: BTreeMap<String, String>,
    parameters: BTreeMap<String, Vec<String>>,
}

static SETUP: LazyLock<Setup> = LazyLock::new(|| {
    let text = std::fs::read_to_string(repository_path("tests/cases/tpch.toml")).unwrap();
    toml::from_str(&text).unwrap()
});

type Rows = Vec<Vec<String>>;

static DATA: LazyLock<BTreeMap<&str, Rows>> = LazyLock::new(|| {
    fn cells(rows: impl Iterator<Item = impl Display>) -> Rows {
        rows.map(|row| row.to_string().split_terminator('|').map(Into::into).collect()).collect()
    }
    let words = Distributions::static_default();
    let pool = TextPool::new(TEXT_POOL_BYTES, words);
    macro_rules! generate {
        ($generator:ident $(, $size:expr)*) => {
            cells($generator::new_with_distributions_and_text_pool($($size,)* words, &pool).iter())
        };
    }
    let scale = SETUP.scale;
    let supply = PartSuppGenerator::new_with_text_pool(scale, 1, 1, &pool);
    BTreeMap::from([
        ("region", generate!(RegionGenerator)),
        ("nation", generate!(NationGenerator)),
        ("supplier", generate!(SupplierGenerator, scale, 1, 1)),
        ("customer", generate!(CustomerGenerator, scale, 1, 1)),
        ("part", generate!(PartGenerator, scale, 1, 1)),
        ("partsupp", cells(supply.iter())),
        ("orders", generate!(OrderGenerator, scale, 1, 1)),
        ("lineitem", generate!(LineItemGenerator, scale, 1, 1)),
    ])
});

#[tokio::test]
async fn with_all_tables_in_postgres() {
    let postgres = reference().await;
    let concord = Concord::over(&[("pg", &postgres)]).await;
    concord.execute("SET search_path = pg").await;
    compare(&concord, &postgres).await;
}

#[tokio::test]
async fn with_the_tables_split_among_postgres_mariadb_and_parquet() {
    let postgres = reference().await;
    let mariadb = Database::mysql().await;
    let folder = TempDir::new().unwrap();
    let concord = Concord::over(&[("pg", &postgres), ("my", &mariadb)]).await;
    for table in SETUP.tables.keys() {
        let place = match table.as_str() {
            "lineitem" | "nation" => format!("pg.{table}"),
            "orders" | "customer" | "partsupp" => {
                load(&mariadb, table).await;
                format!("my.{table}")
            }
            _ => {
                let path = folder.path().join(format!("{table}.parquet"));
                write_parquet(&path, table);
                literal(path.to_str().unwrap())
            }
        };
        concord.execute(&format!("CREATE TEMPORARY VIEW {table} AS SELECT * FROM {place}")).await;
    }
    compare(&concord, &postgres).await;
}

async fn compare(concord: &Concord, postgres: &Database) {
    let mut faults = Vec::new();
    for number in 1..=22 {
        let mut answers = Vec::new();
        for sql in statements(number) {
            let expected = postgres.query(&sql).await;
            let figure = |row: &Row| row.cells.get(1).or(row.cells.first())?.clone();
            answers.extend(expected.iter().filter_map(figure));
            match concord.try_rows(&sql).await {
                Ok(rows) => faults.extend(same_rows(&rows, &expected).err().map(|e| (number, e))),
                Err(error) => faults.push((number, format!("{error:?}"))),
            }
        }
        if answers.iter().all(|answer| answer.parse() == Ok(0.0)) {
            faults.push((number, "the answer is empty".into()));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// The statements of a query in PostgreSQL's syntax, with their parameters filled in.
fn statements(number: i32) -> Vec<String> {
    let mut text = tpchgen::q_and_a::queries::query(number).unwrap().to_owned();
    for (index, value) in SETUP.parameters[&number.to_string()].iter().enumerate().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    let text = text.replace("day (3)", "day").replace("revenue:s", "revenue");
    let text = text.replace("create view", "create temporary view");
    text.split_terminator(';').map(Into::into).collect()
}

/// All the tables, in a database that sorts text by code point.
async fn reference() -> Database {
    let options = "TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'";
    let postgres = Database::created(Kind::Postgres, options).await;
    for table in SETUP.tables.keys() {
        load(&postgres, table).await;
    }
    postgres.execute("ANALYZE").await;
    postgres
}

/// The name and the type of each column.
fn columns(table: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    SETUP.tables[table].split(", ").map(|column| column.split_once(' ').unwrap())
}

async fn load(database: &Database, table: &str) {
    database.execute(&format!("CREATE TABLE {table} ({})", SETUP.tables[table])).await;
    let tuple = |row: &Vec<String>| {
        format!("({})", row.iter().map(|cell| literal(cell)).collect::<Vec<_>>().join(", "))
    };
    let tuples: Vec<_> = DATA[table].iter().map(tuple).collect();
    database.execute(&format!("INSERT INTO {table} VALUES {}", tuples.join(", "))).await;
    for (name, _) in columns(table).filter(|(name, _)| name.ends_with("key")) {
        database.execute(&format!("CREATE INDEX by_{name} ON {table} ({name})")).await;
    }
}

fn write_parquet(path: &Path, table: &str) {
    let column = |(index, (name, declared)): (usize, (&str, &str))| {
        let data_type = match declared {
            "integer" => DataType::Int32,
            "bigint" => DataType::Int64,
            "decimal(15,2)" => DataType::Decimal128(15, 2),
            "date" => DataType::Date32,
            _ => DataType::Utf8,
        };
        let cells = DATA[table].iter().map(|row| &row[index]);
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values(cells));
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        (name.to_owned(), cast_with_options(&texts, &data_type, &strict).unwrap())
    };
    let batch = RecordBatch::try_from_iter(columns(table).enumerate().map(column)).unwrap();
    let file = std::fs::File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}
