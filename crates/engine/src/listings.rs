//! The tables of each source, kept for browsing and read again in the background.
//!
//! A source that is slow or down delays a catalog query briefly and once, and never fails it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use concord_connectors::TableInfo;
use concord_error::{Error, Result, error};
use concord_federation::{RunContext, Source, arrow_field};
use concord_pg_catalog::{Key, Relation};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::activity::Activity;

/// A listing is read again when it is this old, or [`REST_FACTOR`] times as old as it took to read.
const FRESH_FOR: Duration = Duration::from_secs(5);
const REST_FACTOR: u32 = 20;
/// From the start of a reading, how long queries wait for it when they have an older one.
const REFRESH_WAIT: Duration = Duration::from_secs(1);
/// With no older one: how long they wait for the source's first answer, and then for the rest.
const ANSWER_WAIT: Duration = Duration::from_secs(3);
const FIRST_LISTING_WAIT: Duration = Duration::from_secs(30);
const READING_TIMEOUT: Duration = Duration::from_secs(600);

/// The latest list of tables of each source.
#[derive(Default)]
pub struct Listings {
    by_source: Mutex<BTreeMap<String, Arc<Listing>>>,
    version: Arc<AtomicU64>,
}

struct Listing {
    source: Arc<Source>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    relations: Option<Vec<Arc<Relation>>>,
    failure: Option<Error>,
    /// Set while a reading is under way.
    started_at: Option<Instant>,
    has_answered: bool,
    fresh_until: Option<Instant>,
}

impl Listings {
    /// Reads the listings that are stale, and waits a little for them.
    pub async fn refresh(&self, sources: &[Arc<Source>], activity: &Activity, run: &RunContext) {
        let listings = self.track(sources);
        listings.iter().for_each(|listing| listing.start_if_stale(&self.version, activity));
        for listing in listings {
            listing.wait().await;
            let state = listing.state.borrow();
            let name = listing.source.name();
            match (&state.failure, &state.relations) {
                (Some(cause), _) => {
                    run.notice(format!("could not list the tables of source \"{name}\": {cause}"))
                }
                (None, None) => {
                    run.notice(format!("source \"{name}\" has not listed its tables yet"))
                }
                (None, Some(_)) => {}
            }
        }
    }

    /// Keeps one listing for each of these sources, and forgets the others.
    fn track(&self, sources: &[Arc<Source>]) -> Vec<Arc<Listing>> {
        let mut by_source = self.by_source.lock();
        by_source
            .retain(|_, listing| sources.iter().any(|source| Arc::ptr_eq(source, &listing.source)));
        for source in sources {
            by_source.entry(source.definition().name.clone()).or_insert_with(|| {
                self.version.fetch_add(1, Ordering::Relaxed);
                Arc::new(Listing { source: source.clone(), state: watch::Sender::default() })
            });
        }
        by_source.values().cloned().collect()
    }

    /// A number that grows whenever a listing changes.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed)
    }

    /// The sources whose tables could not be listed when that was last tried, each with the reason.
    pub fn failures(&self) -> Vec<(String, Error)> {
        let failure = |(name, listing): (&String, &Arc<Listing>)| {
            let error = match &*listing.state.borrow() {
                State { failure: Some(error), .. } => error.clone(),
                State { relations: None, .. } => {
                    error!(Timeout, "it has not listed its tables yet")
                }
                State { .. } => return None,
            };
            Some((name.clone(), error))
        };
        self.by_source.lock().iter().filter_map(failure).collect()
    }

    /// The tables of all sources, as last read.
    pub fn relations(&self) -> Vec<Arc<Relation>> {
        let by_source = self.by_source.lock();
        by_source
            .values()
            .filter_map(|listing| listing.state.borrow().relations.clone())
            .flatten()
            .collect()
    }
}

impl Listing {
    fn start_if_stale(self: &Arc<Self>, version: &Arc<AtomicU64>, activity: &Activity) {
        let now = Instant::now();
        let starts = self.state.send_if_modified(|state| {
            let is_stale =
                state.started_at.is_none() && state.fresh_until.is_none_or(|until| until <= now);
            if is_stale {
                state.started_at = Some(now);
                state.has_answered = false;
            }
            is_stale
        });
        if !starts {
            return;
        }
        let listing = self.clone();
        let version = version.clone();
        let run = Arc::new(RunContext::new(false));
        let description = format!("-- listing the tables of source {}", self.source.name());
        let listed = activity.enter_background(&description, &run);
        tokio::spawn(async move {
            let reading = run.unless_canceled(listing.read());
            let outcome = tokio::time::timeout(READING_TIMEOUT, reading).await;
            drop(listed);
            let outcome = outcome.unwrap_or_else(|_| Err(error!(Timeout, "it did not answer")));
            listing.state.send_modify(|state| {
                let rest =
                    if outcome.is_ok() { now.elapsed() * REST_FACTOR } else { Duration::ZERO };
                state.started_at = None;
                state.fresh_until = Some(Instant::now() + rest.max(FRESH_FOR));
                state.failure = outcome.as_ref().err().cloned();
                if outcome
                    .as_ref()
                    .is_ok_and(|relations| state.relations.as_ref() != Some(relations))
                {
                    state.relations = outcome.ok();
                    version.fetch_add(1, Ordering::Relaxed);
                }
            });
        });
    }

    async fn wait(&self) {
        let mut changes = self.state.subscribe();
        loop {
            let deadline = match &*changes.borrow_and_update() {
                State { started_at: None, .. } => return,
                State { started_at: Some(at), relations: Some(_), .. } => *at + REFRESH_WAIT,
                State { started_at: Some(at), has_answered: true, .. } => *at + FIRST_LISTING_WAIT,
                State { started_at: Some(at), failure: Some(_), .. } => *at + REFRESH_WAIT,
                State { started_at: Some(at), .. } => *at + ANSWER_WAIT,
            };
            if timeout_at(deadline, changes.changed()).await.is_err() {
                return;
            }
        }
    }

    async fn read(&self) -> Result<Vec<Arc<Relation>>> {
        let source = &self.source;
        let name = &source.definition().name;
        let default_schema = source.default_schema().await?;
        let tables = source.list_tables().await?;
        self.state.send_modify(|state| state.has_answered = true);
        let mut relations = Vec::new();
        for schema in tables.iter().map(|table| &table.schema).collect::<BTreeSet<_>>() {
            let shown = if Some(schema) == default_schema.as_ref() {
                name.clone()
            } else {
                format!("{name}.{schema}")
            };
            let described = source.describe_schema(schema).await?;
            relations.extend(described.iter().map(|table| Arc::new(relation(&shown, table))));
        }
        Ok(relations)
    }
}

fn relation(schema: &str, table: &TableInfo) -> Relation {
    let fields =
        table.columns.iter().map(|column| arrow_field(column).with_nullable(column.nullable));
    let position = |name: &String| table.columns.iter().position(|column| column.name == *name);
    let keys = table.indexes.iter().filter_map(|index| {
        Some(Key {
            // Some engines give every primary key one name, and PostgreSQL's clients expect many.
            name: if index.primary {
                format!("{}_pkey", table.entry.name)
            } else {
                index.name.clone()
            },
            columns: index.columns.iter().map(position).collect::<Option<_>>()?,
            is_unique: index.unique,
            is_primary: index.primary,
        })
    });
    Relation {
        is_view: table.entry.is_view,
        keys: keys.collect(),
        estimated_rows: table.estimated_rows,
        ..Relation::new(schema, &table.entry.name, fields.collect())
    }
}
