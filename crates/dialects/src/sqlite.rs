//! SQLite. Any column can hold any value, and the file is already here, so nothing but projections,
//! users' filters and row counts are left to it.

use concord_canon::{ColumnType, Kind, Quirk, Shape, Value, number};

use crate::dialect::has_exact_text;
use crate::{Dialect, Hashing, quote_with};

#[derive(Debug)]
pub struct Sqlite;

/// Reads a declared type by its usual meaning, and failing that by SQLite's affinity rules.
pub fn column_type(declared: &str) -> ColumnType {
    let lower = declared.to_lowercase();
    let name = lower.split('(').next().unwrap_or_default().trim();
    let arguments = lower.split(['(', ')']).nth(1).unwrap_or_default();
    let argument = |index: usize| arguments.split(',').nth(index)?.trim().parse::<u32>().ok();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let digits = argument(0).map(|digits| digits.min(9) as u8);
    let kind = match name {
        "boolean" | "bool" | "bit" => Kind::Boolean,
        "decimal" | "numeric" | "number" | "money" => Kind::Decimal {
            precision: argument(0),
            scale: argument(0).map(|_| argument(1).unwrap_or(0)),
        },
        "date" => Kind::Date,
        "time" => Kind::Time { digits },
        "uuid" | "guid" | "uniqueidentifier" => Kind::Uuid,
        "json" | "jsonb" => Kind::Json,
        "interval" | "point" => Kind::Other,
        _ if has(&["datetime", "timestamp"]) => {
            let zoned = lower.contains("with time zone") || has(&["tz", "offset"]);
            Kind::Timestamp { digits, zoned }
        }
        _ if has(&["int"]) => Kind::BIGINT,
        _ if has(&["char", "clob", "text", "string"]) => {
            Kind::Text { length: argument(0), padded: false }
        }
        _ if has(&["blob", "binary", "bytea"]) => Kind::Binary { length: None },
        _ if has(&["real", "floa", "doub"]) => Kind::DOUBLE,
        _ => Kind::Other,
    };
    let native = if declared.is_empty() { "any" } else { declared };
    // A table that was copied from PostgreSQL may keep the names of its types, and their spelling.
    let element = declared.strip_suffix("[]").filter(|_| kind.is_textual());
    let shape = element.map(|name| Shape::list(ColumnType { loose: false, ..column_type(name) }));
    let quirk = match kind {
        _ if element.is_some() => Some(Quirk::Array(if name == "box[]" { ';' } else { ',' })),
        _ if kind.is_textual() && name.starts_with("bit") => Some(Quirk::BitString),
        _ => None,
    };
    ColumnType { loose: true, quirk, shape, ..ColumnType::new(kind, native) }
}

/// The ways in which programs write a timestamp in UTC.
fn moments(text: &str) -> Vec<String> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let padded = [3, 6, 9].into_iter().filter(|digits| *digits > fraction.len());
    let padded = padded.map(|digits| format!("{seconds}.{fraction:0<digits$}"));
    let clocks = padded.chain([text.to_owned()]).flat_map(|own| [own.replacen(' ', "T", 1), own]);
    let zoned = clocks.flat_map(|clock| ["", "Z", "+00:00"].map(|zone| format!("{clock}{zone}")));
    zoned.chain(text.strip_suffix(" 00:00:00").map(Into::into)).collect()
}

impl Sqlite {
    /// A condition that holds for `count` of the rows for which `condition` holds.
    fn some_rows(&self, table: &str, condition: &str, count: u64) -> Option<String> {
        let is_free = |name: &&str| !condition.to_lowercase().contains(&self.quote_name(name));
        let id = ["_rowid_", "rowid", "oid"].into_iter().find(is_free)?;
        Some(format!("{id} IN (SELECT {id} FROM {table} WHERE {condition} LIMIT {count})"))
    }
}

impl Dialect for Sqlite {
    fn grammar(&self) -> Box<dyn sqlparser::dialect::Dialect> {
        Box::new(sqlparser::dialect::SQLiteDialect {})
    }

    fn quote_name(&self, name: &str) -> String {
        quote_with('"', name)
    }

    fn literal(&self, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        let Some(text) = value.text() else { return Some("NULL".into()) };
        Some(match value {
            Value::Boolean(flag) => u8::from(*flag).to_string(),
            Value::Float { value, .. } if value.is_nan() => return None,
            Value::Float { value, .. } if value.is_infinite() => text.replace("Infinity", "9e999"),
            Value::Float { value, .. } => format!("{value:e}"),
            Value::Number(_) if text.ends_with(|c: char| c.is_ascii_digit()) => text.into(),
            Value::Bytes(_) => format!("X'{text}'"),
            Value::Timestamp { zoned: true, .. } => format!("'{text}+00:00'"),
            _ if text.contains('\0') => format!("CAST(X'{}' AS TEXT)", hex::encode(&*text)),
            _ => quote_with('\'', &value.display(ty)?),
        })
    }

    fn epoch_as_timestamp(&self, column: &str, unit_micros: u32) -> Option<String> {
        let micros = format!(
            "CASE typeof({column}) WHEN 'integer' THEN {column} * {unit_micros} \
             WHEN 'real' THEN CAST(round({column} * {unit_micros}) AS INTEGER) END"
        );
        // SQLite's own functions keep only milliseconds.
        let fraction = format!("(({micros} % 1000000 + 1000000) % 1000000)");
        let seconds = format!("datetime(({micros} - {fraction}) / 1000000, 'unixepoch')");
        Some(format!("coalesce({seconds} || printf('.%06dZ', {fraction}), {column})"))
    }

    fn other_spellings(&self, value: &Value<'_>) -> Vec<String> {
        let text = value.text().unwrap_or_default();
        let texts = match value {
            Value::Boolean(flag) => vec![flag.to_string(), text[..1].to_owned()],
            Value::Uuid(bits) => {
                let forms = [text.to_string(), format!("{{{text}}}"), format!("{bits:032x}")];
                forms.into_iter().flat_map(|form| [form.to_uppercase(), form]).collect()
            }
            Value::Date(_) => moments(&format!("{text} 00:00:00")),
            Value::Timestamp { .. } => moments(&text),
            _ => Vec::new(),
        };
        let bytes =
            if let Value::Uuid(bits) = value { Some(format!("X'{bits:032x}'")) } else { None };
        texts.iter().map(|text| quote_with('\'', text)).chain(bytes).collect()
    }

    fn read(&self, operand: &str, _ty: &ColumnType) -> String {
        operand.to_owned()
    }

    fn exact_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("CAST({operand} AS TEXT) COLLATE BINARY"))
    }

    /// A column with no type holds what is read as this text in up to three ways.
    fn has_text(&self, operand: &str, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        if ty.kind != Kind::Other {
            return has_exact_text(self, operand, value, ty);
        }
        let (text, mut ways) = (value.text()?, vec![self.literal(value, ty)?]);
        let is_finite = text.ends_with(|c: char| c.is_ascii_digit());
        ways.extend(number::parse(&text).filter(|own| *own == text && is_finite).map(Into::into));
        let bytes = text.strip_prefix("\\x").filter(|digits| hex::decode(digits).is_ok());
        ways.extend(bytes.map(|digits| format!("X'{digits}'")));
        Some(format!("{operand} COLLATE BINARY IN ({})", ways.join(", ")))
    }

    /// A column can take any of the three names of a row's number.
    fn update_one(&self, table: &str, assignments: &str, condition: &str) -> Option<String> {
        let one = self.some_rows(table, condition, 1)?;
        Some(format!("UPDATE {table} SET {assignments} WHERE {one}"))
    }

    fn delete_some(&self, table: &str, condition: &str, count: u64) -> Option<String> {
        Some(format!("DELETE FROM {table} WHERE {}", self.some_rows(table, condition, count)?))
    }

    fn hashing(&self) -> Option<&dyn Hashing> {
        None
    }
}
