//! Holds checks of random tables, on every pair of places, to a plain reference.
//!
//! A seed gives a pair of places, a schema and two tables, and a case is one draw of options for
//! them. `CONCORD_TEST_CASES` sets how many cases run, and `CONCORD_TEST_SEED` the first seed.

mod model;
mod places;
mod queries;
mod reference;
mod standard;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::prelude::*;
use tempfile::TempDir;
use tokio_postgres::{Client, SimpleQueryMessage};

use self::places::{PLACES, Place, Places};
use self::reference::Answer;
use self::trial::Trial;
use crate::server::Server;
use crate::support::{Row, literal};

const CASES_OF_A_SEED: u64 = 4;
const PAIRS: u64 = (PLACES.len() * PLACES.len()) as u64;
const AT_ONCE: u64 = 2;

#[tokio::test(flavor = "multi_thread")]
async fn every_pair_of_places_agrees_with_the_reference() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("CONCORD_TEST_SEED").unwrap_or(0);
    let seeds = number("CONCORD_TEST_CASES").map_or(PAIRS, |cases| cases.div_ceil(CASES_OF_A_SEED));
    let runs = (0..AT_ONCE).map(|own| run((first + own..first + seeds).step_by(AT_ONCE as usize)));
    let faults = futures::future::join_all(runs).await.concat();
    eprintln!("{} cases, {} faults", seeds * CASES_OF_A_SEED, faults.len());
    assert!(faults.is_empty(), "{} faults:\n\n{}", faults.len(), faults.join("\n\n"));
}

async fn run(seeds: impl Iterator<Item = u64>) -> Vec<String> {
    let (places, folder) = (Places::new().await, Arc::new(TempDir::new().unwrap()));
    let server =
        Server::start_in(folder, &places.sources(), |own| own.env("CONCORD_LOG", "concord=info"))
            .await;
    let (client, mut faults) = (server.connect().await, Vec::new());
    for seed in seeds {
        let mut rng = StdRng::seed_from_u64(seed);
        let pair = [seed / PLACES.len() as u64, seed].map(|at| PLACES[at as usize % PLACES.len()]);
        let trial = Trial::draw(&mut rng, pair);
        let names =
            [places.put("s", &trial.tables[0]).await, places.put("t", &trial.tables[1]).await];
        if let Err(fault) = try_cases(&client, &mut rng, &trial, &names).await {
            let [source, target] = trial.tables.each_ref().map(|table| &table.storages);
            faults.push(format!(
                "seed {seed}: {:?}, {source:?} against {target:?}\n{fault}",
                trial.families
            ));
        }
    }
    faults
}

async fn try_cases(
    client: &Client,
    rng: &mut StdRng,
    trial: &Trial,
    names: &[String; 2],
) -> Result<(), String> {
    let has_mongo = trial.tables.iter().any(|table| table.place == Place::Mongo);
    let [source, target] = names.each_ref().map(|name| literal(name));
    for case in 0..CASES_OF_A_SEED {
        let options = trial.options(rng);
        let (expected, arguments) = (reference::answer(trial, &options), options.sql(has_mongo));
        let Answer { rows, missing, extra, changed, cells } = expected;
        let content = |source: &str, target: &str, arguments: &str| {
            let columns = "status, source_rows, target_rows, missing, extra, changed";
            format!("SELECT {columns} FROM reconcile_content({source}, {target}, {arguments})")
        };
        let status_of = |rows: [usize; 2], differences: usize| match differences {
            0 if rows == [0; 2] && options.filter.is_some() => "skipped",
            0 => "pass",
            _ => "fail",
        };
        let status = status_of(rows, missing + extra + changed);
        let verdict = format!("{status}|{}|{}|{missing}|{extra}|{changed}", rows[0], rows[1]);
        expect(client, &content(&source, &target, &arguments), &[verdict]).await?;
        match case {
            0 => {
                let mirrored =
                    format!("{status}|{}|{}|{extra}|{missing}|{changed}", rows[1], rows[0]);
                expect(client, &content(&target, &source, &arguments), &[mirrored]).await?;
            }
            1 => {
                let arguments = options.sql(trial.tables[0].place == Place::Mongo);
                let itself = format!("{}|{1}|{1}|0|0|0", status_of([rows[0]; 2], 0), rows[0]);
                expect(client, &content(&source, &source, &arguments), &[itself]).await?;
            }
            2 => {
                let is_certain = trial.has_unique_keys && !options.key.is_empty();
                let mut counts =
                    BTreeMap::from([("extra".to_owned(), extra), ("missing".into(), missing)]);
                counts.extend(cells.into_iter().filter(|_| is_certain));
                let lines = counts
                    .iter()
                    .filter(|(_, count)| **count > 0)
                    .map(|(what, count)| format!("{what}|{count}"));
                let sql = format!(
                    "SELECT coalesce(column_name, kind), count(*) FROM reconcile_diff({source}, {target}, {arguments})
                     WHERE kind <> 'changed' OR {is_certain} GROUP BY 1"
                );
                expect(client, &sql, &lines.collect::<Vec<_>>()).await?;
            }
            _ if matches!(trial.tables[0].place, Place::Sql(..)) => {
                for _ in 0..3 {
                    let query = queries::draw(rng, &trial.tables[0]);
                    let here =
                        lines(client, &query.replace("{t}", &queries::behind_a_window(&names[0])))
                            .await?;
                    expect(client, &query.replace("{t}", &names[0]), &here).await?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

async fn expect(client: &Client, sql: &str, expected: &[String]) -> Result<(), String> {
    match lines(client, sql).await? {
        found if found == expected => Ok(()),
        found => Err(format!("{sql}\n  gave {found:?}\n  for  {expected:?}")),
    }
}

/// In sorted order.
async fn lines(client: &Client, sql: &str) -> Result<Vec<String>, String> {
    let failed = |error: tokio_postgres::Error| {
        format!("{sql}\n  {:?}", error.as_db_error().map(|own| (own.message(), own.detail())))
    };
    let mut lines = Vec::new();
    for message in client.simple_query(sql).await.map_err(failed)? {
        if let SimpleQueryMessage::Row(row) = message {
            let cells = (0..row.len()).map(|at| row.get(at).map(Into::into)).collect();
            lines.push(Row { cells, columns: Vec::new() }.joined());
        }
    }
    lines.sort();
    Ok(lines)
}

#[tokio::test]
async fn the_window_keeps_a_query_from_its_source() {
    let database =
        crate::support::Database::with(crate::support::Kind::Postgres, "CREATE TABLE t (c0 int)")
            .await;
    let concord = crate::support::Concord::over(&[("pg", &database)]).await;
    for (table, is_pushed) in [("pg.t".to_owned(), true), (queries::behind_a_window("pg.t"), false)]
    {
        let plan = concord
            .lines(&format!("EXPLAIN SELECT count(*) FROM {table} WHERE c0 > 1"))
            .await
            .concat();
        assert_eq!([plan.contains("WHERE"), plan.contains("COUNT(")], [is_pushed; 2], "{plan}");
    }
}
