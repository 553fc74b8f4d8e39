//! Differences that are known and signed off. Each row of the list excuses one difference.

use std::collections::HashMap;

use concord_canon::{Kind, Value};
use concord_report::Difference;

use super::RowDifference;
use crate::bind::Fields;

/// A cell for each of [`AcceptList::COLUMNS`].
type Entry = [Option<String>; 5];

pub struct AcceptList {
    /// Each with the number of differences that it may still excuse.
    entries: HashMap<Entry, u64>,
    /// The list is a text file, in which `''` cannot be told from NULL.
    empty_is_null: bool,
    /// Without masks: `***` in the list would excuse any value.
    fields: Fields,
}

impl AcceptList {
    pub const COLUMNS: [&str; 5] =
        ["kind", "row_key", "column_name", "source_value", "target_value"];

    pub fn new(fields: &Fields, empty_is_null: bool) -> Self {
        Self { entries: HashMap::new(), empty_is_null, fields: fields.unmasked() }
    }

    pub fn add(&mut self, entry: Entry) {
        *self.entries.entry(self.normalized(entry)).or_default() += 1;
    }

    fn normalized(&self, [kind, row_key, column, source, target]: Entry) -> Entry {
        let canonical =
            |key: String| Some(Value::parse(key.into(), Kind::Json).text()?.into_owned());
        [kind, row_key.and_then(canonical), column, source, target]
            .map(|text| text.filter(|text| !(self.empty_is_null && text.is_empty())))
    }

    /// Takes the cells that are listed out of a difference. `true` if that is all of it.
    pub(super) fn excuse(&mut self, difference: &mut RowDifference) -> bool {
        let entries = difference.describe(&self.fields).entries(&self.fields);
        let is_open: Vec<_> = entries.into_iter().map(|entry| !self.take(entry)).collect();
        let mut each = is_open.iter();
        difference.changed.retain(|_| each.next() == Some(&true));
        !is_open.contains(&true)
    }

    /// Uses up the entry for a difference, if there is one.
    fn take(&mut self, difference: Difference) -> bool {
        let Difference { kind, row_key, column_name, source_value, target_value, .. } = difference;
        let entry = self.normalized([kind, row_key, column_name, source_value, target_value]);
        let left = self.entries.get_mut(&entry).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    }

    pub(super) fn unused(&self) -> u64 {
        self.entries.values().sum()
    }
}
