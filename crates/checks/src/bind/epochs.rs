//! Applies `date_format` to a database whose columns of times may hold a count since 1970.

use concord_canon::PerSide;
use concord_error::Result;

use crate::options::Options;
use crate::side::{Side, text_options};

/// Has each such column that `date_format` gives a unit for read as times.
pub fn read_as_times(sides: &mut PerSide<Side>, options: &Options) -> Result<()> {
    let given = text_options(options);
    for part in sides.iter_mut().flat_map(|side| &mut side.parts) {
        for index in 0..part.columns().count() {
            if part.column(index).ty.loose
                && let Some(unit) = given.epoch_unit(&part.column(index).name)?
            {
                part.read_epochs(index, unit);
            }
        }
    }
    Ok(())
}
