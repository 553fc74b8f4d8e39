//! The engines and file formats that a table can be put in, with what each can hold.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::parquet::arrow::ArrowWriter;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, Document, doc};
use tempfile::TempDir;

use super::model::{Datum, ONE, Storage};
use crate::mongodb::Mongo;
use crate::support::{Database, Kind, literal, service_variable};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// With the name of its source.
    Sql(&'static str, Kind),
    Mongo,
    Csv,
    Parquet,
}

/// One side of a trial. Its columns are `c0`, `c1` and so on.
#[derive(Debug, Clone)]
pub struct Table {
    pub place: Place,
    pub storages: Vec<Storage>,
    /// The columns that are declared `NOT NULL`.
    pub required: Vec<bool>,
    pub rows: Vec<Vec<Datum>>,
}

pub const PLACES: [Place; 9] = [
    Place::Sql("postgres", Kind::Postgres),
    Place::Sql("mysql", Kind::Mysql),
    Place::Sql("postgres18", Kind::Postgres),
    Place::Sql("mysql8", Kind::Mysql),
    Place::Sql("mysql9", Kind::Mysql),
    Place::Sql("sqlite", Kind::Sqlite),
    Place::Mongo,
    Place::Csv,
    Place::Parquet,
];

impl Place {
    /// Whether its columns have types that bound their values, and so can be coarser than others.
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Sql(_, Kind::Postgres | Kind::Mysql) | Self::Parquet)
    }

    /// Whether its columns say that they hold JSON or times, where another's hold only text.
    pub fn declares_types(self) -> bool {
        matches!(self, Self::Sql(..))
    }

    pub fn holds(self, storage: Storage, datum: &Datum) -> bool {
        storage.holds(datum)
            && match (self, datum) {
                (Self::Sql(_, Kind::Mysql | Kind::Sqlite), Datum::Float(bits)) => {
                    f64::from_bits(*bits).is_finite()
                }
                // SQLite keeps what is no 64-bit integer as a double.
                (Self::Sql(_, Kind::Sqlite), Datum::Number(n)) => {
                    n.abs() < 10_i128.pow(15) || (n % ONE == 0 && i64::try_from(n / ONE).is_ok())
                }
                (Self::Mongo, Datum::Moment(at)) => at % 1000 == 0,
                // An empty cell is NULL.
                (Self::Csv, Datum::Text(text)) => !text.is_empty(),
                _ => true,
            }
    }
}

pub struct Places {
    databases: Vec<(&'static str, Database)>,
    mongo: Mongo,
    folder: TempDir,
}

impl Places {
    pub async fn new() -> Self {
        let mut databases = Vec::new();
        for place in PLACES {
            let Place::Sql(name, kind) = place else { continue };
            let database = match kind {
                Kind::Sqlite => Database::sqlite().await,
                _ => {
                    let server =
                        service_variable(&format!("CONCORD_TEST_{}_URL", name.to_uppercase()));
                    let options = if kind == Kind::Mysql { "CHARACTER SET utf8mb4" } else { "" };
                    Database::on_server(kind, server, options).await
                }
            };
            if kind == Kind::Postgres {
                let options = "provider = icu, locale = 'und-u-ks-level1', deterministic = false";
                database.execute(&format!("CREATE COLLATION blind ({options})")).await;
            }
            databases.push((name, database));
        }
        Self { databases, mongo: Mongo::new().await, folder: TempDir::new().unwrap() }
    }

    /// The statements that make a source of each.
    pub fn sources(&self) -> String {
        let urls = self.databases.iter().map(|(name, database)| (*name, &database.url));
        let create =
            |(name, url): (&str, &String)| format!("CREATE SOURCE {name} FROM {};", literal(url));
        urls.chain([("mongo", &self.mongo.url)]).map(create).collect()
    }

    /// A path for a file of this name.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a table in place of any of that name, and gives the name that a check knows it by.
    pub async fn put(&self, name: &str, table: &Table) -> String {
        match table.place {
            Place::Sql(source, kind) => {
                let (_, database) = self.databases.iter().find(|(own, _)| *own == source).unwrap();
                database.execute(&create_sql(kind, name, table)).await;
                format!("{source}.{name}")
            }
            Place::Mongo => {
                self.mongo.database.collection::<Document>(name).drop().await.unwrap();
                self.mongo.insert(name, table.rows.iter().map(|row| document(table, row))).await;
                format!("mongo.{name}")
            }
            Place::Csv | Place::Parquet => {
                let is_csv = table.place == Place::Csv;
                let path = self.path(&format!("{name}.{}", if is_csv { "csv" } else { "parquet" }));
                (if is_csv { write_csv } else { write_parquet })(&path, table);
                path.to_str().unwrap().to_owned()
            }
        }
    }
}

fn sql_type(kind: Kind, storage: Storage) -> String {
    match (storage, kind) {
        (Storage::Decimal(scale), _) => return format!("decimal(30, {scale})"),
        (Storage::Timestamp(digits), Kind::Mysql) => return format!("datetime({digits})"),
        (Storage::Timestamp(digits), _) => return format!("timestamp({digits})"),
        (Storage::WallClock(_), _) => return sql_type(kind, Storage::Timestamp(6)),
        (Storage::Time(digits), _) => return format!("time({digits})"),
        (Storage::Json(0), Kind::Postgres) => "jsonb",
        (Storage::Json(_), _) => "json",
        (Storage::Instant, Kind::Postgres) => "timestamptz",
        (Storage::Instant, _) => "timestamp(6)",
        (Storage::Int16, _) => "smallint",
        (Storage::Int32, _) => "integer",
        (Storage::Int64, _) => "bigint",
        (Storage::Double, _) => "double precision",
        (Storage::Single, Kind::Mysql) => "float",
        (Storage::Single, _) => "real",
        (Storage::Varchar, Kind::Postgres) => "varchar(60) COLLATE blind",
        (Storage::Varchar, Kind::Mysql) => "varchar(60) CHARACTER SET utf8mb4",
        (Storage::Varchar, Kind::Sqlite) => "text COLLATE nocase",
        (Storage::Latin1, Kind::Mysql) => "varchar(60) CHARACTER SET latin1",
        (Storage::Long | Storage::Latin1, _) => "text",
        (Storage::Padded, _) => "char(50)",
        (Storage::Boolean, _) => "boolean",
        (Storage::Date, _) => "date",
        (Storage::Uuid, Kind::Postgres) => "uuid",
        (Storage::Uuid, _) => "char(36)",
        (Storage::Bytes, Kind::Postgres) => "bytea",
        (Storage::Bytes, Kind::Mysql) => "varbinary(60)",
        (Storage::Bytes, Kind::Sqlite) => "blob",
    }
    .into()
}

fn create_sql(kind: Kind, name: &str, table: &Table) -> String {
    let declare = |(at, storage): (usize, &Storage)| {
        format!(
            "c{at} {} {}NULL",
            sql_type(kind, *storage),
            if table.required[at] { "NOT " } else { "" }
        )
    };
    let constant = |(datum, storage): (&Datum, &Storage)| match (datum.text(*storage), datum, kind)
    {
        (None, ..) => "NULL".into(),
        (Some(text), ..) if *storage == Storage::Boolean => text,
        (Some(hex), Datum::Bytes(_), Kind::Postgres) => format!("'\\x{hex}'"),
        (Some(hex), Datum::Bytes(_), _) => format!("X'{hex}'"),
        (Some(text), _, Kind::Mysql) => literal(&text.replace('\\', "\\\\")),
        (Some(text), ..) => literal(&text),
    };
    let columns: Vec<_> = table.storages.iter().enumerate().map(declare).collect();
    let row = |row: &Vec<Datum>| {
        row.iter().zip(&table.storages).map(constant).collect::<Vec<_>>().join(", ")
    };
    let rows: Vec<_> = table.rows.iter().map(row).collect();
    let insert = format!("INSERT INTO {name} VALUES ({})", rows.join("), ("));
    let insert = if rows.is_empty() { "" } else { &insert };
    format!("DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({}); {insert}", columns.join(", "))
}

fn document(table: &Table, row: &[Datum]) -> Document {
    let mut document = doc! {};
    for (at, (datum, storage)) in row.iter().zip(&table.storages).enumerate() {
        let value = match (datum, storage) {
            (Datum::Null, _) => Bson::Null,
            (Datum::Number(n), Storage::Boolean) => (*n != 0).into(),
            (Datum::Number(n), Storage::Int16 | Storage::Int32) => ((n / ONE) as i32).into(),
            (Datum::Number(n), Storage::Int64) => ((n / ONE) as i64).into(),
            (Datum::Number(_), Storage::Decimal(_)) => {
                Bson::Decimal128(datum.text(*storage).unwrap().parse().unwrap())
            }
            (Datum::Number(_) | Datum::Text(_) | Datum::Json(_), _)
            | (Datum::Moment(_), Storage::Time(_) | Storage::WallClock(_)) => {
                datum.text(*storage).into()
            }
            (Datum::Float(bits), _) => f64::from_bits(*bits).into(),
            (Datum::Moment(at), _) => DateTime::from_millis(at / 1000).into(),
            (Datum::Bytes(bytes), _) => {
                Binary { subtype: BinarySubtype::Generic, bytes: bytes.clone() }.into()
            }
        };
        document.insert(format!("c{at}"), value);
    }
    document
}

fn write_csv(path: &Path, table: &Table) {
    let mut writer = csv::Writer::from_path(path).unwrap();
    writer.write_record((0..table.storages.len()).map(|at| format!("c{at}"))).unwrap();
    let cell = |(datum, storage): (&Datum, &Storage)| {
        let mark = if matches!(datum, Datum::Bytes(_)) { "\\x" } else { "" };
        format!("{mark}{}", datum.text(*storage).unwrap_or_default())
    };
    for row in &table.rows {
        writer.write_record(row.iter().zip(&table.storages).map(cell)).unwrap();
    }
    writer.flush().unwrap();
}

fn write_parquet(path: &Path, table: &Table) {
    let column = |(at, storage): (usize, &Storage)| {
        let cells = table.rows.iter().map(|row| &row[at]);
        let bytes = |datum: &Datum| {
            if let Datum::Bytes(bytes) = datum { Some(bytes.clone()) } else { None }
        };
        let ty = match *storage {
            Storage::Bytes => {
                return (
                    format!("c{at}"),
                    Arc::new(cells.map(bytes).collect::<BinaryArray>()) as ArrayRef,
                );
            }
            Storage::Int16 => DataType::Int16,
            Storage::Int32 => DataType::Int32,
            Storage::Int64 => DataType::Int64,
            Storage::Decimal(scale) => DataType::Decimal128(30, scale as i8),
            Storage::Double => DataType::Float64,
            Storage::Single => DataType::Float32,
            Storage::Boolean => DataType::Boolean,
            Storage::Date => DataType::Date32,
            Storage::Timestamp(0) => DataType::Timestamp(TimeUnit::Second, None),
            Storage::Timestamp(3) => DataType::Timestamp(TimeUnit::Millisecond, None),
            Storage::Timestamp(_) | Storage::WallClock(_) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            Storage::Time(0) => DataType::Time32(TimeUnit::Second),
            Storage::Time(3) => DataType::Time32(TimeUnit::Millisecond),
            Storage::Time(_) => DataType::Time64(TimeUnit::Microsecond),
            Storage::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Storage::Long | Storage::Json(_) => DataType::LargeUtf8,
            Storage::Varchar | Storage::Padded | Storage::Latin1 | Storage::Uuid => DataType::Utf8,
        };
        let texts: StringArray = cells.map(|datum| datum.text(*storage)).collect();
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        (format!("c{at}"), cast_with_options(&texts, &ty, &strict).unwrap())
    };
    let batch = RecordBatch::try_from_iter(table.storages.iter().enumerate().map(column)).unwrap();
    let file = std::fs::File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}
