//! The content algorithm: which rows are missing, extra or changed. It knows the two sides only as
//! a [`Snapshot`], and takes one range of keys at a time.
//!
//! 1. **Scan** both sides for the count of rows and the sum of their digests in each bucket.
//! 2. **Drill** into the buckets that differ, and match the digests of their rows key by key.
//! 3. **Look again** at the keys that differ, if there is a window or `recheck`.
//! 4. **Triage** those keys: count the ones that their digests settle, and list the others. Where only
//!    a spelling or a tolerance is in doubt, read just those columns first.
//! 5. **Confirm** the listed ones on their values.
//!
//! Invariants: rows with equal digests are equal, so step 1 may stop. Only `concord_canon` says
//! that two values differ, unless every side is known to render them just as it does. Memory is
//! bounded: lists have limits, and sorts spill.

mod accept;
mod audit;
mod booking;
mod buckets;
mod compare;
mod confirm;
mod difference;
mod doubts;
mod drill;
mod fetched;
mod follow;
mod kept;
mod key_history;
mod ranges;
mod recheck;
mod scan;
mod second_look;
#[cfg(test)]
mod tests;
mod triage;
mod values;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use concord_canon::{PerSide, Value};
use concord_error::{Error, error};
use concord_federation::{RunContext, TableProgress};
use concord_memory::MemoryBudget;
use concord_report::RowAccount;
use datafusion::common::HashSet;

pub use self::accept::AcceptList;
use self::audit::Audit;
pub use self::buckets::{BucketChoice, Sizing};
pub use self::difference::{Described, DifferenceKind, RowDifference};
use self::drill::KeyRows;
pub use self::fetched::Fetched;
use self::kept::KeptDifferences;
use crate::bind::Fields;
use crate::note::Note;
use crate::read::{BucketId, Scheme};
use crate::sort::records::{RowSorter, SortedRows};

/// Past this many differing keys there is no second look: the copy is not merely behind.
const MAX_SECOND_LOOKS: usize = 250_000;

/// What to compare, and how. It is the same for every range.
pub struct Plan {
    pub fields: Arc<Fields>,
    pub scheme: Arc<Scheme>,
    pub want: Want,
    /// Keys are to be read for [`Diff::first_rows`], even if `want` asks for none.
    pub needs_first_rows: bool,
    /// `false` under `egress = 'hashes'`. A row that digests cannot settle then stays unsettled.
    pub may_read_values: bool,
    pub has_window: bool,
    pub recheck: Option<Duration>,
    pub audit_rows: Option<u64>,
    pub memory: MemoryBudget,
    /// For its progress.
    pub run: Arc<RunContext>,
    pub progress: Arc<TableProgress>,
}

/// What the caller wants beyond the counts, which are always complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Want {
    /// The keys of at least this many differing rows.
    Keys(usize),
    /// The values of at least this many differing rows.
    Rows(usize),
}

/// The differences of the ranges that have been compared. The accounts are complete once
/// [`Diff::next`] has given `None`.
pub struct Diff {
    pub plan: Arc<Plan>,
    pub accounts: BTreeMap<BucketId, RowAccount>,
    pub notes: Vec<Note>,
    /// It starts with the samples: differences that have been counted, and of which only the keys
    /// were read. The caller may add those that `next` gives.
    pub kept: KeptDifferences,
    /// Some differences are counted, but are neither among the samples nor given by `next`.
    pub has_unlisted: bool,
    /// The keys of each side's first [`Self::FIRST_ROWS`] differing rows that were read, and one
    /// more, as [`crate::sort::records::ValueRow::short_values`] gives them.
    pub first_rows: PerSide<Vec<Vec<Option<Value<'static>>>>>,
    /// Excuses differences as `next` comes to them.
    pub accept_list: Option<AcceptList>,
    /// The rows whose values have been read.
    pub fetched: Fetched,
    /// How many keys differed by their digests in the average bucket of the last scan.
    differences_per_bucket: f64,
    /// For each range, the rows that have been read by their values and not yet compared.
    to_confirm: VecDeque<PerSide<SortedRows>>,
    /// Those of all the ranges so far, once there are several.
    merged: Option<PerSide<RowSorter>>,
    /// Differences that were confirmed and booked ahead of the others.
    examples: VecDeque<RowDifference>,
    /// The buckets of this range whose digests differ.
    unequal: HashSet<BucketId>,
    /// How many of the differences that the caller wants have been listed.
    listed: usize,
    /// The differences that digests have proved, whether or not they are booked yet.
    settled: RowAccount,
    /// This is one of several ranges, which are to share one wait for `recheck`.
    defers_recheck: bool,
    /// The differing keys that are kept for that wait.
    late_keys: Vec<KeyRows>,
    /// The only keys to confirm, where the second look has brought others from outside the window.
    keys_in_window: Option<PerSide<SortedRows>>,
    /// Differences that `recheck` has found in rows that never stood still.
    in_busy_rows: Vec<RowDifference>,
    /// They are held against the accounts when those are complete.
    audits: Vec<Audit>,
    /// The accepted rows of each side that have no partner.
    accepted_alone: PerSide<u64>,
    /// Keys were read again, outside the window or later. The accounts then hold other rows than
    /// the scan did, so they need not balance nor match an audit's counts.
    has_looked_again: bool,
}

impl Diff {
    pub const FIRST_ROWS: usize = 100;

    pub fn new(plan: Plan) -> Self {
        Self::with_plan(Arc::new(plan))
    }

    fn with_plan(plan: Arc<Plan>) -> Self {
        Self {
            kept: KeptDifferences::new(&plan.run, &plan.memory),
            plan,
            accounts: BTreeMap::new(),
            notes: Vec::new(),
            has_unlisted: false,
            first_rows: PerSide::default(),
            accept_list: None,
            fetched: Fetched::default(),
            differences_per_bucket: 0.0,
            to_confirm: VecDeque::new(),
            merged: None,
            examples: VecDeque::new(),
            unequal: HashSet::new(),
            listed: 0,
            settled: RowAccount::default(),
            defers_recheck: false,
            late_keys: Vec::new(),
            keys_in_window: None,
            in_busy_rows: Vec::new(),
            audits: Vec::new(),
            accepted_alone: [0; 2],
            has_looked_again: false,
        }
    }

    /// The accounts of one group, by bucket.
    pub fn buckets_of(&self, group: u32) -> impl Iterator<Item = (i32, &RowAccount)> {
        let range = BucketId { group, bucket: i32::MIN }..=BucketId { group, bucket: i32::MAX };
        self.accounts.range(range).map(|(at, account)| (at.bucket, account))
    }

    pub fn total(&self) -> RowAccount {
        let mut total = RowAccount::default();
        self.accounts.values().for_each(|account| total += *account);
        total
    }
}

fn unsteady() -> Error {
    error!(DataChanged, "the rows were not the same from one pass to the next")
        .with_detail("A file or a table with no snapshot was written to, or a view or filter does not always give the same rows.")
        .with_hint("Run the check again.")
}
