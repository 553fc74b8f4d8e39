//! Finds the link by which a target table follows its source, and waits for it to catch up.
//!
//! Each question takes a connection of its own, so the caller must hold none.

use std::sync::Arc;
use std::time::Duration;

use concord_canon::{PerSide, SOURCE, TARGET};
use concord_connectors::TableEntry;
use concord_connectors::replication::{
    Feed, Link, LinkState, LogPosition, RunningServer, Upstream,
};
use concord_error::Result;
use concord_federation::{Lease, Source};
use tokio::time::{Instant, sleep};

use crate::note::LinkProblem;
use crate::side::Side;

/// A commit that did not wait for the disk is flushed well within this time. What is unflushed after
/// it holds no commit, and may not be sent for a long while.
const FLUSH_TIME: Duration = Duration::from_secs(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How a target table gets the changes of its source.
pub enum Replication {
    /// By no link that Concord knows.
    None,
    /// By a link that brings all of them, when it runs.
    Whole(Replica),
    Broken(LinkProblem),
}

/// A target table with the link that brings it every change of its source.
pub struct Replica {
    /// Such as `subscription "orders"`.
    pub name: String,
    upstream: Upstream,
    sources: PerSide<Arc<Source>>,
    table: TableEntry,
}

/// The end of the source's log at one moment.
pub struct Mark {
    position: LogPosition,
    taken_at: Instant,
}

/// Both ends of a link at one moment.
pub struct Progress {
    link: Link,
    feed: Feed,
    taken_at: Instant,
}

impl Replication {
    pub async fn find(sides: &PerSide<Arc<Side>>) -> Result<Self> {
        let [Some((source, original)), Some((target, copy))] =
            sides.each_ref().map(|side| side.whole_table())
        else {
            return Ok(Self::None);
        };
        let (original, copy) = (&original.entry, &copy.entry);
        if source.engine_name() != target.engine_name() || original.is_view || copy.is_view {
            return Ok(Self::None);
        }
        let mut problems = Vec::new();
        for link in links(target, copy).await.map_err(|error| sides[TARGET].in_error(error))? {
            let feed = feed(source, &link.upstream, Some(original)).await;
            let feed = feed.map_err(|error| sides[SOURCE].in_error(error))?;
            // One that is ahead of the source's log follows another server of the same name.
            let feed =
                feed.filter(|feed| link.applied.as_ref().is_none_or(|at| *at <= feed.written));
            let is_namesake = original.name == copy.name
                && (original.schema == copy.schema
                    || matches!(link.upstream, Upstream::Binlog { .. }));
            let gap = feed.map(|feed| {
                let renamed = (!is_namesake).then(|| "it keeps the name of each table".to_owned());
                link.gap.clone().or(feed.gap).or(renamed)
            });
            let name = link.name.clone();
            problems.extend(match (gap, stoppage(&link)) {
                (Some(None), _) => {
                    let sources = [source, target].map(Arc::clone);
                    let table = copy.clone();
                    return Ok(Self::Whole(Replica {
                        name,
                        upstream: link.upstream,
                        sources,
                        table,
                    }));
                }
                (_, Some(stopped)) if link.writes_to_table => Some(stopped),
                (Some(Some(gap)), _) => Some(LinkProblem::Gap { link: name, gap }),
                (None, _) => {
                    link.writes_to_table.then_some(LinkProblem::OtherSource { link: name })
                }
            });
        }
        Ok(problems.into_iter().min().map_or(Self::None, Self::Broken))
    }
}

impl Replica {
    /// Whether the link also moves the target's sequences. A subscription does not.
    pub fn moves_sequences(&self) -> bool {
        !matches!(self.upstream, Upstream::Publisher { .. })
    }

    /// Asks the source, and then the target.
    pub async fn progress(&self) -> Result<Result<Progress, LinkProblem>> {
        let taken_at = Instant::now();
        let feed = feed(&self.sources[SOURCE], &self.upstream, None).await?;
        let mut links = links(&self.sources[TARGET], &self.table).await?;
        links.retain(|link| link.name == self.name && link.writes_to_table);
        Ok(match (links.pop(), feed) {
            (Some(link), _) if matches!(link.state, LinkState::Paused(_)) => {
                Err(stoppage(&link).unwrap_or_else(|| self.dropped()))
            }
            (Some(link), Some(feed)) => Ok(Progress { link, feed, taken_at }),
            _ => Err(self.dropped()),
        })
    }

    /// Waits until the link runs and has applied all that the source has committed by now. Gives the
    /// position that it has come to. A paused link is not waited for.
    pub async fn catch_up(&self, patience: Duration) -> Result<Result<LogPosition, LinkProblem>> {
        let mut goal = None;
        let mut interval = Duration::from_millis(2);
        loop {
            let progress = match self.progress().await? {
                Ok(progress) => progress,
                Err(problem) => return Ok(Err(problem)),
            };
            let goal = goal.get_or_insert_with(|| progress.mark());
            if progress.link.state == LinkState::Running && progress.has_passed(goal) {
                let applied = progress.applied().unwrap_or(&goal.position);
                return Ok(Ok(applied.min(&goal.position).clone()));
            }
            if let Some(problem) = progress.overdue(goal, patience) {
                return Ok(Err(problem));
            }
            sleep(interval).await;
            interval = (interval * 2).min(MAX_POLL_INTERVAL);
        }
    }

    fn dropped(&self) -> LinkProblem {
        LinkProblem::Stopped {
            link: self.name.clone(),
            state: "was dropped during the check".into(),
        }
    }
}

impl Progress {
    pub fn mark(&self) -> Mark {
        Mark { position: self.feed.written.clone(), taken_at: self.taken_at }
    }

    /// Whether the target has applied every transaction that had committed at the mark.
    pub fn has_passed(&self, mark: &Mark) -> bool {
        let is_flushed = self.taken_at > mark.taken_at + FLUSH_TIME;
        self.applied().is_some_and(|applied| {
            *applied >= mark.position || (is_flushed && *applied >= self.feed.flushed)
        })
    }

    /// What to report if a mark has been waited for longer than `patience`.
    pub fn overdue(&self, mark: &Mark, patience: Duration) -> Option<LinkProblem> {
        // A link that has all that can be sent is not behind. It only takes time to be sure of that.
        let has_all = self.applied().is_some_and(|applied| *applied >= self.feed.flushed);
        let patience = if has_all { patience.max(2 * FLUSH_TIME) } else { patience };
        if self.taken_at < mark.taken_at + patience {
            return None;
        }
        Some(stoppage(&self.link).unwrap_or_else(|| LinkProblem::Behind {
            link: self.link.name.clone(),
            goal: mark.position.to_string(),
            waited: patience,
        }))
    }

    fn applied(&self) -> Option<&LogPosition> {
        self.link.applied.as_ref().max(self.feed.confirmed.as_ref())
    }
}

/// Whether both sides are one table of one database, also under two names of its host.
pub async fn are_one_table(sides: &PerSide<Arc<Side>>) -> Result<bool> {
    let [Some((source, original)), Some((target, copy))] =
        sides.each_ref().map(|side| side.whole_table())
    else {
        return Ok(false);
    };
    if source.engine_name() != target.engine_name() || original.entry != copy.entry {
        return Ok(false);
    }
    let of_source = running_server(source).await.map_err(|error| sides[SOURCE].in_error(error))?;
    let of_target = running_server(target).await.map_err(|error| sides[TARGET].in_error(error))?;
    Ok(match of_source.zip(of_target) {
        // A pooler may lead two logins from one address to two servers.
        Some((of_source, of_target)) => of_source.is(&of_target),
        None => source.location() == target.location(),
    })
}

async fn running_server(source: &Arc<Source>) -> Result<Option<RunningServer>> {
    let mut lease = Lease::take(source).await?;
    let running_server = lease.call(|connection| connection.running_server()).await?;
    lease.release().await;
    Ok(running_server)
}

fn stoppage(link: &Link) -> Option<LinkProblem> {
    match &link.state {
        LinkState::Running => None,
        LinkState::Paused(state) | LinkState::Down(state) => {
            Some(LinkProblem::Stopped { link: link.name.clone(), state: state.clone() })
        }
    }
}

async fn links(target: &Arc<Source>, table: &TableEntry) -> Result<Vec<Link>> {
    let mut lease = Lease::take(target).await?;
    let links = lease.call(|connection| connection.links(table)).await?;
    lease.release().await;
    Ok(links)
}

async fn feed(
    source: &Arc<Source>,
    link: &Upstream,
    table: Option<&TableEntry>,
) -> Result<Option<Feed>> {
    let mut lease = Lease::take(source).await?;
    let feed = lease.call(|connection| connection.feed(link, table)).await?;
    lease.release().await;
    Ok(feed)
}
