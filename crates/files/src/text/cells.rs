//! The cells of a sheet, as text. The newer kinds of workbook are read cell by cell, and `.xls` and
//! `.ods` whole.

use std::io::BufReader;

use calamine::{Data, ExcelDateTime, Reader, Sheets};
use concord_canon::calendar::{self, DAY};
use concord_error::{Error, Result, error};

use super::row::Sort;
use crate::store::Cursor;

/// A cell's row and column, from 0.
pub type Place = (u32, u32);

/// What was saved of a cell that is not empty.
pub enum Saved {
    Value(String, Sort),
    /// A formula that has never been calculated.
    Formula,
}

/// Takes a cell, and says whether to go on.
pub type VisitCell<'a> = &'a mut dyn FnMut(Place, Saved) -> Result<bool>;

/// Visits the cells of a sheet that are not empty. With `has_placeholders`, a formula's 0 is only
/// what its writer saves until the formula is calculated.
pub fn read(
    sheets: &mut Sheets<BufReader<Cursor>>,
    sheet: &str,
    has_placeholders: bool,
    visit: VisitCell<'_>,
) -> Result<()> {
    match sheets {
        Sheets::Xlsx(book) => {
            let mut cells = book.worksheet_cells_reader(sheet).map_err(corrupt)?;
            drain(visit, || {
                let Some(cell) = cells.next_cell_with_formula_metadata().map_err(corrupt)? else {
                    return Ok(None);
                };
                let data = Data::from(cell.value);
                let is_unsaved = data == Data::Empty || (has_placeholders && is_zero(&data));
                let is_formula = is_unsaved && cell.formula.is_some();
                Ok(Some((cell.pos, if is_formula { Saved::Formula } else { saved(data) })))
            })
        }
        Sheets::Xlsb(book) => {
            let mut cells = book.worksheet_cells_reader(sheet).map_err(corrupt)?;
            drain(visit, || {
                let cell = cells.next_cell().map_err(corrupt)?;
                Ok(cell.map(|cell| (cell.get_position(), saved(cell.get_value().clone().into()))))
            })
        }
        other => {
            let values = other.worksheet_range(sheet).map_err(corrupt)?;
            let formulas = other.worksheet_formula(sheet).map_err(corrupt)?;
            // These formats do not tell a missing result from an empty one, so one formula that has
            // a result stands for all.
            let has_value = |(place, _): (Place, &String)| {
                values.get_value(place).is_some_and(|data| !data.to_string().is_empty())
            };
            let is_calculated = used_cells(&formulas).any(has_value);
            let unsaved = used_cells(&formulas).filter(|_| !is_calculated);
            let mut cells = unsaved
                .map(|(place, _)| (place, Saved::Formula))
                .chain(used_cells(&values).map(|(place, data)| (place, saved(data.clone()))));
            drain(visit, || Ok(cells.next()))
        }
    }
}

fn used_cells<T: calamine::CellType>(
    range: &calamine::Range<T>,
) -> impl Iterator<Item = (Place, &T)> {
    let (top, left) = range.start().unwrap_or_default();
    let cells = range.used_cells();
    cells.map(move |(row, column, cell)| ((top + row as u32, left + column as u32), cell))
}

fn drain(
    visit: VisitCell<'_>,
    mut next: impl FnMut() -> Result<Option<(Place, Saved)>>,
) -> Result<()> {
    let mut line = 1;
    while let Some((place, cell)) = next().map_err(|e| e.within(format_args!("row {line}")))? {
        line = u64::from(place.0) + 1;
        let is_empty = matches!(&cell, Saved::Value(text, _) if text.is_empty());
        if !is_empty && !visit(place, cell)? {
            break;
        }
    }
    Ok(())
}

fn is_zero(data: &Data) -> bool {
    match data {
        Data::Float(number) => *number == 0.0,
        Data::DateTime(time) => time.as_f64() == 0.0,
        _ => false,
    }
}

fn saved(data: Data) -> Saved {
    let (text, sort) = match data {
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
    };
    Saved::Value(text, sort)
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

pub fn corrupt(cause: impl std::fmt::Display) -> Error {
    error!(InvalidData, "it cannot be read as a workbook: {cause}")
}
