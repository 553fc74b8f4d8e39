//! Reads any Arrow array as cells, without loss.

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, Float64Array, Int64Array, StringArray,
    StringViewArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal256Type, Field, Int32Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use concord_canon::calendar::DAY;
use concord_canon::{Cell, ColumnType, Kind, Value, number};
use concord_error::{Result, error};

use crate::column_type;

#[derive(Debug, Clone)]
pub struct Cells {
    data: Data,
    nulls: Option<NullBuffer>,
}

/// Times come with the nanoseconds in their unit.
#[derive(Debug, Clone)]
enum Data {
    Text(StringArray),
    TextViews(StringViewArray),
    Bytes(BinaryArray),
    Integers(Int64Array),
    Decimals(Decimal128Array, i8),
    Floats(Float64Array),
    Times(Int64Array, i128),
    Timestamps(Int64Array, i128),
}

impl Cells {
    pub fn new(array: &ArrayRef) -> Result<Self> {
        let data = read(array).map_err(|cause| {
            error!(InvalidData, "cannot read a column of type {}: {cause}", array.data_type())
        })?;
        Ok(Self { data, nulls: array.logical_nulls() })
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        match &self.data {
            Data::Text(array) => Cell::Text(array.value(row).into()),
            Data::TextViews(array) => Cell::Text(array.value(row).into()),
            Data::Bytes(array) => Cell::Bytes(array.value(row)),
            Data::Integers(array) => Cell::Scaled(array.value(row).into(), 0),
            Data::Decimals(array, scale) => Cell::Scaled(array.value(row), *scale),
            Data::Floats(array) => Cell::Float(array.value(row)),
            Data::Times(array, unit) => Cell::Time((i128::from(array.value(row)) * unit) as i64),
            Data::Timestamps(array, unit) => Cell::Timestamp(i128::from(array.value(row)) * unit),
        }
    }

    /// Visits the cells in order, each with its item of `rows`. The array's type is looked at once.
    #[inline(always)]
    pub fn zip<'a, T>(&'a self, rows: &mut [T], mut visit: impl FnMut(&mut T, Cell<'a>)) {
        macro_rules! each {
            ($values:expr, $cell:expr) => {
                match self.nulls.as_ref().filter(|nulls| nulls.null_count() > 0) {
                    None => {
                        for (row, value) in rows.iter_mut().zip($values) {
                            visit(row, $cell(value));
                        }
                    }
                    Some(nulls) => {
                        for ((row, value), is_valid) in rows.iter_mut().zip($values).zip(nulls) {
                            match is_valid {
                                true => visit(row, $cell(value)),
                                false => visit(row, Cell::Null),
                            }
                        }
                    }
                }
            };
        }
        match &self.data {
            Data::Text(array) => each!(0..array.len(), |at| Cell::Text(array.value(at).into())),
            Data::TextViews(array) => {
                each!(0..array.len(), |at| Cell::Text(array.value(at).into()))
            }
            Data::Integers(array) => each!(array.values(), |n: &i64| Cell::Scaled((*n).into(), 0)),
            Data::Decimals(array, at) => each!(array.values(), |n: &i128| Cell::Scaled(*n, *at)),
            Data::Floats(array) => each!(array.values(), |value: &f64| Cell::Float(*value)),
            Data::Timestamps(array, unit) => {
                each!(array.values(), |ticks: &i64| Cell::Timestamp(i128::from(*ticks) * unit))
            }
            Data::Bytes(_) | Data::Times(..) => each!(0..usize::MAX, |at| self.cell(at)),
        }
    }

    pub fn value(&self, row: usize, ty: &ColumnType) -> Value<'_> {
        ty.value(self.cell(row))
    }
}

fn read(array: &ArrayRef) -> Result<Data, ArrowError> {
    let exactly = CastOptions { safe: false, ..CastOptions::default() };
    let cast = |array: &ArrayRef, to: DataType| cast_with_options(array, &to, &exactly);
    let ticks = || -> Result<Int64Array, ArrowError> {
        let narrow = array.data_type().primitive_width() == Some(4);
        let array = if narrow { cast(array, DataType::Int32)? } else { array.clone() };
        Ok(cast(&array, DataType::Int64)?.as_primitive().clone())
    };
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    let decimals = |scale| -> Result<Data, ArrowError> {
        Ok(Data::Decimals(
            cast(array, DataType::Decimal128(38, scale))?.as_primitive().clone(),
            scale,
        ))
    };
    let rows = 0..array.len();
    Ok(match array.data_type() {
        DataType::Dictionary(_, values) => read(&cast(array, (**values).clone())?)?,
        DataType::Utf8View => Data::TextViews(array.as_string_view().clone()),
        DataType::Null | DataType::Utf8 | DataType::LargeUtf8 => {
            Data::Text(cast(array, DataType::Utf8)?.as_string().clone())
        }
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => {
            Data::Bytes(cast(array, DataType::Binary)?.as_binary().clone())
        }
        DataType::UInt64 => decimals(0)?,
        DataType::Decimal128(_, scale) => Data::Decimals(array.as_primitive().clone(), *scale),
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) => decimals(*scale)?,
        DataType::Decimal256(_, scale) => {
            let spell = |digits: String| {
                number::place_point(
                    digits.starts_with('-'),
                    digits.trim_start_matches('-'),
                    (*scale).into(),
                )
            };
            let values = array.as_primitive::<Decimal256Type>().iter();
            Data::Text(values.map(|value| value.map(|value| spell(value.to_string()))).collect())
        }
        DataType::Boolean => Data::Integers(
            array.as_boolean().values().iter().map(i64::from).collect::<Vec<_>>().into(),
        ),
        DataType::Int32 => Data::Integers(array.as_primitive::<Int32Type>().unary(i64::from)),
        whole if whole.is_integer() => {
            Data::Integers(cast(array, DataType::Int64)?.as_primitive().clone())
        }
        float if float.is_floating() => {
            Data::Floats(cast(array, DataType::Float64)?.as_primitive().clone())
        }
        DataType::Date32 => Data::Timestamps(ticks()?, DAY),
        DataType::Date64 => Data::Timestamps(ticks()?, 1_000_000),
        DataType::Timestamp(unit, _) => Data::Timestamps(ticks()?, nanos(unit)),
        DataType::Time32(unit) | DataType::Time64(unit) => Data::Times(ticks()?, nanos(unit)),
        nested if nested.is_nested() => {
            Data::Text(json_texts(array)?.into_iter().map(Some).collect())
        }
        _ => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
            let text = |row| formatter.value(row).try_to_string().map(Some);
            Data::Text(rows.map(text).collect::<Result<_, _>>()?)
        }
    })
}

/// Each row of an array as JSON. Arrow's own writer would turn NaN into null.
fn json_texts(array: &ArrayRef) -> Result<Vec<String>, ArrowError> {
    let quote = |name: &str| serde_json::Value::from(name).to_string();
    let spans = |offsets: &[i32], items: Vec<String>, [open, close]: [char; 2]| {
        let span = |ends: &[i32]| items[ends[0] as usize..ends[1] as usize].join(", ");
        offsets.windows(2).map(|ends| format!("{open}{}{close}", span(ends))).collect()
    };
    let mut texts: Vec<String> = match array.data_type() {
        DataType::Struct(fields) => {
            let members = array.as_struct().columns().iter().map(json_texts);
            let members = members.collect::<Result<Vec<_>, _>>()?;
            let object = |row: usize| {
                let pairs = fields.iter().zip(&members);
                let pairs =
                    pairs.map(|(field, texts)| format!("{}: {}", quote(field.name()), texts[row]));
                format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
            };
            (0..array.len()).map(object).collect()
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entry = |(key, value): (String, String)| match key.starts_with('"') {
                true => format!("{key}: {value}"),
                false => format!("{}: {value}", quote(&key)),
            };
            let entries = json_texts(map.keys())?.into_iter().zip(json_texts(map.values())?);
            spans(map.value_offsets(), entries.map(entry).collect(), ['{', '}'])
        }
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => {
            let list = arrow::compute::cast(array, &DataType::List(item.clone()))?;
            let list = list.as_list::<i32>();
            spans(list.value_offsets(), json_texts(list.values())?, ['[', ']'])
        }
        other if other.is_nested() => {
            return Err(ArrowError::NotYetImplemented(format!("{other} has no JSON form")));
        }
        other => {
            let mut ty = column_type(&Field::new("", other.clone(), true));
            if let Kind::Decimal { scale, .. } = &mut ty.kind {
                *scale = None;
            }
            let cells = Cells { data: read(array)?, nulls: array.logical_nulls() };
            (0..array.len()).map(|row| cells.value(row, &ty).to_json(&ty)).collect()
        }
    };
    for row in (0..array.len()).filter(|row| array.is_null(*row)) {
        texts[row] = "null".into();
    }
    Ok(texts)
}
