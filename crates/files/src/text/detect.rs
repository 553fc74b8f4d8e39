//! Tries separators and quotings on the first rows of delimited text.
//!
//! Invariant: the first rows only rule dialects out. Among those that are left, the whole file
//! decides.

use std::cmp::Reverse;

use concord_error::Result;

use super::decode::{Decoded, first_line_length, line_ends};
use super::dialect::{Dialect, Halt, Quoting};
use super::header::{Header, HeaderOrigin, Sample};
use super::row::{Row, Sort};
use crate::TextOptions;
use crate::store::Object;

/// The last is Hive's.
const SEPARATORS: [&str; 5] = [",", ";", "\t", "|", "\u{1}"];
/// The sample grows until it has this many lines that are not blank.
const SAMPLE_LINES: usize = 200;
const MAX_SAMPLE_BYTES: usize = 8 << 20;

/// The start of a file, from `header_row` on.
pub struct Head<'a> {
    text: Decoded,
    /// What Excel's `sep=` line says.
    declared: Option<String>,
    pub end_line: u64,
    pub usual_separator: &'static str,
    pub options: &'a TextOptions,
}

/// The first rows, as one dialect splits them.
pub struct Trial {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
    pub header: Header,
    /// It is right only if the file is one column of numbers, whose commas are decimal marks.
    pub needs_numbers: bool,
    /// The rows that are not blank and are no row of this table.
    misfits: usize,
    has_stray_quote: bool,
}

impl<'a> Head<'a> {
    pub fn read(
        object: &Object,
        is_tabbed: bool,
        end_line: u64,
        options: &'a TextOptions,
    ) -> Result<Self> {
        let mut text = Decoded::new(object.peek(), options.encoding())?;
        let first_line = text.text().split(['\r', '\n']).next().unwrap_or_default();
        let declared = first_line.trim_matches('"').strip_prefix("sep=");
        let declared = declared.filter(|one| one.chars().count() == 1).map(str::to_owned);
        let header_row = options.header_row().unwrap_or(1);
        text.skip_to_line(header_row.max(1 + u64::from(declared.is_some())))?;
        let has_enough = |text: &str| {
            let mut lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
            text.len() >= MAX_SAMPLE_BYTES || lines.nth(SAMPLE_LINES).is_some()
        };
        while !text.is_last && !has_enough(text.text()) {
            text.fill()?;
        }
        let is_tabbed = is_tabbed || options.quoting() == Some(Quoting::Copy);
        let usual_separator = if is_tabbed { "\t" } else { "," };
        Ok(Self { text, declared, end_line, usual_separator, options })
    }

    pub fn text(&self) -> &str {
        self.text.text()
    }

    /// The dialects that fit the first rows best, the likeliest first. There is at least one.
    pub fn candidates(&self) -> Vec<Trial> {
        if let Some(separator) = self.options.separator().or(self.declared.as_deref()) {
            return vec![self.best(separator)];
        }
        let present = SEPARATORS.into_iter().filter(|separator| self.text().contains(separator));
        let mut trials: Vec<_> = present.map(|separator| self.best(separator)).collect();
        trials.retain(Trial::is_table);
        let one_column = self.best(self.usual_separator);
        if trials.is_empty() || (one_column.is_named() && !trials.iter().any(Trial::is_named)) {
            let numbers = (self.usual_separator == ",")
                .then(|| Trial { needs_numbers: true, ..self.best(";") });
            return [one_column].into_iter().chain(numbers).collect();
        }
        let fit = |trial: &Trial| {
            let is_expected = self.usual_separator == "\t" && trial.dialect.separator == "\t";
            (Reverse(trial.is_named()), Reverse(is_expected), trial.misfits)
        };
        let best = trials.iter().map(fit).min();
        trials.retain(|trial| Some(fit(trial)) == best);
        trials.sort_by_key(Trial::rank);
        trials
    }

    /// Leaves the standard quoting only for one that mends a fault.
    fn best(&self, separator: &str) -> Trial {
        let has_crlf = self.text().split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        let quoting = self.options.quoting().unwrap_or(Quoting::Standard);
        let plain = Dialect { separator: separator.into(), quoting, is_padded: false, has_crlf };
        let mut best = self.try_dialect(plain);
        let is_padded = |header: &Row| {
            header.width() > 1 && header.texts().skip(1).all(|name| name.starts_with(' '))
        };
        if quoting != Quoting::Copy && best.rows.get(best.header.at).is_some_and(is_padded) {
            best = self.try_dialect(Dialect { is_padded: true, ..best.dialect });
        }
        if best.misfits > 0 {
            for dialect in self.other_dialects(&best.dialect, best.has_stray_quote) {
                let other = self.try_dialect(dialect);
                if other.misfits < best.misfits {
                    best = other;
                }
            }
        }
        best
    }

    /// What to try on a file that `dialect` cannot read. A quote that is never closed is no ground
    /// for taking quotes as plain characters, since the file may be cut off.
    pub fn other_dialects(&self, dialect: &Dialect, has_stray_quote: bool) -> Vec<Dialect> {
        if self.options.quoting().is_some() || dialect.quoting != Quoting::Standard {
            return Vec::new();
        }
        let unquoted = (has_stray_quote && dialect.separator == "\t").then_some(Quoting::None);
        let quotings = [Quoting::Backslash].into_iter().chain(unquoted);
        quotings.map(|quoting| Dialect { quoting, ..dialect.clone() }).collect()
    }

    pub fn try_dialect(&self, dialect: Dialect) -> Trial {
        let mut sample = Sample::new(self.options);
        let (mut rest, mut line) = (self.text(), self.text.line);
        let (mut broken, mut has_stray_quote) = (0, false);
        let mut row = Row::default();
        while !rest.is_empty() && line < self.end_line {
            row.start(line);
            let length = match dialect.split(rest, self.text.is_last, &mut row) {
                Ok(length) => length,
                Err(Halt::NeedsMore) if !sample.rows.is_empty() => break,
                // It may be a title, and then it is never read.
                Err(halt) => {
                    has_stray_quote |= matches!(halt, Halt::TextAfterQuote(_));
                    broken += 1;
                    let length = first_line_length(rest);
                    row.start(line);
                    let cells = rest[..length].trim_end_matches(['\r', '\n']);
                    cells.split(&dialect.separator).for_each(|cell| row.push(cell, Sort::Text));
                    length
                }
            };
            line += line_ends(&rest.as_bytes()[..length], false);
            rest = &rest[length..];
            if !sample.add(&row) {
                break;
            }
        }
        let rows = sample.rows;
        let header = Header::locate(&rows, self.options);
        let mut trial =
            Trial { dialect, rows, header, needs_numbers: false, misfits: 0, has_stray_quote };
        let (least, full) = (trial.width(), trial.rows.get(header.at).map_or(0, Row::width));
        let is_misfit = |row: &&Row| {
            row.filled() > 0 && (!(least..=full + 1).contains(&row.width()) || row.is_filled(full))
        };
        trial.misfits = broken + trial.rows.iter().filter(is_misfit).count();
        trial
    }
}

impl Trial {
    /// Of two that both read a whole file, the one with the lower rank is right.
    pub fn rank(&self) -> (bool, u64, Reverse<usize>) {
        let line = self.rows.get(self.header.at).map_or(0, |header| header.line);
        (self.needs_numbers, line, Reverse(self.width()))
    }

    /// The number of cells up to the header's last name.
    fn width(&self) -> usize {
        match self.rows.get(self.header.at) {
            Some(first) if self.header.origin == HeaderOrigin::Absent => first.width(),
            Some(header) => header.filled_width(),
            None => 0,
        }
    }

    fn is_named(&self) -> bool {
        self.header.origin == HeaderOrigin::Partner
    }

    /// Whether it has several columns. A header below other lines needs a table under it.
    fn is_table(&self) -> bool {
        let width = self.width();
        let is_on_top = self.rows.iter().take(self.header.at).all(|row| row.filled() == 0);
        let below = self.rows.iter().skip(self.header.at + 1).filter(|row| row.filled() > 0);
        let is_mostly_wide =
            below.clone().filter(|row| row.width() >= width).count() * 2 >= below.count();
        width > 1 && (is_on_top || self.is_named() || is_mostly_wide)
    }
}
