//! Rows on the wire: as `DataRow` messages, or as the lines of `COPY`.

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::{Field, Schema};
use bytes::{BufMut, BytesMut};
use concord_engine::CopyFormat;
use concord_error::{Result, error};
use concord_sql_compat::pg_type;
use pgwire::messages::copy::{CopyData, CopyDone, CopyOutResponse};
use pgwire::messages::data::{FieldDescription, RowDescription};

use super::encode::{Column, with_length};
use super::wire::{Outbox, stale_plan};
use crate::arrow_failure;

/// The signature of binary `COPY`, no flags and no extension.
const BINARY_COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_COPY_TRAILER: &[u8] = b"\xff\xff";

/// The format codes of a `Bind`: none for text, one for all values, or one for each.
#[derive(Default)]
pub struct Formats(pub Vec<i16>);

impl Formats {
    pub fn is_binary(&self, position: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { position }) == Some(&1)
    }
}

pub fn description(schema: &Schema, formats: &Formats) -> Result<RowDescription> {
    column_count(schema)?;
    let fields = schema.fields().iter().enumerate().map(|(position, field)| {
        let oid = pg_type::from_field(field);
        let size = pg_type::base_type(oid).map_or(-1, |base| base.size);
        let (name, format) = (field.name().replace('\0', ""), formats.is_binary(position).into());
        FieldDescription::new(name, 0, 0, oid, size, pg_type::modifier(field), format)
    });
    Ok(RowDescription::new(fields.collect()))
}

fn column_count(schema: &Schema) -> Result<i16> {
    let count = schema.fields().len().try_into();
    count.map_err(|_| error!(LimitExceeded, "result has more than {} columns", i16::MAX))
}

/// Fails unless the rows can be sent, without loss, in the types that the client expects.
pub fn check_promise(promised: &Schema, actual: &Schema) -> Result<()> {
    use pg_type::{FLOAT4, FLOAT8, INT2, INT4, INT8, NUMERIC};
    let fits = |promised: &Field, actual: &Field| match (
        pg_type::from_field(promised),
        pg_type::from_field(actual),
    ) {
        (INT2 | INT4 | INT8 | NUMERIC, INT2 | INT4 | INT8) | (FLOAT8, FLOAT4) => true,
        (promised, other) => promised == other || actual.data_type().is_null(),
    };
    let mut pairs = promised.fields().iter().zip(actual.fields());
    let holds = promised.fields().len() == actual.fields().len() && pairs.all(|(a, b)| fits(a, b));
    if holds { Ok(()) } else { Err(stale_plan()) }
}

pub struct RowWriter<'a> {
    schema: &'a Schema,
    column_count: i16,
    formats: &'a Formats,
    copy: Option<&'a CopyFormat>,
    zone: Tz,
    /// psycopg expects the header of binary `COPY` in one message with what follows it.
    pending_header: &'static [u8],
}

impl<'a> RowWriter<'a> {
    pub fn new(
        schema: &'a Schema,
        formats: &'a Formats,
        copy: Option<&'a CopyFormat>,
        zone: &str,
    ) -> Result<Self> {
        let zone = zone.parse().map_err(arrow_failure)?;
        let pending_header =
            if copy.is_some_and(|copy| copy.binary) { BINARY_COPY_HEADER } else { b"" };
        Ok(Self {
            schema,
            column_count: column_count(schema)?,
            formats,
            copy,
            zone,
            pending_header,
        })
    }

    pub fn begin(&self, outbox: &mut Outbox, described: bool) -> Result<()> {
        let Some(copy) = self.copy else {
            return if described {
                outbox.send(description(self.schema, self.formats)?)
            } else {
                Ok(())
            };
        };
        let formats = vec![copy.binary.into(); self.schema.fields().len()];
        outbox.send(CopyOutResponse::new(copy.binary.into(), self.column_count, formats))?;
        if copy.header && !copy.binary {
            let (mut line, copy) =
                (BytesMut::new(), CopyFormat { quote_all: false, ..copy.clone() });
            for (position, field) in self.schema.fields().iter().enumerate() {
                line.extend((position > 0).then_some(copy.delimiter));
                copy_field(&copy, field.name().as_bytes(), &mut line);
            }
            line.put_u8(b'\n');
            outbox.send(CopyData::new(line.freeze()))?;
        }
        Ok(())
    }

    pub async fn write(&mut self, batch: &RecordBatch, outbox: &mut Outbox) -> Result<()> {
        let mut columns = Vec::new();
        for (position, (array, field)) in
            batch.columns().iter().zip(self.schema.fields()).enumerate()
        {
            let binary = self.copy.map_or(self.formats.is_binary(position), |copy| copy.binary);
            columns.push(Column::new(array, field, binary, self.zone)?);
        }
        let mut scratch = BytesMut::new();
        for row in 0..batch.num_rows() {
            let start = outbox.buffer.len();
            self.write_row(&columns, row, &mut outbox.buffer, &mut scratch)
                .inspect_err(|_| outbox.buffer.truncate(start))?;
            self.pending_header = b"";
            if outbox.is_full() {
                outbox.flush().await?;
            }
        }
        Ok(())
    }

    fn write_row(
        &self,
        columns: &[Column],
        row: usize,
        out: &mut BytesMut,
        scratch: &mut BytesMut,
    ) -> Result<()> {
        out.put_u8(if self.copy.is_some() { b'd' } else { b'D' });
        with_length(out, 4, |out| {
            let Some(copy) = self.copy.filter(|copy| !copy.binary) else {
                out.put_slice(self.pending_header);
                out.put_i16(self.column_count);
                return columns.iter().try_for_each(|column| column.write_with_length(row, out));
            };
            for (position, column) in columns.iter().enumerate() {
                out.extend((position > 0).then_some(copy.delimiter));
                if column.is_null(row) {
                    out.put_slice(copy.null.as_bytes());
                } else {
                    scratch.clear();
                    column.write(row, scratch)?;
                    copy_field(copy, scratch, out);
                }
            }
            out.put_u8(b'\n');
            Ok(())
        })
    }

    pub fn end(&self, outbox: &mut Outbox) -> Result<()> {
        let Some(copy) = self.copy else { return Ok(()) };
        if copy.binary {
            outbox
                .send(CopyData::new([self.pending_header, BINARY_COPY_TRAILER].concat().into()))?;
        }
        outbox.send(CopyDone::new())
    }
}

/// Writes a value so that it cannot be taken for NULL, a delimiter or the end of the data.
fn copy_field(format: &CopyFormat, value: &[u8], out: &mut BytesMut) {
    if !format.csv {
        for &byte in value {
            match byte {
                b'\n' => out.put_slice(b"\\n"),
                b'\r' => out.put_slice(b"\\r"),
                b'\t' => out.put_slice(b"\\t"),
                _ if byte == b'\\' || byte == format.delimiter => out.put_slice(&[b'\\', byte]),
                _ => out.put_u8(byte),
            }
        }
        return;
    }
    let special = [format.delimiter, format.quote, b'\n', b'\r'];
    let needs_quotes = format.quote_all
        || value == format.null.as_bytes()
        || value == b"\\."
        || value.iter().any(|byte| special.contains(byte));
    if !needs_quotes {
        return out.put_slice(value);
    }
    out.put_u8(format.quote);
    for &byte in value {
        out.extend((byte == format.quote || byte == format.escape).then_some(format.escape));
        out.put_u8(byte);
    }
    out.put_u8(format.quote);
}
