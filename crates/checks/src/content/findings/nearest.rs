//! Pairs each missing row with the extra row that is most like it, where no key does.
//!
//! The pairs are a guess. They word the findings, and change no count.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_memory::MemoryBudget;

use crate::bind::Fields;
use crate::content::probe::{hash_all, hash_value};
use crate::diff::RowDifference;
use crate::sort::records::ValueRow;

/// Rows are paired in lots of this size, or of this share of the memory limit.
const MAX_BYTES: usize = 32 << 20;
const LOTS_IN_THE_LIMIT: usize = 32;
/// A missing row is tried with so many of the extra rows that share each of its rarest values.
const RAREST_VALUES: usize = 3;
const MAX_ROWS_FOR_A_VALUE: usize = 32;
/// A likeness means nothing if this many other extra rows would have it by chance.
const MAX_MATCHES_BY_CHANCE: f64 = 0.1;

/// The missing and the extra rows that wait for a partner.
pub struct NearestRows {
    rows: PerSide<Vec<ValueRow>>,
    bytes: usize,
    max_bytes: usize,
}

/// Rows as the hashes of their values, and the pairs so far.
struct Pairing {
    rows: PerSide<Vec<Vec<u64>>>,
    is_paired: PerSide<Vec<bool>>,
    pairs: Vec<PerSide<usize>>,
}

impl NearestRows {
    pub fn new(memory: &MemoryBudget) -> Self {
        let share = memory.limit_bytes().map_or(MAX_BYTES, |limit| limit / LOTS_IN_THE_LIMIT);
        Self { rows: PerSide::default(), bytes: 0, max_bytes: share.min(MAX_BYTES) }
    }

    /// Takes a missing or an extra row.
    pub fn add(&mut self, difference: RowDifference) {
        self.bytes += difference.bytes();
        self.rows.iter_mut().zip(difference.rows).for_each(|(rows, row)| rows.extend(row));
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= self.max_bytes
    }

    /// Gives up all its rows: as changed rows where they pair, and the others as they came.
    /// `one_row_each` says that both tables have just one row, as totals do. Those pair however unlike.
    pub fn pair_up(&mut self, fields: &Fields, one_row_each: bool) -> Vec<RowDifference> {
        self.bytes = 0;
        let rows = std::mem::take(&mut self.rows);
        let hashes = |role: Role| {
            let of_row = |row: &ValueRow| {
                let values = fields.iter().zip(&row.values);
                values
                    .map(|(field, value)| hash_value(&field.rule.readings[role], value.clone()))
                    .collect()
            };
            rows[role].iter().map(of_row).collect()
        };
        let pairs = match rows.iter().any(Vec::is_empty) {
            true => Vec::new(),
            false if one_row_each => vec![[0, 0]],
            false => nearest_pairs(Role::BOTH.map(hashes), fields.len()),
        };
        let mut rows = rows.map(|rows| rows.into_iter().map(Some).collect::<Vec<_>>());
        let mut differences = Vec::new();
        for pair in pairs {
            let both = Role::BOTH.map(|role| rows[role][pair[role]].take());
            match RowDifference::compare(fields, both).1 {
                RowDifference { rows: [source, target], changed } if changed.is_empty() => {
                    rows[SOURCE][pair[SOURCE]] = source;
                    rows[TARGET][pair[TARGET]] = target;
                }
                difference => differences.push(difference),
            }
        }
        let alone = |rows| RowDifference { rows, changed: Vec::new() };
        let [missing, extra] = rows.map(|rows| rows.into_iter().filter(Option::is_some));
        differences.extend(missing.map(|row| alone([row, None])));
        differences.extend(extra.map(|row| alone([None, row])));
        differences
    }
}

/// The positions of the rows that pair, in the order of the missing rows. Two rows must agree in at
/// least half of their `fields`.
fn nearest_pairs(rows: PerSide<Vec<Vec<u64>>>, fields: usize) -> Vec<PerSide<usize>> {
    let is_paired = rows.each_ref().map(|rows| vec![false; rows.len()]);
    let mut pairing = Pairing { rows, is_paired, pairs: Vec::new() };
    if fields > 2 {
        pairing.pair_those_one_field_apart(fields);
    }
    pairing.pair_by_rare_values(fields);
    pairing.pairs.sort_unstable();
    pairing.pairs
}

impl Pairing {
    fn unpaired(&self, role: Role) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.rows[role].len()).filter(move |row| !self.is_paired[role][*row])
    }

    fn pair_if_free(&mut self, pair: PerSide<usize>) {
        if Role::BOTH.iter().all(|role| !self.is_paired[*role][pair[*role]]) {
            Role::BOTH.iter().for_each(|role| self.is_paired[*role][pair[*role]] = true);
            self.pairs.push(pair);
        }
    }

    /// Leaves out each field in turn, first the one without which most kinds of row pair.
    fn pair_those_one_field_apart(&mut self, fields: usize) {
        // The hash of a row is a sum, so that one field can be taken out of it.
        let term = |field: usize, hash: u64| hash_all([field as u64, hash]);
        let sum = |row: &Vec<u64>| {
            row.iter()
                .enumerate()
                .fold(0, |sum: u64, (field, hash)| sum.wrapping_add(term(field, *hash)))
        };
        let sums = self.rows.each_ref().map(|rows| rows.iter().map(sum).collect::<Vec<_>>());
        let without = |rows: &PerSide<Vec<Vec<u64>>>, field: usize| {
            Role::BOTH.map(|role| {
                let rest =
                    |(row, sum): (&Vec<u64>, &u64)| sum.wrapping_sub(term(field, row[field]));
                rows[role].iter().zip(&sums[role]).map(rest).collect::<Vec<_>>()
            })
        };
        let shared_rests = |field: usize| {
            let [missing, extra] = without(&self.rows, field).map(HashSet::<u64>::from_iter);
            (Reverse(missing.intersection(&extra).count()), field)
        };
        let mut order: Vec<_> = (0..fields).map(shared_rests).collect();
        order.retain(|(Reverse(shared), _)| *shared > 0);
        order.sort_unstable();
        for (_, field) in order {
            let rests = without(&self.rows, field);
            let mut extra = HashMap::<u64, Vec<usize>>::new();
            for row in self.unpaired(TARGET).rev() {
                extra.entry(rests[TARGET][row]).or_default().push(row);
            }
            let partner = |row: usize| Some([row, extra.get_mut(&rests[SOURCE][row])?.pop()?]);
            let pairs: Vec<_> = self.unpaired(SOURCE).filter_map(partner).collect();
            pairs.into_iter().for_each(|pair| self.pair_if_free(pair));
        }
    }

    /// Pairs rows that share values which few others have, those that share the most first.
    fn pair_by_rare_values(&mut self, fields: usize) {
        let mut by_value = HashMap::<(usize, u64), Vec<usize>>::new();
        for row in self.unpaired(TARGET) {
            for value in self.rows[TARGET][row].iter().copied().enumerate() {
                by_value.entry(value).or_default().push(row);
            }
        }
        let other_extras = self.unpaired(TARGET).count().saturating_sub(1).max(1) as f64;
        let mut candidates = Vec::new();
        for missing in self.unpaired(SOURCE) {
            let values = &self.rows[SOURCE][missing];
            let sharing = |field: usize| Some((field, by_value.get(&(field, values[field]))?));
            let mut shared: Vec<_> = (0..fields).filter_map(sharing).collect();
            shared.sort_by_key(|(_, rows)| rows.len());
            let rarest = shared.iter().take(RAREST_VALUES);
            for &extra in rarest.flat_map(|(_, rows)| rows.iter().take(MAX_ROWS_FOR_A_VALUE)) {
                let other_values = &self.rows[TARGET][extra];
                let equal =
                    shared.iter().filter(|(field, _)| values[*field] == other_values[*field]);
                let chance: f64 =
                    equal.clone().map(|(_, rows)| (rows.len() - 1) as f64 / other_extras).product();
                let equal_fields = equal.count();
                if 2 * equal_fields >= fields && chance * other_extras < MAX_MATCHES_BY_CHANCE {
                    candidates.push((Reverse(equal_fields), [missing, extra]));
                }
            }
        }
        candidates.sort_unstable();
        candidates.into_iter().for_each(|(_, pair)| self.pair_if_free(pair));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs<const N: usize>(missing: &[[u64; N]], extra: &[[u64; N]]) -> Vec<PerSide<usize>> {
        nearest_pairs([missing, extra].map(|rows| rows.iter().map(|row| row.to_vec()).collect()), N)
    }

    #[test]
    fn a_row_pairs_with_the_one_that_shares_most_values() {
        let missing = [[1, 10, 20, 30], [2, 11, 21, 31], [3, 12, 22, 32]];
        let extra = [[2, 11, 98, 99], [1, 10, 97, 96], [1, 10, 20, 95], [3, 94, 93, 92]];
        assert_eq!(pairs(&missing, &extra), [[0, 2], [1, 0]]);
    }

    #[test]
    fn values_that_many_rows_share_pair_none() {
        let rows =
            |from: u64| (from..from + 40).map(|n| [n, n + 1000, n % 2, n % 3]).collect::<Vec<_>>();
        assert!(pairs(&rows(0), &rows(100)).is_empty());
    }
}
