//! One sheet of a workbook as a table.

use std::hash::{DefaultHasher, Hash};
use std::io::BufReader;
use std::ops::Range;

use calamine::{Reader, SheetType, SheetVisible, Sheets};
use concord_error::{Error, Result, error};

use super::cells::{self, Place, Saved, VisitCell, corrupt};
use super::header::{Header, Sample};
use super::layout::{Grid, Layout};
use super::row::Row;
use super::survey::Surveyor;
use super::{Leftover, Parsed, Reach, Remarks, Rows, TextFile, Visit, VisitParsed};
use crate::store::{Cursor, Object};
use crate::{Stop, TextOptions, fold, listed, setting};

/// Excel's own limits, which bound what a corrupt cell reference can cost.
const MAX_ROWS: u32 = 1 << 24;
const MAX_COLUMNS: u32 = 1 << 14;

#[derive(Debug, Clone)]
pub struct Book {
    pub object: Object,
    pub kind: BookKind,
}

#[derive(Debug, Clone, Copy)]
pub enum BookKind {
    /// With `awaits_calculation`, its writer asks for all formulas to be calculated on opening.
    Xlsx {
        awaits_calculation: bool,
    },
    Xlsb,
    Xls,
    Ods,
}

#[derive(Debug)]
pub struct Sheet {
    book: Book,
    name: String,
    layout: Layout,
}

struct OpenBook {
    sheets: Sheets<BufReader<Cursor>>,
    cursor: Cursor,
    /// See [`cells::read`].
    has_placeholders: bool,
}

impl TextFile {
    pub fn from_workbook(
        book: Book,
        options: &TextOptions,
        reach: Reach,
        stop: &Stop,
    ) -> Result<Self> {
        let mut open = book.open()?;
        let name = open.choose(options.sheet())?;
        let others = match options.sheet() {
            Some(_) => None,
            None => open.sheets_beside(&name, stop)?,
        };
        let note = (open.names(true).len() > 1).then(|| format!("read from sheet \"{name}\""));
        let mut read = || {
            let layout = open.layout(&name, options)?;
            let mut surveyor = Surveyor::new(options, reach, stop);
            let visit: Visit<'_> =
                &mut |row| surveyor.add(Parsed::of_sheet(row), |at| layout.name(at));
            let blank_rows = open.table_rows(&name, &layout, visit)?;
            let survey = surveyor.finish(0, Remarks { blank_rows, ..Remarks::default() });
            let sheet = Sheet { book: book.clone(), name: name.clone(), layout: layout.clone() };
            layout.into_file(survey, Rows::Sheet(sheet.into()), options)
        };
        let mut file = read().map_err(in_sheet(&name))?;
        file.notes.extend(note);
        file.leftovers.extend(others);
        Ok(file)
    }
}

fn in_sheet(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("sheet \"{name}\""))
}

impl Sheet {
    pub fn read(&self, visit: VisitParsed<'_>) -> Result<()> {
        let visit: Visit<'_> = &mut |row| visit(Parsed::of_sheet(row));
        let read = self.book.open()?.table_rows(&self.name, &self.layout, visit);
        read.map(|_| ()).map_err(in_sheet(&self.name))
    }
}

impl Book {
    fn open(&self) -> Result<OpenBook> {
        let cursor = self.object.stream(2);
        let bytes = BufReader::new(cursor.clone());
        let opened = match self.kind {
            BookKind::Xlsx { .. } => calamine::Xlsx::new(bytes).map(Sheets::Xlsx).map_err(corrupt),
            BookKind::Xlsb => calamine::Xlsb::new(bytes).map(Sheets::Xlsb).map_err(corrupt),
            BookKind::Ods => calamine::Ods::new(bytes).map(Sheets::Ods).map_err(corrupt),
            // A newer workbook that has a password is wrapped as an old one.
            BookKind::Xls => calamine::Xls::new(bytes).map(Sheets::Xls).map_err(|cause| {
                corrupt(cause).with_hint("If it has a password, save a copy without one.")
            }),
        };
        let sheets = opened.map_err(|error| cursor.failure_or(error))?;
        let has_placeholders = matches!(self.kind, BookKind::Xlsx { awaits_calculation: true });
        Ok(OpenBook { sheets, cursor, has_placeholders })
    }

    /// The names of the sheets that hold anything.
    pub fn sheets(&self) -> Result<Vec<String>> {
        self.open()?.names_with_cells()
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
            let widest = self.width(&name, 2)?;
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

    /// The other sheets that hold anything, hidden or not.
    fn sheets_beside(&mut self, chosen: &str, stop: &Stop) -> Result<Option<Leftover>> {
        let mut others = self.names_with_cells()?;
        others.retain(|name| name != chosen);
        let mut content = DefaultHasher::new();
        for name in &others {
            name.hash(&mut content);
            let read = self.cells(name, &mut |place, cell| {
                match cell {
                    Saved::Value(text, _) => (place, text).hash(&mut content),
                    Saved::Formula => return Err(not_calculated(place)),
                }
                stop.check().map(|()| true)
            });
            read.map_err(in_sheet(name))?;
        }
        let refusal = error!(Ambiguous, "it has {} beside sheet \"{chosen}\"", listed(&others))
            .with_hint(format!("To read that sheet alone, give {}.", setting("sheet", chosen)));
        Ok((!others.is_empty()).then(|| Leftover::new(&content, refusal)))
    }

    fn names_with_cells(&mut self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for name in self.names(true) {
            if self.width(&name, 1)? > 0 {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// The most cells that any row of a sheet has, or `enough` if that is fewer.
    fn width(&mut self, sheet: &str, enough: usize) -> Result<usize> {
        let (mut row, mut cells, mut widest) = (0, 0, 0);
        let read = self.cells(sheet, &mut |(index, _), _| {
            cells = if index == row { cells + 1 } else { 1 };
            row = index;
            widest = widest.max(cells);
            Ok(widest < enough)
        });
        read.map(|()| widest).map_err(in_sheet(sheet))
    }

    fn layout(&mut self, sheet: &str, options: &TextOptions) -> Result<Layout> {
        let end_line = Layout::end_line(options, || {
            let mut last = 0;
            self.cells(sheet, &mut |(index, _), _| {
                last = u64::from(index) + 1;
                Ok(true)
            })?;
            Ok(last)
        })?;
        let mut sample = Sample::new(options);
        let first_line = options.header_row().unwrap_or(1);
        self.rows(sheet, first_line..end_line, &mut |row| Ok(sample.add(row)))?;
        let mut rows = sample.rows;
        let width = rows.iter().map(Row::width).max().unwrap_or(0);
        rows.iter_mut().for_each(|row| row.widen(width));
        Layout::new(&rows, Header::locate(&rows, options), end_line, Grid::Sheet, options)
    }

    /// Visits the rows of a sheet's table, and counts the blank rows among them.
    fn table_rows(&mut self, sheet: &str, layout: &Layout, visit: Visit<'_>) -> Result<u64> {
        let mut body = layout.body();
        self.rows(sheet, layout.lines.clone(), &mut |row| body.take(row, visit))?;
        Ok(body.blank_rows)
    }

    /// Every row in a range, the empty ones too, up to the last that holds a value.
    fn rows(&mut self, sheet: &str, lines: Range<u64>, visit: Visit<'_>) -> Result<()> {
        let (mut row, mut has_values, mut goes_on) = (Row::default(), false, true);
        row.start(lines.start.max(1));
        self.cells(sheet, &mut |(index, column), cell| {
            let line = u64::from(index) + 1;
            if !lines.contains(&line) {
                return Ok(true);
            }
            let Saved::Value(text, sort) = cell else {
                return Err(not_calculated((index, column)));
            };
            while goes_on && row.line < line && index < MAX_ROWS {
                goes_on = visit(&row)?;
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
        })?;
        if goes_on && has_values {
            visit(&row)?;
        }
        Ok(())
    }

    fn cells(&mut self, sheet: &str, visit: VisitCell<'_>) -> Result<()> {
        let read = cells::read(&mut self.sheets, sheet, self.has_placeholders, visit);
        read.map_err(|error| self.cursor.failure_or(error))
    }
}

fn not_calculated((row, column): Place) -> Error {
    let (row, column) = (u64::from(row) + 1, u64::from(column) + 1);
    error!(InvalidData, "row {row}: the formula in column {column} has no saved value").with_hint(
        "Recalculate the file: open it in Excel or LibreOffice, recalculate, and save it as .xlsx.",
    )
}
