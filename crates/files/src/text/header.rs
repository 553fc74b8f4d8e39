//! Finds the header among the first rows of a CSV file or a sheet.
//!
//! Invariant: a row above the header is passed over only if it is a plain title, or if the user or
//! the other side's column names say where the header is. Any other is a [`Leftover`].

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash};

use concord_error::{Result, error};
use serde::{Deserialize, Serialize};

use super::Leftover;
use super::row::Row;
use crate::spelling::{Tally, is_date, is_number};
use crate::{Partner, TextOptions, fold, setting};

/// The most rows with values that are looked through for the header.
const SAMPLE_ROWS: usize = 100;
/// The same, where the other side's column names are known.
const NAMED_SAMPLE_ROWS: usize = 5000;
/// Bounds the sample of a file with very wide rows.
const MAX_SAMPLE_CELLS: usize = 2 << 20;
const MAX_ROWS_ABOVE: usize = 40;
const MAX_TITLE_ROWS: usize = 3;
/// What writers put for NULL. Such a cell says nothing of its row.
pub const NULL_WORDS: [&str; 8] = ["\\N", "NULL", "null", "NA", "N/A", "n/a", "None", "nan"];

/// The first rows of a file, with each run of blank rows as one.
pub struct Sample {
    pub rows: Vec<Row>,
    rows_to_go: usize,
    widest: usize,
}

/// Where the header is in a [`Sample`].
#[derive(Debug, Clone, Copy)]
pub struct Header {
    /// In a file that has none, the first row with a value.
    pub at: usize,
    pub origin: HeaderOrigin,
}

/// How it is known where a file's header is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HeaderOrigin {
    /// `header_row` is 0.
    Absent,
    /// By `header_row`, or by the format.
    Given,
    /// It has the column names of the other side.
    Partner,
    /// By the looks of the rows.
    Guessed,
}

impl Sample {
    pub fn new(options: &TextOptions) -> Self {
        let is_named = matches!(options.partner, Partner::Named(_));
        Self {
            rows: Vec::new(),
            widest: 0,
            rows_to_go: if is_named { NAMED_SAMPLE_ROWS } else { SAMPLE_ROWS },
        }
    }

    /// Says whether more rows are wanted.
    pub fn add(&mut self, row: &Row) -> bool {
        let is_blank = row.filled() == 0;
        if !is_blank || self.rows.last().is_none_or(|last| last.filled() > 0) {
            self.rows.push(row.clone());
        }
        self.rows_to_go -= usize::from(!is_blank);
        self.widest = self.widest.max(row.width());
        self.rows_to_go > 0 && self.rows.len() * self.widest < MAX_SAMPLE_CELLS
    }
}

impl Header {
    /// `rows` start at `header_row`, if that is given.
    pub fn locate(rows: &[Row], options: &TextOptions) -> Self {
        let (at, origin) = match options.header_row() {
            Some(0) => {
                (rows.iter().position(|row| row.filled() > 0).unwrap_or(0), HeaderOrigin::Absent)
            }
            Some(_) => (0, HeaderOrigin::Given),
            None => match find_by_names(rows, &options.partner) {
                Some(at) => (at, HeaderOrigin::Partner),
                None => (guess(&rows[..rows.len().min(SAMPLE_ROWS)]), HeaderOrigin::Guessed),
            },
        };
        Self { at, origin }
    }

    /// Refuses data above the header, and gives what else there is no ground for passing over.
    /// `noun` is what the file's lines are called.
    pub fn rows_above(self, rows: &[Row], noun: &str) -> Result<Option<Leftover>> {
        let Some(header) = rows.get(self.at) else { return Ok(None) };
        let above: Vec<_> = rows[..self.at].iter().filter(|row| row.filled() > 0).collect();
        let is_title = |row: &&Row| row.filled() == 1 && is_all_names(row);
        if above.len() <= MAX_TITLE_ROWS && above.iter().all(is_title) {
            return Ok(None);
        }
        // Such as the pending entries of a statement, above its booked ones.
        let has_other_table = above.iter().filter(|row| is_like_an_entry(row)).count() > 1;
        let is_data = |row: &&&Row| match self.origin {
            HeaderOrigin::Partner => {
                is_like_the_table(row, &rows[self.at..])
                    || (has_other_table && is_like_an_entry(row))
            }
            _ => row.texts().all(|text| look_as_name(text) == Look::Number),
        };
        if let Some(Row { line, .. }) = above.iter().find(is_data) {
            let fault = "looks like data, but is above what looks like the header";
            let hint = header_row_hint(header, noun);
            return Err(error!(Ambiguous, "{noun} {line} {fault}").with_hint(hint));
        }
        Ok((self.origin != HeaderOrigin::Partner).then(|| self.leftover(rows, noun)))
    }

    /// In delimited text, the titles as a leftover if the last of them could as well be a row with
    /// one value: it has the table's separators, and no blank line sets it apart.
    pub fn titles_like_rows(self, rows: &[Row]) -> Option<Leftover> {
        let last = rows.get(self.at.checked_sub(1)?)?;
        let is_like_a_row = last.filled() > 0 && last.width() >= rows[self.at].width();
        (self.origin == HeaderOrigin::Guessed && is_like_a_row).then(|| self.leftover(rows, "line"))
    }

    fn leftover(self, rows: &[Row], noun: &str) -> Leftover {
        let mut content = DefaultHasher::new();
        for row in rows[..self.at].iter().filter(|row| row.filled() > 0) {
            row.texts().take(row.filled_width()).collect::<Vec<_>>().hash(&mut content);
        }
        let header = &rows[self.at];
        let refusal = error!(
            Ambiguous,
            "{noun} {} looks like the header, but there is more than a title above it", header.line
        );
        Leftover::new(&content, refusal.with_hint(header_row_hint(header, noun)))
    }
}

fn header_row_hint(header: &Row, noun: &str) -> String {
    format!(
        "If the table starts there, give {}. Else give the {noun} of its header, or 0 for none.",
        setting("header_row", header.line)
    )
}

/// The first row in which most cells are column names of the other side.
fn find_by_names(rows: &[Row], partner: &Partner) -> Option<usize> {
    let Partner::Named(names) = partner else { return None };
    let names: HashSet<_> = names.iter().map(|name| fold(name)).collect();
    rows.iter().position(|row| {
        let cells: HashSet<_> = row.texts().map(|text| fold(text.trim())).collect();
        let shared = cells.intersection(&names).count();
        // One word may be a title.
        shared * 2 > row.filled().min(names.len()) && shared >= names.len().min(2)
    })
}

/// Whether a row could be one of `table`, which starts with its header.
fn is_like_the_table(row: &Row, table: &[Row]) -> bool {
    let likenesses = likenesses(row, &table[1..]);
    let is_full = row.filled() * 2 > table[0].filled();
    let is_sound = row.width() >= table[0].filled_width()
        && !likenesses.contains(&false)
        && (is_full || !likenesses.is_empty());
    // A cell of a row may be spoilt, or left out.
    let alike = likenesses.iter().filter(|is_alike| **is_alike).count();
    let is_half_alike = alike > 0 && alike * 2 >= likenesses.len();
    let is_damaged = is_full && row.filled() > 2 && (is_half_alike || is_like_an_entry(row));
    is_sound || is_damaged
}

/// Whether it has a date, a number and more, where a remark has a label and one value.
fn is_like_an_entry(row: &Row) -> bool {
    let has = |wanted| row.texts().any(|text| look(text) == wanted);
    row.filled() > 2 && has(Look::Date) && has(Look::Number)
}

/// What the columns of numbers, dates and booleans say of the row that was taken for the header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// It has words over them.
    Header,
    /// It has values like theirs.
    Data,
    /// It has both, or there is no such column.
    Unclear,
}

impl Evidence {
    /// `tallies` are of all the rows below `cells`.
    pub fn weigh(cells: &[String], tallies: &[Tally], null_texts: &[String]) -> Self {
        let is_alike = |(text, tally): (&String, &Tally)| {
            let is_silent = text.trim().is_empty()
                || is_year(text)
                || NULL_WORDS.contains(&text.as_str())
                || null_texts.contains(text);
            match tally {
                _ if is_silent => None,
                _ if tally.is_mostly(tally.numbers) => Some(is_number(text)),
                _ if tally.is_mostly(tally.dates) => Some(is_date(text)),
                _ if tally.is_mostly(tally.booleans) => {
                    Some(text.to_lowercase().parse::<bool>().is_ok())
                }
                _ => None,
            }
        };
        let likenesses: Vec<_> = cells.iter().zip(tallies).filter_map(is_alike).collect();
        match (likenesses.contains(&true), likenesses.contains(&false)) {
            (false, true) => Self::Header,
            (true, false) => Self::Data,
            _ => Self::Unclear,
        }
    }
}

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

fn is_year(text: &str) -> bool {
    text.trim().parse::<u16>().is_ok_and(|year| (1900..2100).contains(&year))
}

/// A year is a fair name for a column.
fn look_as_name(text: &str) -> Look {
    if is_year(text) { Look::Word } else { look(text) }
}

fn is_all_names(row: &Row) -> bool {
    row.texts().all(|text| look_as_name(text) == Look::Word)
}

/// For each column that is mostly numbers or mostly dates in `below`, whether it is so in `row`.
fn likenesses(row: &Row, below: &[Row]) -> Vec<bool> {
    let likeness = |column: usize| {
        let below = below.iter().filter(|row| row.is_filled(column));
        let looks: Vec<_> = below.take(20).map(|row| look(row.text(column))).collect();
        let is_usual =
            |wanted: &Look| looks.iter().filter(|look| *look == wanted).count() * 2 > looks.len();
        let usual = [Look::Number, Look::Date].into_iter().find(is_usual)?;
        Some(look_as_name(row.text(column)) == usual)
    };
    (0..row.width()).filter(|column| row.is_filled(*column)).filter_map(likeness).collect()
}

fn stands_over_values(rows: &[Row], at: usize) -> bool {
    let likenesses = likenesses(&rows[at], &rows[at + 1..]);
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

/// The position of the row that looks most like the header.
fn guess(rows: &[Row]) -> usize {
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
