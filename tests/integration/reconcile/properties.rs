//! Holds the content check to a plain comparison in memory, on seeded random tables.
//!
//! `CONCORD_TEST_SEEDS` sets how many tables of each kind of key are tried.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;
use tempfile::TempDir;

use super::STRATEGIES;
use super::random_tables::{Cells, Type, as_cents, cents, table_sql, write_csv, write_parquet};
use crate::support::{Concord, Database, literal};

const PLACES: [&str; 5] = ["pg", "my", "lite", "csv", "parquet"];

const VALUES: [(&str, Type); 7] = [
    ("n", Type::Int),
    ("amount", Type::Decimal),
    ("name", Type::Text),
    ("x", Type::Double),
    ("flag", Type::Bool),
    ("d", Type::Date),
    ("ts", Type::Timestamp),
];

macro_rules! keys {
    ($($name:ident: $number:literal $key:expr,)*) => {$(
        #[tokio::test]
        async fn $name() {
            try_seeds($number, &$key).await;
        }
    )*};
}

keys! {
    integer_keys: 0 [("k", Type::Int)],
    integer_keys_with_outliers: 1 [("k", Type::BigInt)],
    text_keys: 2 [("k", Type::Text)],
    date_keys: 3 [("k", Type::Date)],
    timestamp_keys: 4 [("k", Type::Timestamp)],
    decimal_keys: 5 [("k", Type::Decimal)],
    uuid_keys: 6 [("k", Type::Uuid)],
    composite_keys: 7 [("k", Type::Int), ("k2", Type::Text)],
    composite_keys_that_start_with_text: 8 [("k", Type::Text), ("k2", Type::Bool), ("k3", Type::Double)],
    no_key: 9 [],
}

/// One pair of tables, and the options that they are compared with.
#[derive(Debug)]
struct Trial {
    columns: Vec<(&'static str, Type)>,
    key_length: usize,
    places: [&'static str; 2],
    has_duplicates: bool,
    buckets: Option<u32>,
    ignore_case: bool,
    trim: bool,
    empty_is_null: bool,
    /// Amounts within five cents are equal.
    tolerant: bool,
    ignored: Option<&'static str>,
    /// Only rows with `n > 100` count.
    filtered: bool,
}

/// What the comparison in memory finds: `(kind, key, changed columns)` for each differing row.
type Found = Vec<(&'static str, Cells, Vec<&'static str>)>;

async fn try_seeds(family: u64, key: &[(&'static str, Type)]) {
    let seeds = std::env::var("CONCORD_TEST_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    let (pg, my, lite) = tokio::join!(Database::postgres(), Database::mysql(), Database::sqlite());
    let databases = [("pg", &pg), ("my", &my), ("lite", &lite)];
    let (concord, folder) = (Concord::over(&databases).await, TempDir::new().unwrap());
    for round in 0..seeds {
        let seed = family * 1_000_000 + round;
        let mut rng = StdRng::seed_from_u64(seed);
        // Every family meets the two servers, and together the families meet every pair of places.
        let pair = if round < 2 { [1, 5][round as usize] } else { (family * 6 + round) as usize };
        let trial = Trial::new(&mut rng, key, [PLACES[pair / 5 % 5], PLACES[pair % 5]]);
        let tables = trial.tables(&mut rng);
        let mut sides = Vec::new();
        for ((place, rows), side) in trial.places.iter().zip(&tables).zip(["s", "t"]) {
            let name = format!("{side}{round}");
            if let Some((_, database)) = databases.iter().find(|(name, _)| name == place) {
                database.execute(&table_sql(database.kind, &name, &trial.columns, rows)).await;
                sides.push(literal(&format!("{place}.{name}")));
            } else {
                let path = folder.path().join(format!("{name}.{place}"));
                (if *place == "csv" { write_csv } else { write_parquet })(
                    &path,
                    &trial.columns,
                    rows,
                );
                sides.push(literal(path.to_str().unwrap()));
            }
        }
        let arguments = [sides, trial.options()].concat().join(", ");
        trial.verify(&concord, &arguments, &tables, seed).await;
    }
}

impl Trial {
    fn new(rng: &mut StdRng, key: &[(&'static str, Type)], places: [&'static str; 2]) -> Self {
        let has_duplicates = key.is_empty() || rng.random_bool(0.4);
        Self {
            columns: [key, &VALUES].concat(),
            key_length: key.len(),
            places,
            has_duplicates,
            buckets: *[None, Some(1), Some(3), Some(16), Some(1000)].choose(rng).unwrap(),
            ignore_case: rng.random_bool(0.25),
            trim: rng.random_bool(0.25),
            empty_is_null: rng.random_bool(0.25),
            // Which duplicates a tolerance pairs up depends on an order that is Concord's to choose.
            tolerant: !has_duplicates && rng.random_bool(0.4),
            ignored: rng.random_bool(0.25).then(|| *["x", "flag", "ts"].choose(rng).unwrap()),
            filtered: !places.contains(&"csv") && rng.random_bool(0.25),
        }
    }

    fn options(&self) -> Vec<String> {
        let key: Vec<_> =
            self.columns[..self.key_length].iter().map(|(name, _)| literal(name)).collect();
        let options = [
            (!key.is_empty()).then(|| format!("key => [{}]", key.join(", "))),
            self.buckets.map(|buckets| format!("buckets => {buckets}")),
            self.ignore_case.then(|| "ignore_case => ['name']".into()),
            self.trim.then(|| "trim => ['name']".into()),
            self.empty_is_null.then(|| "empty_is_null => ['name']".into()),
            self.tolerant.then(|| "tolerance => ['amount = 0.05']".into()),
            self.ignored.map(|column| format!("ignore_columns => '{column}'")),
            self.filtered.then(|| "filter => 'n > 100'".into()),
        ];
        options.into_iter().flatten().collect()
    }

    /// A table, and a shuffled copy with anything from no differences to very many.
    fn tables(&self, rng: &mut StdRng) -> [Vec<Cells>; 2] {
        let length = *[0, 1, 30, 30, 120, 120].choose(rng).unwrap();
        let drift = *[0.0, 0.02, 0.1, 0.1, 0.3].choose(rng).unwrap();
        let (mut source, mut target, mut keys) = (Vec::new(), Vec::new(), BTreeSet::new());
        for _ in 0..length {
            let mut row: Cells =
                (0..self.columns.len()).map(|index| self.cell(rng, index)).collect();
            if self.has_duplicates
                && rng.random_bool(0.3)
                && let Some(twin) = source.choose(rng)
            {
                let twin: &Cells = twin;
                let shared = if rng.random() { self.key_length } else { row.len() };
                row[..shared].clone_from_slice(&twin[..shared]);
            }
            if !keys.insert(row[..self.key_length].to_vec()) && !self.has_duplicates {
                continue;
            }
            let mut copy = row.clone();
            while rng.random_bool(drift * 2.0) {
                let index = self.key_length + [0, 1, 1, 2, 2, 2, 3, 4, 5, 6].choose(rng).unwrap();
                copy[index] = self.drifted(rng, index, copy[index].as_deref());
            }
            source.extend((!rng.random_bool(drift)).then_some(row));
            target.extend((!rng.random_bool(drift)).then_some(copy));
        }
        target.shuffle(rng);
        [source, target]
    }

    fn cell(&self, rng: &mut StdRng, index: usize) -> Option<String> {
        let cell = (!rng.random_ratio(1, 12)).then(|| self.columns[index].1.random(rng));
        // A CSV file cannot hold a key that is '' and one that is NULL.
        let is_key = index < self.key_length || self.key_length == 0;
        cell.filter(|text| !(text.is_empty() && is_key && self.places.contains(&"csv")))
    }

    /// A near miss where there is one, since those are what the options are about.
    fn drifted(&self, rng: &mut StdRng, index: usize, cell: Option<&str>) -> Option<String> {
        let may_be_empty = self.key_length > 0 || !self.places.contains(&"csv");
        match (self.columns[index].1, cell, rng.random_range(0..4)) {
            (Type::Text, Some(text), 0) => Some(text.to_ascii_uppercase()),
            (Type::Text, Some(text), 1) => Some(format!("{text} ")),
            (Type::Text, None, _) if may_be_empty => Some(String::new()),
            (Type::Decimal, Some(amount), 0..3) => {
                Some(cents(as_cents(amount) + rng.random_range(-7..=7)))
            }
            _ => self.cell(rng, index),
        }
    }

    /// The rows that count, with each cell in the form that the options make of it.
    fn normalized(&self, rows: &[Cells]) -> Vec<Cells> {
        let passes = |row: &&Cells| {
            !self.filtered
                || row[self.key_length].as_ref().is_some_and(|n| n.parse::<i32>().unwrap() > 100)
        };
        let normalize = |(cell, (column, _)): (&Option<String>, &(&str, Type))| {
            let mut text = cell.clone().filter(|_| Some(*column) != self.ignored)?;
            if *column != "name" {
                return Some(text);
            }
            if self.trim {
                text = text.trim_matches(' ').into();
            }
            if self.ignore_case {
                text = text.to_uppercase();
            }
            let is_blind = self.empty_is_null || self.places.contains(&"csv");
            Some(text).filter(|text| !(text.is_empty() && is_blind))
        };
        let rows = rows.iter().filter(passes);
        rows.map(|row| row.iter().zip(&self.columns).map(normalize).collect()).collect()
    }

    fn compare(&self, tables: [&[Cells]; 2]) -> Found {
        let key_length = if self.key_length == 0 { self.columns.len() } else { self.key_length };
        let mut by_key = BTreeMap::<Cells, [Vec<&Cells>; 2]>::new();
        for (side, rows) in tables.into_iter().enumerate() {
            for row in rows {
                let left = by_key.entry(row[..key_length].to_vec()).or_default();
                match left[1 - side].iter().position(|other| *other == row) {
                    Some(twin) => drop(left[1 - side].remove(twin)),
                    None => left[side].push(row),
                }
            }
        }
        let mut found = Found::new();
        for (key, [source, target]) in by_key {
            for index in 0..source.len().max(target.len()) {
                match (source.get(index), target.get(index)) {
                    (Some(a), Some(b)) => {
                        let columns = self.changed_columns(a, b);
                        found.extend(
                            (!columns.is_empty()).then(|| ("changed", key.clone(), columns)),
                        );
                    }
                    (Some(_), None) => found.push(("missing", key.clone(), Vec::new())),
                    (None, _) => found.push(("extra", key.clone(), Vec::new())),
                }
            }
        }
        found
    }

    fn changed_columns(&self, a: &Cells, b: &Cells) -> Vec<&'static str> {
        let differs = |index: &usize| match (&a[*index], &b[*index]) {
            (Some(a), Some(b)) if self.tolerant && self.columns[*index].0 == "amount" => {
                (as_cents(a) - as_cents(b)).abs() > 5
            }
            (a, b) => a != b,
        };
        (0..a.len()).filter(differs).map(|index| self.columns[index].0).collect()
    }

    async fn verify(
        &self,
        concord: &Concord,
        arguments: &str,
        tables: &[Vec<Cells>; 2],
        seed: u64,
    ) {
        let [source, target] = [self.normalized(&tables[0]), self.normalized(&tables[1])];
        let sizes = (source.len() as i64, target.len() as i64);
        let found = self.compare([&source, &target]);
        let count = |kind| found.iter().filter(|row| row.0 == kind).count() as i64;
        let counts = (count("missing"), count("extra"), count("changed"));
        let call = |function: &str, strategy: &str| {
            format!(
                "SELECT * FROM {function}({arguments}, strategy => '{strategy}') -- seed {seed}"
            )
        };

        for strategy in STRATEGIES {
            let sql = call("reconcile_content", strategy);
            let row = concord.row(&sql).await;
            assert_eq!(row.counts(), counts, "{sql}\n{row:?}\n{found:?}");
            assert_eq!((row.int("source_rows"), row.int("target_rows")), sizes, "{sql}");
            let status = match found.is_empty() {
                true if self.filtered && sizes == (0, 0) => "skipped",
                true => "pass",
                false => "fail",
            };
            assert_eq!(&row["status"], status, "{sql}");
            assert!(row.int("changed_upper_bound") >= counts.2, "{sql}\n{row:?}");
            assert_eq!(&row["severity"] == "identical", found.is_empty(), "{sql}\n{row:?}");
        }

        let sql = call("reconcile_diff", STRATEGIES[seed as usize / 2 % 2]);
        let mut listed = Vec::new();
        for row in concord.rows(&sql).await {
            let key: serde_json::Map<_, _> = serde_json::from_str(&row["row_key"]).unwrap();
            let cell = |value: &serde_json::Value| {
                (!value.is_null())
                    .then(|| value.as_str().map_or_else(|| value.to_string(), Into::into))
            };
            let key: Cells = key.values().map(cell).collect();
            listed.push((
                row["kind"].to_owned(),
                self.printed(&key),
                row.get("column_name").map(String::from),
            ));
        }
        let mut expected = Vec::new();
        for (kind, key, columns) in &found {
            let columns: Vec<_> = columns.iter().map(|column| Some(column.to_string())).collect();
            let columns = if columns.is_empty() { vec![None] } else { columns };
            expected.extend(
                columns.into_iter().map(|column| (kind.to_string(), self.printed(key), column)),
            );
        }
        for rows in [&mut listed, &mut expected] {
            // Which cells differ under a repeated key depends on how its rows are paired.
            rows.retain(|(kind, ..)| kind != "changed" || !self.has_duplicates);
            rows.sort();
        }
        assert_eq!(listed, expected, "{sql}");

        let sql = call("reconcile_buckets", STRATEGIES[seed as usize % 2]);
        let buckets = concord.rows(&sql).await;
        let sum = |column| buckets.iter().map(|bucket| bucket.int(column)).sum::<i64>();
        assert_eq!((sum("source_rows"), sum("target_rows")), sizes, "{sql}");
        for bucket in &buckets {
            let same_count = bucket.int("source_rows") == bucket.int("target_rows");
            assert_eq!(bucket["count_match"].parse(), Ok(same_count), "{sql}\n{bucket:?}");
            assert_eq!(
                &bucket["diagnosis"] == "rows_missing_or_extra",
                !same_count,
                "{sql}\n{bucket:?}"
            );
        }
        let any = |diagnosis: &str| buckets.iter().any(|bucket| &bucket["diagnosis"] == diagnosis);
        let presence = any("rows_missing_or_extra") || any("keys_swapped");
        assert_eq!(presence, counts.0 + counts.1 > 0, "{sql}");
        assert_eq!(presence || any("content_changed"), !found.is_empty(), "{sql}");
    }

    /// The parts of a key that can be printed in one way only.
    fn printed(&self, key: &Cells) -> Cells {
        let parts = key.iter().zip(&self.columns[..self.key_length]);
        let is_plain =
            |ty| matches!(ty, Type::Int | Type::BigInt | Type::Text | Type::Date | Type::Uuid);
        parts.filter(|(_, (_, ty))| is_plain(*ty)).map(|(cell, _)| cell.clone()).collect()
    }
}
