//! Reads a table of text files by the offsets of its rows.
//!
//! A scan can give a last column of [`RowMark`](crate::RowMark)s. A later one can then read just the
//! rows at some of their offsets. With digests in the marks, a check can tell which rows of two
//! tables are written alike, and so are equal without being parsed.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::ArrayRef;
use concord_connectors::Batches;
use concord_error::Result;
use futures::{StreamExt, stream};

use super::columns::Slot;
use super::{FileTable, Part, READ_AT_ONCE, batch};
use crate::spelling::Spelling;
use crate::text::{Digested, KeyLog, Likeness, Marking, Stretch, TextFile};
use crate::{blocking, fold};

/// Rows that lie closer than this are read together with those between them, which is cheaper.
const MAX_GAP_BYTES: u64 = 256;
/// How much of the picked rows one thread reads.
const STRETCH_BYTES: u64 = 2 << 20;

/// What the scans of a table do besides reading all its rows.
#[derive(Debug, Clone, Default)]
pub(super) enum Mode {
    #[default]
    Plain,
    /// The marks have a digest, which is of this for each file.
    Digesting(Arc<[Digested]>),
    /// Rows that are not at these offsets may be left out.
    Picking(Arc<[Range<u64>]>),
}

/// Tables whose marks have digests that can be compared with one another.
pub struct DigestedTables {
    /// In the order in which they were given.
    pub tables: Vec<FileTable>,
    /// For each column that was asked about, whether it is in the digests.
    pub is_digested: Vec<bool>,
}

/// Where one file has a column, and how it spells it.
pub(super) type Placed = Option<(usize, Spelling)>;

impl FileTable {
    /// The keys of a logged run all lie between two neighbouring multiples of this.
    pub const KEY_GRAIN: u64 = KeyLog::GRAIN as u64;

    /// The position at which a scan finds the marks, which must be its last. `None` unless all its
    /// files are uncompressed UTF-8 text on disk.
    pub fn marks_position(&self) -> Option<usize> {
        let can_seek = |part: &Part| part.text().is_some_and(|file| file.can_seek());
        self.files.parts.iter().all(can_seek).then(|| 2 * self.columns().len())
    }

    /// The same table, whose scans may leave out the rows that are not at these offsets. Those are
    /// made of marks, and are in order.
    pub fn picking(&self, offsets: Vec<Range<u64>>) -> Self {
        Self { mode: Mode::Picking(offsets.into()), ..self.clone() }
    }

    /// Gives the marks of some tables a digest of the columns that all their files write and read
    /// alike. Each table comes with its position of each column, unless it does not store that one.
    /// `None` if there is no such column.
    pub fn digest_alike(tables: &[(&Self, Vec<Option<usize>>)]) -> Option<DigestedTables> {
        let mut files: Vec<(&TextFile, Vec<Placed>)> = Vec::new();
        for (table, columns) in tables {
            table.marks_position()?;
            for part in table.files.parts.iter().filter(|part| part.rows(false) != Some(0)) {
                let place = |column: &Option<usize>| match column {
                    Some(column) => table.place(part, *column),
                    None => Some(None),
                };
                files.push((part.text()?, columns.iter().map(place).collect::<Option<_>>()?));
            }
        }
        let (first, in_first) = files.first()?;
        let likeness = files.iter().map(|(file, _)| file.likeness(first)).min()?;
        let spelling = |placed: &Placed| placed.map(|(_, spelling)| spelling);
        let is_alike = |column: usize| {
            let wanted = spelling(&in_first[column]);
            wanted.is_some() && files.iter().all(|(_, placed)| spelling(&placed[column]) == wanted)
        };
        let is_digested: Vec<_> = (0..in_first.len()).map(is_alike).collect();
        if likeness == Likeness::None || !is_digested.contains(&true) {
            return None;
        }
        let digested_positions = |(_, placed): &(_, Vec<Placed>)| {
            let digested = placed.iter().zip(&is_digested).filter(|(_, is_in)| **is_in);
            digested.filter_map(|(placed, _)| Some((*placed)?.0)).collect()
        };
        let positions: Vec<Vec<usize>> = files.iter().map(digested_positions).collect();
        let is_whole = likeness == Likeness::Rows
            && files.iter().zip(&positions).all(|((file, _), of_file)| {
                *of_file == positions[0] && file.is_all_columns(of_file)
            });
        let may_join = likeness == Likeness::Rows && first.has_quoting;
        let mut digested = runs(&positions, may_join).into_iter();
        let mut next = |part: &Part| match part.rows(false) == Some(0) || is_whole {
            true => Digested::WholeRow,
            false => Digested::Cells(digested.next().unwrap_or_default()),
        };
        let tables = tables.iter().map(|(table, _)| Self {
            mode: Mode::Digesting(table.files.parts.iter().map(&mut next).collect()),
            ..(*table).clone()
        });
        Some(DigestedTables { tables: tables.collect(), is_digested })
    }

    /// `None` if the column's spelling is in doubt. A column that a folder gives too has no place,
    /// since each of its values must be held to the folder's.
    pub(super) fn place(&self, part: &Part, position: usize) -> Option<Placed> {
        let (column, spelling) = self.spelling(part, position).ok()?;
        let name = fold(&self.columns()[column].name);
        let is_partition = part.member.partitions.iter().any(|(folder, _)| fold(folder) == name);
        Some(match part.slots[column] {
            Slot::Stored(index) if !is_partition => Some((part.text()?.position(index), spelling)),
            _ => None,
        })
    }

    /// The logs of the files that have rows, by their number, if all are of this column.
    fn logs(&self, column: usize) -> Option<Vec<(usize, &KeyLog)>> {
        let parts = self.files.parts.iter().enumerate();
        let log = |(index, part): (usize, &'_ Part)| {
            let (position, spelling) = self.place(part, column)??;
            let log = self.files.parts[index].text()?.log()?;
            let is_of_numbers = matches!(spelling, Spelling::Number { .. });
            (log.position == position && is_of_numbers).then_some((index, log))
        };
        parts.filter(|(_, part)| part.rows(false) != Some(0)).map(log).collect()
    }

    /// The least and the greatest value of a column, if the first pass found an integer in each row.
    pub fn logged_extent(&self, column: usize) -> Option<[i64; 2]> {
        let extents = self.logs(column)?.into_iter().map(|(_, log)| log.extent);
        extents.reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])
    }

    /// Whether the first pass found such a column to rise from row to row, and so to be unique.
    pub fn is_logged_as_rising(&self, column: usize) -> bool {
        self.logs(column).is_some_and(|logs| {
            logs.iter().all(|(_, log)| log.is_rising)
                && logs.is_sorted_by(|(_, a), (_, b)| a.extent[1] < b.extent[0])
        })
    }

    /// What a scan of such a column would give, but as integers and with no reading of the files.
    pub fn logged_keys(&self, column: usize) -> Option<Batches<'static>> {
        self.scan_log(column, |log, chunk, _| Ok(vec![log.keys(chunk)?]))
    }

    /// The same for the runs of rows, as [`KeyLog::runs`] gives them. Without `may_join_rows`, that
    /// is only if each is one row.
    pub fn logged_runs(&self, column: usize, may_join_rows: bool) -> Option<Batches<'static>> {
        if let Mode::Digesting(digested) = &self.mode
            && digested.iter().any(|what| *what != Digested::WholeRow)
        {
            return None;
        }
        if !may_join_rows && self.logs(column)?.iter().any(|(_, log)| log.has_joined_rows) {
            return None;
        }
        self.scan_log(column, |log, chunk, base| Ok(log.runs(chunk, base)?.into()))
    }

    /// `columns` makes those of a log's chunk, given the size of the files before that one.
    fn scan_log(
        &self,
        column: usize,
        columns: fn(&KeyLog, usize, u64) -> Result<Vec<ArrayRef>>,
    ) -> Option<Batches<'static>> {
        let chunks = |(index, log): (usize, &KeyLog)| (0..log.chunks()).map(move |at| (index, at));
        let chunks: Vec<_> = self.logs(column)?.into_iter().flat_map(chunks).collect();
        let files = Arc::clone(&self.files);
        let read = move |(index, chunk): (usize, usize)| {
            let files = Arc::clone(&files);
            blocking(move |_| {
                let part = &files.parts[index];
                let object = &part.member.object;
                // A file that has changed since is an error, as it is for any scan.
                object.range(0, 0).map_err(|error| object.add_context(error))?;
                let log = part.text().and_then(TextFile::log);
                let arrays = log.map_or(Ok(Vec::new()), |log| columns(log, chunk, part.base))?;
                let rows = arrays.first().map_or(0, |keys| keys.len());
                batch(arrays, rows)
            })
        };
        Some(stream::iter(chunks).map(read).buffered(READ_AT_ONCE).boxed())
    }

    /// What a scan reads of a file, in pieces that can be read side by side.
    pub(super) fn stretches(&self, part: &Part) -> Vec<Stretch> {
        let segments = part.text().filter(|file| file.can_seek()).and_then(TextFile::segments);
        match (segments, &self.mode) {
            (None, _) => vec![Stretch::WholeFile],
            (Some(_), Mode::Picking(offsets)) => picked(offsets, part),
            (Some(segments), _) => segments.iter().cloned().map(Stretch::Segment).collect(),
        }
    }

    pub(super) fn marking(&self, index: usize) -> Marking<'_> {
        let digested = match &self.mode {
            Mode::Digesting(digested) => Some(&digested[index]),
            _ => None,
        };
        Marking { base: self.files.parts[index].base, digested }
    }
}

/// Joins the cells that are neighbours in every file. `positions` has those of each file, by column.
fn runs(positions: &[Vec<usize>], may_join: bool) -> Vec<Vec<RangeInclusive<usize>>> {
    let mut columns = Vec::from_iter(0..positions[0].len());
    columns.sort_by_key(|column| positions[0][*column]);
    let follows =
        |a: &usize, b: &usize| may_join && positions.iter().all(|at| at[*a] + 1 == at[*b]);
    let of_file = |at: &Vec<usize>| {
        columns.chunk_by(follows).map(|run| at[run[0]]..=at[run[run.len() - 1]]).collect()
    };
    positions.iter().map(of_file).collect()
}

/// Those of a table's offsets that are in one of its files.
fn picked(offsets: &[Range<u64>], part: &Part) -> Vec<Stretch> {
    let end = part.end();
    let from_here = &offsets[offsets.partition_point(|range| range.start < part.base)..];
    let mut stretches = Vec::new();
    let mut ranges: Vec<Range<u64>> = Vec::new();
    let mut bytes = 0;
    for range in from_here.iter().take_while(|range| range.start < end) {
        let range = range.start - part.base..range.end - part.base;
        bytes += range.end - range.start;
        match ranges.last_mut() {
            Some(last) if range.start <= last.end + MAX_GAP_BYTES => {
                bytes += range.start - last.end;
                last.end = range.end;
            }
            _ => ranges.push(range),
        }
        if bytes >= STRETCH_BYTES {
            stretches.push(Stretch::Picked(std::mem::take(&mut ranges)));
            bytes = 0;
        }
    }
    stretches.extend((!ranges.is_empty()).then_some(Stretch::Picked(ranges)));
    stretches
}
