//! What the commands print. Results go to stdout and all else to stderr; colour only to a terminal.

pub mod csv;
mod json;
pub mod record;
pub mod table;
pub mod text;

use std::io::{self, IsTerminal, Read, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use concord_engine::without_padding;
use concord_error::{Error, Result, error};

use self::text::{BAD, BOLD, WARNING, escape_lines, paint};
use crate::secrets;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

/// Turns the batches of one result into text as they come, so that no result is held whole.
pub enum Printer {
    Table(table::ResultTable),
    /// Holds the header until there is something to print, so that an early error prints nothing.
    Csv(String),
    Json,
}

impl Printer {
    pub fn new(format: Format, schema: &Schema) -> Self {
        match format {
            Format::Table => Self::Table(table::ResultTable::new(schema, terminal_width())),
            Format::Csv => Self::Csv(csv::line(schema.fields().iter().map(|f| Some(f.name())))),
            Format::Json => Self::Json,
        }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<String> {
        Ok(match self {
            Self::Table(table) => table.push(cells(batch)?),
            Self::Csv(header) => {
                let mut text = std::mem::take(header);
                text.extend(
                    cells(batch)?.iter().map(|row| csv::line(row.iter().map(Option::as_ref))),
                );
                text
            }
            Self::Json => json::json_lines(batch)?,
        })
    }

    pub fn finish(self) -> String {
        match self {
            Self::Table(table) => table.finish(),
            Self::Csv(header) => header,
            Self::Json => String::new(),
        }
    }
}

/// Each row's cells as text, with `None` for NULL.
fn cells(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    let options = FormatOptions::new().with_display_error(false).with_null("NULL");
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for column in batch.columns() {
        let formatter = ArrayFormatter::try_new(column, &options).map_err(unprintable)?;
        let nulls = column.logical_nulls();
        for (index, row) in rows.iter_mut().enumerate() {
            let is_value = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
            let cell = is_value.then(|| formatter.value(index).try_to_string());
            let cell = cell.transpose().map_err(unprintable)?;
            row.push(cell.map(|text| without_padding(&text, column.data_type()).into()));
        }
    }
    Ok(rows)
}

fn unprintable(cause: ArrowError) -> Error {
    error!(InvalidData, "cannot print a value: {cause}")
}

/// `None` when stdout is not a terminal.
pub fn terminal_width() -> Option<usize> {
    let size = io::stdout().is_terminal().then(|| terminal_size::terminal_size_of(io::stdout()));
    size.flatten().map(|(width, _)| width.0.into())
}

/// Writes text that has styles in it. Gives `false` when the reader has gone, as `head` does.
pub fn print(text: &str) -> Result<bool> {
    write(anstream::stdout().lock(), text.as_bytes())
}

/// Writes data as it is: taking styles out would take the data's control characters with them.
pub fn print_data(text: &str) -> Result<bool> {
    write(io::stdout().lock(), text.as_bytes())
}

/// As [`print_data`], for more than memory should hold.
pub fn print_file(file: &mut std::fs::File) -> Result<bool> {
    write(io::stdout().lock(), file)
}

fn write(mut out: impl Write, mut content: impl Read) -> Result<bool> {
    match io::copy(&mut content, &mut out).and_then(|_| out.flush()) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(cause) => Err(error!(Io, "cannot write the output: {cause}")),
    }
}

pub fn print_error(error: &Error) {
    print_aside(&paint(BAD.bold(), "error:"), &error.message);
    for (label, text) in [("detail:", &error.detail), ("hint:", &error.hint)] {
        if let Some(text) = text {
            print_aside(&paint(BOLD, label), text);
        }
    }
}

pub fn print_notice(notice: &str) {
    print_aside(&paint(WARNING.bold(), "notice:"), notice);
}

pub fn print_progress(line: &str) {
    print_aside("progress:", line);
}

fn print_aside(label: &str, text: &str) {
    // There is nowhere left to report a failure to write to stderr.
    writeln!(anstream::stderr(), "{label} {}", escape_lines(&secrets::hide_in_text(text))).ok();
}
