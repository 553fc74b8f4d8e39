//! Holds a file that stores a partition's column itself to the value in its folder's name.

use arrow::array::ArrayRef;
use concord_canon::{ColumnType, Kind, Policy, Rule, SideType, Value, Zone};
use concord_error::{Result, error};
use concord_udfs::Cells;

use super::columns::Slot;
use super::{FileTable, Part};
use crate::fold;
use crate::text::untyped;

/// A column that both a file and its folder give.
pub struct RepeatedPartition<'a> {
    name: &'a str,
    ty: &'a ColumnType,
    in_folder: Value<'a>,
    /// Any of these may find the two equal.
    rules: Vec<Rule>,
}

impl FileTable {
    pub(super) fn repeated_partition<'a>(
        &'a self,
        part: &'a Part,
        column: usize,
    ) -> Result<Option<RepeatedPartition<'a>>> {
        let (name, ty) = (&self.columns()[column].name, &self.columns()[column].ty);
        let mut folders = part.member.partitions.iter();
        let folder = folders.find(|(partition, _)| fold(partition) == fold(name));
        let (Slot::Stored(_), Some((_, value))) = (part.slots[column], folder) else {
            return Ok(None);
        };
        // The folder's `01` is a text file's `1`.
        let kinds = match ty.is_untyped() {
            true => vec![Kind::TEXT, Kind::NUMERIC, Kind::Timestamp { digits: None, zoned: false }],
            false => vec![Kind::TEXT],
        };
        let rule = |kind| {
            let folder_type = ColumnType { kind, ..untyped() };
            let sides = [ty, &folder_type].map(|ty| SideType { ty, zone: Zone::UTC });
            Rule::new(sides, &Policy::default())
        };
        let rules = kinds.into_iter().map(rule).collect::<Result<_>>()?;
        let in_folder = value.as_deref().map_or(Value::Null, |text| Value::Text(text.into()));
        Ok(Some(RepeatedPartition { name, ty, in_folder, rules }))
    }
}

impl RepeatedPartition<'_> {
    /// Refuses a batch of the column that has any other value than the folder's.
    pub fn verify(&self, array: &ArrayRef) -> Result<()> {
        let cells = Cells::new(array)?;
        let is_new = |row: &usize| *row == 0 || cells.cell(*row) != cells.cell(row - 1);
        let agrees = |row: usize| {
            let stored = cells.value(row, self.ty);
            self.rules.iter().any(|rule| rule.accepts(&stored, &self.in_folder))
        };
        if (0..array.len()).filter(is_new).all(agrees) {
            return Ok(());
        }
        Err(error!(
            Ambiguous,
            "its column \"{}\" conflicts with the partition of that name in its folder", self.name
        )
        .with_detail("The file has a value there that is not the folder's.")
        .with_hint("Rename the folders, or name the file itself, or give ignore_columns."))
    }
}
