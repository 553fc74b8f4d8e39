//! Differences that are known and signed off. Each row of the list excuses one difference.
//!
//! Long values are matched in the form in which a run keeps them, which has their digest. So a list
//! may have them whole, or as the CSV of a run gives them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use concord_canon::{Kind, PerSide, Value};
use concord_report::Difference;
use parking_lot::Mutex;
use serde::de::IgnoredAny;

use super::RowDifference;
use crate::bind::Fields;
use crate::note::Note;

/// A cell for each of [`AcceptList::COLUMNS`], and then `row_values`.
type Entry = [Option<String>; 6];

pub struct AcceptList {
    /// Each with the number of differences that it may still excuse.
    entries: HashMap<Entry, u64>,
    /// How many rows are for other tables, and the tables of the first.
    foreign: Option<(u64, String)>,
    /// The list is a text file, in which `''` cannot be told from NULL.
    empty_is_null: bool,
    /// Without masks: `***` in the list would excuse any value.
    fields: Fields,
    /// With them, for the differences that are kept.
    masked_fields: Fields,
    /// The differences that it has excused, if they are to be kept.
    pub excused: Option<Arc<Mutex<Vec<Difference>>>>,
}

impl AcceptList {
    pub const COLUMNS: [&str; 5] =
        ["kind", "row_key", "column_name", "source_value", "target_value"];

    pub fn new(fields: &Fields, empty_is_null: bool) -> Self {
        Self {
            entries: HashMap::new(),
            foreign: None,
            empty_is_null,
            fields: fields.unmasked(),
            masked_fields: fields.clone(),
            excused: None,
        }
    }

    pub fn add(&mut self, entry: Entry) {
        let [kind, row_key, column_name, source_value, target_value, row_values] = entry;
        let listed = Difference {
            kind,
            row_key,
            column_name,
            source_value,
            target_value,
            row_values,
            ..Difference::default()
        };
        *self.entries.entry(self.normalized(listed.shortened_as_listed())).or_default() += 1;
    }

    fn normalized(&self, difference: Difference) -> Entry {
        let Difference {
            kind, row_key, column_name, source_value, target_value, row_values, ..
        } = difference;
        let canonical = |json: String| {
            let json = Some(json).filter(|json| !json.is_empty())?;
            Some(Value::parse(json.into(), Kind::Json).text()?.into_owned())
        };
        let [row_key, row_values] = [row_key, row_values].map(|json| json.and_then(canonical));
        [kind, row_key, column_name, source_value, target_value, row_values]
            .map(|text| text.filter(|text| !(self.empty_is_null && text.is_empty())))
    }

    /// Takes the cells that are listed out of a difference. `true` if that is all of it.
    pub(super) fn excuse(&mut self, difference: &mut RowDifference) -> bool {
        let entries = difference.describe(&self.fields).entries(&self.fields);
        let is_open: Vec<_> = entries.into_iter().map(|entry| !self.take(entry)).collect();
        if let Some(excused) = self.excused.as_ref().filter(|_| is_open.contains(&false)) {
            let shown = difference.describe(&self.masked_fields).entries(&self.masked_fields);
            let taken = shown.into_iter().zip(&is_open).filter(|(_, is_open)| !**is_open);
            excused.lock().extend(taken.map(|(entry, _)| entry.shortened()));
        }
        let mut each = is_open.iter();
        difference.changed.retain(|_| each.next() == Some(&true));
        !is_open.contains(&true)
    }

    /// Uses up the entry for a difference: one with just these `row_values`, or else one with none.
    fn take(&mut self, difference: Difference) -> bool {
        let mut entry = self.normalized(difference.shortened());
        if self.entries.get(&entry).is_none_or(|left| *left == 0) {
            let [.., row_values] = &mut entry;
            *row_values = None;
        }
        let left = self.entries.get_mut(&entry).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    }

    /// The columns by which its rows name the rows of these tables, if it has any such rows.
    pub fn key_names(&self) -> Option<Vec<String>> {
        let names = |[_, row_key, ..]: &Entry| {
            let members: BTreeMap<String, IgnoredAny> =
                serde_json::from_str(row_key.as_ref()?).ok()?;
            (!members.is_empty()).then(|| members.into_keys().collect::<Vec<_>>())
        };
        self.entries.keys().filter_map(names).max_by_key(|names| (names.len(), names.clone()))
    }

    /// Counts a row that is for other tables, and so will not be used.
    pub fn add_foreign(&mut self, tables: PerSide<Option<String>>) {
        let example = || (0, tables.into_iter().flatten().collect::<Vec<_>>().join(" → "));
        self.foreign.get_or_insert_with(example).0 += 1;
    }

    /// The notes on the rows that have excused nothing.
    pub(super) fn into_notes(self) -> impl Iterator<Item = Note> {
        let rows = self.entries.values().sum();
        let foreign = self.foreign.map(|(rows, example)| Note::ForeignAccepts { rows, example });
        (rows > 0).then_some(Note::UnusedAccepts { rows }).into_iter().chain(foreign)
    }
}
