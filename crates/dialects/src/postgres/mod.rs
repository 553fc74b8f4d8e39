//! PostgreSQL. The session has `DateStyle = ISO` and `extra_float_digits = 3`.

mod hash;
mod large_objects;
mod shapes;

use concord_canon::calendar::DAY;
use concord_canon::{ColumnType, Kind, Quirk, Reading, Value};

pub use self::large_objects::LargeObjectAs;
use crate::dialect::has_exact_text;
use crate::native::NativeHash;
use crate::{Dialect, Hashing, Sample, quote_with};

#[derive(Debug)]
pub struct Postgres {
    /// The database is in UTF-8, so that `md5` needs no conversion and "C" order is by code point.
    pub utf8: bool,
    /// The database is in `SQL_ASCII`, so its text is any bytes. They are read as UTF-8.
    pub sql_ascii: bool,
}

/// A function takes at most 100 arguments.
const MAX_ARGUMENTS: usize = 100;

/// `name` and `modifier` are `typname` and `atttypmod` of the type beneath any domains. For an
/// array, `name` is that of its elements after `_`, and `is_enum` is said of them.
pub fn column_type(name: &str, modifier: i32, is_enum: bool, native: &str) -> ColumnType {
    if let Some(element) = name.strip_prefix('_').filter(|_| native.ends_with("[]")) {
        return shapes::array_type(element, modifier, is_enum, native);
    }
    let declared = u32::try_from(modifier).ok();
    let digits = Some(declared.map_or(6, |digits| digits as u8));
    let length = declared.map(|modifier| modifier.saturating_sub(4));
    let integer = |bits| Kind::Integer { bits, signed: true };
    let kind = match name {
        "bool" => Kind::Boolean,
        "int2" => integer(16),
        "int4" => integer(32),
        "int8" => integer(64),
        "oid" => Kind::Integer { bits: 32, signed: false },
        "bit" if modifier == 1 => Kind::Flag,
        "bit" if (2..=64).contains(&modifier) => {
            Kind::Integer { bits: modifier as u8, signed: false }
        }
        "numeric" => match length {
            // The scale is 11 bits with a sign.
            Some(packed) => {
                let scale = ((packed as i32 & 0x7ff) ^ 1024) - 1024;
                let precision = (packed >> 16) + (-scale).max(0) as u32;
                Kind::Decimal { precision: Some(precision), scale: Some(scale.max(0) as u32) }
            }
            None => Kind::NUMERIC,
        },
        // Its decimals depend on `lc_monetary`.
        "money" => Kind::NUMERIC,
        "float4" => Kind::Float { single: true },
        "float8" => Kind::DOUBLE,
        "varchar" => Kind::Text { length, padded: false },
        "bpchar" => Kind::Text { length, padded: true },
        "text" | "name" | "char" | "citext" => Kind::TEXT,
        "bytea" => Kind::Binary { length: None },
        "date" => Kind::Date,
        "time" => Kind::Time { digits },
        "timestamp" => Kind::Timestamp { digits, zoned: false },
        "timestamptz" => Kind::Timestamp { digits, zoned: true },
        "uuid" => Kind::Uuid,
        "json" | "jsonb" => Kind::Json,
        _ if is_enum => Kind::TEXT,
        _ => Kind::Other,
    };
    let quirk = matches!(name, "bit" | "varbit").then_some(Quirk::BitString);
    let shape = shapes::of_scalar(name, modifier).filter(|_| kind == Kind::Other);
    ColumnType { quirk, shape, ..ColumnType::new(kind, native) }
}

/// Right whatever `standard_conforming_strings` is. Text cannot hold NUL.
fn text_literal(text: &str) -> Option<String> {
    let quoted = quote_with('\'', text);
    match text {
        _ if text.contains('\0') => None,
        _ if text.contains('\\') => Some(format!("E{}", quoted.replace('\\', "\\\\"))),
        _ => Some(quoted),
    }
}

/// In `SQL_ASCII`, the server refuses to send a text that is not UTF-8. Such a value gets `?` for
/// each byte beyond ASCII, and is followed by U+FFFD and its bytes, so that it equals only those.
fn without_loss(column: &str) -> String {
    const UTF8: &str = r"E'^([\\x01-\\x7F]|([\\xC2-\\xDF]|\\xE0[\\xA0-\\xBF]|\\xED[\\x80-\\x9F]|([\\xE1-\\xEC\\xEE\\xEF]|\\xF0[\\x90-\\xBF]|[\\xF1-\\xF3][\\x80-\\xBF]|\\xF4[\\x80-\\x8F])[\\x80-\\xBF])[\\x80-\\xBF])*$'";
    let text = format!("({column}::text COLLATE \"C\")");
    let legible = format!(r"regexp_replace({text}, E'[\\x80-\\xFF]', '?', 'g')");
    let bytes = format!("upper(encode(convert_to({text}, 'SQL_ASCII'), 'hex'))");
    format!(
        r"(CASE WHEN {text} ~ {UTF8} THEN {text} ELSE {legible} || E'\xEF\xBF\xBD' || {bytes} END)"
    )
}

impl Postgres {
    fn utf8_bytes(&self, text: &str) -> String {
        if self.utf8 { text.to_owned() } else { format!("convert_to({text}, 'UTF8')") }
    }

    /// A column of text, JSON or a type without a rule, as the server prints it.
    fn printed(column: &str, ty: &ColumnType) -> String {
        match (ty.base_name().as_str(), ty.kind) {
            // A cast would add `/32` to a plain address.
            ("inet", _) => format!("abbrev({column})"),
            ("text" | "character varying", Kind::Text { .. }) | (_, Kind::Json) => {
                column.to_owned()
            }
            // This also strips the padding of `char(n)`, and lets `IS NULL` mean it of a record.
            _ => format!("{column}::text"),
        }
    }

    /// A cast would round.
    fn cut(value: &str, ty: &ColumnType, cut_to: Option<u8>) -> Option<String> {
        let digits =
            cut_to.filter(|digits| ty.kind.time_digits().is_some_and(|own| *digits < own))?;
        let tick = 10_u32.pow(6 - u32::from(digits));
        Some(format!(
            "{value} - extract(microseconds FROM {value})::int % {tick} * interval '1 us'"
        ))
    }
}

impl Dialect for Postgres {
    fn grammar(&self) -> Box<dyn sqlparser::dialect::Dialect> {
        Box::new(sqlparser::dialect::PostgreSqlDialect {})
    }

    fn quote_name(&self, name: &str) -> String {
        quote_with('"', name)
    }

    fn literal(&self, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        let Some(text) = value.text() else { return Some("NULL".into()) };
        // No constant stands for a large object: only a number that names none can be written.
        if let Some(reading) = LargeObjectAs::from_type(ty)
            && (reading == LargeObjectAs::Bytes || text.parse::<u32>().is_err())
        {
            return None;
        }
        Some(match (value, ty.kind) {
            (Value::Number(_), _) if ty.base_name() == "bit" => {
                format!("({})::int8::{}", text.parse::<u64>().ok()? as i64, ty.native)
            }
            (Value::Number(_), _) if ty.native == "money" => format!("({text})::numeric::money"),
            (Value::Number(_), _) if text.ends_with(|c: char| c.is_ascii_digit()) => text.into(),
            (Value::Boolean(_), _) => text.into(),
            (Value::Number(_), Kind::Integer { .. } | Kind::Flag) => return None,
            (Value::Bytes(_), _) => format!("decode('{text}', 'hex')"),
            (Value::Timestamp { nanos, .. }, Kind::Timestamp { zoned: true, .. }) => {
                text_literal(&Value::Timestamp { nanos: *nanos, zoned: true }.display(ty)?)?
            }
            (Value::Unparsed(_), kind) if kind != Kind::Json && !text.ends_with("infinity") => {
                return None;
            }
            _ => text_literal(&text)?,
        })
    }

    /// A frozen row keeps its `xmin`, whose age may have wrapped to below zero. As an `oid` it has
    /// no sign, and is old again.
    fn written_since(&self, horizon: u64) -> Option<String> {
        let horizon = horizon % (1 << 32);
        Some(format!("(min(age(xmin)::oid) <= age('{horizon}'::xid)::oid)::int::int8"))
    }

    fn for_each_number(
        &self,
        name: &str,
        numbers: std::ops::RangeInclusive<i32>,
        derived: &str,
    ) -> Option<String> {
        let (first, last) = numbers.into_inner();
        Some(format!("generate_series({first}::int8, {last}) {name}({name}), LATERAL {derived}"))
    }

    fn operand(&self, column: &str, ty: &ColumnType) -> String {
        if let Some(reading) = LargeObjectAs::from_type(ty) {
            return reading.operand(column);
        }
        match (ty.base_name().as_str(), ty.kind) {
            ("bit", Kind::Integer { bits: 64, .. }) => {
                format!("(({column}::int8::numeric + 18446744073709551616) % 18446744073709551616)")
            }
            ("bit" | "oid", Kind::Flag | Kind::Integer { .. }) => format!("{column}::int8"),
            ("money", _) => format!("{column}::numeric"),
            (_, Kind::Text { .. } | Kind::Other | Kind::Json) => match Self::printed(column, ty) {
                text if self.sql_ascii => without_loss(&text),
                text => text,
            },
            _ => column.to_owned(),
        }
    }

    fn indexed_text(&self, column: &str, ty: &ColumnType) -> String {
        match LargeObjectAs::from_type(ty) {
            None if ty.kind.is_textual() => Self::printed(column, ty),
            _ => self.operand(column, ty),
        }
    }

    fn read(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Binary { .. } => format!("({operand})::bytea"),
            Kind::Float { .. } => format!("({operand})::float8"),
            // The connector reads these in binary, which spares the server from printing them.
            Kind::Boolean | Kind::Date | Kind::Timestamp { .. } => format!("({operand})"),
            kind if kind.is_exact_number() => format!("({operand})"),
            _ => format!("({operand})::text"),
        }
    }

    fn exact_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("({operand})::text COLLATE \"C\""))
    }

    fn text_extreme(&self, function: &str, operand: &str, ty: &ColumnType) -> Option<String> {
        let text = self.exact_text(operand, ty).filter(|_| self.utf8)?;
        Some(format!("{function}({text})"))
    }

    /// A constant that the database's encoding cannot hold would be an error.
    fn has_text(&self, operand: &str, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        if self.utf8 {
            return has_exact_text(self, operand, value, ty);
        }
        let bytes = self.utf8_bytes(&format!("({operand})::text"));
        Some(format!("{bytes} = decode('{}', 'hex')", hex::encode(&*value.text()?)))
    }

    fn sum(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Float { .. } => format!("SUM({})", self.double(operand)),
            _ => format!("SUM({operand})"),
        }
    }

    /// As a subquery it runs once, before any row is read.
    fn spell_as_here(&self, ty: &ColumnType) -> Option<String> {
        let settings: &[_] = match ty.kind {
            Kind::Date | Kind::Timestamp { .. } => &[("DateStyle", "ISO")],
            Kind::Other => {
                &[("DateStyle", "ISO"), ("IntervalStyle", "postgres"), ("TimeZone", "UTC")]
            }
            _ => return None,
        };
        let set = |(name, value): &(_, _)| format!("set_config('{name}', '{value}', true)");
        Some(format!(
            "(SELECT {}) <> ''",
            settings.iter().map(set).collect::<Vec<_>>().join(" || ")
        ))
    }

    /// A `time` may be 24:00:00.
    fn can_store(&self, value: &Value<'_>, _ty: &ColumnType) -> bool {
        !matches!(value, Value::Time(nanos) if !(0..=DAY).contains(&i128::from(*nanos)))
    }

    fn update_one(&self, table: &str, assignments: &str, condition: &str) -> Option<String> {
        let one = format!("SELECT tableoid, ctid FROM {table} WHERE {condition} LIMIT 1");
        Some(format!("UPDATE {table} SET {assignments} WHERE (tableoid, ctid) IN ({one})"))
    }

    fn delete_some(&self, table: &str, condition: &str, count: u64) -> Option<String> {
        let some = format!("SELECT tableoid, ctid FROM {table} WHERE {condition} LIMIT {count}");
        Some(format!("DELETE FROM {table} WHERE (tableoid, ctid) IN ({some})"))
    }

    fn expressions(&self) -> Option<&dyn crate::Expressions> {
        Some(self)
    }

    fn hashing(&self) -> Option<&dyn Hashing> {
        Some(self)
    }
}

impl Hashing for Postgres {
    fn is_tested_on_real_servers(&self) -> bool {
        true
    }

    fn run_time_truth(&self) -> crate::RunTimeTruth {
        crate::RunTimeTruth { condition: "random() < 2", from: "" }
    }

    fn native(&self) -> Option<&dyn NativeHash> {
        self.utf8.then_some(&hash::Extended)
    }

    fn samples(&self) -> Vec<Sample> {
        let uuid = "0a1b2c3d-0000-4000-8000-00000000beef";
        let wide = if self.utf8 { "è雪😀" } else { "e" };
        let numeric_12_4 = (12 << 16 | 4) + 4;
        let samples: [(&str, i32, &str, &[&str]); 15] = [
            ("bool", -1, "boolean", &["true", "false"]),
            ("int8", -1, "bigint", &["-9223372036854775808"]),
            ("numeric", numeric_12_4, "numeric(12,4)", &["-0.25", "100", "0"]),
            ("numeric", -1, "numeric", &["70000000000000000001.0500", "NaN"]),
            ("float8", -1, "float8", &["0.1", "-0", "8", "-1.7e308", "5e-324", "NaN", "-Infinity"]),
            ("float4", -1, "real", &["0.1"]),
            ("text", -1, "text", &["", " a\"|\\b ", wide]),
            ("bpchar", 9, "character(5)", &["ab"]),
            ("date", -1, "date", &["2028-02-29", "0044-03-15 BC"]),
            ("time", -1, "time", &["23:59:59.9996"]),
            ("timestamp", -1, "timestamp", &["2031-12-31 23:59:59.9996", "1969-01-10", "infinity"]),
            ("timestamptz", -1, "timestamptz", &["2030-03-01 02:00:00+05:30"]),
            ("uuid", -1, "uuid", &[uuid]),
            ("jsonb", -1, "jsonb", &[r#"{"zed":1,"b":[1,2]}"#]),
            ("bytea", -1, "bytea", &["00ff"]),
        ];
        let of_type = |(name, modifier, native, texts): (&str, i32, &str, &[&str])| {
            let ty = column_type(name, modifier, false, native);
            let sample = |text: &&str| {
                let spelled = if name == "bytea" { format!("\\x{text}") } else { (*text).into() };
                let sql = format!("{}::{native}", text_literal(&spelled).unwrap_or_default());
                Sample::new(ty.clone(), sql, text)
            };
            texts.iter().map(sample).collect::<Vec<_>>()
        };
        samples.into_iter().flat_map(of_type).collect()
    }

    fn concat(&self, texts: &[String]) -> String {
        if texts.len() > MAX_ARGUMENTS {
            let parts: Vec<_> = texts.chunks(MAX_ARGUMENTS).map(|part| self.concat(part)).collect();
            return self.concat(&parts);
        }
        // `concat` prints any value, so a cast to text would only print it twice.
        let values = texts.iter().map(|text| text.strip_suffix("::text").unwrap_or(text));
        format!("concat({})", values.collect::<Vec<_>>().join(", "))
    }

    /// Such a column can hold NULLs in a foreign partition, and under a constraint that is `NOT VALID`.
    fn skips_nulls(&self) -> bool {
        true
    }

    /// `concat` would print each separator as a value of its own.
    fn separated(&self, fields: &[Vec<String>]) -> Option<String> {
        let value = |texts: &Vec<String>| match &texts[..] {
            [only] => only.strip_suffix("::text").unwrap_or(only).to_owned(),
            _ => texts.join(" || "),
        };
        let values: Vec<_> = fields.iter().map(value).collect();
        (1..MAX_ARGUMENTS - 1)
            .contains(&values.len())
            .then(|| format!("concat_ws('|', {}, '')", values.join(", ")))
    }

    fn text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("({operand}::text COLLATE \"C\")"))
    }

    fn char_length(&self, text: &str) -> String {
        match self.sql_ascii {
            true => format!("length({}, 'UTF8')", self.utf8_bytes(text)),
            false => format!("CHAR_LENGTH({text})"),
        }
    }

    fn upper_ascii(&self, text: &str) -> String {
        format!("upper({text})")
    }

    fn is_uuid(&self, text: &str) -> Option<String> {
        let uuid = "([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{32})";
        Some(format!("{text} ~ '^({uuid}|[{{]{uuid}[}}])$'"))
    }

    fn number_text(&self, number: &str, scale: Option<u32>) -> String {
        match scale {
            Some(0) => format!("({number})::text"),
            _ => format!("trim_scale({number})::text"),
        }
    }

    fn fixed_text(&self, number: &str, decimals: u32) -> Option<String> {
        Some(format!("round({number}::numeric, {decimals})::text"))
    }

    fn double(&self, operand: &str) -> String {
        format!("{operand}::float8")
    }

    fn double_constant(&self, value: f64) -> String {
        format!("'{value:e}'::float8")
    }

    fn whole_double_text(&self, double: &str) -> String {
        format!("({double})::int8::text")
    }

    fn special_float_text(&self, double: &str) -> Option<String> {
        Some(format!("{double}::text"))
    }

    /// A direct cast to numeric would keep 15 digits. PostgreSQL's shortest text is one digit
    /// longer than Rust's for a few values, such as 1e23.
    fn float_decimal_text(
        &self,
        operand: &str,
        _single: bool,
        round_to: Option<u32>,
    ) -> Option<(String, bool)> {
        let number = format!("{operand}::text::numeric");
        let rounded = round_to.map_or(number.clone(), |decimals| self.round(&number, decimals));
        Some((self.number_text(&rounded, None), false))
    }

    fn date_text(&self, operand: &str) -> String {
        format!("{operand}::text")
    }

    fn timestamp(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Timestamp { zoned: true, .. } => format!("(({operand}) AT TIME ZONE 'UTC')"),
            _ => format!("{operand}::timestamp"),
        }
    }

    fn minus_seconds(&self, timestamp: &str, seconds: &str) -> String {
        format!("({timestamp} - ({seconds}) * interval '1 s')")
    }

    fn timestamp_text(&self, timestamp: &str, ty: &ColumnType, cut_to: Option<u8>) -> String {
        match Self::cut(timestamp, ty, cut_to) {
            Some(cut) => {
                format!("(CASE WHEN isfinite({timestamp}) THEN {cut} ELSE {timestamp} END)::text")
            }
            None => format!("{timestamp}::text"),
        }
    }

    fn time_text(&self, operand: &str, ty: &ColumnType, cut_to: Option<u8>) -> String {
        match Self::cut(operand, ty, cut_to) {
            // Any arithmetic takes 24:00 round to 00:00.
            Some(cut) => {
                format!("(CASE WHEN {operand} < '24:00' THEN {cut} ELSE {operand} END)::text")
            }
            None => format!("{operand}::text"),
        }
    }

    fn time_in_utc(&self, operand: &str) -> Option<String> {
        let time = operand.strip_suffix("::text").unwrap_or(operand);
        Some(format!("(({time})::timetz AT TIME ZONE 'UTC')::time"))
    }

    fn interval_text(&self, operand: &str, keeps_days: bool) -> Option<String> {
        let interval = operand.strip_suffix("::text").unwrap_or(operand);
        Some(match keeps_days {
            true => operand.to_owned(),
            false => format!("justify_hours(({interval})::interval)::text"),
        })
    }

    fn shaped_text(&self, operand: &str, reading: &Reading) -> Option<(String, bool)> {
        shapes::text(operand, self.text(operand, &reading.ty)?, reading, self.utf8)
    }

    fn uuid_text(&self, operand: &str) -> String {
        format!("replace({operand}::text, '-', '')")
    }

    fn binary_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("encode({operand}, 'hex')"))
    }

    fn md5_text(&self, text: &str) -> String {
        format!("md5({})", self.utf8_bytes(text))
    }

    fn long_md5_text(&self, value: &str, ty: &ColumnType) -> Option<String> {
        Some(match ty.kind {
            Kind::Binary { .. } => format!("md5({value})"),
            _ => self.md5_text(value),
        })
    }

    fn digest(&self, text: &str) -> String {
        format!("('x' || {})::bit(60)::int8", self.md5_text(text))
    }

    fn sum_digests(&self, digest: &str) -> String {
        format!("SUM({digest})")
    }

    fn range_index(&self, integer: &str, low: i64, width: u64) -> String {
        format!("(({integer})::int8 - ({low})) / {width}")
    }

    fn uuid_prefix(&self, operand: &str, ty: &ColumnType) -> Option<String> {
        let digits = format!("replace(left({operand}::text, 17), '-', '')");
        (ty.kind == Kind::Uuid).then(|| format!("('x' || {digits})::bit(60)::int8"))
    }

    fn day_number(&self, date: &str) -> String {
        format!("({date} - DATE '1970-01-01')")
    }
}
