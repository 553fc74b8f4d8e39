//! One sheet of a workbook. The newer kinds are read cell by cell; `.xls` and `.ods` whole.

use std::io::BufReader;

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets};
use concord_canon::calendar::{self, DAY};
use concord_error::{Error, Result, error};

use super::header::{self, Layout, SAMPLE_ROWS};
use super::row::{Row, Sort};
use super::{Remarks, Rows, TextFile, Visit};
use crate::store::{Cursor, Object};
use crate::{TextOptions, fold};

/// Excel's own limits, which bound what a corrupt cell reference can cost.
const MAX_ROWS: u32 = 1 << 24;
const MAX_COLUMNS: u32 = 1 << 14;

#[derive(Debug)]
pub struct Book {
    pub object: Object,
    pub kind: BookKind,
}

#[derive(Debug, Clone, Copy)]
pub enum BookKind {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
}

#[derive(Debug)]
struct Sheet {
    book: Book,
    name: String,
    layout: Layout,
}

struct OpenBook {
    sheets: Sheets<BufReader<Cursor>>,
    cursor: Cursor,
}

impl TextFile {
    pub fn of_workbook(book: Book, options: &TextOptions) -> Result<Self> {
        let (mut open, given) = (book.open()?, options.header_row()?);
        let name = open.choose(options.sheet())?;
        let rows = open.sample(&name, given.unwrap_or(1))?;
        let header = if given.is_some() { 0 } else { header::find(&rows) };
        let layout = Layout::new(&rows, header, options, "row").map_err(in_sheet(&name))?;
        let mut notes = layout.notes.clone();
        notes.extend((open.names(true).len() > 1).then(|| format!("read from sheet \"{name}\"")));
        let file = Self::new(layout.names.clone(), Sheet { book, name, layout }, options);
        Ok(Self { notes, ..file })
    }
}

fn in_sheet(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("sheet \"{name}\""))
}

impl Rows for Sheet {
    fn read(&self, visit: Visit<'_>) -> Result<Remarks> {
        let mut body = self.layout.body(visit);
        let read =
            self.book.open()?.rows(&self.name, self.layout.first_line, &mut |row| body.take(row));
        read.map_err(in_sheet(&self.name))?;
        Ok(Remarks { blank_rows: body.blank_rows, encoding: None })
    }
}

impl Book {
    fn open(&self) -> Result<OpenBook> {
        let cursor = self.object.stream(2);
        let bytes = BufReader::new(cursor.clone());
        let opened = match self.kind {
            BookKind::Xlsx => calamine::Xlsx::new(bytes).map(Sheets::Xlsx).map_err(corrupt),
            BookKind::Xlsb => calamine::Xlsb::new(bytes).map(Sheets::Xlsb).map_err(corrupt),
            BookKind::Ods => calamine::Ods::new(bytes).map(Sheets::Ods).map_err(corrupt),
            // A newer workbook that has a password is wrapped as an old one.
            BookKind::Xls => calamine::Xls::new(bytes).map(Sheets::Xls).map_err(|cause| {
                corrupt(cause).with_hint("If it has a password, save a copy without one.")
            }),
        };
        Ok(OpenBook { sheets: opened.map_err(|error| cursor.failure_or(error))?, cursor })
    }

    pub fn sheets(&self) -> Result<Vec<String>> {
        Ok(self.open()?.names(false))
    }
}

impl OpenBook {
    fn names(&self, with_hidden: bool) -> Vec<String> {
        let sheets = self.sheets.sheets_metadata().iter().filter(|sheet| {
            sheet.typ == SheetType::WorkSheet
                && (with_hidden || sheet.visible == SheetVisible::Visible)
        });
        sheets.map(|sheet| sheet.name.clone()).collect()
    }

    /// The sheet with this name or number, or else the only one that holds a table.
    fn choose(&mut self, wanted: Option<&str>) -> Result<String> {
        let listed = |names: &[String]| format!("\"{}\"", names.join("\", \""));
        if let Some(wanted) = wanted {
            let names = self.names(true);
            let found = names.iter().find(|name| *name == wanted);
            let found = found.or_else(|| names.iter().find(|name| fold(name) == fold(wanted)));
            let found = found.or_else(|| names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?));
            return found.cloned().ok_or_else(|| {
                error!(UndefinedTable, "it has no sheet \"{wanted}\"")
                    .with_detail(format!("Its sheets are {}.", listed(&names)))
                    .suggesting(wanted, names.iter().map(String::as_str))
            });
        }
        // An empty sheet gives way to notes, and notes give way to a table.
        let (mut best, mut names) = (0, Vec::<String>::new());
        for name in self.names(false) {
            let widest = self.sample(&name, 1)?.iter().map(Row::filled).max().unwrap_or(0).min(2);
            if widest > best {
                (best, names) = (widest, Vec::new());
            }
            names.extend((widest == best).then_some(name));
        }
        match &names[..] {
            [] => Err(error!(InvalidData, "it has no sheet")),
            [first, others @ ..] if others.is_empty() || best == 0 => Ok(first.clone()),
            _ => Err(error!(Ambiguous, "it has a table in each of the sheets {}", listed(&names))
                .with_hint("Give sheet.")),
        }
    }

    /// The first rows from a line on, all of one width.
    fn sample(&mut self, sheet: &str, from: u64) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let read = self.rows(sheet, from, &mut |row| {
            // With header_row 0, the table starts at its first value.
            if from > 0 || !rows.is_empty() || row.filled() > 0 {
                rows.push(row.clone());
            }
            Ok(rows.len() < SAMPLE_ROWS)
        });
        read.map_err(in_sheet(sheet))?;
        let width = rows.iter().map(Row::width).max().unwrap_or(0);
        rows.iter_mut().for_each(|row| row.widen(width));
        Ok(rows)
    }

    /// Every row from a line on, the empty ones too, up to the last that holds a value.
    fn rows(
        &mut self,
        sheet: &str,
        from: u64,
        visit: &mut dyn FnMut(&mut Row) -> Result<bool>,
    ) -> Result<()> {
        let (mut row, mut has_values, mut goes_on) = (Row::default(), false, true);
        let first = from.max(1);
        row.start(first);
        let read = self.cells(sheet, &mut |(index, column), data| {
            let (line, (text, sort)) = (u64::from(index) + 1, written(data));
            if line < first || text.is_empty() {
                return Ok(true);
            }
            while goes_on && row.line < line && index < MAX_ROWS {
                goes_on = visit(&mut row)?;
                row.start(row.line + 1);
            }
            has_values = true;
            if goes_on
                && (row.line != line
                    || column >= MAX_COLUMNS
                    || row.set(column as usize, &text, sort))
            {
                return Err(
                    corrupt("its cells are out of order").within(format_args!("row {line}"))
                );
            }
            Ok(goes_on)
        });
        read.map_err(|error| self.cursor.failure_or(error))?;
        if goes_on && has_values {
            visit(&mut row)?;
        }
        Ok(())
    }

    fn cells(
        &mut self,
        sheet: &str,
        visit: &mut dyn FnMut((u32, u32), Data) -> Result<bool>,
    ) -> Result<()> {
        let mut drain = |next: &mut dyn FnMut() -> Result<Option<Placed>>| {
            let mut line = 1;
            while let Some((place, data)) =
                next().map_err(|e| e.within(format_args!("row {line}")))?
            {
                line = u64::from(place.0) + 1;
                if !visit(place, data)? {
                    break;
                }
            }
            Ok(())
        };
        match &mut self.sheets {
            Sheets::Xlsx(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(corrupt)?;
                drain(&mut || Ok(cells.next_cell().map_err(corrupt)?.map(placed)))
            }
            Sheets::Xlsb(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(corrupt)?;
                drain(&mut || Ok(cells.next_cell().map_err(corrupt)?.map(placed)))
            }
            other => {
                let range = other.worksheet_range(sheet).map_err(corrupt)?;
                let (top, left) = range.start().unwrap_or_default();
                let mut cells = range.used_cells().map(|(row, column, data)| {
                    ((top + row as u32, left + column as u32), data.clone())
                });
                drain(&mut || Ok(cells.next()))
            }
        }
    }
}

/// A cell with its row and column, from 0.
type Placed = ((u32, u32), Data);

fn placed(cell: calamine::Cell<calamine::DataRef<'_>>) -> Placed {
    (cell.get_position(), cell.get_value().clone().into())
}

fn written(data: Data) -> (String, Sort) {
    match data {
        Data::Empty => (String::new(), Sort::Null),
        Data::String(text) => (text, Sort::Text),
        Data::Error(error) => (error.to_string(), Sort::Text),
        Data::Int(number) => (number.to_string(), Sort::Exact),
        Data::Float(number) => (number.to_string(), Sort::Float),
        Data::Bool(flag) => (flag.to_string(), Sort::Exact),
        Data::DateTimeIso(text) => (text, Sort::Exact),
        // OpenDocument's `PT10H30M00S`.
        Data::DurationIso(text) => {
            (text.replace("PT", "").replace(['H', 'M'], ":").replace('S', ""), Sort::Exact)
        }
        Data::DateTime(time) => {
            (time_text(&time).unwrap_or(time.as_f64().to_string()), Sort::Exact)
        }
    }
}

/// To the millisecond, which is all that Excel keeps.
fn time_text(time: &ExcelDateTime) -> Option<String> {
    let days = Some(time.as_f64()).filter(|days| days.abs() < 3e6)?;
    if time.is_duration() || (0.0..1.0).contains(&days) {
        let nanos = ((days * 86_400_000.0).round() as i64).checked_mul(1_000_000)?;
        return Some(calendar::format_time(nanos));
    }
    let nanos = i128::from(time.as_datetime()?.and_utc().timestamp_millis()) * 1_000_000;
    Some(match nanos % DAY {
        0 => calendar::format_date((nanos / DAY) as i64),
        _ => calendar::format_timestamp(nanos),
    })
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    error!(InvalidData, "it cannot be read as a workbook: {cause}")
}
