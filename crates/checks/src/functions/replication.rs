//! The check `replication` of `reconcile_all`: whether a table is replicated, by a link that runs.

use std::time::Duration;

use concord_canon::SOURCE;
use concord_connectors::replication::LogPosition;
use concord_error::Result;
use concord_report::{Evidence, Position};

use super::check::{Check, Checked, Entry, NoDetails};
use crate::account::Account;
use crate::bind::{Bound, Coverage};
use crate::note::LinkProblem;
use crate::options::{CheckName, RECHECK};
use crate::replica::{Replication, are_one_table};

/// How long a link may take to catch up, unless `recheck` says.
pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

pub struct ReplicationCheck;

impl Check for ReplicationCheck {
    type Details = NoDetails;

    async fn run(bound: &Bound) -> Result<Checked<NoDetails>> {
        let replication = match bound.cx.skips_read(|| "the state of replication is read".into()) {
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
        let entries = vec![Entry::new(account, NoDetails {})];
        Ok(Checked { name: CheckName::Replication.word(), entries, coverage, kept })
    }
}

fn order(position: &LogPosition) -> (u64, u64) {
    match position {
        LogPosition::Wal(offset) => (0, *offset),
        LogPosition::Binlog { number, offset, .. } => (*number, *offset),
    }
}
