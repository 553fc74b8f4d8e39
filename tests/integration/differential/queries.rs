//! Ordinary queries over one table, each written so that it can be pushed down and so that it cannot.

mod dashboards;

use rand::prelude::*;

use super::model::{Datum, Storage};
use super::places::Table;
use crate::support::literal;

/// No filter and no aggregate gets past the window.
pub fn behind_a_window(name: &str) -> String {
    format!("(SELECT * FROM (SELECT *, row_number() OVER () AS n FROM {name}) WHERE n > 0)")
}

/// A query with `{t}` for its table.
pub fn draw(rng: &mut StdRng, table: &Table) -> String {
    let filter = match rng.random_range(0..4) {
        0 => "true".into(),
        1 => format!(
            "{} {} {}",
            condition(rng, table),
            ["AND", "OR"].choose(rng).unwrap(),
            condition(rng, table)
        ),
        2 => format!("NOT {}", condition(rng, table)),
        _ => condition(rng, table),
    };
    // Which of 0 and -0 stands for both, and the last bit of a sum, depend on the order of the rows.
    let is_steady = |at: &usize| !matches!(table.storages[*at], Storage::Double | Storage::Single);
    let [one, other] =
        [(); 2].map(|()| (0..table.storages.len()).filter(is_steady).choose(rng).unwrap());
    let any = rng.random_range(0..table.storages.len());
    let mut figures = vec![
        "count(*)".into(),
        format!("count(c{any})"),
        format!("count(DISTINCT c{one})"),
        format!("recon_checksum(c{any}, c{one})"),
    ];
    match table.storages[one] {
        Storage::Int16 | Storage::Int32 | Storage::Decimal(_) => {
            figures.push(format!("sum(c{one})"))
        }
        Storage::Boolean => {}
        _ => figures.extend(["min", "max"].map(|end| format!("{end}(c{one})"))),
    }
    let figure = figures.choose(rng).unwrap();
    match rng.random_range(0..4) {
        0 => format!("SELECT c0, c{any}, recon_hash(c{one}) FROM {{t}} WHERE {filter}"),
        1 => format!("SELECT DISTINCT c{one} FROM {{t}} WHERE {filter}"),
        2 => format!("SELECT c{other}, {figure} FROM {{t}} WHERE {filter} GROUP BY c{other}"),
        _ => format!("SELECT {figure} FROM {{t}} WHERE {filter}"),
    }
}

fn condition(rng: &mut StdRng, table: &Table) -> String {
    let at = rng.random_range(0..table.storages.len());
    let storage = table.storages[at];
    let [one, other] = [(); 2].map(|()| {
        let datum = table.rows.choose(rng).map_or(&Datum::Null, |row| &row[at]);
        match (datum.text(storage), datum) {
            (None, _) => "NULL".into(),
            (Some(text), Datum::Number(_)) if storage != Storage::Varchar => text,
            (Some(text), Datum::Float(_)) => format!("'{text}'::double"),
            (Some(hex), Datum::Bytes(_)) => format!("X'{hex}'"),
            (Some(text), _) => literal(&text),
        }
    });
    let is_text =
        matches!(storage, Storage::Varchar | Storage::Long | Storage::Padded | Storage::Latin1);
    match rng.random_range(0..7) {
        0 => format!("(c{at} IS NULL)"),
        1 => format!("(c{at} IN ({one}, {other}))"),
        2 => format!("(c{at} BETWEEN {one} AND {other})"),
        3 if is_text => {
            format!(
                "(c{at} LIKE '{}')",
                ["a%", "%A%", "_", "% ", "e%", "%\\_", "\\%%", "%\\\\%", "x_y", "_|%"]
                    .choose(rng)
                    .unwrap()
            )
        }
        _ => format!("(c{at} {} {one})", ["=", "<>", "<", ">="].choose(rng).unwrap()),
    }
}
