//! Counts the keys whose digests settle how they differ, and lists the rest to be read by value.

use std::collections::BTreeMap;

use concord_canon::{PerSide, SOURCE, TARGET};
use concord_report::RowAccount;
use datafusion::common::HashMap;

use super::drill::KeyRows;
use super::{Diff, Plan, Want};
use crate::read::{BucketId, Buckets, KeyCoverage, ListedBy, Rows};

/// Past these, the differing buckets are read whole. Each statement for a list of hashed keys is
/// a scan, so fewer of those are worth it.
const MAX_SUSPECTS_IN_RANGES: usize = 250_000;
const MAX_SUSPECTS_HASHED: usize = 50_000;

pub struct Triage<'a> {
    plan: &'a Plan,
    /// How many more settled keys the caller wants the values of, and how many more the keys.
    rows_wanted: usize,
    keys_wanted: usize,
    /// How many of those it has, with the ones of earlier ranges.
    pub listed: usize,
    /// The differences that digests prove, whether they are counted or listed.
    pub settled: RowAccount,
    pub max_suspects: usize,
    has_too_many_suspects: bool,
    suspects_all: bool,
    /// By group: the unmatched rows of each side that might be equal in spite of their key ids.
    unpaired: BTreeMap<u32, PerSide<u64>>,
    result: Triaged,
}

pub struct Triaged {
    /// The differences that need no values.
    pub counted: HashMap<BucketId, RowAccount>,
    /// Keys that are not counted yet. Their values will tell.
    pub suspects: KeyList,
    /// Keys that are counted, and are to be read only to be named.
    pub samples: KeyList,
    /// Some counted keys are not among the samples.
    pub has_unlisted: bool,
}

pub struct KeyList {
    by: ListedBy,
    ids: Vec<(BucketId, i128)>,
    /// How many rows the ids stand for, on both sides together.
    pub rows: u64,
}

impl<'a> Triage<'a> {
    /// Earlier ranges have `listed` this many of the keys that the caller wants.
    pub fn new(plan: &'a Plan, listed: usize) -> Self {
        let (rows_wanted, keys_wanted) = match plan.want {
            _ if !plan.may_read_values => (0, 0),
            Want::Keys(keys) if plan.needs_first_rows => (0, keys.max(Diff::FIRST_ROWS)),
            Want::Keys(keys) => (0, keys),
            Want::Rows(rows) => (rows, 0),
        };
        let max_suspects = match plan.scheme.buckets {
            Buckets::Ranges(_) | Buckets::Intervals(_) => MAX_SUSPECTS_IN_RANGES,
            Buckets::Hashed(_) => MAX_SUSPECTS_HASHED,
        };
        let by = match plan.scheme.identifies_keys(&plan.fields) {
            true => ListedBy::KeyId,
            false => ListedBy::RowDigest,
        };
        let list = || KeyList { by, ids: Vec::new(), rows: 0 };
        Self {
            plan,
            rows_wanted: rows_wanted.saturating_sub(listed),
            keys_wanted: keys_wanted.saturating_sub(listed),
            listed,
            settled: RowAccount::default(),
            max_suspects,
            has_too_many_suspects: false,
            suspects_all: false,
            unpaired: BTreeMap::new(),
            result: Triaged {
                counted: HashMap::new(),
                suspects: list(),
                samples: list(),
                has_unlisted: false,
            },
        }
    }

    /// Keeps the list of suspects however long it grows.
    pub fn list_without_limit(&mut self) {
        self.max_suspects = usize::MAX;
    }

    /// Counts no key by its digests alone.
    pub fn suspect_all(&mut self) {
        self.suspects_all = true;
    }

    /// Whether the caller wants the values of more differing rows.
    pub fn wants_rows(&self) -> bool {
        self.rows_wanted > 0
    }

    /// Counts a pair of rows that differ by no more than a tolerance.
    pub fn tolerate(&mut self, bucket: BucketId) {
        self.result.counted.entry(bucket).or_default().tolerated += 1;
    }

    /// Takes a key whose rows differ by their digests.
    pub fn add(&mut self, key: &KeyRows) {
        if self.has_too_many_suspects {
            return;
        }
        let is_settled = !self.suspects_all && self.is_settled(key);
        if is_settled {
            let [in_source, in_target] = key.unmatched;
            let pairs = in_source.min(in_target);
            self.settled.changed += pairs;
            self.settled.missing += in_source - pairs;
            self.settled.extra += in_target - pairs;
        }
        if self.plan.may_read_values && (!is_settled || self.rows_wanted > 0) {
            self.rows_wanted = self.rows_wanted.saturating_sub(usize::from(is_settled));
            self.listed += usize::from(is_settled);
            let suspects = &mut self.result.suspects;
            self.has_too_many_suspects =
                !suspects.add(key) || suspects.ids.len() > self.max_suspects;
            return;
        }
        if self.keys_wanted > 0 && self.result.samples.add(key) {
            self.keys_wanted -= 1;
            self.listed += 1;
        } else {
            self.result.has_unlisted = true;
        }
        self.count(key, is_settled);
    }

    /// Whether no look at its values could show that some of its unmatched rows are equal.
    fn is_settled(&self, key: &KeyRows) -> bool {
        let scheme = &self.plan.scheme;
        let is_on_one_side = key.unmatched.contains(&0);
        let is_surely_changed = scheme.decisive.is_none()
            || (key.unmatched == [1; 2] && key.decisive[SOURCE] != key.decisive[TARGET]);
        match scheme.key_coverage {
            KeyCoverage::Whole => is_on_one_side || is_surely_changed,
            KeyCoverage::Partial => is_on_one_side,
            KeyCoverage::None => false,
        }
    }

    /// Rows of one key id pair up as far as they can, and the rest are missing or extra.
    fn count(&mut self, key: &KeyRows, is_settled: bool) {
        let coverage = self.plan.scheme.key_coverage;
        let [in_source, in_target] = key.unmatched;
        let pairs = in_source.min(in_target);
        let source = self.result.counted.entry(key.buckets[SOURCE]).or_default();
        match coverage {
            KeyCoverage::Whole if is_settled => source.changed += pairs,
            KeyCoverage::Whole => source.unsettled += pairs,
            // Their keys may differ too, which would make one missing and one extra.
            KeyCoverage::Partial | KeyCoverage::None => source.unsettled += 2 * pairs,
        }
        source.missing += in_source - pairs;
        self.result.counted.entry(key.buckets[TARGET]).or_default().extra += in_target - pairs;
        if coverage == KeyCoverage::None {
            let rows = self.unpaired.entry(key.buckets[SOURCE].group).or_default();
            rows[SOURCE] += in_source - pairs;
            rows[TARGET] += in_target - pairs;
        }
    }

    /// `None` when there are too many suspects to list.
    pub fn finish(mut self) -> Option<Triaged> {
        // With no usable key id, any missing row of a group may be equal to any extra one.
        let mut to_move: BTreeMap<_, _> =
            self.unpaired.iter().map(|(group, [a, b])| (*group, [*a.min(b); 2])).collect();
        let in_order: BTreeMap<_, _> = self
            .result
            .counted
            .iter_mut()
            .filter(|(at, _)| self.unpaired.contains_key(&at.group))
            .collect();
        for (at, account) in in_order {
            let left = to_move.entry(at.group).or_default();
            for (alone, left) in [&mut account.missing, &mut account.extra].into_iter().zip(left) {
                let moved = (*alone).min(*left);
                *alone -= moved;
                *left -= moved;
                account.unsettled += moved;
            }
        }
        (!self.has_too_many_suspects).then_some(self.result)
    }
}

impl KeyList {
    /// `false` when the key has too many rows to be listed.
    fn add(&mut self, key: &KeyRows) -> bool {
        let buckets =
            &key.buckets[..if key.buckets[SOURCE] == key.buckets[TARGET] { 1 } else { 2 }];
        if self.by == ListedBy::KeyId {
            self.ids.extend(buckets.iter().map(|bucket| (*bucket, key.key_id)));
            self.rows += key.totals[SOURCE].rows + key.totals[TARGET].rows;
            return true;
        }
        for (digest, rows) in key.digests.iter().flatten() {
            self.ids.extend(buckets.iter().map(|bucket| (*bucket, i128::from(*digest))));
            self.rows += rows;
        }
        key.digests.is_some()
    }

    pub fn into_rows(self) -> Rows {
        Rows::listed(self.by, self.ids.into_iter())
    }
}
