//! Rows as lines of JSON.

use std::sync::Arc;

use arrow::array::{Array, AsArray, MapArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::array_value_to_string;
use concord_engine::without_padding;
use concord_error::{Result, error};
use serde_json::Value;

use super::unprintable;

/// One object a row and one row a line. Decimals keep every digit.
pub fn json_lines(batch: &RecordBatch) -> Result<String> {
    let options =
        EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Maps));
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let encoder = make_encoder(field, array, &options).map_err(unprintable)?;
        let name = format!("{}:", Value::from(field.name().as_str()));
        columns.push((name, array, array.logical_nulls(), encoder));
    }
    let mut out = Vec::new();
    for row in 0..batch.num_rows() {
        out.push(b'{');
        for (index, (name, array, nulls, encoder)) in columns.iter_mut().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend(name.as_bytes());
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                out.extend(b"null");
                continue;
            }
            let start = out.len();
            encoder.encode(row, &mut out);
            if let Ok(text) = str::from_utf8(&out[start..]) {
                let length = without_padding(text, array.data_type()).len();
                out.truncate(start + length);
            }
            // Arrow writes its failure to print a time as if it were the value.
            if array.data_type().is_temporal() && out[start..].starts_with(b"\"ERROR") {
                return Err(error!(OutOfRange, "{name} a date or time is too far off to print"));
            }
            // JSON has no NaN and no infinities, and Arrow writes them as null.
            if &out[start..] == b"null" {
                let text = array_value_to_string(array, row).map_err(unprintable)?;
                out.truncate(start);
                out.extend(Value::from(text.replace("inf", "Infinity")).to_string().as_bytes());
            }
        }
        out.extend(b"}\n");
    }
    String::from_utf8(out).map_err(|cause| error!(Internal, "JSON is not UTF-8: {cause}"))
}

/// Arrow refuses a map whose keys are not text. Here they are printed, as JSON needs.
#[derive(Debug)]
struct Maps;

struct MapEncoder<'a> {
    map: &'a MapArray,
    keys: Vec<String>,
    values: NullableEncoder<'a>,
}

impl EncoderFactory for Maps {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let Some(map) = array.as_map_opt().filter(|map| *map.key_type() != DataType::Utf8) else {
            return Ok(None);
        };
        let key = |at| Ok(format!("{}:", Value::from(array_value_to_string(map.keys(), at)?)));
        let keys = (0..map.keys().len()).map(key).collect::<Result<_, ArrowError>>()?;
        let encoder = MapEncoder { map, keys, values: make_encoder(field, map.values(), options)? };
        Ok(Some(NullableEncoder::new(Box::new(encoder), map.nulls().cloned())))
    }
}

impl Encoder for MapEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let [start, end] = [row, row + 1].map(|at| self.map.value_offsets()[at] as usize);
        out.push(b'{');
        for entry in start..end {
            out.extend((entry > start).then_some(b','));
            out.extend(self.keys[entry].as_bytes());
            match self.values.is_null(entry) {
                true => out.extend(b"null"),
                false => self.values.encode(entry, out),
            }
        }
        out.push(b'}');
    }
}
