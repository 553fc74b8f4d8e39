//! MySQL and MariaDB. The session is in utf8mb4 and UTC, with an empty `sql_mode`.

use concord_canon::calendar::SECOND;
use concord_canon::{ColumnType, Kind, Members, Quirk, Reading, Shape, Value};

use crate::{Dialect, Hashing, Sample, quote_with};

#[derive(Debug)]
pub struct MySql;

/// `GROUP BY` and `ORDER BY` look at the first `max_sort_length` bytes only: 1,024 by default.
const MAX_SORTED_CHARACTERS: u32 = 255;

/// Follows the type of a column that can hold codes for which Unicode has no character.
const CHARACTER_SET: &str = " character set ";

/// `native` and `character_set` are as in `information_schema.COLUMNS`.
pub fn stored_type(native: &str, character_set: &str) -> ColumnType {
    let is_all_unicode = character_set.starts_with("utf")
        || ["", "binary", "latin1", "ucs2"].contains(&character_set);
    match is_all_unicode {
        true => column_type(native),
        false => column_type(&format!("{native}{CHARACTER_SET}{character_set}")),
    }
}

fn may_lose_characters(ty: &ColumnType) -> bool {
    let end = ty.native.rsplit(')').next().unwrap_or_default();
    matches!(ty.kind, Kind::Text { .. }) && end.contains(CHARACTER_SET)
}

/// A code with no character, such as a user-defined one of GBK, becomes `?` in any conversion. A
/// value that has one is followed by U+FFFD and its bytes, so that it equals only the same bytes.
fn without_loss(column: &str) -> String {
    let unicode = format!("CONVERT({column} USING utf8mb4)");
    let [kept, stored] =
        [unicode.as_str(), column].map(|text| format!("CHAR_LENGTH(REPLACE({text}, '?', ''))"));
    let marked = format!("CONCAT({unicode}, {}, HEX({column}))", text_literal("\u{FFFD}"));
    format!("IF({kept} < {stored}, {marked}, {unicode})")
}

/// Reads a type as `information_schema.COLUMNS.COLUMN_TYPE` spells it.
pub fn column_type(native: &str) -> ColumnType {
    let lower = native.to_lowercase();
    let name = lower.split(['(', ' ']).next().unwrap_or_default();
    let arguments = lower.split(['(', ')']).nth(1).unwrap_or_default();
    let argument = |index: usize| arguments.split(',').nth(index)?.trim().parse::<u32>().ok();
    let integer = |bits| Kind::Integer { bits, signed: !lower.contains("unsigned") };
    let digits = Some(argument(0).unwrap_or(0) as u8);
    let kind = match name {
        "tinyint" | "bit" if argument(0) == Some(1) => Kind::Flag,
        "bit" => Kind::Integer { bits: argument(0).unwrap_or(64) as u8, signed: false },
        "tinyint" => integer(8),
        "smallint" | "year" => integer(16),
        "mediumint" => integer(24),
        "int" | "integer" => integer(32),
        "bigint" => integer(64),
        "decimal" => Kind::Decimal { precision: argument(0), scale: argument(1).or(Some(0)) },
        "float" => Kind::Float { single: true },
        "double" => Kind::DOUBLE,
        "char" | "varchar" => Kind::Text { length: argument(0), padded: name == "char" },
        "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" => Kind::TEXT,
        "binary" | "varbinary" => Kind::Binary { length: argument(0) },
        "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => Kind::Binary { length: None },
        _ if is_spatial(name) => Kind::Binary { length: None },
        "date" => Kind::Date,
        "time" => Kind::Time { digits },
        "datetime" => Kind::Timestamp { digits, zoned: false },
        "timestamp" => Kind::Timestamp { digits, zoned: true },
        "uuid" => Kind::Uuid,
        "json" => Kind::Json,
        _ => Kind::Other,
    };
    let quirk = match (name, argument(1)) {
        ("bit", _) => Some(Quirk::BitString),
        ("float" | "double", Some(decimals @ 1..)) => Some(Quirk::RoundedFloat { decimals }),
        _ => None,
    };
    let shape = match name {
        "point" => Some(Shape::Point),
        "set" => {
            let element = ColumnType::new(Kind::TEXT, "text");
            Some(Shape::Collection(Members::Set(set_labels(native), element.into())))
        }
        _ => None,
    };
    ColumnType { quirk, shape, ..ColumnType::new(kind, native) }
}

/// The labels of a type such as `set('a','it''s')`. No label of a set has a comma.
fn set_labels(native: &str) -> Vec<String> {
    let list = native.split_once("('").and_then(|(_, rest)| rest.rsplit_once("')"));
    list.unwrap_or_default().0.split("','").map(|label| label.replace("''", "'")).collect()
}

fn is_spatial(name: &str) -> bool {
    ["point", "linestring", "polygon", "geometry", "geometrycollection", "geomcollection"]
        .contains(&name.trim_start_matches("multi"))
}

/// Right whatever the client's `sql_mode` and character set.
fn text_literal(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\') {
        quote_with('\'', text)
    } else {
        format!("_utf8mb4 X'{}'", hex::encode(text))
    }
}

/// `text` ends in a point and `digits` digits, when that is not 0.
fn strip_zeros(text: &str, digits: u32) -> String {
    match digits {
        0 => format!("CAST({text} AS CHAR)"),
        _ => format!("TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {text}))"),
    }
}

fn clock_text(value: &str, ty: &ColumnType, cut_to: Option<u8>) -> String {
    let own = ty.kind.time_digits().unwrap_or(0);
    match cut_to.filter(|digits| *digits < own) {
        Some(digits) => {
            strip_zeros(&format!("LEFT({value}, CHAR_LENGTH({value}) - {})", own - digits), 1)
        }
        None => strip_zeros(value, own.into()),
    }
}

impl Dialect for MySql {
    fn grammar(&self) -> Box<dyn sqlparser::dialect::Dialect> {
        Box::new(sqlparser::dialect::MySqlDialect {})
    }

    fn quote_name(&self, name: &str) -> String {
        quote_with('`', name)
    }

    fn literal(&self, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        let Some(text) = value.text() else { return Some("NULL".into()) };
        let is_finite = text.ends_with(|c: char| c.is_ascii_digit());
        let is_date = text.len() >= 10 && text.as_bytes()[4] == b'-' && is_finite;
        match (value, ty.kind) {
            (Value::Boolean(flag), _) => Some(u8::from(*flag).to_string()),
            (Value::Number(_), _) => is_finite.then(|| text.into()),
            (Value::Float { value, .. }, _) => is_finite.then(|| format!("{value:e}")),
            (Value::Bytes(_), _) => Some(format!("X'{text}'")),
            (Value::Timestamp { .. }, Kind::Timestamp { zoned: true, .. }) => {
                is_date.then(|| format!("CONVERT_TZ('{text}', '+00:00', @@session.time_zone)"))
            }
            (_, Kind::Date | Kind::Timestamp { .. }) => is_date.then(|| text_literal(&text)),
            (Value::Unparsed(_), kind) if kind != Kind::Json => None,
            _ => Some(text_literal(&text)),
        }
    }

    fn operand(&self, column: &str, ty: &ColumnType) -> String {
        let name = ty.base_name();
        match ty.kind {
            // `FLOAT` prints six digits, and `DOUBLE(m,d)` only `d` decimals.
            Kind::Float { single } if single || ty.native != "double" => {
                format!("({column} + 0e0)")
            }
            // These print as bytes, or with leading zeros.
            _ if name == "bit" || name == "year" => format!("CAST({column} AS UNSIGNED)"),
            kind if kind.is_number() && ty.native.contains("zerofill") => format!("({column} + 0)"),
            _ if may_lose_characters(ty) => without_loss(column),
            _ => column.to_owned(),
        }
    }

    fn indexed_text(&self, column: &str, _ty: &ColumnType) -> String {
        column.to_owned()
    }

    fn read(&self, operand: &str, _ty: &ColumnType) -> String {
        operand.to_owned()
    }

    fn exact_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("CAST(CONVERT({operand} USING utf8mb4) AS BINARY)"))
    }

    fn groups_text_exactly(&self, ty: &ColumnType) -> bool {
        let most = MAX_SORTED_CHARACTERS / if may_lose_characters(ty) { 3 } else { 1 };
        matches!(ty.kind, Kind::Text { length: Some(length), .. } if length <= most)
    }

    fn text_extreme(&self, function: &str, operand: &str, ty: &ColumnType) -> Option<String> {
        Some(format!("CONVERT({function}({}) USING utf8mb4)", self.exact_text(operand, ty)?))
    }

    fn may_stamp_on_update(&self, ty: &ColumnType) -> bool {
        matches!(ty.kind, Kind::Timestamp { .. })
    }

    fn can_store(&self, value: &Value<'_>, ty: &ColumnType) -> bool {
        let name = ty.base_name();
        let max_bytes = match name.split(' ').next().unwrap_or_default() {
            "tinytext" | "tinyblob" => (1 << 8) - 1,
            "text" | "blob" => (1 << 16) - 1,
            "mediumtext" | "mediumblob" => (1 << 24) - 1,
            _ => usize::MAX,
        };
        match (value, ty.kind) {
            // A character takes at least a byte, in any character set.
            (Value::Text(text), _) => text.chars().count() <= max_bytes,
            (Value::Bytes(bytes), _) => bytes.len() <= max_bytes,
            (Value::Time(nanos), _) => i128::from(*nanos).abs() < 839 * 3600 * SECOND,
            (Value::Timestamp { nanos, .. }, Kind::Timestamp { zoned: true, .. }) => {
                (SECOND..(1 << 31) * SECOND).contains(nanos)
            }
            (Value::Number(year), _) if name == "year" => {
                matches!(year.parse(), Ok(0 | 1901..=2155))
            }
            _ => true,
        }
    }

    fn update_one(&self, table: &str, assignments: &str, condition: &str) -> Option<String> {
        Some(format!("UPDATE {table} SET {assignments} WHERE {condition} LIMIT 1"))
    }

    fn delete_some(&self, table: &str, condition: &str, count: u64) -> Option<String> {
        Some(format!("DELETE FROM {table} WHERE {condition} LIMIT {count}"))
    }

    fn gains_from_parallel_ranges(&self) -> bool {
        true
    }

    fn expressions(&self) -> Option<&dyn crate::Expressions> {
        Some(self)
    }

    fn hashing(&self) -> Option<&dyn Hashing> {
        Some(self)
    }
}

impl Hashing for MySql {
    fn is_tested_on_real_servers(&self) -> bool {
        true
    }

    fn samples(&self) -> Vec<Sample> {
        let samples: [(&str, &str, &[&str]); 8] = [
            ("bigint", "SIGNED", &["-9223372036854775807"]),
            ("bigint unsigned", "UNSIGNED", &["18446744073709551615"]),
            ("decimal(30,4)", "DECIMAL(30,4)", &["-0.25", "100", "0", "70000000000000000001.05"]),
            ("varchar(9)", "CHAR", &["", " a\"|\\b ", "è雪😀"]),
            ("date", "DATE", &["2028-02-29"]),
            ("time(6)", "TIME(6)", &["23:59:59.9996", "-838:00:00"]),
            ("datetime(6)", "DATETIME(6)", &["2031-12-31 23:59:59.9996", "1969-01-10"]),
            ("datetime", "DATETIME", &["2030-03-01 02:00:00"]),
        ];
        let sample =
            |native: &str, sql: String, text: &str| Sample::new(column_type(native), sql, text);
        let cast = samples.into_iter().flat_map(|(native, target, texts)| {
            let sql = move |text| format!("CAST({} AS {target})", text_literal(text));
            texts.iter().map(move |text| sample(native, sql(text), text))
        });
        let doubles = [0.1, 0.0, 8.0, -1.7e308, 2.3e-308]
            .map(|value: f64| sample("double", format!("({value:e})"), &value.to_string()));
        let latin1 = sample("varchar(9)", "CONVERT(_utf8mb4 X'c3a8' USING latin1)".into(), "è");
        let binary = sample("varbinary(2)", "UNHEX('00ff')".into(), "00ff");
        cast.chain(doubles).chain([latin1, binary]).collect()
    }

    /// NULL when the result would pass `max_allowed_packet`, which `sum_digests` reports.
    fn concat(&self, texts: &[String]) -> String {
        // It prints any value, so a cast would only copy the text.
        let bare = |text: &String| {
            let value = text.strip_prefix("CAST(").and_then(|rest| rest.strip_suffix(" AS CHAR)"));
            value.unwrap_or(text).to_owned()
        };
        format!("CONCAT({})", texts.iter().map(bare).collect::<Vec<_>>().join(", "))
    }

    fn text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("CONVERT({operand} USING utf8mb4)"))
    }

    fn upper_ascii(&self, text: &str) -> String {
        format!("IF(LENGTH({text}) = CHAR_LENGTH({text}), UPPER({text}), {text})")
    }

    /// `$` would also match before a final line break, and a case-blind match takes in more than
    /// ASCII.
    fn is_uuid(&self, text: &str) -> Option<String> {
        let uuid = "([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{32})";
        let marked = format!("CONCAT({text}, '.') COLLATE utf8mb4_bin");
        let length = format!("CHAR_LENGTH({text}) IN (32, 34, 36, 38)");
        Some(format!("({length} AND {marked} REGEXP '^({uuid}|[{{]{uuid}[}}])[.]$')"))
    }

    fn number_text(&self, number: &str, scale: Option<u32>) -> String {
        match scale {
            Some(scale) => strip_zeros(number, scale),
            None => format!("IF(INSTR({number}, '.'), {}, {number})", strip_zeros(number, 1)),
        }
    }

    /// A cast that overflows gives the largest value, which a column of 38 digits cannot reach.
    fn fixed_text(&self, number: &str, decimals: u32) -> Option<String> {
        (decimals <= 26).then(|| format!("CAST(CAST({number} AS DECIMAL(65, {decimals})) AS CHAR)"))
    }

    fn double(&self, operand: &str) -> String {
        operand.to_owned()
    }

    fn whole_double_text(&self, double: &str) -> String {
        format!("CAST({double} AS SIGNED)")
    }

    /// A double prints as its shortest decimal. A `FLOAT` has no such text.
    fn float_decimal_text(
        &self,
        operand: &str,
        single: bool,
        round_to: Option<u32>,
    ) -> Option<(String, bool)> {
        let printed = format!("CAST({operand} AS CHAR)");
        let decimals = round_to.unwrap_or(30).min(30);
        let number = self.round(&format!("CAST({printed} AS DECIMAL(65, 30))"), decimals);
        let fits = format!("{operand} = 0 OR ABS({operand}) BETWEEN 1e-12 AND 1e34");
        let text = format!("IF({fits}, {}, {printed})", strip_zeros(&number, decimals));
        (!single).then_some((text, false))
    }

    /// While floats lie closer together than its last decimal, the value that a `FLOAT(m,d)` was
    /// given is its shortest decimal. A larger value gets a spelling that no number has.
    fn rounded_float_text(
        &self,
        operand: &str,
        ty: &ColumnType,
        round_to: Option<u32>,
    ) -> Option<String> {
        let own = ty.declared_decimals().filter(|decimals| *decimals <= 10)?;
        let most = 2_f64.powf(24.0 - (f64::from(own) * 10_f64.log2()).ceil());
        let (given, decimals) =
            (format!("CAST({operand} AS DECIMAL(30, {own}))"), round_to.unwrap_or(own).min(own));
        let fits = format!(
            "ABS({operand}) < {most:e} AND ABS({operand} - {given}) <= ABS({operand}) * 6e-8"
        );
        let number = strip_zeros(&self.round(&given, decimals), decimals);
        Some(format!("IF({fits}, {number}, CONCAT('\"', {operand}, '\"f'))"))
    }

    fn date_text(&self, operand: &str) -> String {
        format!("CAST({operand} AS CHAR)")
    }

    fn timestamp(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Date => format!("CONCAT({operand}, ' 00:00:00')"),
            // Drilldown queries run in sessions that are not ours.
            Kind::Timestamp { zoned: true, .. } => format!(
                "IF(@@session.time_zone = '+00:00', {operand}, \
                 CONVERT_TZ({operand}, @@session.time_zone, '+00:00'))"
            ),
            _ => operand.to_owned(),
        }
    }

    fn minus_seconds(&self, timestamp: &str, seconds: &str) -> String {
        format!("DATE_SUB({timestamp}, INTERVAL ({seconds}) SECOND)")
    }

    fn timestamp_text(&self, timestamp: &str, ty: &ColumnType, cut_to: Option<u8>) -> String {
        clock_text(timestamp, ty, cut_to)
    }

    fn time_text(&self, operand: &str, ty: &ColumnType, cut_to: Option<u8>) -> String {
        clock_text(operand, ty, cut_to)
    }

    /// A point stands as its bytes unless it has no SRID and its coordinates print without loss.
    fn shaped_text(&self, operand: &str, reading: &Reading) -> Option<(String, bool)> {
        let text = match (reading.ty.shape.as_ref()?, &reading.collection) {
            (Shape::Point, None) => {
                let [x, y] = ["X", "Y"].map(|axis| format!("ST_{axis}({operand})"));
                let [x_text, y_text] = [&x, &y].map(|value| format!("CAST({value} + 0e0 AS CHAR)"));
                format!(
                    "IF(ST_SRID({operand}) = 0 AND {x_text} + 0e0 = {x} AND {y_text} + 0e0 = {y}, \
                     CONCAT('(', {x_text}, ',', {y_text}, ')'), HEX({operand}))"
                )
            }
            (Shape::Collection(_), Some(_)) => {
                let set = self.text(operand, &reading.ty)?;
                let labels = self.replace(&format!("JSON_QUOTE({set})"), ",", "\", \"");
                format!("IF({}, '[]', CONCAT('[', {labels}, ']'))", self.is_empty(&set))
            }
            _ => return None,
        };
        Some((self.text(&text, &reading.ty)?, false))
    }

    fn uuid_text(&self, operand: &str) -> String {
        format!("REPLACE(CAST({operand} AS CHAR), '-', '')")
    }

    fn binary_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("LOWER(HEX({operand}))"))
    }

    fn md5_text(&self, text: &str) -> String {
        format!("MD5({text})")
    }

    fn long_md5_text(&self, value: &str, _ty: &ColumnType) -> Option<String> {
        Some(self.md5_text(value))
    }

    fn digest(&self, text: &str) -> String {
        format!("CAST(CONV(LEFT(MD5({text}), 15), 16, 10) AS UNSIGNED)")
    }

    /// A row too long to join, or a server in FIPS mode, gives NULL, which `SUM` would skip.
    fn sum_digests(&self, digest: &str) -> String {
        format!("SUM(IFNULL({digest}, -1000000000000000000000000000000))")
    }

    fn range_index(&self, integer: &str, low: i64, width: u64) -> String {
        format!("({integer} - ({low})) DIV {width}")
    }

    /// MariaDB's own `UUID` is left out: it orders some by their last digits first.
    fn uuid_prefix(&self, operand: &str, ty: &ColumnType) -> Option<String> {
        let prefix = format!("CAST(CONV(LEFT(HEX({operand}), 15), 16, 10) AS SIGNED)");
        (ty.native == "binary(16)").then_some(prefix)
    }

    fn day_number(&self, date: &str) -> String {
        format!("DATEDIFF({date}, '1970-01-01')")
    }
}
