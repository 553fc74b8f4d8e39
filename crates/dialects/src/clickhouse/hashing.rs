//! Canonical text and digests in ClickHouse's SQL.
//!
//! The server may work out a branch of a `CASE` for rows that do not take it, so no piece may fail
//! on any value.

use concord_canon::{ColumnType, Kind};

use super::{ClickHouse, column_type, float_literal, quote_text};
use crate::warehouse::uuid_pattern;
use crate::{Hashing, RunTimeTruth, Sample};

/// The length of `YYYY-MM-DD HH:MM:SS`.
const WHOLE_SECONDS_LENGTH: u8 = 19;
/// How many decimals of a float are kept on the way to rounding it.
const FLOAT_DECIMALS: u32 = 40;

impl Hashing for ClickHouse {
    fn samples(&self) -> Vec<Sample> {
        let samples: [(&str, &[&str]); 13] = [
            ("Bool", &["true", "false"]),
            ("Int64", &["-9223372036854775808"]),
            ("UInt64", &["18446744073709551615"]),
            ("Int128", &["-170141183460469231731687303715884105728"]),
            ("Decimal(12, 4)", &["-0.25", "100", "0"]),
            ("Decimal(76, 40)", &["-0.00000000000000000001", "100000000000000000.5"]),
            ("Float64", &["0.1", "-0", "1.5000000000000002", "-1.7e308", "5e-324", "NaN", "-inf"]),
            ("Float32", &["0.1"]),
            ("String", &["", " a\"|\\b' ", "è雪😀"]),
            ("Date32", &["2028-02-29", "1900-01-01"]),
            ("DateTime('UTC')", &["2030-10-10 10:10:10"]),
            ("DateTime64(6, 'UTC')", &["2031-12-31 23:59:59.9996", "1969-01-10 00:00:00.001"]),
            ("UUID", &["0a1b2c3d-0000-4000-8000-00000000beef"]),
        ];
        let sample = |native: &str, text: &str| {
            let ty = column_type(native);
            let sql = match (ty.kind, text.parse()) {
                (Kind::Float { single }, Ok(value)) => float_literal(value, single),
                _ => format!("CAST({} AS {native})", quote_text(text)),
            };
            Sample::new(ty, sql, text)
        };
        let each =
            samples.iter().flat_map(|(native, texts)| texts.iter().map(move |t| (native, t)));
        each.map(|(native, text)| sample(native, text)).collect()
    }

    fn run_time_truth(&self) -> RunTimeTruth {
        RunTimeTruth { condition: "number < 1", from: "numbers(1)" }
    }

    fn is_tested_on_real_servers(&self) -> bool {
        true
    }

    /// Only recent servers have `Time`, so the self-test cannot vouch for it.
    fn fits_in_row(&self, ty: &ColumnType) -> bool {
        !matches!(ty.kind, Kind::Time { .. })
    }

    fn constant(&self, text: &str) -> String {
        quote_text(text)
    }

    fn concat(&self, texts: &[String]) -> String {
        match texts {
            [only] => only.clone(),
            _ => format!("concat({})", texts.join(", ")),
        }
    }

    fn text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(operand.to_owned())
    }

    fn char_length(&self, text: &str) -> String {
        format!("lengthUTF8({text})")
    }

    /// Bytes that are not UTF-8 may count as no character.
    fn is_empty(&self, text: &str) -> String {
        format!("empty({text})")
    }

    fn trim(&self, text: &str, both: bool) -> String {
        format!("{}({text})", if both { "trimBoth" } else { "trimRight" })
    }

    fn upper_ascii(&self, text: &str) -> String {
        format!("upper({text})")
    }

    fn is_uuid(&self, text: &str) -> Option<String> {
        Some(format!("match({text}, '^{}$')", uuid_pattern()))
    }

    fn number_text(&self, number: &str, _scale: Option<u32>) -> String {
        format!("toString({number})")
    }

    fn double(&self, operand: &str) -> String {
        format!("toFloat64({operand})")
    }

    /// On older servers `log` is an approximation, and `log2` is not.
    fn natural_log(&self, double: &str) -> String {
        format!("(log2({double}) * {})", self.double_constant(std::f64::consts::LN_2))
    }

    fn whole_double_text(&self, double: &str) -> String {
        format!("toString(toInt64(ifNotFinite({double}, 0)))")
    }

    fn special_float_text(&self, double: &str) -> Option<String> {
        Some(format!("multiIf(isNaN({double}), 'NaN', {double} > 0, 'Infinity', '-Infinity')"))
    }

    /// The server prints the shortest decimal, with an exponent if it is very large or small.
    fn float_decimal_text(
        &self,
        operand: &str,
        _single: bool,
        round_to: Option<u32>,
    ) -> Option<(String, bool)> {
        let printed = format!("if({operand} = 0, '0', toString({operand}))");
        let Some(decimals) = round_to.filter(|decimals| *decimals < FLOAT_DECIMALS) else {
            return Some((printed, false));
        };
        let exact = format!("toDecimal256OrNull(toString({operand}), {FLOAT_DECIMALS})");
        Some((format!("coalesce(toString({}), {printed})", self.round(&exact, decimals)), false))
    }

    fn date_text(&self, operand: &str) -> String {
        format!("toString({operand})")
    }

    fn timestamp(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Date => format!("toDateTime64(toDate32({operand}), 0, 'UTC')"),
            _ => format!("toTimeZone({operand}, 'UTC')"),
        }
    }

    fn timestamp_constant(&self, text: &str) -> String {
        format!("toDateTime64('{text}', 0, 'UTC')")
    }

    fn minus_seconds(&self, timestamp: &str, seconds: &str) -> String {
        format!("subtractSeconds({timestamp}, {seconds})")
    }

    /// The server prints all the digits that a type declares.
    fn timestamp_text(&self, timestamp: &str, ty: &ColumnType, cut_to: Option<u8>) -> String {
        let declared = ty.kind.time_digits().unwrap_or(0);
        let start = |length| format!("substring(toString({timestamp}), 1, {length})");
        match cut_to.map_or(declared, |digits| digits.min(declared)) {
            0 => start(WHOLE_SECONDS_LENGTH),
            digits => {
                let text = start(WHOLE_SECONDS_LENGTH + 1 + digits);
                format!("trim(TRAILING '.' FROM trim(TRAILING '0' FROM {text}))")
            }
        }
    }

    fn time_text(&self, operand: &str, _ty: &ColumnType, cut_to: Option<u8>) -> String {
        let kept = match cut_to.unwrap_or(9) {
            0 => "()[.]".to_owned(),
            digits => format!("([.][0-9]{{0,{}}}[1-9]|)[.]?", digits - 1),
        };
        format!(r"replaceRegexpOne(toString({operand}), '(:[0-9]{{2}}){kept}[0-9]*$', '\\1\\2')")
    }

    fn uuid_text(&self, operand: &str) -> String {
        format!("replaceAll(toString({operand}), '-', '')")
    }

    fn binary_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("lower(hex({operand}))"))
    }

    fn md5_text(&self, text: &str) -> String {
        format!("lower(hex(MD5({text})))")
    }

    fn long_md5_text(&self, value: &str, _ty: &ColumnType) -> Option<String> {
        Some(self.md5_text(value))
    }

    fn digest(&self, text: &str) -> String {
        format!("bitShiftRight(halfMD5({text}), 4)")
    }

    fn sum_digests(&self, digest: &str) -> String {
        format!("sumOrNull(toInt128({digest}))")
    }

    /// It is signed, since a `UInt64` and a negative number have no common type in a `CASE`.
    fn range_index(&self, integer: &str, low: i64, width: u64) -> String {
        format!("toInt64(intDiv(toUInt64(toInt128({integer}) - ({low})), {width}))")
    }

    fn day_number(&self, date: &str) -> String {
        format!("toInt32({date})")
    }
}
