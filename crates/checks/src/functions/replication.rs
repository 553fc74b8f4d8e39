//! The check `replication` of `reconcile_all`: whether a table is replicated, by a link that runs.
//! It also notes the settings that would spoil the writes to the target after a switch.

use std::time::Duration;

use concord_canon::{SOURCE, TARGET};
use concord_connectors::replication::LogPosition;
use concord_connectors::writes::WriteBarrier;
use concord_error::Result;
use concord_federation::Lease;
use concord_report::{Evidence, Position};

use super::check::{Check, Checked, Entry, NoDetails};
use crate::account::Account;
use crate::bind::{Bound, Coverage};
use crate::note::{LinkProblem, Note};
use crate::options::{CheckName, RECHECK};
use crate::replica::{Replication, are_one_table};
use crate::side::Side;

/// How long a link may take to catch up, unless `recheck` says.
pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

pub struct ReplicationCheck;

impl Check for ReplicationCheck {
    type Details = NoDetails;

    async fn run(bound: &Bound) -> Result<Checked<NoDetails>> {
        let is_dry_run = bound.cx.skips_read(|| "the state of replication is read".into());
        let replication = match is_dry_run {
            true => Replication::None,
            false if are_one_table(&bound.sides).await? => {
                Replication::Broken(LinkProblem::OneTable)
            }
            false => Replication::find(&bound.sides).await?,
        };
        let mut coverage = Coverage::without_reading(None);
        let mut kept = Evidence::default();
        let account = match replication {
            Replication::None => Account::NotReplicated,
            Replication::Broken(problem) => Account::BrokenLink(problem),
            Replication::Whole(replica) => {
                let patience = bound.options.get(RECHECK).unwrap_or(DEFAULT_PATIENCE);
                match replica.catch_up(patience).await? {
                    Err(problem) => Account::BrokenLink(problem),
                    Ok(reached) => {
                        let position = reached.to_string();
                        coverage.snapshots.push(format!("{SOURCE}: position {position}"));
                        kept.position =
                            Some(Position { order: order(&reached), text: position.clone() });
                        Account::Replicated { link: replica.name, position }
                    }
                }
            }
        };
        let target = &bound.sides[TARGET];
        let barriers = match is_dry_run {
            true => Vec::new(),
            false => write_barriers(target).await.map_err(|error| target.in_error(error))?,
        };
        let mut entry = Entry::new(account, NoDetails {});
        for barrier in barriers {
            let note = Note::WriteBarrier(barrier.clone());
            match barrier.ends_with_promotion {
                true => kept.promotion_steps.push(barrier.remedy),
                false => kept.write_barriers.push(note.to_string()),
            }
            entry.notes.push(note);
        }
        let entries = vec![entry];
        Ok(Checked { name: CheckName::Replication.word(), entries, coverage, kept })
    }
}

async fn write_barriers(target: &Side) -> Result<Vec<WriteBarrier>> {
    let Some((source, table)) = target.whole_table() else { return Ok(Vec::new()) };
    let entry = &table.entry;
    let mut lease = Lease::take(source).await?;
    let barriers = lease.call(|connection| connection.write_barriers(entry)).await?;
    lease.release().await;
    Ok(barriers)
}

fn order(position: &LogPosition) -> (u64, u64) {
    match position {
        LogPosition::Wal(offset) => (0, *offset),
        LogPosition::Binlog { number, offset, .. } => (*number, *offset),
    }
}
