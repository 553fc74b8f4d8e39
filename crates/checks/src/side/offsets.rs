//! Reads a part that is text files by the offsets of its rows, and from what their first pass kept.

use std::ops::Range;
use std::sync::Arc;

use concord_canon::{ColumnType, Kind};
use concord_connectors::{Batches, Column};
use concord_federation::files::FileTable;

use super::part::{Origin, Part};
use super::pinned::PinnedPart;

impl PinnedPart {
    /// Its files, if their rows can be read by offset.
    pub fn seekable_files(&self) -> Option<&FileTable> {
        self.part.files().filter(|files| files.marks_position().is_some() && !self.cx.is_dry_run())
    }

    /// The same part read through `files`, and the position of a column of its rows' marks.
    pub fn with_marks(&self, files: FileTable) -> Option<(Self, usize)> {
        let origin = Origin::Stored(files.marks_position()?);
        let ty = ColumnType::new(Kind::Binary { length: None }, "mark");
        let mut part = self.part_through(files);
        part.columns
            .push((Column { name: String::new(), ty, nullable: false, masked: false }, origin));
        let marks = part.columns.len() - 1;
        Some((Self { part: Arc::new(part), ..self.clone() }, marks))
    }

    /// The same part, but that rows at other offsets than these may be left out.
    pub fn picking(&self, offsets: Vec<Range<u64>>) -> Option<Self> {
        let part = self.part_through(self.seekable_files()?.picking(offsets));
        Some(Self { part: Arc::new(part), ..self.clone() })
    }

    fn part_through(&self, files: FileTable) -> Part {
        let mut part = Part::clone(&self.part);
        part.reread(files);
        part
    }

    /// Its files and their position of a column, if every row of theirs is in the check.
    fn whole_column(&self, column: usize) -> Option<(&FileTable, usize)> {
        let is_whole = self.part.local()?.is_unfiltered() && self.part.window.is_none();
        self.seekable_files().filter(|_| is_whole).zip(self.part.stored(column))
    }

    /// The number of rows and the ends of a column of integers, if those are known without reading.
    pub fn logged_extent(&self, column: usize) -> Option<(u64, [i64; 2])> {
        let (files, column) = self.whole_column(column)?;
        files.rows().zip(files.logged_extent(column))
    }

    /// Whether such a column is known to have no integer twice.
    pub fn is_logged_as_unique(&self, column: usize) -> bool {
        self.whole_column(column).is_some_and(|(files, column)| files.is_logged_as_rising(column))
    }

    /// Such a column, if it can be had without reading.
    pub fn logged_keys(&self, column: usize) -> Option<Batches<'static>> {
        let (files, column) = self.whole_column(column)?;
        Some(self.watched(files.logged_keys(column)?))
    }

    /// The same for [`FileTable::logged_runs`].
    pub fn logged_runs(&self, column: usize, may_join_rows: bool) -> Option<Batches<'static>> {
        let (files, column) = self.whole_column(column)?;
        Some(self.watched(files.logged_runs(column, may_join_rows)?))
    }
}
