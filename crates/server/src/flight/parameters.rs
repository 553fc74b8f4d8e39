//! Bound parameters, from a row of an Arrow batch.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use concord_error::{Result, error};
use concord_sql_compat::{Literal, pg_type};

use crate::{arrow_failure, cast};

pub fn row(batch: &RecordBatch, row: usize) -> Result<Vec<Literal>> {
    batch.columns().iter().map(|column| literal(&column.slice(row, 1))).collect()
}

/// The one value of an array.
fn literal(value: &dyn Array) -> Result<Literal> {
    let data_type = value.data_type();
    let text = || array_value_to_string(value, 0).map_err(arrow_failure);
    Ok(match data_type {
        DataType::Dictionary(_, values) => literal(&cast(value, values)?)?,
        DataType::Union(..) => literal(&value.as_union().value(0))?,
        _ if value.logical_null_count() > 0 => Literal::Null.typed(data_type.clone()),
        DataType::Boolean => Literal::Boolean(value.as_boolean().value(0)),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Literal::Text(text()?),
        _ if data_type.is_integer() => Literal::Number(text()?).typed(data_type.clone()),
        _ if data_type.is_decimal() => Literal::Number(text()?),
        _ if pg_type::from_arrow(data_type) == pg_type::BYTEA => {
            Literal::Bytes(cast(value, &DataType::Binary)?.as_binary::<i32>().value(0).into())
        }
        DataType::Duration(_) => literal(&cast(value, &pg_type::arrow_type(pg_type::INTERVAL))?)?,
        _ if data_type.is_floating() || data_type.is_temporal() => {
            Literal::Text(text()?).typed(data_type.clone())
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let items = cast(value, &DataType::List(item.clone()))?.as_list::<i32>().value(0);
            let items = (0..items.len()).map(|index| literal(&items.slice(index, 1)));
            Literal::List(items.collect::<Result<_>>()?)
        }
        _ => return Err(error!(Unsupported, "a parameter cannot be of type {data_type}")),
    })
}
