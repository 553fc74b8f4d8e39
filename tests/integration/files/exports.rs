//! A table with every common type, against the copies that real tools make of it.

use tempfile::TempDir;

use super::whole;
use super::writers::run_script;
use crate::support::{Concord, Database, Kind, Row, assert_contains, literal, repository_path};

/// A copy that tests/writers/export.py makes, the options that a check of it must ask for, and the
/// cells that its tool does not keep, each as its row and its column.
type Copy = (&'static str, &'static str, &'static [&'static str]);

const COPIES: [Copy; 10] = [
    ("copy.txt", "quoting => 'copy'", &[]),
    ("copy.csv", "", &[]),
    // Parquet's intervals are in milliseconds.
    ("duckdb.parquet", "", &["2 span"]),
    ("duckdb.csv", "", &[]),
    ("duckdb.jsonl", "", &[]),
    // pandas reads numbers beside a NULL as doubles, and psycopg a month as 30 days. Arrow drops a
    // time's zone, and gives every hstore all the keys.
    (
        "pandas.parquet",
        "",
        &["1 big", "1 span", "1 zoned_clock", "2 exact", "2 tags", "2 zoned_clock"],
    ),
    ("pandas.csv", "", &["1 big", "1 span", "2 exact"]),
    ("polars.parquet", "", &["1 span", "1 zoned_clock", "2 zoned_clock"]),
    // Polars has no type for JSON, and writes a document as a string.
    (
        "polars.jsonl",
        "compare_as => ['doc = json', 'docb = json']",
        &["1 span", "1 zoned_clock", "2 zoned_clock"],
    ),
    ("delta", "", &[]),
];

/// Whether these are the options for the text of `COPY`.
fn has_no_header(options: &str) -> bool {
    options.starts_with("quoting")
}

/// The tables of tests/writers/everything.sql as source `pg`, and the copies of one of them.
struct Exports {
    concord: Concord,
    folder: TempDir,
    postgres: Database,
}

impl Exports {
    async fn new(table: &str) -> Self {
        let sql = std::fs::read_to_string(repository_path("tests/writers/everything.sql")).unwrap();
        let postgres = Database::with(Kind::Postgres, &sql).await;
        let folder = TempDir::new().unwrap();
        run_script("export.py", &[&postgres.url, table, folder.path().to_str().unwrap()]).await;
        Self { concord: Concord::over(&[("pg", &postgres)]).await, folder, postgres }
    }

    fn path(&self, file: &str) -> String {
        literal(self.folder.path().join(file).to_str().unwrap())
    }

    /// Fails unless the original and each copy differ in just the `planted` cells and those that
    /// the copy has lost, whichever is the source and wherever they are hashed.
    async fn assert_differences(&self, planted: &[String]) {
        let mut faults = Vec::new();
        for (file, options, lost) in COPIES {
            let mut expected: Vec<_> = lost.iter().map(|cell| (*cell).to_owned()).collect();
            expected.extend_from_slice(planted);
            expected.sort();
            let copy = self.path(file);
            let forward = format!("'pg.original', {copy}");
            // A source with no header would give the columns other names.
            let backward = match has_no_header(options) {
                true => forward.clone(),
                false => format!("{copy}, 'pg.original'"),
            };
            for sides in [forward, format!("{backward}, strategy => 'stream'")] {
                let comma = if options.is_empty() { "" } else { ", " };
                let sql = format!("SELECT * FROM reconcile_diff({sides}{comma}{options})");
                let rows = self.concord.rows(&sql).await;
                let cell = |row: &Row| {
                    let id = row["row_key"].trim_matches(|c: char| !c.is_ascii_digit());
                    format!("{id} {}", row.get("column_name").unwrap_or(&row["kind"]))
                };
                let found: Vec<_> = rows.iter().map(cell).collect();
                let unexpected = rows.iter().filter(|row| !expected.contains(&cell(row)));
                faults.extend(unexpected.map(|row| format!("{file}: {}", row.joined())));
                let missed = expected.iter().filter(|cell| !found.contains(cell));
                faults.extend(missed.map(|cell| format!("{file}: {cell} is not found")));
            }
        }
        assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    }
}

#[tokio::test]
async fn each_copy_differs_just_where_its_tool_lost_something() {
    let exports = Exports::new("original").await;
    for (file, options, _) in COPIES.iter().filter(|(_, options, _)| has_no_header(options)) {
        let plain =
            format!("SELECT * FROM reconcile_content('pg.original', {})", exports.path(file));
        assert_contains(&whole(&exports.concord.error(&plain).await), &[options]);
    }
    exports.assert_differences(&[]).await;
    // A copy that has lost nothing passes the other checks too.
    for (file, options, _) in COPIES.iter().filter(|(.., lost)| lost.is_empty()) {
        let comma = if options.is_empty() { "" } else { ", " };
        let call = format!("reconcile('pg.original', {}{comma}{options})", exports.path(file));
        let failed = format!("SELECT summary FROM {call} WHERE status <> 'pass'");
        assert_eq!(exports.concord.lines(&failed).await, [""; 0], "{file}");
    }
}

#[tokio::test]
async fn a_change_in_each_column_of_each_copy_is_found() {
    let exports = Exports::new("twin").await;
    let planted = exports.postgres.query("SELECT 100 + place || ' ' || name FROM samples").await;
    let planted: Vec<_> = planted.iter().map(|row| row.joined()).collect();
    assert_eq!(planted.len(), 33);
    exports.assert_differences(&planted).await;
}
