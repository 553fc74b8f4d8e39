//! `reconcile_all`: several checks of every table of two schemas or two sources.

use std::sync::Arc;

use async_stream::try_stream;
use concord_canon::{SOURCE, TARGET};
use concord_error::{ErrorKind, Result, error};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::check::VerdictRow;
use super::matching::{self, Match, Matching};
use super::row::result_row;
use super::structure::schema;
use super::{Table, suite};
use crate::account::{Account, Verdict};
use crate::context::Call;
use crate::note::Note;
use crate::options::{CheckName, FunctionName};

pub struct ReconcileAll;

result_row! {
    pub struct TableDetails {
        source_rows: Option<u64>,
        target_rows: Option<u64>,
        duration_ms: u64,
        missing: Option<u64>,
        extra: Option<u64>,
        changed: Option<u64>,
        accepted: Option<u64>,
        in_flight: Option<u64>,
        tolerated: Option<u64>,
        unsettled: Option<u64>,
    }
}

impl Table for ReconcileAll {
    type Row = VerdictRow<TableDetails>;

    fn rows(call: Call) -> BoxStream<'static, Result<Self::Row>> {
        Box::pin(try_stream! {
            let checks = suite::chosen_checks(&call.options)?;
            let Matching { mut matches, ignored, views, schemas, parallelism } = Matching::find(&call).await?;
            matches.extend(ignored);
            let names = |view: &Match| view.labels().into_iter().flatten().next().map(String::from);
            call.cx.run.leave_out_views(views.iter().filter_map(names));
            let strays = strays(&matches);
            let call = Arc::new(call);
            call.cx.run.progress.begin_many("checking tables", matches.len() as u64);
            // Each table has a task of its own, so that it goes on, and lets go of its connections,
            // while nobody reads the rows.
            let start = |found: Match| {
                let notes = Vec::from_iter(in_another_schema(&found, &strays));
                AbortOnDropHandle::new(tokio::spawn(check(Arc::clone(&call), found, checks.clone(), notes)))
            };
            let mut tables = futures::stream::iter(matches).map(start).buffer_unordered(parallelism).boxed();
            while let Some(rows) = tables.try_next().await.map_err(|cause| error!(Internal, "a check failed: {cause}"))? {
                call.cx.run.progress.finish_one();
                for row in rows? {
                    yield row;
                }
            }
            if checks.contains(&CheckName::Structure) {
                for found in schema::compare(&call, &schemas, &views).await? {
                    let verdict = Verdict::new(found.account, Vec::new(), &call.options);
                    let labels = found.labels.each_ref().map(Option::as_deref);
                    yield VerdictRow::new(CheckName::Structure.word(), labels, &verdict, None);
                }
            }
        })
    }
}

/// The tables that only the target has.
fn strays(matches: &[Match]) -> Vec<matching::Table> {
    let lone = matches.iter().filter(|found| found.tables[SOURCE].is_none());
    lone.filter_map(|found| found.tables[TARGET].clone()).collect()
}

/// A loader such as pgloader puts the tables in a schema of its own choice.
fn in_another_schema(found: &Match, strays: &[matching::Table]) -> Option<Note> {
    let [Some(lost), None] = &found.tables else { return None };
    let is_namesake = |stray: &&matching::Table| {
        stray.info.entry.name.eq_ignore_ascii_case(&lost.info.entry.name)
    };
    strays.iter().find(is_namesake).map(|stray| Note::InAnotherSchema(stray.label.clone()))
}

/// A row for each check of one table. `notes` are for one that is not checked.
async fn check(
    call: Arc<Call>,
    found: Match,
    checks: Vec<CheckName>,
    notes: Vec<Note>,
) -> Result<Vec<VerdictRow<TableDetails>>> {
    let unchecked = |account| {
        let verdict = Verdict::new(account, notes.clone(), &call.options);
        Ok(checks
            .iter()
            .map(|check| VerdictRow::new(check.word(), found.labels(), &verdict, None))
            .collect())
    };
    if let Some(account) = found.unchecked() {
        return unchecked(account);
    }
    let bound = match found.bind(&call.cx, &call.options, FunctionName::All).await {
        Ok(bound) => bound,
        Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
        Err(error) => return unchecked(Account::InvalidPair(error)),
    };
    let row = |outcome: suite::Outcome| {
        let [source_rows, target_rows] = outcome.rows.map_or([None; 2], |rows| rows.map(Some));
        let duration_ms = outcome.duration.as_millis() as u64;
        let rows = match outcome.verdict.account {
            Account::Rows(rows, ..) => Some(rows),
            _ => None,
        };
        let details = TableDetails {
            source_rows,
            target_rows,
            duration_ms,
            missing: rows.map(|rows| rows.missing),
            extra: rows.map(|rows| rows.extra),
            changed: rows.map(|rows| rows.changed),
            accepted: rows.map(|rows| rows.accepted),
            in_flight: rows.map(|rows| rows.in_flight),
            tolerated: rows.map(|rows| rows.tolerated),
            unsettled: rows.map(|rows| rows.unsettled),
        };
        VerdictRow::new(outcome.check.word(), found.labels(), &outcome.verdict, Some(details))
    };
    Ok(suite::run(&bound, &checks).await?.into_iter().map(row).collect())
}
