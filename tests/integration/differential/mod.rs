//! Holds checks of random tables, on every pair of places, to a plain reference.
//!
//! A seed gives a pair of places, a schema and two tables, and a case is one draw of options for
//! them. `CONCORD_TEST_CASES` sets how many cases run, and `CONCORD_TEST_SEED` the first seed.

mod model;
mod places;
mod queries;
mod reference;
mod sign_off;
mod standard;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::prelude::*;
use tempfile::TempDir;
use tokio_postgres::{Client, SimpleQueryMessage};

use self::model::Family;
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
        if let Err(fault) = try_cases(&client, &mut rng, &trial, &names, &places).await {
            let [source, target] = trial.tables.each_ref().map(|table| &table.storages);
            faults.push(format!(
                "seed {seed}: {pair:?}, {:?}, {source:?} against {target:?}\n{fault}",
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
    places: &Places,
) -> Result<(), String> {
    for case in 0..CASES_OF_A_SEED {
        let options = trial.options(rng);
        let arguments = |sides: [usize; 2]| {
            let [source, target] = sides.map(|side| literal(&names[side]));
            format!("{source}, {target}, {}", options.sql(trial, sides))
        };
        // A key cannot be looked up outside a window unless a part of it is hashed exactly.
        let mut possible = vec![reference::answer(trial, &options, !options.key.is_empty())];
        if !trial.has_exact_column(&options.key) {
            possible.push(reference::answer(trial, &options, false));
        }
        let answer = expect_verdict(client, &arguments([0, 1]), possible).await?;
        let is_certain = trial.has_unique_keys && !options.key.is_empty();
        if answer.missing + answer.extra + answer.changed > 0 && rng.random_bool(0.3) {
            let (list, arguments) = (places.path("accept.csv"), arguments([0, 1]));
            let left = sign_off::some(client, rng, &arguments, &answer, is_certain, &list).await?;
            let arguments = format!("{arguments}, accept => {}", literal(list.to_str().unwrap()));
            expect_verdict(client, &arguments, vec![left]).await?;
        }
        match case {
            0 => drop(expect_verdict(client, &arguments([1, 0]), vec![answer.mirrored()]).await?),
            1 => {
                let [rows, _] = answer.rows;
                let is_skipped = rows == 0 && options.filter.is_some() && options.window.is_none();
                let itself = Answer { rows: [rows; 2], is_skipped, ..Answer::default() };
                expect_verdict(client, &arguments([0, 0]), vec![itself]).await?;
            }
            2 => {
                let Answer { missing, extra, cells, .. } = answer;
                let mut counts =
                    BTreeMap::from([("extra".to_owned(), extra), ("missing".into(), missing)]);
                counts.extend(cells.into_iter().filter(|_| is_certain));
                let lines = counts
                    .iter()
                    .filter(|(_, count)| **count > 0)
                    .map(|(what, count)| format!("{what}|{count}"));
                let sql = format!(
                    "SELECT coalesce(column_name, kind), count(*) FROM reconcile_diff({})
                     WHERE kind <> 'changed' OR {is_certain} GROUP BY 1",
                    arguments([0, 1])
                );
                expect(client, &sql, &lines.collect::<Vec<_>>()).await?;
            }
            // Plain SQL gives JSON no order.
            _ if trial.families.contains(&Family::Json) => {}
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

/// Runs a content check, and gives the one of the `possible` answers that it agrees with.
async fn expect_verdict(
    client: &Client,
    arguments: &str,
    possible: Vec<Answer>,
) -> Result<Answer, String> {
    let sql = format!("SELECT {} FROM reconcile_content({arguments})", Answer::COLUMNS);
    let found = lines(client, &sql).await?;
    let fault = format!("{sql}\n  gave {found:?}\n  for  {:?}", possible[0].line());
    possible.into_iter().find(|answer| found == [answer.line()]).ok_or(fault)
}

async fn expect(client: &Client, sql: &str, expected: &[String]) -> Result<(), String> {
    match lines(client, sql).await? {
        found if found == expected => Ok(()),
        found => Err(format!("{sql}\n  gave {found:?}\n  for  {expected:?}")),
    }
}

/// In sorted order.
async fn lines(client: &Client, sql: &str) -> Result<Vec<String>, String> {
    let mut lines: Vec<_> = rows(client, sql).await?.iter().map(Row::joined).collect();
    lines.sort();
    Ok(lines)
}

async fn rows(client: &Client, sql: &str) -> Result<Vec<Row>, String> {
    let failed = |error: tokio_postgres::Error| {
        format!("{sql}\n  {:?}", error.as_db_error().map(|own| (own.message(), own.detail())))
    };
    let mut rows = Vec::new();
    for message in client.simple_query(sql).await.map_err(failed)? {
        if let SimpleQueryMessage::Row(row) = message {
            let cells = (0..row.len()).map(|at| row.get(at).map(Into::into)).collect();
            let columns = row.columns().iter().map(|column| column.name().into()).collect();
            rows.push(Row { cells, columns });
        }
    }
    Ok(rows)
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
