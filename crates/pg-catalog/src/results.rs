//! Turns the values that SQLite gives into Arrow arrays of PostgreSQL's types.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, SchemaRef};
use concord_error::{Error, Result, error};
use concord_sql_compat::pg_type::{self, TEXT, arrow_type, element};
use rusqlite::types::Value;

use crate::sqlite_functions::from_json;
use crate::types::item_type;

/// Makes a batch from the values of each column.
pub fn to_batch(schema: &SchemaRef, columns: &[Vec<Value>]) -> Result<RecordBatch> {
    let columns = columns.iter().zip(schema.fields());
    let arrays = columns.map(|(values, field)| to_array(values, pg_type::from_field(field)));
    RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?).map_err(mismatch)
}

fn to_array(values: &[Value], oid: u32) -> Result<ArrayRef> {
    let data_type = arrow_type(oid);
    let texts = values.iter().map(|value| text(value, oid));
    let array: ArrayRef = match &data_type {
        DataType::List(_) => {
            let lists: Vec<Option<Vec<Value>>> = values.iter().map(items).collect();
            let flat: Vec<Value> = lists.iter().flatten().flatten().cloned().collect();
            let flat = to_array(&flat, element(oid).unwrap_or(TEXT))?;
            let item = Arc::new(Field::new_list_field(flat.data_type().clone(), true));
            let offsets = OffsetBuffer::from_lengths(
                lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)),
            );
            let nulls = lists.iter().map(Option::is_some).collect();
            Arc::new(ListArray::try_new(item, offsets, flat, Some(nulls)).map_err(mismatch)?)
        }
        DataType::Utf8 => Arc::new(texts.collect::<StringArray>()),
        DataType::Boolean => Arc::new(
            parsed::<u8>(texts)?.into_iter().map(|flag| Some(flag? != 0)).collect::<BooleanArray>(),
        ),
        _ if data_type.is_integer() => Arc::new(Int64Array::from(parsed::<i64>(texts)?)),
        _ => Arc::new(Float64Array::from(parsed::<f64>(texts)?)),
    };
    let options = arrow::compute::CastOptions { safe: false, ..Default::default() };
    arrow::compute::cast_with_options(&array, &data_type, &options).map_err(mismatch)
}

fn parsed<T: std::str::FromStr>(
    texts: impl Iterator<Item = Option<String>>,
) -> Result<Vec<Option<T>>> {
    texts
        .map(|text| text.map(|text| text.parse().map_err(|_| mismatch(text))).transpose())
        .collect()
}

/// A value as text. A vector's items are set apart by spaces.
fn text(value: &Value, oid: u32) -> Option<String> {
    match value {
        Value::Text(_) if item_type(oid).is_some() => Some(
            items(value)?.iter().filter_map(|item| text(item, TEXT)).collect::<Vec<_>>().join(" "),
        ),
        Value::Text(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Real(number) => Some(number.to_string()),
        Value::Null | Value::Blob(_) => None,
    }
}

/// The items of an array, which SQLite holds as JSON text.
fn items(array: &Value) -> Option<Vec<Value>> {
    let Value::Text(json) = array else { return None };
    Some(serde_json::from_str::<Vec<serde_json::Value>>(json).ok()?.iter().map(from_json).collect())
}

fn mismatch(cause: impl std::fmt::Display) -> Error {
    error!(TypeMismatch, "a column of a catalog query has values of several types: {cause}")
}
