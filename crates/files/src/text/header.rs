//! Finds the header among the first rows of a CSV file or a sheet, and the table below it.
//!
//! Invariant: a row is passed over only if it is blank or above the header, and the notes say so.

use std::collections::HashSet;

use concord_error::{Error, Result, error};

use super::Visit;
use super::row::Row;
use crate::TextOptions;
use crate::spelling::{is_date, is_number};

pub const SAMPLE_ROWS: usize = 100;
const MAX_ROWS_ABOVE: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Look {
    Word,
    Number,
    Date,
}

fn look(text: &str) -> Look {
    match text {
        _ if is_number(text) => Look::Number,
        _ if is_date(text) => Look::Date,
        _ => Look::Word,
    }
}

/// A year is a fair name for a column.
fn look_as_name(text: &str) -> Look {
    let is_year = text.trim().parse::<u16>().is_ok_and(|year| (1900..2100).contains(&year));
    if is_year { Look::Word } else { look(text) }
}

fn is_all_names(row: &Row) -> bool {
    row.texts().all(|text| look_as_name(text) == Look::Word)
}

/// For each column that is mostly numbers or mostly dates below row `at`, whether it is so there too.
fn likenesses(rows: &[Row], at: usize) -> Vec<bool> {
    let likeness = |column: usize| {
        let below = rows[at + 1..].iter().filter(|row| row.is_filled(column));
        let looks: Vec<_> = below.take(20).map(|row| look(row.text(column))).collect();
        let is_usual =
            |own: &Look| looks.iter().filter(|look| *look == own).count() * 2 > looks.len();
        let usual = [Look::Number, Look::Date].into_iter().find(is_usual)?;
        Some(look_as_name(rows[at].text(column)) == usual)
    };
    (0..rows[at].width())
        .filter(|column| rows[at].is_filled(*column))
        .filter_map(likeness)
        .collect()
}

fn stands_over_values(rows: &[Row], at: usize) -> bool {
    let likenesses = likenesses(rows, at);
    !likenesses.is_empty() && !likenesses.contains(&true)
}

fn is_comment(row: &Row) -> bool {
    row.text(0).starts_with("# ") && row.filled() <= 2
}

/// Whether it has a cell for each column that is in use below it. pandas leaves the first empty.
fn spans_the_table(rows: &[Row], at: usize) -> bool {
    let (row, below) = (&rows[at], rows[at + 1..].iter().filter(|row| row.filled() > 0));
    let is_in_use = |column: usize| {
        below.clone().filter(|row| row.is_filled(column)).count() * 2 > below.clone().count()
    };
    let (width, fullest) =
        (below.clone().map(Row::width).max(), below.clone().map(Row::filled).max());
    let unnamed: Vec<_> =
        (0..width.unwrap_or(0)).filter(|at| !row.is_filled(*at) && is_in_use(*at)).collect();
    let is_sparse = (row.filled() + unnamed.len()) * 2 < fullest.unwrap_or(0);
    matches!(unnamed[..], [] | [0])
        && !is_sparse
        && !(is_comment(row) && row.width() != width.unwrap_or(0))
}

/// The position of the header.
pub fn find(rows: &[Row]) -> usize {
    let filled: Vec<_> = (0..rows.len()).filter(|at| rows[*at].filled() > 0).collect();
    let Some(&first) = filled.first() else { return 0 };
    let mut candidates = filled.iter().copied().take(MAX_ROWS_ABOVE);
    let Some(full) = candidates.find(|at| spans_the_table(rows, *at)) else { return first };
    // Above a narrow table, a title is as wide as the header, and a blank row sets it apart.
    let gap = (full..rows.len()).take(10).find(|at| rows[*at].filled() == 0);
    let after_gap = gap.and_then(|gap| filled.iter().copied().find(|at| *at > gap));
    if let Some(next) = after_gap
        && rows[full].filled() <= 2
        && (gap == Some(full + 1) || !is_all_names(&rows[full]))
        && is_all_names(&rows[next])
        && spans_the_table(rows, next)
        && stands_over_values(rows, next)
    {
        return next;
    }
    let is_title = |row: &Row| row.filled() <= 1 || is_comment(row);
    if full == first
        || stands_over_values(rows, full)
        || (is_all_names(&rows[full])
            && (rows[full - 1].filled() == 0 || rows[..full].iter().all(is_title)))
    {
        return full;
    }
    // That row is data, so the header above it leaves some column without a name.
    (first..full).rev().max_by_key(|at| rows[*at].filled()).unwrap_or(first)
}

#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub names: Vec<String>,
    pub notes: Vec<String>,
    /// Where the header is, or else the first row.
    pub first_line: u64,
    /// A row that is not as wide as the table is an error.
    pub has_even_rows: bool,
    has_header: bool,
    /// Of the columns in a row. Those between them have neither a name nor a value.
    positions: Vec<usize>,
    /// Of the header, and of the rows: either may end in a separator.
    widths: [usize; 2],
    keeps_bare_rows: bool,
    /// Every cell is in quotes, so they do not show that an empty one is meant.
    quotes_all: bool,
    /// What the file's lines are called.
    noun: &'static str,
}

impl Layout {
    pub fn new(rows: &[Row], at: usize, options: &TextOptions, noun: &'static str) -> Result<Self> {
        let given = options.header_row()?;
        let keeps_bare_rows = options.null_texts().iter().any(String::is_empty);
        let mut layout =
            Self { has_header: given != Some(0), keeps_bare_rows, noun, ..Self::default() };
        let Some(header) = rows.get(at).filter(|header| header.filled() > 0 || given == Some(0))
        else {
            return match given {
                Some(line @ 1..) if line > 1 || !rows.is_empty() => {
                    Err(error!(InvalidArgument, "header_row is {line}, but that {noun} is empty"))
                }
                _ => Ok(layout),
            };
        };
        layout.first_line = header.line;
        let likenesses = likenesses(rows, at);
        if given.is_none() && !likenesses.is_empty() && !likenesses.contains(&false) {
            let line = header.line;
            return Err(error!(Ambiguous, "{noun} {line} looks like data, not like a header")
                .with_hint(format!(
                    "Give header_row: {line} if it is the header, 0 if there is none."
                )));
        }
        let is_numbers = |row: &&Row| {
            row.filled() > 0 && row.texts().all(|text| look_as_name(text) == Look::Number)
        };
        if let Some(Row { line, .. }) =
            rows[..at].iter().find(is_numbers).filter(|_| given.is_none())
        {
            let header = header.line;
            return Err(error!(
                Ambiguous,
                "{noun} {line} looks like data, but is above what looks like the header"
            )
            .with_hint(format!("Give header_row: {header} if the table starts there.")));
        }
        let below = rows[at + 1..].iter().filter(|row| row.filled() > 0);
        let mut known = HashSet::new();
        for position in 0..header.width() {
            let words: Vec<_> = header.text(position).split_whitespace().collect();
            let name = match layout.has_header {
                true if !words.is_empty() => words.join(" "),
                true if below.clone().all(|row| row.text(position).is_empty()) => continue,
                _ => format!("column_{}", position + 1),
            };
            if !known.insert(name.clone()) {
                let twice = error!(InvalidData, "the header names column \"{name}\" twice");
                return Err(layout.at(header, twice));
            }
            layout.names.push(name);
            layout.positions.push(position);
        }
        layout.quotes_all = header.width() > 1
            && below.clone().chain([header]).all(|row| row.quoted() == row.width());
        let needed = layout.positions.last().map_or(0, |last| last + 1);
        let width = below.clone().next().map_or(0, Row::width);
        let is_even = below.clone().all(|row| row.width() == width && row.text(needed).is_empty());
        let is_usual = is_even && (needed..=header.width() + 1).contains(&width);
        layout.widths = [header.width(), if is_usual { width } else { header.width() }];
        if rows[..at].iter().any(|row| row.filled() > 0) {
            layout.notes.push(format!("the header is {noun} {}", header.line));
        }
        Ok(layout)
    }

    fn at(&self, row: &Row, error: Error) -> Error {
        error.within(format_args!("{} {}", self.noun, row.line))
    }

    pub fn body<'a>(&'a self, visit: Visit<'a>) -> Body<'a> {
        Body { layout: self, visit, awaits_header: self.has_header, blank_rows: 0 }
    }
}

/// Turns the rows of a file, from [`Layout::first_line`] on, into the rows of its table.
pub struct Body<'a> {
    layout: &'a Layout,
    visit: Visit<'a>,
    awaits_header: bool,
    pub blank_rows: u64,
}

impl Body<'_> {
    /// Says whether to go on.
    pub fn take(&mut self, row: &mut Row) -> Result<bool> {
        let layout = self.layout;
        if std::mem::take(&mut self.awaits_header) {
            return Ok(true);
        }
        let fits = !layout.has_even_rows || layout.widths.contains(&row.width());
        // DOS ends a file with Ctrl-Z.
        let is_spaces = || row.width() == 1 && matches!(row.text(0).trim(), "" | "\u{1a}");
        let is_bare = row.is_empty() && (layout.quotes_all || row.quoted() == 0);
        if (is_bare && !(fits && layout.keeps_bare_rows)) || (!fits && is_spaces()) {
            self.blank_rows += 1;
            return Ok(true);
        }
        if layout.names.is_empty() {
            let late = error!(InvalidData, "there is no header in the first {SAMPLE_ROWS} rows");
            return Err(layout.at(row, late.with_hint("Give header_row.")));
        }
        if !fits {
            let (cells, wanted) = (crate::counted(row.width() as u64, "cell"), layout.widths[0]);
            let first = if layout.has_header { "the header" } else { "the first row" };
            let ragged = error!(InvalidData, "it has {cells}, but {first} has {wanted}");
            return Err(layout.at(row, ragged).with_hint(format!(
                "If the row is whole, give separator or header_row; line {} was taken for {first}.",
                layout.first_line
            )));
        }
        let is_plain = layout.positions.last() == Some(&(layout.positions.len() - 1));
        if !is_plain || row.width() != layout.positions.len() {
            let is_lost =
                |at: &usize| row.is_filled(*at) && layout.positions.binary_search(at).is_err();
            if let Some(position) = (0..row.width()).find(is_lost) {
                let cell = position + 1;
                let unnamed =
                    error!(InvalidData, "cell {cell} has a value, but its column has no name");
                return Err(layout.at(row, unnamed));
            }
            row.keep(&layout.positions);
        }
        // In a table of one column, a blank row between others is how NULL is written.
        while layout.names.len() == 1 && self.blank_rows > 0 {
            self.blank_rows -= 1;
            if !(self.visit)(&Row::default())? {
                return Ok(false);
            }
        }
        (self.visit)(row)
    }
}
