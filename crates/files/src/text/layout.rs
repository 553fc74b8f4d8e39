//! Where the table lies in a CSV file or a sheet: its lines, its columns and its blank rows.
//!
//! Invariant: every cell that has a value, from the header to the footer, is in a column.

use std::collections::HashSet;
use std::ops::Range;

use concord_error::{Error, Result, error};
use serde::{Deserialize, Serialize};

use super::block::Cells;
use super::dialect::Quoting;
use super::header::{Evidence, Header, HeaderOrigin};
use super::row::Row;
use super::survey::Survey;
use super::{Leftover, Rows, TextFile, Visit};
use crate::{TextOptions, counted, setting};

/// What the rows are in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grid {
    /// Delimited text, whose rows all have the same number of cells.
    Lines(Quoting),
    Sheet,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    /// From the header, or else the first row, up to the footer.
    pub lines: Range<u64>,
    grid: Grid,
    origin: HeaderOrigin,
    /// The header's cells as they are written. Where there is no header, they are all empty.
    header: Vec<String>,
    /// The fewest cells that a row can have: a separator at the header's end need not be in it.
    min_width: usize,
    has_one_column: bool,
    keeps_bare_rows: bool,
    /// The header is all in quotes, so they do not show that an empty cell is meant.
    quotes_all: bool,
    #[serde(skip)]
    leftover: Option<Leftover>,
    /// A leftover too, unless the rows show that the header is one.
    #[serde(skip)]
    titles_like_rows: Option<Leftover>,
    notes: Vec<String>,
}

impl Grid {
    fn noun(self) -> &'static str {
        if self == Self::Sheet { "row" } else { "line" }
    }
}

impl Layout {
    /// The first line of the footer. `last_line` finds the last line that is not blank.
    pub fn end_line(options: &TextOptions, last_line: impl FnOnce() -> Result<u64>) -> Result<u64> {
        match options.footer_rows() {
            0 => Ok(u64::MAX),
            footer_rows => {
                let last = last_line()?;
                let kept = last.checked_sub(footer_rows).filter(|kept| *kept > 0);
                kept.map(|kept| kept + 1).ok_or_else(|| {
                    let lines = counted(last, "line");
                    error!(InvalidArgument, "footer_rows is {footer_rows}, but it has {lines}")
                })
            }
        }
    }

    /// `rows` are the first rows, from `header_row` on if that is given.
    pub fn new(
        rows: &[Row],
        header: Header,
        end_line: u64,
        grid: Grid,
        options: &TextOptions,
    ) -> Result<Self> {
        let noun = grid.noun();
        let is_absent = header.origin == HeaderOrigin::Absent;
        let blank = Row::default();
        let first = rows.get(header.at).filter(|row| row.filled() > 0 || is_absent);
        if let (None, Some(line @ 1..)) = (first, options.header_row())
            && (line > 1 || !rows.is_empty())
        {
            return Err(error!(InvalidArgument, "header_row is {line}, but that {noun} is empty"));
        }
        let first = first.unwrap_or(&blank);
        // In delimited text, the blank lines before the first value may be rows.
        let first_line = if is_absent && grid != Grid::Sheet { rows.first() } else { None };
        let first_line = first_line.unwrap_or(first).line;
        let mut notes = Vec::new();
        if rows.iter().take(header.at).any(|row| row.filled() > 0) {
            notes.push(format!("the header is {noun} {first_line}"));
        }
        if options.footer_rows() > 0 {
            notes.push(format!("{} at the end left out", counted(options.footer_rows(), noun)));
        }
        let cell = |text: &str| if is_absent { String::new() } else { text.to_owned() };
        Ok(Self {
            lines: first_line..end_line,
            grid,
            origin: header.origin,
            header: first.texts().map(cell).collect(),
            min_width: if is_absent { first.width() } else { first.filled_width() },
            has_one_column: match grid {
                Grid::Sheet if !is_absent => first.filled() == 1,
                _ => first.width() == 1,
            },
            keeps_bare_rows: grid == Grid::Lines(Quoting::Copy)
                || options.null_texts().iter().any(String::is_empty),
            quotes_all: first.width() > 1 && first.quoted() == first.width(),
            leftover: header.rows_above(rows, noun)?,
            titles_like_rows: if grid == Grid::Sheet {
                None
            } else {
                header.titles_like_rows(rows)
            },
            notes,
        })
    }

    /// The name of the column at a position in the rows.
    pub fn name(&self, position: usize) -> String {
        let cell = self.header.get(position).map_or("", String::as_str);
        match cell.split_whitespace().collect::<Vec<_>>().join(" ") {
            name if name.is_empty() => format!("column_{}", position + 1),
            name => name,
        }
    }

    /// The number of cells in the header, or else in the first row.
    pub fn width(&self) -> usize {
        self.header.len()
    }

    /// Whether a row of delimited text has as many cells as a row of this table can.
    pub fn could_hold(&self, row: &Row) -> bool {
        let width = self.header.len();
        (self.min_width..=width).contains(&row.width())
            || (row.width() == width + 1 && row.text(width).is_empty())
    }

    /// For rows that start at [`Self::lines`].
    pub fn body(&self) -> Body<'_> {
        Body { awaits_header: self.origin != HeaderOrigin::Absent, ..self.later_body(None) }
    }

    /// For rows from further down. `first_row` is as an earlier body found it.
    pub fn later_body(&self, first_row: Option<(u64, usize)>) -> Body<'_> {
        Body { layout: self, awaits_header: false, first_row, blank_rows: 0, has_null_rows: false }
    }

    /// The file whose rows `survey` has seen. A column with neither a name nor a value is dropped.
    pub fn into_file(
        self,
        mut survey: Survey,
        rows: Rows,
        options: &TextOptions,
    ) -> Result<TextFile> {
        let is_guessed = self.origin == HeaderOrigin::Guessed;
        let evidence = Evidence::weigh(&self.header, &survey.tallies, options.null_texts());
        let (noun, line) = (self.grid.noun(), self.lines.start);
        let no_header = format!("If there is no header, give {}.", setting("header_row", 0));
        if is_guessed && evidence == Evidence::Data {
            return Err(error!(Ambiguous, "{noun} {line} looks like data, not like a header")
                .with_hint(format!("{no_header} If this is it, give header_row => {line}.")));
        }
        let width = survey.tallies.len().max(self.header.len());
        survey.tallies.resize_with(width, Default::default);
        let is_column = |position: &usize| {
            let cell = self.header.get(*position);
            survey.tallies[*position].cells > 0
                || cell.is_some_and(|cell| {
                    self.origin == HeaderOrigin::Absent || !cell.trim().is_empty()
                })
        };
        let positions: Vec<_> = (0..width).filter(is_column).collect();
        survey.tallies = positions.iter().map(|at| survey.tallies[*at].clone()).collect();
        let names: Vec<_> = positions.iter().map(|at| self.name(*at)).collect();
        let mut known = HashSet::new();
        if let Some(name) = names.iter().find(|name| !known.insert(*name)) {
            let twice =
                error!(InvalidData, "{noun} {line}: the header names column \"{name}\" twice");
            return Err(match is_guessed && evidence != Evidence::Header {
                true => twice.with_hint(no_header),
                false => twice,
            });
        }
        let mut notes = self.notes;
        if names.len() > 2 && survey.rows > 1 && survey.cells_in_last_row == 1 {
            notes.push(format!("the last {noun} has one cell; footer_rows leaves out a footer"));
        }
        let titles = self.titles_like_rows.filter(|_| evidence != Evidence::Header);
        Ok(TextFile {
            positions,
            notes,
            leftovers: Vec::from_iter(self.leftover.or(titles)),
            header: self.origin,
            unproven_header: (is_guessed && evidence != Evidence::Header).then_some(self.header),
            ..TextFile::new(names, survey, rows, options)
        })
    }
}

/// Turns the rows of a file into the rows of its table.
pub struct Body<'a> {
    layout: &'a Layout,
    awaits_header: bool,
    /// The line and the width of the first row of data, which all others must be as wide as.
    pub first_row: Option<(u64, usize)>,
    pub blank_rows: u64,
    /// Some blank rows have the table's separators, as rows of NULLs would.
    pub has_null_rows: bool,
}

impl Body<'_> {
    /// What the next rows must be like to need no look from [`Self::take`], unless they are blank.
    pub fn usual_cells(&self) -> Option<Cells> {
        let (_, width) = self.first_row?;
        let owes_nulls = self.layout.has_one_column && self.blank_rows > 0;
        (!owes_nulls).then_some(Cells { width, has_empty_last: width > self.layout.width() })
    }

    /// With one column, a blank line may be a row, and that hangs on the rows after it.
    pub fn has_independent_rows(&self) -> bool {
        !self.layout.has_one_column && self.first_row.is_some_and(|(_, width)| width > 1)
    }

    /// Says whether to go on.
    pub fn take(&mut self, row: &Row, visit: Visit<'_>) -> Result<bool> {
        let layout = self.layout;
        if std::mem::take(&mut self.awaits_header) && !layout.header.is_empty() {
            return Ok(true);
        }
        let fits = layout.grid == Grid::Sheet
            || (layout.could_hold(row)
                && self.first_row.is_none_or(|(_, width)| width == row.width()));
        // DOS ends a file with Ctrl-Z.
        let is_spaces = || row.width() == 1 && matches!(row.text(0).trim(), "" | "\u{1a}");
        let is_bare = row.is_empty() && (layout.quotes_all || row.quoted() == 0);
        if (is_bare && !(fits && layout.keeps_bare_rows)) || (!fits && is_spaces()) {
            self.blank_rows += 1;
            self.has_null_rows |= fits;
            return Ok(true);
        }
        if !fits {
            return Err(self.ragged(row));
        }
        self.first_row.get_or_insert((row.line, row.width()));
        // In a table of one column, a blank row between others is how NULL is written.
        while layout.has_one_column && self.blank_rows > 0 {
            self.blank_rows -= 1;
            if !visit(&Row::default())? {
                return Ok(false);
            }
        }
        visit(row)
    }

    fn ragged(&self, row: &Row) -> Error {
        let layout = self.layout;
        let (line, cells) = match self.first_row {
            // The first row is the odd one.
            Some(first) if row.width() == layout.header.len() => first,
            _ => (row.line, row.width()),
        };
        let top =
            if layout.origin == HeaderOrigin::Absent { "the first row" } else { "the header" };
        let wanted = layout.header.len();
        let cells = counted(cells as u64, "cell");
        error!(InvalidData, "line {line}: it has {cells}, but {top} has {wanted}").with_hint(
            format!(
                "If the row is whole, give separator, quoting or header_row; line {} was taken \
                 for {top}.",
                layout.lines.start
            ),
        )
    }
}
