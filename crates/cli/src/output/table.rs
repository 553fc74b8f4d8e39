//! Text in columns: the small tables of a report, and the result of a query.

use arrow::datatypes::Schema;
use concord_report::Status;

use super::text::{BOLD, DIM, counted, escape_lines, paint, width};
use crate::status;

/// A result's columns are sized for this many rows at a time.
const PAGE_ROWS: usize = 1000;

/// Lays out styled cells under dim headings. A heading that starts with `>` is aligned right, and a
/// column that has no text at all is left out.
pub fn grid(headings: &[&str], rows: &[Vec<String>]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let shown = |index: &usize| rows.iter().any(|row| !row[*index].is_empty());
    let shown: Vec<usize> = (0..headings.len()).filter(shown).collect();
    let pick = |row: &Vec<String>| shown.iter().map(|index| row[*index].clone()).collect();
    let titles = headings.iter().map(|text| paint(DIM, text.trim_start_matches('>'))).collect();
    let rows: Vec<Vec<String>> = [&titles].into_iter().chain(rows).map(pick).collect();
    let right: Vec<bool> = shown.iter().map(|index| headings[*index].starts_with('>')).collect();
    let widths = widths(&rows, shown.len());
    rows.iter().map(|row| lay_out(row, &widths, &right, "  ", "  ")).collect()
}

/// A query's result. One that is too wide for the terminal is shown with a line for each column.
pub struct ResultTable {
    names: Vec<String>,
    right: Vec<bool>,
    room: Option<usize>,
    page: Vec<Vec<String>>,
    printed: u64,
}

impl ResultTable {
    pub fn new(schema: &Schema, room: Option<usize>) -> Self {
        let names = schema.fields().iter().map(|field| field.name().clone()).collect();
        let right = schema.fields().iter().map(|field| field.data_type().is_numeric()).collect();
        Self { names, right, room, page: Vec::new(), printed: 0 }
    }

    /// Takes rows, and gives the text of the pages that they complete.
    pub fn push(&mut self, rows: Vec<Vec<Option<String>>>) -> String {
        let mut text = String::new();
        for row in rows {
            let cells = self.names.iter().zip(row).map(|(name, cell)| show(name, cell.as_deref()));
            self.page.push(cells.collect());
            if self.page.len() == PAGE_ROWS {
                text += &self.turn_page();
            }
        }
        text
    }

    pub fn finish(mut self) -> String {
        let is_due = !self.page.is_empty() || self.printed == 0;
        let text = if is_due { self.turn_page() } else { String::new() };
        format!("{text}{}\n", paint(DIM, &format!("({})", counted(self.printed, "row"))))
    }

    fn turn_page(&mut self) -> String {
        let titles: Vec<_> =
            self.names.iter().map(|name| paint(BOLD, &escape_lines(name))).collect();
        let mut rows = vec![titles];
        rows.append(&mut self.page);
        let widths = widths(&rows, self.names.len());
        let (titles, rows) = (&rows[0], &rows[1..]);
        let first = self.printed + 1;
        self.printed += rows.len() as u64;
        let needed: usize = widths.iter().map(|width| width + 3).sum();
        let bar = format!(" {} ", paint(DIM, "│"));

        let mut text = String::new();
        if self.room.is_some_and(|room| needed > room) && widths.len() > 1 && !rows.is_empty() {
            let widths = [titles.iter().map(|title| width(title)).max().unwrap_or(0), 0];
            for (number, row) in (first..).zip(rows) {
                text += &format!("{}\n", paint(DIM, &format!("── row {number} ──")));
                for (title, cell) in titles.iter().zip(row) {
                    text +=
                        &lay_out(&[title.clone(), cell.clone()], &widths, &[false; 2], " ", &bar);
                }
            }
        } else {
            let room = self.room.unwrap_or(usize::MAX);
            let rules: Vec<_> =
                widths.iter().map(|width| "─".repeat(room.min(width + 2))).collect();
            text += &lay_out(titles, &widths, &self.right, " ", &bar);
            text += &format!("{}\n", paint(DIM, &rules.join("┼")));
            text.extend(rows.iter().map(|row| lay_out(row, &widths, &self.right, " ", &bar)));
        }
        text
    }
}

fn show(column: &str, cell: Option<&str>) -> String {
    match cell {
        None => paint(DIM.italic(), "NULL"),
        Some(text) if text == "NULL" || text.trim_end_matches(' ') != text => {
            format!("'{}'", escape_lines(text))
        }
        Some(text) if column == "status" => match Status::parse(text) {
            Some(status) => paint(status::style(status), text),
            None => escape_lines(text),
        },
        Some(text) => escape_lines(text),
    }
}

fn widths(rows: &[Vec<String>], columns: usize) -> Vec<usize> {
    let widest = |index: usize| rows.iter().flat_map(|row| row[index].lines()).map(width).max();
    (0..columns).map(|index| widest(index).unwrap_or(0)).collect()
}

/// One row, on as many lines as its tallest cell has.
fn lay_out(row: &[String], widths: &[usize], right: &[bool], lead: &str, gap: &str) -> String {
    let cells: Vec<Vec<&str>> = row.iter().map(|cell| cell.lines().collect()).collect();
    let mut text = String::new();
    for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0).max(1) {
        let padded = cells.iter().enumerate().map(|(index, cell)| {
            let part = cell.get(line).copied().unwrap_or_default();
            let padding = " ".repeat(widths[index].saturating_sub(width(part)));
            if right[index] { padding + part } else { format!("{part}{padding}") }
        });
        text += &format!("{lead}{}\n", padded.collect::<Vec<_>>().join(gap).trim_end_matches(' '));
    }
    text
}
