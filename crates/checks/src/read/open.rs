//! Pins the two sides of a comparison, anew for each range, and makes the reader of each part.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_connectors::Batches;
use concord_error::{Error, Result};
use concord_federation::{Condition, Holding, RemoteQuery, SharedLease, Source};
use futures::TryStreamExt;
use futures::future::{BoxFuture, join_all, try_join_all};
use parking_lot::Mutex;

use super::buckets::only_null_is_odd;
use super::cluster::{ClusterReader, ClusterUse};
use super::cuts::CutKey;
use super::placement::{PartName, Place};
use super::pushdown::PushdownReader;
use super::sample::ScanSample;
use super::streaming::{StreamingReader, TextPairReader};
use super::{
    Groups, KeyColumn, KeyRange, Placement, Reader, Readers, Scheme, Snapshot, conditions, parallel,
};
use crate::bind::Comparison;
use crate::note::Note;
use crate::options::AUDIT_ROWS;
use crate::replica::Replication;
use crate::side::{Part, PinnedPart, PinnedSide};

/// The real tables of a check, on a snapshot.
pub struct OpenSides {
    pub shared: Arc<Shared>,
    placement: Placement,
    sides: PerSide<PinnedSide>,
    reader: Box<dyn Reader>,
    /// The first and the last that have been taken, for the history of runs.
    pub snapshots: Vec<String>,
    holding: Holding,
    /// The work under way needs each snapshot from its first query to its last.
    keeps_snapshots: bool,
    /// The slices of each part of both sides, once they have been cut.
    slices: Option<Vec<Arc<[Condition]>>>,
    /// An `ALTER` has had the chance to come between two of the snapshots.
    has_let_go: bool,
    /// The greatest age of each side's released snapshots that had no limit.
    pub longest_ages: PerSide<Duration>,
}

/// What the readers of one check share.
pub struct Shared {
    pub comparison: Arc<Comparison>,
    pub groups: Arc<Groups>,
    values_read: AtomicU64,
    pub notes: Mutex<Vec<Note>>,
    /// The parts whose source has failed to hash a row.
    pub failed_parts: Mutex<Vec<PartName>>,
    /// Set if the scan is to keep a sample of the rows that it reads here.
    pub samples: OnceLock<PerSide<ScanSample>>,
    pub(super) cluster: ClusterUse,
}

impl Shared {
    /// Counts rows whose values have left a database server for the first time.
    pub(super) fn count_values_read(&self, rows: u64) {
        self.values_read.fetch_add(rows, Ordering::Relaxed);
    }

    /// Shows the batches of a scan, which have a column for every field, to their side's sample.
    pub(super) fn sampling(
        self: &Arc<Self>,
        part: &Arc<Part>,
        batches: Batches<'static>,
    ) -> Batches<'static> {
        let shared = Arc::clone(self);
        let part = Arc::clone(part);
        Box::pin(batches.inspect_ok(move |batch| {
            if let Some(samples) = shared.samples.get() {
                samples[part.role].offer(&part, batch);
            }
        }))
    }

    pub fn values_read(&self) -> u64 {
        self.values_read.load(Ordering::Relaxed)
    }
}

impl OpenSides {
    pub async fn open(comparison: &Arc<Comparison>, placement: &Placement) -> Result<Self> {
        let shared = Arc::new(Shared {
            comparison: Arc::clone(comparison),
            groups: Arc::new(Groups::new(&comparison.fields, comparison.cx.memory())),
            values_read: AtomicU64::new(0),
            notes: Mutex::new(placement.notes.clone()),
            failed_parts: Mutex::default(),
            samples: OnceLock::new(),
            cluster: ClusterUse::default(),
        });
        let mut holding = PinnedSide::holding(&comparison.cx, &comparison.sides);
        holding.gives_way = holding.ends_when_idle;
        // An audit is held against the scan, row for row.
        holding.ends_when_idle &= comparison.options.get(AUDIT_ROWS).unwrap_or(0) == 0;
        let sides = PinnedSide::pin_both(&comparison.cx, &comparison.sides, holding).await?;
        let mut open = Self {
            shared,
            placement: placement.clone(),
            snapshots: sides.iter().flat_map(PinnedSide::snapshots).collect(),
            sides,
            reader: Box::<Readers>::default(),
            holding: Holding { is_repeat: true, ..holding },
            keeps_snapshots: false,
            slices: None,
            has_let_go: false,
            longest_ages: PerSide::default(),
        };
        open.make_reader();
        Ok(open)
    }

    /// Takes new snapshots, if the last ones have been released.
    pub async fn pin_unless_held(&mut self) -> Result<()> {
        if !self.sides[SOURCE].parts.is_empty() {
            return Ok(());
        }
        let comparison = &self.shared.comparison;
        self.sides =
            PinnedSide::pin_both(&comparison.cx, &comparison.sides, self.holding()).await?;
        self.has_let_go = true;
        self.shared.cluster.forget_snapshots();
        let latest: Vec<_> = self.sides.iter().flat_map(PinnedSide::snapshots).collect();
        self.snapshots.truncate(latest.len());
        self.snapshots.extend(latest);
        self.make_reader();
        Ok(())
    }

    fn holding(&self) -> Holding {
        let ends_when_idle = self.holding.ends_when_idle && !self.keeps_snapshots;
        Holding { ends_when_idle, ..self.holding }
    }

    /// Says whether the snapshots that are taken from now on must last while they are idle. Gives
    /// whether that is a change.
    pub fn keep_snapshots(&mut self, keeps: bool) -> bool {
        std::mem::replace(&mut self.keeps_snapshots, keeps) != keeps
    }

    /// Has the snapshots that are held end in an error at this age.
    pub fn limit_age(&self, max_age: Duration) {
        if self.holding.gives_way {
            self.leases().iter().for_each(|lease| lease.limit_age(max_age));
        }
    }

    /// The same for just the parts that can be read in slices.
    pub fn limit_age_of_slices(&self, max_age: Duration) {
        for (table, _) in self.placed_parts() {
            if self.holding.gives_way && self.cut_key(table).is_some() {
                table.leases().iter().for_each(|lease| lease.limit_age(max_age));
            }
        }
    }

    /// Whether a snapshot has reached its limit.
    pub fn has_overrun(&self) -> bool {
        self.leases().iter().any(|lease| lease.has_overrun())
    }

    fn leases(&self) -> Vec<&Arc<SharedLease>> {
        self.sides.iter().flat_map(PinnedSide::leases).collect()
    }

    fn sources(&self) -> Vec<Arc<Source>> {
        self.shared.comparison.parts().flat_map(Part::sources).collect()
    }

    pub fn is_throttled(&self) -> bool {
        self.sources().iter().any(|source| source.is_throttled())
    }

    /// Whether each source has a connection free, on which to see that somebody waits for a table.
    pub fn can_look_for_waiters(&self) -> bool {
        self.sources().iter().all(|source| source.spare_permit().is_some())
    }

    pub fn is_all_streamed(&self) -> bool {
        self.placed_parts().all(|(_, place)| place == Place::Streaming)
    }

    /// Whether each part can read a range of buckets for a range's share of the cost.
    pub fn can_seek(&self, scheme: &Scheme) -> bool {
        let Comparison { cx, fields, .. } = &*self.shared.comparison;
        let columns = scheme.buckets.columns();
        let can_seek = |(table, place): (&PinnedPart, Place)| {
            let part = &table.part;
            // To find its odd keys, all its rows would be fetched once more.
            let is_plain = |key: &KeyColumn| only_null_is_odd(&fields[key.field].column(part).ty);
            conditions::can_seek(&scheme.buckets, fields, part)
                && !table.is_on_a_warehouse()
                && (place != Place::Streaming || columns.iter().all(is_plain))
        };
        !cx.is_dry_run() && self.placed_parts().all(can_seek)
    }

    /// Whether no index finds the keys that are in no range: NaN, or a NULL in a later column.
    pub fn has_odd_keys(&self, scheme: &Scheme) -> bool {
        let Comparison { fields, .. } = &*self.shared.comparison;
        let mut parts = self.shared.comparison.parts();
        match scheme.buckets.columns()[..] {
            [] => false,
            [only] => parts.any(|part| !only_null_is_odd(&fields[only.field].column(part).ty)),
            _ => true,
        }
    }

    /// Whether a part may take a new snapshot between two queries. Sides on one source keep to one.
    pub(super) fn may_renew_snapshot(&self, table: &PinnedPart) -> bool {
        let comparison = &self.shared.comparison;
        let Some(query) = table.part.remote() else { return false };
        let others = comparison.sides[table.part.role.other()].sources();
        self.holding().ends_when_idle
            && !comparison.cx.is_dry_run()
            && others.iter().all(|other| other.name() != query.source.name())
    }

    /// The key by which a part can be read in slices.
    fn cut_key(&self, table: &PinnedPart) -> Option<CutKey> {
        self.may_renew_snapshot(table)
            .then(|| CutKey::find(table, &self.shared.comparison.fields))?
    }

    pub fn can_slice(&self) -> bool {
        self.placed_parts().any(|(table, _)| self.cut_key(table).is_some())
    }

    /// Has each part that can be cut read in slices of about this many rows, from now on.
    pub async fn cut_slices(&mut self, rows: u64) -> Result<()> {
        if self.slices.is_some() {
            return Ok(());
        }
        let mut cutting = Vec::new();
        for (table, _) in self.placed_parts() {
            let key = self.cut_key(table);
            cutting.push(async move {
                match key {
                    Some(key) => key.slices(table, rows).await.map(Arc::from),
                    None => Ok(Arc::default()),
                }
            });
        }
        self.slices = Some(try_join_all(cutting).await?);
        self.make_reader();
        Ok(())
    }

    /// Lets the slices be cut anew.
    pub fn forget_slices(&mut self) {
        self.slices = None;
    }

    /// Gives large tables the connections that are free, where that is a gain.
    pub async fn open_parallel_ranges(&mut self, scheme: &Scheme, range: KeyRange) -> Result<()> {
        if self.executors_may_take_snapshots() && !self.shared.cluster.has_unreadable_parts() {
            return Ok(());
        }
        let fields = &self.shared.comparison.fields;
        let holding = self.holding();
        let open = |side| parallel::open(side, scheme, fields, range, holding);
        let [source, target] = self.sides.each_mut().map(open);
        futures::try_join!(source, target)?;
        self.make_reader();
        Ok(())
    }

    /// Whether a cluster may read those ranges, each as it is by then.
    fn executors_may_take_snapshots(&self) -> bool {
        let Comparison { cx, options, fields, .. } = &*self.shared.comparison;
        cx.resolver.cluster().is_some()
            && fields.groups.is_empty()
            && !self.keeps_snapshots
            && options.get(AUDIT_ROWS).unwrap_or(0) == 0
    }

    fn has_given_up_a_snapshot(&self) -> bool {
        self.leases().iter().any(|lease| lease.has_moved())
    }

    /// Gives the connections back.
    pub async fn release(&mut self) {
        self.has_let_go |= self.has_moved();
        self.reader = Box::<Readers>::default();
        for (side, longest) in self.sides.iter_mut().zip(&mut self.longest_ages) {
            for lease in side.leases() {
                *longest = lease.longest_unlimited_age().max(*longest);
            }
            side.release().await;
        }
    }

    /// Gives the connections back, and makes sure that no column has changed meanwhile.
    pub async fn finish(&mut self) -> Result<()> {
        self.release().await;
        PinnedSide::finish(&self.shared.comparison.cx, &mut self.sides).await?;
        if self.has_let_go {
            self.note_new_columns().await?;
        }
        Ok(())
    }

    /// A table may gain a column between two snapshots. The check goes on without it.
    async fn note_new_columns(&self) -> Result<()> {
        let parts: Vec<_> = self.shared.comparison.parts().collect();
        let mut notes = Vec::new();
        for part in parts {
            let Some(RemoteQuery { source, table: Some(table), .. }) = part.remote() else {
                continue;
            };
            if !source.can_hold(&table.entry) {
                continue;
            }
            let now = source.find_table(Some(&table.entry.schema), &table.entry.name).await;
            let now = now.map_err(|error| self.in_error(part.role, error))?;
            let mut added: Vec<_> = now.columns.into_iter().map(|column| column.name).collect();
            added.retain(|name| table.columns.iter().all(|known| known.name != *name));
            notes.extend((!added.is_empty()).then_some(Note::ColumnsAdded(part.role, added)));
        }
        self.shared.notes.lock().extend(notes);
        Ok(())
    }

    pub(super) fn placed_parts(&self) -> impl Iterator<Item = (&PinnedPart, Place)> {
        [SOURCE, TARGET].into_iter().flat_map(move |role| {
            let parts = self.sides[role].parts.iter().enumerate();
            parts.map(move |(index, table)| (table, self.placement.place(role, index)))
        })
    }

    fn make_reader(&mut self) {
        let parts = self.sides.iter_mut().flat_map(|side| &mut side.parts);
        let slices = self.slices.iter().flatten().filter(|_| !self.keeps_snapshots);
        parts.zip(slices).for_each(|(table, slices)| table.slices = Arc::clone(slices));
        let shared = &self.shared;
        let reader = |(table, place): (&PinnedPart, Place)| -> Box<dyn Reader> {
            match place {
                Place::Pushdown { may_hash } => {
                    Box::new(PushdownReader::new(shared, table, may_hash))
                }
                Place::Streaming => Box::new(StreamingReader::new(shared, table)),
            }
        };
        let readers = Readers(self.placed_parts().map(reader).collect());
        let cx = &shared.comparison.cx;
        self.reader = match cx.resolver.cluster() {
            Some(_) if !cx.is_dry_run() => {
                let parts = self.placed_parts().map(|(table, place)| (table.clone(), place));
                let may_take_snapshots = self.executors_may_take_snapshots();
                Box::new(ClusterReader::new(shared, parts.collect(), readers, may_take_snapshots))
            }
            _ => {
                let tables: Vec<_> = self.placed_parts().map(|(table, _)| table).collect();
                match TextPairReader::new(shared, &tables) {
                    Some(pair) => Box::new(pair),
                    None => Box::new(readers),
                }
            }
        };
    }
}

impl Snapshot for OpenSides {
    fn reader(&self) -> &dyn Reader {
        &*self.reader
    }

    fn raw_reader(&self) -> Box<dyn Reader + '_> {
        let reader = |(table, place): (&PinnedPart, Place)| -> Box<dyn Reader> {
            Box::new(StreamingReader::for_audit(&self.shared, table, place))
        };
        Box::new(Readers(self.placed_parts().map(reader).collect()))
    }

    fn is_steady(&self, role: Role) -> bool {
        self.sides[role].is_steady()
    }

    fn renew(&mut self, wait: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.release().await;
            tokio::time::sleep(wait).await;
            self.pin_unless_held().await
        })
    }

    fn has_moved(&self) -> bool {
        self.has_given_up_a_snapshot() || self.shared.cluster.has_taken_snapshots()
    }

    fn realign(&self) -> BoxFuture<'_, ()> {
        let moved = if self.has_given_up_a_snapshot() { self.leases() } else { Vec::new() };
        let letting_go: Vec<_> = moved.into_iter().map(|lease| lease.let_go()).collect();
        Box::pin(async move {
            join_all(letting_go).await;
        })
    }

    fn let_go(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(self.release())
    }

    fn replication(&mut self) -> BoxFuture<'_, Result<Replication>> {
        Box::pin(async move {
            self.release().await;
            Replication::find(&self.shared.comparison.sides).await
        })
    }

    fn in_error(&self, role: Role, error: Error) -> Error {
        self.sides[role].side.in_error(error)
    }
}
