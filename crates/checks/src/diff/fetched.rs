//! Counts the rows whose values a check reads, and says so when many have left a database.

use std::collections::BTreeMap;

use concord_canon::{PerSide, Role};

use crate::note::{Fetch, Note};

/// A side gets a note when the values of more than this share of its rows have left it.
const MAX_QUIET_PERCENT: u64 = 10;
/// A smaller side gets none: a few differences are a tenth of it.
const MIN_ROWS_TO_NOTE: u64 = 100;

/// The rows of each side that were read by their values, for each purpose.
#[derive(Debug, Default)]
pub struct Fetched(BTreeMap<Fetch, PerSide<u64>>);

impl Fetched {
    pub(super) fn add(&mut self, purpose: Fetch, rows: PerSide<u64>) {
        for (count, more) in self.0.entry(purpose).or_default().iter_mut().zip(rows) {
            *count += more;
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(purpose, rows)| self.add(purpose, rows));
    }

    /// The notes on the sides that are on a server. Each side has this many `rows`, and one that
    /// `is_streamed` has sent them to be hashed here.
    pub fn notes(
        &self,
        rows: PerSide<u64>,
        is_on_a_server: PerSide<bool>,
        is_streamed: PerSide<bool>,
    ) -> Vec<Note> {
        let mut notes = Vec::new();
        for role in Role::BOTH {
            if !is_on_a_server[role] || rows[role] < MIN_ROWS_TO_NOTE {
                continue;
            }
            let purposes = match is_streamed[role] {
                true => vec![(Fetch::Hashing, 100)],
                false => self.percentages(role, rows[role]),
            };
            match notes.last_mut() {
                _ if purposes.is_empty() => {}
                Some(Note::ValuesLeft { sides, purposes: same }) if *same == purposes => {
                    sides.push(role);
                }
                _ => notes.push(Note::ValuesLeft { sides: vec![role], purposes }),
            }
        }
        notes
    }

    /// Each purpose with its share of a side's `rows`. There are none if all together took few.
    fn percentages(&self, role: Role, rows: u64) -> Vec<(Fetch, u64)> {
        let fetched: u64 = self.0.values().map(|fetched| fetched[role]).sum();
        if fetched.saturating_mul(100) <= rows.saturating_mul(MAX_QUIET_PERCENT) {
            return Vec::new();
        }
        let percent =
            |fetched: u64| (100.0 * fetched.min(rows) as f64 / rows as f64).round() as u64;
        let all = self.0.iter().map(|(purpose, fetched)| (purpose.clone(), percent(fetched[role])));
        all.filter(|(_, percent)| *percent > 0).collect()
    }
}
