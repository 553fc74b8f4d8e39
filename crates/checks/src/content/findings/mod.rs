//! Sums up many differences as a few findings, such as "address is cut at 24 characters in 24 rows".
//!
//! | Module | Job |
//! |---|---|
//! | `changes`, `lone_rows` | The patterns among changed cells, and among missing and extra rows |
//! | `nearest` | Without a key, pairs each missing row with the extra row that is most like it |
//! | `segment` | Finds the columns that set a pattern's rows apart from their table |
//! | `habits` | Notices the rows that a loader keeps on purpose, and the filter that leaves them out |

mod changes;
mod habits;
mod lone_rows;
mod nearest;
mod segment;

use std::sync::Arc;

use concord_canon::{PerSide, Role, SOURCE};
use concord_error::{Error, ErrorKind, Result};
use concord_report::{Finding, RowAccount};

use self::changes::Changes;
use self::habits::Habits;
use self::lone_rows::LoneRows;
use self::nearest::NearestRows;
pub use self::segment::segment_fields;
use self::segment::{Pattern, RowKeeper};
use super::Content;
use super::inferred_key::is_named_like_a_key;
use crate::bind::Comparison;
use crate::diff::{Described, DifferenceKind, RowDifference};
use crate::note::Note;
use crate::read::{Extent, Sample};

/// A side of more rows is not scanned again for a finding, since that would take one long snapshot.
const MAX_SCANNED_ROWS: u64 = 100_000_000;

pub struct Findings {
    comparison: Arc<Comparison>,
    changes: Changes,
    lone_rows: LoneRows,
    /// The missing and extra rows that wait to be paired, if the key cannot be trusted to.
    nearest: Option<NearestRows>,
    habits: Habits,
    keeper: RowKeeper,
}

/// What the check found as a whole, which its findings are set against.
struct Outcome {
    comparison: Arc<Comparison>,
    total: RowAccount,
    /// Every difference has been taken in, and not only the first.
    is_complete: bool,
    /// Where each side's keys lie, if that is known.
    extents: PerSide<Extent>,
    /// A random sample of each side that was read here.
    samples: PerSide<Option<Sample>>,
}

impl Findings {
    pub fn new(content: &Content) -> Self {
        let comparison = &content.comparison;
        let fields = &comparison.fields;
        // A key that is unique by chance may be among the columns that have changed.
        let is_key_in_doubt = content.has_inferred_key
            && !fields.key.iter().all(|at| is_named_like_a_key(&fields[*at].name));
        let pairs_nearest = !fields.has_key || is_key_in_doubt;
        Self {
            changes: Changes::default(),
            lone_rows: LoneRows::default(),
            nearest: pairs_nearest.then(|| NearestRows::new(comparison.cx.memory())),
            habits: Habits::new(comparison),
            keeper: RowKeeper::new(fields, comparison.cx.memory()),
            comparison: Arc::clone(comparison),
        }
    }

    /// Takes in a difference, and gives it back as it may be shown.
    pub fn add(&mut self, difference: &RowDifference) -> Described {
        let described = difference.describe(&self.comparison.fields);
        self.habits.add(&self.comparison.fields, difference);
        match &mut self.nearest {
            Some(nearest) if described.kind != DifferenceKind::Changed => {
                nearest.add(difference.clone());
                if nearest.is_full() {
                    self.pair_nearest_rows(false);
                }
            }
            _ => self.count(difference, &described, false),
        }
        described
    }

    fn count(&mut self, difference: &RowDifference, described: &Described, by_nearest_row: bool) {
        let fields = &self.comparison.fields;
        let Some((role, row)) = difference.row() else { return };
        let mut candidate = self.keeper.candidate(role, row);
        match described.kind {
            DifferenceKind::Changed => {
                self.changes.add(fields, difference, described, by_nearest_row, &mut candidate);
            }
            _ => self.lone_rows.add(fields, role, row, described, &mut candidate),
        }
    }

    fn pair_nearest_rows(&mut self, one_row_each: bool) {
        let fields = Arc::clone(&self.comparison.fields);
        let differences =
            self.nearest.as_mut().map(|nearest| nearest.pair_up(&fields, one_row_each));
        for difference in differences.unwrap_or_default() {
            self.count(&difference, &difference.describe(&fields), true);
        }
    }

    /// The findings, the largest first. It may ask a side for a few counts and rows.
    pub async fn finish(mut self, content: &mut Content) -> Result<Vec<Finding>> {
        let outcome = Outcome::new(content);
        self.pair_nearest_rows(outcome.total.rows == [1, 1]);
        let mut patterns = self.lone_rows.finish(&outcome);
        patterns.extend(self.changes.finish(&outcome));
        let asked = async {
            for role in Role::BOTH {
                self.habits.explain(&outcome, role, &mut patterns).await?;
                segment::locate(&outcome, role, &mut patterns).await?;
            }
            Ok::<_, Error>(())
        };
        match asked.await {
            Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
            Err(error) => content.diff.notes.push(Note::FindingsIncomplete(error.message)),
            Ok(()) => {}
        }
        let mut findings: Vec<_> =
            patterns.into_iter().map(|Pattern { finding, .. }| finding).collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.row_count));
        Ok(findings)
    }
}

impl Outcome {
    fn new(content: &Content) -> Self {
        let total = content.diff.total();
        let samples = content.sides.shared.samples.get();
        Self {
            comparison: Arc::clone(&content.comparison),
            is_complete: !content.diff.has_unlisted,
            extents: content.extents,
            samples: Role::BOTH.map(|role| samples?[role].of_all(total.rows[role])),
            total,
        }
    }

    /// The rows that have a partner under the key.
    fn paired_rows(&self) -> u64 {
        self.total.rows[SOURCE].saturating_sub(self.total.missing)
    }
}
