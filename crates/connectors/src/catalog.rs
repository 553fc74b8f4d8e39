//! What a source says about its tables.

use concord_canon::{ColumnType, Kind};
use concord_error::{Result, error};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableEntry {
    pub schema: String,
    pub name: String,
    pub is_view: bool,
}

#[derive(Debug, Clone)]
pub struct TableInfo {
    pub entry: TableEntry,
    pub columns: Vec<Column>,
    /// Only indexes over plain columns and all the rows.
    pub indexes: Vec<Index>,
    pub estimated_rows: Option<u64>,
    /// The first column of a large table's primary key, if the rows lie on disk in about its order.
    pub stored_in_order_of: Option<String>,
    /// A snapshot does not cover it, as with MyISAM or a foreign table.
    pub outside_snapshots: bool,
    /// Its rows are also another table's. A schema's description has it only if that one is elsewhere.
    pub is_partition: bool,
    /// It comes from a list of many tables, which may be stale and tells of no policy. The table is
    /// described by itself before it is read.
    pub is_summary: bool,
    /// Why the login may not see all of the data, such as row-level security.
    pub warnings: Vec<String>,
    /// The least number of further columns that it has, whose names the login may not see.
    pub hidden_columns: usize,
    /// The columns that the engine computes from others, and that cannot be written.
    pub generated: Vec<String>,
    /// What an `INSERT` needs before `VALUES` in order to set an identity column.
    pub identity_override: Option<&'static str>,
    /// A column in which a 0 would be taken for "the next number", and the statement that stops it.
    pub before_inserting_zero: Option<(String, &'static str)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
    /// `false` only where the engine enforces it: hashing then leaves out the test for NULL.
    pub nullable: bool,
    /// The source is known to show this login a mask in place of its values. No check compares it.
    pub masked: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub unique: bool,
    pub primary: bool,
}

impl TableInfo {
    pub fn new(entry: TableEntry) -> Self {
        Self {
            entry,
            columns: Vec::new(),
            indexes: Vec::new(),
            estimated_rows: None,
            stored_in_order_of: None,
            outside_snapshots: false,
            is_partition: false,
            is_summary: false,
            warnings: Vec::new(),
            hidden_columns: 0,
            generated: Vec::new(),
            identity_override: None,
            before_inserting_zero: None,
        }
    }

    /// Fails unless `now` has the names of its columns, in types that `is_alike` takes for theirs.
    pub(crate) fn require_columns(
        &self,
        now: &[(&str, Kind)],
        is_alike: fn(Kind, Kind) -> bool,
    ) -> Result<()> {
        let is_kept = |(own, (name, kind)): (&Column, &(&str, Kind))| {
            own.name == *name && is_alike(own.ty.kind, *kind)
        };
        if now.len() == self.columns.len() && self.columns.iter().zip(now).all(is_kept) {
            return Ok(());
        }
        Err(error!(
            DataChanged,
            "the columns of table \"{}\" changed during the check", self.entry.name
        )
        .with_hint("Run the check again."))
    }

    /// Takes the rows of a catalog query in order, one for each column of each index.
    pub fn add_index_column(&mut self, index: &str, column: &str, unique: bool, primary: bool) {
        match self.indexes.last_mut() {
            Some(last) if last.name == index => last.columns.push(column.into()),
            _ => {
                let columns = vec![column.into()];
                self.indexes.push(Index { name: index.into(), columns, unique, primary });
            }
        }
    }
}
