//! Tallies the cells of a file's rows during its first pass.

use concord_error::Result;

use super::block::Block;
use super::decode::Position;
use super::key_log::LoggedRows;
use super::row::Row;
use super::{Parsed, Reach, Remarks};
use crate::spelling::{Column, Given, Habits, ShapeCounter, Tally};
use crate::{Partner, Stop, TextOptions, fold};

/// How many rows tell the types of a table that is only to be described.
const ROWS_TO_DESCRIBE: u64 = 1000;

/// What a pass over a file saw.
#[derive(Debug, Default)]
pub struct Survey {
    pub tallies: Vec<Tally>,
    pub habits: Habits,
    pub rows: u64,
    /// Those that are not NULL.
    pub(super) cells_in_last_row: usize,
    pub remarks: Remarks,
}

/// What a surveyor has seen in a piece of a file. Its lines and offsets are counted from the start
/// of that piece, so it holds wherever the same text is read in the same way.
pub struct Seen {
    survey: Survey,
    given: Vec<Given>,
    log: Option<LoggedRows>,
}

impl Seen {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.survey.tallies[..]) + self.log.as_ref().map_or(0, LoggedRows::bytes)
    }
}

pub struct Surveyor<'a> {
    /// Where the first row of data starts.
    pub first_row: Option<Position>,
    /// The position of the likeliest key, and the rows that have not yet gone to the file's log.
    pub log: Option<(usize, LoggedRows)>,
    /// The file is so large that its log has runs of several rows.
    pub joins_rows: bool,
    pub reach: Reach,
    survey: Survey,
    given: Vec<Given>,
    shapes: ShapeCounter,
    options: &'a TextOptions,
    stop: &'a Stop,
}

impl<'a> Surveyor<'a> {
    pub fn new(options: &'a TextOptions, reach: Reach, stop: &'a Stop) -> Self {
        Self {
            first_row: None,
            log: None,
            joins_rows: false,
            reach,
            survey: Survey::default(),
            given: Vec::new(),
            shapes: ShapeCounter::default(),
            options,
            stop,
        }
    }

    /// Has the rows from here on logged, if a check is going to read them.
    pub fn start_log(&mut self) {
        let is_wanted = self.options.partner != Partner::Absent && self.reach.log_bytes > 0;
        self.log = is_wanted.then(|| (0, LoggedRows::default()));
    }

    pub fn rows(&self) -> u64 {
        self.survey.rows
    }

    /// Says whether to go on. `name` gives the name of the column at a position.
    pub fn add(&mut self, parsed: Parsed<'_>, name: impl Fn(usize) -> String) -> Result<bool> {
        self.stop.check()?;
        let (width, start) = match parsed {
            Parsed::Row { row, offset, .. } => (row.width(), Position { offset, line: row.line }),
            Parsed::Block(block) => {
                (block.width, Position { offset: block.offsets(0).start, line: block.line(0) })
            }
        };
        for position in self.given.len()..width {
            self.given.push(self.options.given(&name(position))?);
            self.survey.tallies.push(Tally::default());
        }
        if self.first_row.is_none() {
            self.first_row = Some(start);
            if let (Some((key, _)), Some(wanted)) = (&mut self.log, &self.options.key) {
                *key = (0..width).find(|at| fold(&name(*at)) == fold(wanted)).unwrap_or(0);
            }
        }
        match parsed {
            Parsed::Row { row, .. } => self.add_row(row),
            Parsed::Block(block) => self.add_block(block),
        }
        let null_texts = self.options.null_texts();
        self.log
            .take_if(|(key, rows)| rows.add(parsed, *key, null_texts, self.joins_rows).is_none());
        Ok(!self.reach.describes_only || self.survey.rows < ROWS_TO_DESCRIBE)
    }

    fn add_row(&mut self, row: &Row) {
        let null_texts = self.options.null_texts();
        self.survey.cells_in_last_row = 0;
        for (index, (tally, given)) in self.survey.tallies.iter_mut().zip(&self.given).enumerate() {
            if let Some(cell) = row.cell(index).unless_null(null_texts) {
                tally.add(cell, row.line, *given);
                self.survey.cells_in_last_row += 1;
            }
        }
        self.survey.rows += 1;
    }

    fn add_block(&mut self, block: &Block<'_>) {
        let null_texts = self.options.null_texts();
        let columns = self.survey.tallies.iter_mut().zip(&self.given).take(block.width);
        for (position, (tally, given)) in columns.enumerate() {
            self.shapes.tally(&mut Column { block, position, given: *given, null_texts, tally });
        }
        let mut scratch = String::new();
        let last_row = block.cells().next_back().unwrap_or_default().iter();
        self.survey.cells_in_last_row = last_row
            .filter(|span| block.cell(**span, &mut scratch).unless_null(null_texts).is_some())
            .count();
        self.survey.rows += block.rows() as u64;
    }

    /// A surveyor for a later piece of the file.
    pub fn fork(&self) -> Self {
        Self {
            first_row: self.first_row,
            log: self.log.as_ref().map(|(key, _)| (*key, LoggedRows::default())),
            joins_rows: self.joins_rows,
            survey: Survey {
                tallies: vec![Tally::default(); self.given.len()],
                ..Survey::default()
            },
            given: self.given.clone(),
            ..Self::new(self.options, self.reach, self.stop)
        }
    }

    /// All that decides what a fork makes of its cells.
    pub fn manner(&self) -> String {
        let key = self.log.as_ref().map(|(key, _)| key);
        format!("{:?}", (self.options, &self.given, key, self.joins_rows))
    }

    /// Ends the survey of a piece that starts at this offset.
    pub fn into_seen(self, offset: u64) -> Seen {
        let log = self.log.map(|(_, rows)| rows.counted_from(offset));
        Seen { survey: self.survey, given: self.given, log }
    }

    /// Takes in the piece that follows, which turns out to be at `start`.
    pub fn join(&mut self, piece: &Seen, start: Position) {
        if piece.given.len() > self.given.len() {
            self.survey.tallies.resize_with(piece.given.len(), Tally::default);
            self.given.clone_from(&piece.given);
        }
        for (tally, more) in self.survey.tallies.iter_mut().zip(&piece.survey.tallies) {
            tally.merge(more, 1, start.line - 1);
        }
        if piece.survey.rows > 0 {
            self.survey.cells_in_last_row = piece.survey.cells_in_last_row;
        }
        self.survey.rows += piece.survey.rows;
        self.log.take_if(|(_, rows)| {
            piece.log.as_ref().and_then(|later| rows.append(later, start.offset)).is_none()
        });
    }

    /// The survey has a tally for at least `columns` positions.
    pub fn finish(mut self, columns: usize, remarks: Remarks) -> Survey {
        self.survey.tallies.resize_with(columns.max(self.given.len()), Tally::default);
        Survey { habits: Habits::of(&self.survey.tallies), remarks, ..self.survey }
    }
}
