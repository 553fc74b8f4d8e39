//! What one check compares, and what it turned out to cover.

use std::sync::Arc;

use concord_canon::{PerSide, SOURCE};
use concord_error::Result;
use concord_federation::Disclosure;
use concord_report::Difference;
use parking_lot::Mutex;

use super::{Fields, Mask};
use crate::context::Context;
use crate::note::Note;
use crate::options::{Options, SOURCE_FILTER};
use crate::side::{Part, PinnedSide, Side};

/// Two sides, and the fields of them that a check compares.
pub struct Comparison {
    pub cx: Arc<Context>,
    pub options: Options,
    pub sides: PerSide<Arc<Side>>,
    pub fields: Arc<Fields>,
    /// One for each column of each side, compared or not.
    pub masks: PerSide<Vec<Mask>>,
    pub has_window: bool,
    /// See [`super::Bound::shares_accept_list`].
    pub shares_accept_list: bool,
    /// The differences that `accept` has excused so far, if the statement keeps them.
    pub excused: Arc<Mutex<Vec<Difference>>>,
    /// Source columns that should have been compared, but have no partner.
    pub(super) lost_columns: Vec<String>,
    pub(super) notes: Vec<Note>,
}

/// What a check has read, and what it had to leave out. No verdict can be made without one, so no
/// function can forget a lost column or a note.
#[derive(Debug, Clone)]
pub struct Coverage {
    /// `None` for a check that counts no rows.
    pub rows: Option<PerSide<u64>>,
    pub snapshots: Vec<String>,
    lost_columns: Vec<String>,
    notes: Vec<Note>,
}

impl Comparison {
    /// The parts of both sides.
    pub fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        self.sides.iter().flat_map(|side| &side.parts)
    }

    /// The source with all the rows that `source_filter` selects, whatever `filter` says.
    pub async fn source_without_filter(&self) -> Result<Side> {
        let mut side = Side::clone(&self.sides[SOURCE]);
        side.parts.iter_mut().for_each(Part::remove_filters);
        let filters = self.options.written(SOURCE_FILTER.name);
        super::add_filters(&self.cx, &mut side, filters, &self.options).await?;
        Ok(side)
    }

    pub async fn pin(&self) -> Result<PerSide<PinnedSide>> {
        PinnedSide::pin_both(&self.cx, &self.sides, PinnedSide::holding(&self.cx, &self.sides))
            .await
    }

    /// Refuses `what` if it needs more than either side's `egress` lets out.
    pub fn allow(&self, discloses: Disclosure, what: &str) -> Result<()> {
        self.sides.iter().try_for_each(|side| side.allow(discloses, what))
    }

    pub fn may_disclose(&self, discloses: Disclosure) -> bool {
        self.sides.iter().all(|side| side.may_disclose(discloses))
    }

    pub fn is_of_one_table(&self) -> bool {
        self.notes.contains(&Note::OneTable)
    }

    pub fn lost_columns(&self) -> &[String] {
        &self.lost_columns
    }

    /// Its coverage once it has been read. `notes` are on the reading.
    pub fn coverage(
        &self,
        rows: Option<PerSide<u64>>,
        snapshots: Vec<String>,
        notes: Vec<Note>,
    ) -> Coverage {
        let notes = [self.notes.clone(), notes].concat();
        Coverage { rows, snapshots, lost_columns: self.lost_columns.clone(), notes }
    }
}

impl Coverage {
    /// For a check that reads no row: it uses the catalog, or the counts of another check.
    pub fn without_reading(rows: Option<PerSide<u64>>) -> Self {
        Self { rows, snapshots: Vec::new(), lost_columns: Vec::new(), notes: Vec::new() }
    }

    pub fn lost_columns(&self) -> &[String] {
        &self.lost_columns
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}
