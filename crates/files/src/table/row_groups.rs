//! What the footers of a table of Parquet files tell: where its keys lie, and how it can be cut into
//! shares that other machines read.
//!
//! A share holds all that was found out from the other files, so whoever reads it opens only its own.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use concord_connectors::Batches;
use concord_error::Result;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::columns::Slot;
use super::share::find_file;
use super::{BATCHES_IN_FLIGHT, FileTable, Part, READ_AT_ONCE, in_batches};
use crate::format::Content;
use crate::parquet::{Parquet, Text, hull};
use crate::store::Object;
use crate::{Member, Sink, Subset};

/// Some columns of a run of row groups, in one file or in several.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ParquetShare(Vec<Piece>);

/// What a share has of one file.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Piece {
    /// The file's number among the table's, and what stands for it as it is now.
    file: usize,
    identity: String,
    groups: Range<usize>,
    columns: Vec<PieceColumn>,
    text: Text,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum PieceColumn {
    Stored(usize),
    /// The value of a partition, or NULL for a column that the file lacks.
    Constant(Option<String>),
}

impl FileTable {
    /// The least and the greatest value of a column of integers, if the footers of all files give them.
    pub fn declared_extent(&self, column: usize) -> Option<[i64; 2]> {
        let extent = |part: &Part| match part.slots.get(column)? {
            Slot::Stored(index) => part.parquet()?.extent(*index),
            _ => None,
        };
        let parts = self.files.parts.iter().filter(|part| part.rows(false) != Some(0));
        hull(parts.map(extent).collect::<Option<_>>()?)
    }

    /// At most `count` shares, which together have each row of that [`Self::scan`] once. `None`
    /// unless all its files are Parquet, and are not inside an archive.
    pub fn parquet_shares(
        &self,
        columns: &[usize],
        count: usize,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Option<Vec<ParquetShare>> {
        let parts = self.files.parts.iter().enumerate().filter(|(index, _)| is_wanted(*index));
        let files = parts.map(|(index, part)| Some((index, part, part.parquet()?)));
        let files: Vec<_> = files.collect::<Option<_>>()?;
        let all_rows: u128 = files.iter().map(|(_, _, file)| u128::from(file.rows)).sum();
        let mut shares = vec![ParquetShare::default(); count];
        let mut rows_before = 0;
        for (index, part, file) in files.into_iter().filter(|(_, _, file)| file.rows > 0) {
            let whole = self.piece(index, part, file, columns)?;
            // The row groups of a file are taken to be of one size.
            let share_of = |group: &usize| {
                let first_row = u128::from(file.rows) * *group as u128 / file.groups as u128;
                ((rows_before + first_row) * count as u128 / all_rows) as usize
            };
            for run in Vec::from_iter(0..file.groups).chunk_by(|a, b| share_of(a) == share_of(b)) {
                let groups = run[0]..run[0] + run.len();
                shares.get_mut(share_of(&run[0]))?.0.push(Piece { groups, ..whole.clone() });
            }
            rows_before += u128::from(file.rows);
        }
        shares.retain(|share| !share.0.is_empty());
        Some(shares)
    }

    /// `None` if a column is one whose values must be held to the name of the file's folder.
    fn piece(&self, index: usize, part: &Part, file: &Parquet, columns: &[usize]) -> Option<Piece> {
        let find = |position: &usize| {
            let column = position % self.columns().len();
            match part.slots[column] {
                _ if self.repeated_partition(part, column).ok()?.is_some() => None,
                Slot::Stored(index) => Some(PieceColumn::Stored(index)),
                _ => self.constant(part, *position).ok().map(PieceColumn::Constant),
            }
        };
        Some(Piece {
            file: index,
            identity: file.is_in(&part.member.object).then(|| part.member.object.identity())?,
            groups: 0..file.groups,
            columns: columns.iter().map(find).collect::<Option<_>>()?,
            text: self.text_for(columns),
        })
    }

    /// A check takes text in any form, and plain SQL only in that of its schema.
    pub(super) fn text_for(&self, positions: &[usize]) -> Text {
        match positions.iter().all(|position| *position < self.columns().len()) {
            true => Text::Views,
            false => Text::WrittenOut,
        }
    }
}

impl Part {
    fn parquet(&self) -> Option<&Parquet> {
        if let Content::Parquet(file) = &self.content { Some(file) } else { None }
    }
}

impl ParquetShare {
    /// Its rows, as a scan of the table gives them. `members` are the table's files as this machine
    /// finds them, and it is an error if those of the share are not among them.
    pub fn scan(self, members: &[Member]) -> Result<Batches<'static>> {
        let find = |piece: Piece| {
            find_file(members, piece.file, &piece.identity).map(|object| (piece, object))
        };
        let pieces = self.0.into_iter().map(find).collect::<Result<Vec<_>>>()?;
        let start = |(piece, object): (Piece, Object)| {
            let file = object.clone();
            std::future::ready(in_batches(file, BATCHES_IN_FLIGHT, move |sink| {
                piece.read(object, sink)
            }))
        };
        Ok(stream::iter(pieces).map(start).buffered(READ_AT_ONCE).flatten().boxed())
    }
}

impl Piece {
    fn read(self, object: Object, sink: Sink<'_>) -> Result<()> {
        let stored = |column: &PieceColumn| match column {
            PieceColumn::Stored(index) => Some(*index),
            PieceColumn::Constant(_) => None,
        };
        let stored: Vec<_> = self.columns.iter().filter_map(stored).collect();
        let mut complete = |mut arrays: Vec<ArrayRef>, rows: usize| {
            for (place, column) in self.columns.iter().enumerate() {
                if let PieceColumn::Constant(value) = column {
                    let values = StringArray::from_iter(std::iter::repeat_n(value.as_ref(), rows));
                    arrays.insert(place, Arc::new(values));
                }
            }
            sink(arrays, rows)
        };
        let subset = Subset { groups: Some(self.groups.clone()), key_filter: None };
        Parquet::open(object)?.read(&stored, &subset, self.text, &mut complete)
    }
}
