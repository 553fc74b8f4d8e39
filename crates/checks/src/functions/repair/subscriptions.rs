//! Finds out whether a replication into the target is stopped or behind.
//!
//! `recheck` takes a row that stays different for one that is wrong. Behind a replication that does
//! not move, it may only be late, and to insert it would make the replication fail later.

use std::sync::Arc;
use std::time::Duration;

use concord_canon::{SOURCE, TARGET};
use concord_connectors::{Subscription, TableEntry};
use concord_error::Result;
use concord_federation::{Lease, Source};
use tokio::time::{Instant, sleep};

use super::step::Refusal;
use crate::bind::Bound;
use crate::options::RECHECK;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The subscriptions that may write to the target of a repair with `recheck`.
pub struct Watch {
    target: Arc<Source>,
    table: TableEntry,
    /// The source's databases, of which one may be the publisher.
    origins: Vec<Arc<Source>>,
    patience: Duration,
}

impl Watch {
    pub fn new(bound: &Bound) -> Option<Self> {
        let patience = bound.options.get(RECHECK).filter(|_| !bound.cx.is_dry_run())?;
        let target = bound.sides[TARGET].parts.first()?.remote()?;
        let mut origins = bound.sides[SOURCE].sources();
        origins.retain(|source| source.speaks_sql());
        let table = target.table.as_ref()?.entry.clone();
        Some(Self { target: Arc::clone(&target.source), table, origins, patience })
    }

    /// Gives each subscription the time of `recheck` to apply all that has been published so far.
    /// The refusal is for the first that does not.
    pub async fn catch_up(&self) -> Result<Option<Refusal>> {
        let mut subscriptions = self.subscriptions().await?;
        let mut goals = Vec::new();
        for Subscription { slot, .. } in &subscriptions {
            goals.push((slot.clone(), self.published_position(slot).await?));
        }
        let late = |subscription: &Subscription| {
            let goal = goals.iter().find(|(slot, _)| *slot == subscription.slot);
            let state = match subscription.position {
                _ if !subscription.is_enabled => "disabled",
                None => "not running, or still copying the table",
                position if position < goal.and_then(|(_, goal)| *goal) => "behind",
                Some(_) => return None,
            };
            Some(Refusal::Late { subscription: subscription.name.clone(), state })
        };
        let started = Instant::now();
        loop {
            let refusal = subscriptions.iter().find_map(late);
            let is_disabled = subscriptions.iter().any(|subscription| !subscription.is_enabled);
            if refusal.is_none() || is_disabled || started.elapsed() >= self.patience {
                return Ok(refusal);
            }
            sleep(POLL_INTERVAL).await;
            subscriptions = self.subscriptions().await?;
        }
    }

    async fn subscriptions(&self) -> Result<Vec<Subscription>> {
        let mut lease = Lease::take(&self.target).await?;
        let subscriptions = lease.call(|connection| connection.subscriptions(&self.table)).await?;
        lease.release().await;
        Ok(subscriptions)
    }

    async fn published_position(&self, slot: &str) -> Result<Option<u64>> {
        for origin in &self.origins {
            let mut lease = Lease::take(origin).await?;
            let position = lease.call(|connection| connection.published_position(slot)).await?;
            lease.release().await;
            if position.is_some() {
                return Ok(position);
            }
        }
        Ok(None)
    }
}
