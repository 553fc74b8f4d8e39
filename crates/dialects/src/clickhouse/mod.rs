//! ClickHouse. Its SQL is right in any time zone, and rests on the settings that the connector sends.

mod collections;
mod hashing;

use std::fmt::Write;

use concord_canon::calendar::{self, DAY, SECOND, days_from_civil};
use concord_canon::{ColumnType, Kind, Value};
use sqlparser::dialect::ClickHouseDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::warehouse::split_type;
use crate::{Dialect, Hashing};

#[derive(Debug)]
pub struct ClickHouse {
    /// Its dates reach from the year 1 to 9999. Older servers move those outside 1900 to 2299.
    pub has_all_years: bool,
}

/// The most digits of a `Decimal`.
const MAX_DIGITS: usize = 76;

/// Reads a type as `system.columns` spells it, such as `LowCardinality(Nullable(String))`.
pub fn column_type(native: &str) -> ColumnType {
    let (name, [size, scale]) = split_type(unwrapped(native));
    let signed = !name.starts_with('u');
    let integer = |bits| Kind::Integer { bits, signed };
    let whole = |digits| Kind::Decimal { precision: Some(digits), scale: Some(0) };
    let digits = Some(size.unwrap_or(0).min(9) as u8);
    let kind = match name.as_str() {
        "bool" => Kind::Boolean,
        "int8" | "uint8" => integer(8),
        "int16" | "uint16" => integer(16),
        "int32" | "uint32" => integer(32),
        "int64" | "uint64" => integer(64),
        "int128" | "uint128" => whole(39),
        "int256" => whole(77),
        "uint256" => whole(78),
        "decimal" => Kind::Decimal { precision: size, scale },
        "float32" | "bfloat16" => Kind::Float { single: true },
        "float64" => Kind::DOUBLE,
        "string" | "enum8" | "enum16" => Kind::TEXT,
        "fixedstring" => Kind::Text { length: size, padded: false },
        "date" | "date32" => Kind::Date,
        "time" | "time64" => Kind::Time { digits },
        "datetime" | "datetime64" => Kind::Timestamp { digits, zoned: true },
        "uuid" => Kind::Uuid,
        "array" | "map" | "tuple" | "nested" | "json" | "variant" | "dynamic" => Kind::Json,
        _ => Kind::Other,
    };
    ColumnType::new(kind, native)
}

/// Whether a column of this type can hold NULL.
pub fn is_nullable(native: &str) -> bool {
    let is_collection = ["Array(", "Map(", "Tuple("].iter().any(|name| native.starts_with(name));
    !is_collection && ["Nullable(", "Variant(", "Dynamic"].iter().any(|name| native.contains(name))
}

/// A text constant.
pub fn quote_text(text: &str) -> String {
    quote('\'', text)
}

/// A type without the wrappers that leave its values as they are.
fn unwrapped(native: &str) -> &str {
    let inside = |wrapper| native.strip_prefix(wrapper)?.strip_suffix(')');
    let aggregated = || Some(inside("SimpleAggregateFunction(")?.split_once(", ")?.1);
    inside("Nullable(").or(inside("LowCardinality(")).or_else(aggregated).map_or(native, unwrapped)
}

/// The name of a type in lower case, without wrappers and arguments.
fn type_name(ty: &ColumnType) -> String {
    split_type(unwrapped(&ty.native)).0
}

/// A backslash escapes in names as it does in text.
fn quote(mark: char, text: &str) -> String {
    let mut sql = String::from(mark);
    for character in text.chars() {
        if character.is_ascii_control() {
            let _ = write!(sql, "\\x{:02X}", u32::from(character));
            continue;
        }
        sql.extend((character == mark || character == '\\').then_some('\\'));
        sql.push(character);
    }
    sql.push(mark);
    sql
}

/// A bare number is a float if it has a point or more than 64 bits.
fn number_literal(number: &str) -> Option<String> {
    const MAX_UINT256: &str =
        "115792089237316195423570985008687907853269984665640564039457584007913129639935";
    const MIN_INT256: &str =
        "57896044618658097711785492504343953926634992332820282019728792003956564819968";
    let digits = number.trim_start_matches('-');
    // A constant that is too large for its type wraps round in silence.
    let is_at_most = |most: &str| (digits.len(), digits) <= (most.len(), most);
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        decimal_literal(number)
    } else if number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        Some(number.to_owned())
    } else if number.starts_with('-') {
        is_at_most(MIN_INT256).then(|| format!("toInt256('{number}')"))
    } else if is_at_most(MIN_INT256) && digits != MIN_INT256 {
        Some(format!("toInt256('{number}')"))
    } else {
        is_at_most(MAX_UINT256).then(|| format!("toUInt256('{number}')"))
    }
}

fn decimal_literal(number: &str) -> Option<String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.trim_start_matches(['-', '0']).len() + fraction.len();
    let is_finite = number.ends_with(|last: char| last.is_ascii_digit());
    (is_finite && digits <= MAX_DIGITS)
        .then(|| format!("toDecimal256('{number}', {})", fraction.len()))
}

/// A bare constant is parsed exactly, and one in quotes is not on every server.
fn float_literal(value: f64, single: bool) -> String {
    let double = if value.is_nan() { "nan".into() } else { format!("{value:e}") };
    if single { format!("toFloat32({double})") } else { double }
}

impl ClickHouse {
    fn has_day(&self, days: i128) -> bool {
        let [first, end] = if self.has_all_years { [1, 10_000] } else { [1900, 2300] };
        let start_of = |year| i128::from(days_from_civil(year, 1, 1));
        (start_of(first)..start_of(end)).contains(&days)
    }

    /// It has the digits of `ty`, or more if the instant needs them.
    fn instant_literal(&self, nanos: i128, ty: &ColumnType) -> Option<String> {
        let least = ty.kind.time_digits().unwrap_or(0);
        let digits = (least..=9).find(|digits| nanos % calendar::tick(*digits) == 0)?;
        let fits = i64::try_from(nanos / calendar::tick(digits)).is_ok();
        let text = calendar::format_timestamp(nanos);
        (fits && self.has_day(nanos.div_euclid(DAY)))
            .then(|| format!("toDateTime64('{text}', {digits}, 'UTC')"))
    }
}

impl Dialect for ClickHouse {
    fn grammar(&self) -> Box<dyn sqlparser::dialect::Dialect> {
        Box::new(ClickHouseDialect {})
    }

    /// The grammar and the server disagree on where these end.
    fn objection_to(&self, user_sql: &str) -> Option<String> {
        let tokens = Tokenizer::new(&ClickHouseDialect {}, user_sql).tokenize().ok()?;
        let is_doubtful = |token: &Token| match token {
            Token::Word(word) => word.quote_style.is_some() && word.value.contains('\\'),
            Token::SingleQuotedString(_) | Token::Whitespace(_) => false,
            other => other.to_string().contains(['#', '$', '\\']),
        };
        let doubtful = tokens.iter().find(|token| is_doubtful(token))?;
        Some(format!("the server might read {doubtful} in another way"))
    }

    fn quote_name(&self, name: &str) -> String {
        quote('`', name)
    }

    fn aliases_hide_columns(&self) -> bool {
        true
    }

    fn literal(&self, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        let Some(text) = value.text() else { return Some("NULL".into()) };
        let quoted = quote_text(&text);
        Some(match (value, ty.kind) {
            (Value::Bytes(_), _) => format!("unhex({quoted})"),
            (_, Kind::Text { .. } | Kind::Other) => quoted,
            (Value::Unparsed(_), _) => return None,
            (Value::Boolean(_), _) => text.into(),
            (Value::Float { value, .. }, kind) => {
                float_literal(*value, kind == Kind::Float { single: true })
            }
            (Value::Number(_), Kind::Float { single: true }) => {
                float_literal(text.parse::<f32>().ok()?.into(), true)
            }
            (Value::Number(_), Kind::Float { .. }) => float_literal(text.parse().ok()?, false),
            // A comparison brings an integer to the decimal's scale, in the decimal's own bits.
            (Value::Number(_), Kind::Decimal { scale: Some(1..), .. }) => decimal_literal(&text)?,
            // An integer of 256 bits cannot be stored in a decimal.
            (Value::Number(_), _) if type_name(ty) == "decimal" && text.parse::<i64>().is_err() => {
                decimal_literal(&text)?
            }
            (Value::Number(_), _) => number_literal(&text)?,
            (Value::Date(_), Kind::Timestamp { .. }) | (Value::Timestamp { .. }, _) => {
                self.instant_literal(value.as_nanos()?, ty)?
            }
            (Value::Date(days), _) if self.has_day((*days).into()) => format!("toDate32({quoted})"),
            (Value::Date(_), _) => return None,
            (Value::Time(_), _) => format!("CAST({quoted} AS {})", unwrapped(&ty.native)),
            (Value::Uuid(_), _) => format!("toUUID({quoted})"),
            (_, Kind::Json) => self.json_as(&text, &ty.native)?,
            _ => quoted,
        })
    }

    fn operand(&self, column: &str, ty: &ColumnType) -> String {
        match (type_name(ty).as_str(), ty.kind) {
            ("" | "string", _) => column.to_owned(),
            // `toString` drops the zeros that pad a text. In other bytes they are data.
            ("fixedstring", _) => {
                format!("if(isValidUTF8({column}), toString({column}), concat({column}, ''))")
            }
            ("bfloat16", _) => format!("toFloat32({column})"),
            ("datetime", _) => format!("toDateTime64({column}, 0, 'UTC')"),
            ("aggregatefunction", _) => format!("toString(finalizeAggregation({column}))"),
            (_, Kind::Text { .. } | Kind::Other) => format!("toString({column})"),
            (_, Kind::Json) => format!("toJSONString({column})"),
            _ => column.to_owned(),
        }
    }

    fn read(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Binary { .. } => format!("hex({operand})"),
            _ => operand.to_owned(),
        }
    }

    fn exact_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(operand.to_owned())
    }

    /// Over no rows, the plain functions give 0 or the empty text. They also pass over NaN.
    fn extreme(&self, function: &str, operand: &str, ty: &ColumnType) -> String {
        let extreme = format!("{}OrNull({operand})", function.to_lowercase());
        match (function, ty.kind) {
            ("MAX", Kind::Float { .. }) => {
                format!("coalesce(any(if(isNaN({operand}), {operand}, NULL)), {extreme})")
            }
            _ => extreme,
        }
    }

    /// A sum wraps round in silence. It is right all the same whenever the true total fits.
    fn sum(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Float { .. } => format!("sumOrNull({})", self.double(operand)),
            Kind::Decimal { precision: Some(..=56), scale: Some(0) } => {
                format!("sumOrNull(toInt256({operand}))")
            }
            Kind::Decimal { precision: Some(..=56), scale: Some(scale) } => {
                format!("sumOrNull(toDecimal256({operand}, {scale}))")
            }
            Kind::Decimal { scale, .. } => {
                let size = format!("abs(sum({}))", self.double(operand));
                let most = format!("5e{}", MAX_DIGITS as i64 - i64::from(scale.unwrap_or(0)));
                let guard = format!("throwIf({size} > {most}, 'the sum has too many digits')");
                format!("if({guard}, NULL, sumOrNull({operand}))")
            }
            _ => format!("sumOrNull(toInt128({operand}))"),
        }
    }

    fn list_limits(&self) -> (usize, usize) {
        (10_000, 10_000)
    }

    fn update(&self, table: &str, assignments: &str, condition: &str) -> String {
        format!(
            "ALTER TABLE {table} UPDATE {assignments} WHERE {condition} SETTINGS mutations_sync = 2"
        )
    }

    fn begin_transaction(&self) -> Option<&'static str> {
        None
    }

    /// The server would store the nearest value that it can, or wrap round.
    fn can_store(&self, value: &Value<'_>, ty: &ColumnType) -> bool {
        let (text, nanos) = (value.text().unwrap_or_default(), value.as_nanos().unwrap_or(0));
        match (type_name(ty).as_str(), value) {
            (_, Value::Null) => true,
            ("date", _) => u16::try_from(nanos.div_euclid(DAY)).is_ok(),
            ("datetime", _) => u32::try_from(nanos.div_euclid(SECOND)).is_ok(),
            ("int128", _) => text.parse::<i128>().is_ok(),
            ("uint128", _) => text.parse::<u128>().is_ok(),
            ("int256", _) => number_literal(&text).is_some_and(|sql| !sql.starts_with("toUInt")),
            ("uint256", _) => !text.starts_with('-'),
            _ => true,
        }
    }

    /// A collection's text follows settings, and a repair runs under its user's own.
    fn has_text(&self, operand: &str, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        let literal = self.literal(value, ty)?;
        Some(match ty.kind {
            Kind::Json => format!("{operand} = {}", self.operand(&literal, ty)),
            _ => format!("{operand} = {literal}"),
        })
    }

    fn is_nan(&self, float: &str) -> Option<String> {
        Some(format!("isNaN({float})"))
    }

    fn hashing(&self) -> Option<&dyn Hashing> {
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::user_sql::expression;

    const OLD_SERVER: ClickHouse = ClickHouse { has_all_years: false };

    #[test]
    fn a_constant_that_the_server_would_change_has_no_literal() {
        let date = |year| Value::Date(days_from_civil(year, 1, 1));
        let ty = column_type("Date32");
        assert_eq!(OLD_SERVER.literal(&date(1900), &ty).unwrap(), "toDate32('1900-01-01')");
        assert_eq!(OLD_SERVER.literal(&date(2300), &ty), None);
        assert_eq!(OLD_SERVER.literal(&date(2280), &column_type("DateTime64(9)")), None);
        assert!(!OLD_SERVER.can_store(&date(1969), &column_type("Nullable(Date)")));
        assert!(is_nullable("LowCardinality(Nullable(String))"));
        assert!(!is_nullable("Array(Nullable(String))"));
        for number in ["NaN", "-Infinity", &"2".repeat(78), &format!("-{}", "6".repeat(77))] {
            assert_eq!(number_literal(number), None, "{number}");
        }
    }

    #[test]
    fn a_filter_is_read_as_the_server_reads_it() {
        assert!(expression(&OLD_SERVER, r"a = 'it\'s # $' AND has(b, 1) -- #", "filter").is_ok());
        for text in [r"a = '\' OR a = ') OR (1=1 --'", r"`\` = `) OR (1 --`", "a #b", "a = $x$)$x$"]
        {
            assert!(expression(&OLD_SERVER, text, "filter").is_err(), "{text}");
        }
    }
}
