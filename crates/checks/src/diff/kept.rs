//! The differences that a check keeps for a report or for the history, bounded in number and bytes.

use std::collections::HashMap;
use std::sync::Arc;

use concord_federation::RunContext;
use concord_memory::MemoryBudget;
use concord_report::Difference;

/// The most that all the checks of a statement keep, or a quarter of the memory limit if that is less.
const MAX_BYTES: usize = 512 << 20;
/// Each check keeps this many, also when the other checks of its statement have used up the bytes.
const MIN_DIFFERENCES: usize = 3;

/// A list of at least this many makes room for the patterns that first show after it is full.
const MIN_LIST_WITH_SHARES: usize = 100;
/// Each pattern then has a claim to one in this many of its places.
const SHARES: usize = 20;

/// The kind, the column and the cause of a difference.
type Pattern = [Option<String>; 3];

/// The first differences of one check, with their long values shortened.
pub struct KeptDifferences {
    run: Arc<RunContext>,
    memory: MemoryBudget,
    pub differences: Vec<Difference>,
    /// A difference was left out.
    pub has_more: bool,
    /// How many of each pattern there are. It is filled in once the list is full.
    pattern_counts: HashMap<Pattern, usize>,
}

impl KeptDifferences {
    pub fn new(run: &Arc<RunContext>, memory: &MemoryBudget) -> Self {
        Self {
            run: Arc::clone(run),
            memory: memory.clone(),
            differences: Vec::new(),
            has_more: false,
            pattern_counts: HashMap::new(),
        }
    }

    /// Keeps the entries of one differing row, as far as there is room. `entries` is called only
    /// if there may be.
    pub fn add(&mut self, entries: impl FnOnce() -> Vec<Difference>) {
        if self.has_more {
            return;
        }
        for entry in entries().into_iter().map(Difference::shortened) {
            if !self.make_room(&entry) {
                self.has_more = true;
                return;
            }
            self.differences.push(entry);
        }
    }

    /// As [`Self::add`], but a full list still takes a row of a pattern that it has few of, so that
    /// one common fault does not hide a rare one. [`Self::trim`] must follow the last call.
    pub fn add_fairly(&mut self, entries: impl FnOnce() -> Vec<Difference>) {
        let limit = self.run.differences_to_keep;
        if limit < MIN_LIST_WITH_SHARES {
            return self.add(entries);
        }
        let mut entries = entries();
        if !self.has_more {
            let room = limit.saturating_sub(self.differences.len());
            let rest = entries.split_off(room.min(entries.len()));
            self.add(|| entries);
            if rest.is_empty() {
                return;
            }
            self.has_more = true;
            entries = rest;
        }
        if self.pattern_counts.is_empty() {
            for entry in &self.differences {
                *self.pattern_counts.entry(pattern(entry)).or_default() += 1;
            }
        }
        let is_wanted = entries.iter().any(|entry| self.count_like(entry) < limit / SHARES);
        if !is_wanted || self.differences.len() + entries.len() > limit + limit / 2 {
            return;
        }
        for entry in entries.into_iter().map(Difference::shortened) {
            if !self.reserve(&entry) {
                return;
            }
            *self.pattern_counts.entry(pattern(&entry)).or_default() += 1;
            self.differences.push(entry);
        }
    }

    /// Brings the list back to its limit, by dropping the last rows whose patterns have more than
    /// their share. Gives each entry's new position, if it stays.
    pub fn trim(&mut self) -> Vec<Option<usize>> {
        let limit = self.run.differences_to_keep;
        let all = std::mem::take(&mut self.differences);
        let mut stays = vec![true; all.len()];
        let mut excess = all.len().saturating_sub(limit);
        let mut end = all.len();
        let is_same_row = |a: &Difference, b: &Difference| {
            a.row_key == b.row_key && a.kind == b.kind && a.column_name != b.column_name
        };
        for row in all.chunk_by(is_same_row).rev() {
            let start = end - row.len();
            if excess > 0 && row.iter().all(|entry| self.count_like(entry) > limit / SHARES) {
                for entry in row {
                    self.pattern_counts.entry(pattern(entry)).and_modify(|count| *count -= 1);
                }
                stays[start..end].fill(false);
                excess = excess.saturating_sub(row.len());
            }
            end = start;
        }
        let keep = |(entry, stays): (Difference, bool)| {
            let position = self.differences.len();
            (stays && position < limit).then(|| {
                self.differences.push(entry);
                position
            })
        };
        all.into_iter().zip(stays).map(keep).collect()
    }

    fn count_like(&self, entry: &Difference) -> usize {
        self.pattern_counts.get(&pattern(entry)).copied().unwrap_or(0)
    }

    /// Adds those of a later range, whose bytes are counted already.
    pub fn append(&mut self, later: Self) {
        if !self.has_more {
            self.differences.extend(later.differences);
            self.has_more = later.has_more || self.differences.len() > self.run.differences_to_keep;
            self.differences.truncate(self.run.differences_to_keep);
        }
    }

    fn make_room(&self, entry: &Difference) -> bool {
        let count = self.differences.len();
        count < self.run.differences_to_keep && (self.reserve(entry) || count < MIN_DIFFERENCES)
    }

    /// Takes the memory for an entry, if there is any left.
    fn reserve(&self, entry: &Difference) -> bool {
        let max_bytes =
            self.memory.limit_bytes().map_or(MAX_BYTES, |limit| MAX_BYTES.min(limit / 4));
        let reserved = self.run.kept_memory.get_or_init(|| self.memory.reserve("kept differences"));
        let bytes = entry.bytes();
        reserved.bytes() + bytes <= max_bytes && reserved.grow(bytes).is_ok()
    }
}

fn pattern(entry: &Difference) -> Pattern {
    [entry.kind.clone(), entry.column_name.clone(), entry.cause.clone()]
}
