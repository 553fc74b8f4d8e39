//! Joins, top rows, periods, `CASE`, `FILTER` and arithmetic over random tables give the same
//! answer where they are pushed down and where they are not.
//!
//! `CONCORD_TEST_CASES` sets how many queries run, and `CONCORD_TEST_SEED` the first seed.

use std::sync::Arc;

use rand::prelude::*;
use tempfile::TempDir;

use super::super::lines;
use super::super::model::Storage;
use super::super::places::{PLACES, Place, Places, Table};
use super::super::trial::Trial;
use super::{behind_a_window, condition};
use crate::server::Server;
use crate::support::Kind;

const QUERIES_OF_A_SEED: u64 = 10;
const QUERIES: u64 = 150;

#[tokio::test(flavor = "multi_thread")]
async fn pushdown_changes_no_answer() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("CONCORD_TEST_SEED").unwrap_or(0);
    let seeds = number("CONCORD_TEST_CASES").unwrap_or(QUERIES).div_ceil(QUERIES_OF_A_SEED);
    let (places, folder) = (Places::new().await, Arc::new(TempDir::new().unwrap()));
    let server = Server::start_in(folder, &places.sources(), |serve| serve).await;
    let client = server.connect().await;
    let is_server = |place: &Place| matches!(place, Place::Sql(_, Kind::Postgres | Kind::Mysql));
    let servers: Vec<_> = PLACES.into_iter().filter(is_server).collect();
    let mut faults = Vec::new();
    let mut answered = 0;
    for seed in first..first + seeds {
        let mut rng = StdRng::seed_from_u64(seed);
        let place = servers[seed as usize % servers.len()];
        let other = if rng.random_bool(0.7) { place } else { *servers.choose(&mut rng).unwrap() };
        let trial = Trial::draw(&mut rng, [place, other]);
        let names =
            [places.put("s", &trial.tables[0]).await, places.put("t", &trial.tables[1]).await];
        let zone = ["UTC", "UTC", "America/New_York"].choose(&mut rng).unwrap();
        lines(&client, &format!("SET TimeZone = '{zone}'")).await.unwrap();
        for _ in 0..QUERIES_OF_A_SEED {
            let query = draw(&mut rng, &trial.tables);
            let over = |[s, t]: [String; 2]| query.replace("{s}", &s).replace("{t}", &t);
            let here =
                lines(&client, &over(names.each_ref().map(|name| behind_a_window(name)))).await;
            let pushed = lines(&client, &over(names.clone())).await;
            answered += u64::from(here.is_ok());
            // Whether an operand is worked out for a row that a condition rejects is not defined.
            let may_fail_alone =
                here.is_err() != pushed.is_err() && query.contains("/* may fail */");
            if here.as_ref().ok() != pushed.as_ref().ok() && !may_fail_alone {
                let storages = trial.tables.each_ref().map(|table| &table.storages);
                let sql = over(names.clone());
                faults.push(format!(
                    "seed {seed}, {zone}, {storages:?}\n{sql}\n  gave {pushed:?}\n  for  {here:?}"
                ));
            }
        }
    }
    eprintln!("{} queries, {answered} answered", seeds * QUERIES_OF_A_SEED);
    assert!(faults.is_empty(), "{} faults:\n\n{}", faults.len(), faults.join("\n\n"));
    assert!(answered * 4 > seeds * QUERIES_OF_A_SEED * 3, "most queries must have an answer");
}

/// A query with `{s}` and `{t}` for the tables.
fn draw(rng: &mut StdRng, [table, other]: &[Table; 2]) -> String {
    let [one, two] = [(); 2].map(|()| value(rng, table));
    let test = plain_condition(rng, table);
    let order =
        |rng: &mut StdRng| *["", "DESC", "NULLS FIRST", "DESC NULLS LAST"].choose(rng).unwrap();
    let figure = match rng.random_range(0..5) {
        0 => format!("count(DISTINCT {})", value(rng, table)),
        1 => format!("sum({})", number(rng, table)),
        2 => format!("avg({})", column(rng, table, is_exact)),
        3 => {
            format!("{}({})", ["min", "max"].choose(rng).unwrap(), column(rng, table, has_extremes))
        }
        _ => "count(*)".into(),
    };
    // The two tables hold like values in the same column, though not always in the same type.
    let is_shared = |at: &usize| {
        let [mine, theirs] = [table, other].map(|table| table.storages[*at]);
        is_steady(mine)
            && (mine == theirs
                || is_exact(mine) && is_exact(theirs)
                || is_text(mine) && is_text(theirs))
    };
    let key = format!("c{}", (0..table.storages.len()).filter(is_shared).choose(rng).unwrap());
    let kept = plain_condition(rng, other);
    let join = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"].choose(rng).unwrap();
    let not = ["", "NOT"].choose(rng).unwrap();
    match rng.random_range(0..10) {
        0 | 1 => format!("SELECT {one} AS k, {figure} FROM {{s}} s GROUP BY 1"),
        2 => format!("SELECT {figure} FILTER (WHERE {test}) AS a, count(*) AS n FROM {{s}} s /* may fail */"),
        3 => format!(
            "SELECT {one} AS a, {two} AS b FROM {{s}} s ORDER BY 1 {}, 2 {} LIMIT {} OFFSET {}",
            order(rng),
            order(rng),
            rng.random_range(1..9),
            rng.random_range(0..3),
        ),
        4 => format!(
            "SELECT {one} AS k, count(*) FROM {{s}} s WHERE {test} GROUP BY 1
             ORDER BY 2 DESC, 1 {} LIMIT 4 /* may fail */",
            order(rng)
        ),
        5 => format!(
            "SELECT count(*), count(s.c0), sum(t.c0) FROM {{s}} s {join} (SELECT * FROM {{t}} WHERE {kept}) t
             ON s.{key} = t.{key}"
        ),
        6 => format!(
            "SELECT s.c0, t.{key}, t.rows FROM {{s}} s
             {join} (SELECT {key}, count(*) AS rows FROM {{t}} WHERE {kept} GROUP BY 1) t
             ON s.{key} = t.{key} AND s.c0 > t.rows"
        ),
        7 => format!("SELECT c0 FROM {{s}} s WHERE {key} {not} IN (SELECT {key} FROM {{t}} t WHERE {kept})"),
        8 => format!(
            "SELECT c0 FROM {{s}} s
             WHERE {not} EXISTS (SELECT 1 FROM {{t}} t WHERE t.c0 = s.c0 AND t.{key} {} s.{key})",
            ["=", "<>", "<"].choose(rng).unwrap()
        ),
        _ => format!("SELECT c0 FROM {{s}} s WHERE {} > {} /* may fail */", number(rng, table), number(rng, table)),
    }
}

fn is_exact(storage: Storage) -> bool {
    matches!(storage, Storage::Int16 | Storage::Int32 | Storage::Int64 | Storage::Decimal(_))
}

fn is_text(storage: Storage) -> bool {
    matches!(storage, Storage::Varchar | Storage::Long | Storage::Padded | Storage::Latin1)
}

fn is_time(storage: Storage) -> bool {
    matches!(storage, Storage::Date | Storage::Timestamp(_) | Storage::Instant)
}

fn has_extremes(storage: Storage) -> bool {
    is_exact(storage) || is_text(storage) || is_time(storage)
}

/// Whether equal values have one spelling, which 0 and -0 do not.
fn is_steady(storage: Storage) -> bool {
    has_extremes(storage) || matches!(storage, Storage::Boolean | Storage::Uuid | Storage::Bytes)
}

/// A column that fits, or else `c0`, which is an integer.
fn column(rng: &mut StdRng, table: &Table, fits: fn(Storage) -> bool) -> String {
    let fitting = (0..table.storages.len()).filter(|at| fits(table.storages[*at]));
    format!("c{}", fitting.choose(rng).unwrap_or(0))
}

/// A condition that can be answered: it compares no column that plain SQL gives no order.
fn plain_condition(rng: &mut StdRng, table: &Table) -> String {
    let is_ordered = |storage: &Storage| {
        is_steady(*storage) || matches!(storage, Storage::Double | Storage::Single)
    };
    match table.storages.iter().all(is_ordered) {
        true => condition(rng, table),
        false => format!("(c0 > {})", rng.random_range(0..9)),
    }
}

fn number(rng: &mut StdRng, table: &Table) -> String {
    let left = column(rng, table, is_exact);
    let right = match rng.random_range(0..3) {
        0 => column(rng, table, is_exact),
        _ => (*["1", "3", "(-7)", "0.25", "1000"].choose(rng).unwrap()).into(),
    };
    match rng.random_range(0..8) {
        0 => format!("(-{left})"),
        1 => format!("{left}::{}", ["bigint", "numeric(30,1)"].choose(rng).unwrap()),
        2 => format!("coalesce({left}, {right})"),
        3 => format!("({left} {} nullif({right}, 0))", ["/", "%"].choose(rng).unwrap()),
        _ => format!("({left} {} {right})", ["+", "-", "*"].choose(rng).unwrap()),
    }
}

fn value(rng: &mut StdRng, table: &Table) -> String {
    let has_time = table.storages.iter().any(|storage| is_time(*storage));
    let time = column(rng, table, is_time);
    let periods = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
    match rng.random_range(0..9) {
        0 | 1 if has_time => format!("date_trunc('{}', {time})", periods.choose(rng).unwrap()),
        2 if has_time => {
            format!("{time}::{}", ["date", "timestamp", "timestamptz"].choose(rng).unwrap())
        }
        3 if has_time => {
            let field =
                ["year", "quarter", "week", "day", "dow", "isodow", "doy"].choose(rng).unwrap();
            format!("extract({field} FROM {time})")
        }
        4 => {
            let result = column(rng, table, is_steady);
            format!("CASE WHEN {} THEN {result} END", plain_condition(rng, table))
        }
        5 => plain_condition(rng, table),
        6 => number(rng, table),
        _ => column(rng, table, is_steady),
    }
}
