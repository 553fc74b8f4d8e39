//! Canonical text and digests in Trino's SQL.

use concord_canon::{ColumnType, Kind};

use super::{MAX_TIME_DIGITS, Trino, column_type, quote_text};
use crate::warehouse::{self, split_type};
use crate::{Hashing, Sample};

/// The most arguments of a call, on any version.
const MAX_ARGUMENTS: usize = 127;
/// About the most characters of SQL that are safe to compile into one method, which the JVM limits
/// to 64 KiB.
const MAX_METHOD_CHARACTERS: usize = 6000;

/// The text of a time or a timestamp, with its fraction cut and then stripped of trailing zeros.
fn clock_text(value: &str, cut_to: Option<u8>) -> String {
    let pattern = match cut_to {
        None => "([.][0-9]*[1-9])0*$|[.]0*$".to_owned(),
        Some(0) => "()[.][0-9]*$".to_owned(),
        Some(digits) => format!("([.][0-9]{{0,{}}}[1-9])[0-9]*$|[.][0-9]*$", digits - 1),
    };
    format!("regexp_replace(CAST({value} AS varchar), '{pattern}', '$1')")
}

fn in_any_year(value: &str, text: &str) -> String {
    let rest = format!("regexp_replace({text}, '^[+-]?[0-9]+', '')");
    warehouse::in_any_year(value, text, &rest, |year| format!("format('%04d', {year})"))
}

impl Hashing for Trino {
    /// They are few, since Trino takes seconds to plan a long statement.
    fn samples(&self) -> Vec<Sample> {
        let samples: [(&str, &[&str]); 12] = [
            ("boolean", &["true"]),
            ("bigint", &["-9223372036854775808"]),
            ("decimal(12,4)", &["-0.25", "100"]),
            ("decimal(38,20)", &["-0.00000000000000000001"]),
            ("double", &["0.1", "5e-324"]),
            ("varchar", &["", " a\"|\\b' ", "è雪😀"]),
            ("varbinary", &["00ff"]),
            ("date", &["0001-01-01"]),
            ("time(6)", &["23:59:59.1096"]),
            ("timestamp(6)", &["2031-12-31 23:59:59.9996"]),
            ("timestamp(3) with time zone", &["1969-03-01 02:00:00 +05:30"]),
            ("uuid", &["0a1b2c3d-0000-4000-8000-00000000beef"]),
        ];
        let sample = |native: &str, text: &str| {
            let sql = match native {
                "varbinary" => format!("X'{text}'"),
                _ => format!("CAST({} AS {native})", quote_text(text)),
            };
            Sample::new(column_type(native), sql, text)
        };
        let each =
            samples.iter().flat_map(|(native, texts)| texts.iter().map(move |t| (native, t)));
        each.map(|(native, text)| sample(native, text)).collect()
    }

    fn is_tested_on_real_servers(&self) -> bool {
        true
    }

    /// Concord compares a time with more digits than it holds by its text.
    fn fits_in_row(&self, ty: &ColumnType) -> bool {
        let (_, [digits, _]) = split_type(&ty.native);
        ty.kind.time_digits().is_none() || digits <= Some(MAX_TIME_DIGITS)
    }

    fn concat(&self, texts: &[String]) -> String {
        match texts {
            [only] => only.clone(),
            _ if texts.len() <= MAX_ARGUMENTS => format!("concat({})", texts.join(", ")),
            _ => {
                let parts = texts.chunks(MAX_ARGUMENTS).map(|part| self.concat(part));
                self.concat(&parts.collect::<Vec<_>>())
            }
        }
    }

    /// A wide row is built in parts. Each is the body of a lambda, and so gets a method to itself.
    fn separated(&self, fields: &[Vec<String>]) -> Option<String> {
        let (mut parts, mut room) = (Vec::<Vec<String>>::new(), 0);
        for pieces in fields {
            let length: usize = pieces.iter().map(String::len).sum();
            if length >= room {
                parts.push(Vec::new());
                room = MAX_METHOD_CHARACTERS;
            }
            room = room.saturating_sub(length);
            parts.last_mut()?.extend(pieces.iter().cloned().chain([self.constant("|")]));
        }
        let apart = |part: &Vec<String>| {
            format!("transform(ARRAY[0], concord_unused -> {})[1]", self.concat(part))
        };
        (parts.len() > 1).then(|| self.concat(&parts.iter().map(apart).collect::<Vec<_>>()))
    }

    fn text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(operand.to_owned())
    }

    fn char_length(&self, text: &str) -> String {
        format!("length({text})")
    }

    fn is_empty(&self, text: &str) -> String {
        format!("{text} = ''")
    }

    /// Without the character named, it would remove tabs and line breaks too.
    fn trim(&self, text: &str, both: bool) -> String {
        format!("trim({} ' ' FROM {text})", if both { "BOTH" } else { "TRAILING" })
    }

    fn upper_ascii(&self, text: &str) -> String {
        warehouse::upper_ascii(text)
    }

    /// `$` would let a line break at the end by.
    fn is_uuid(&self, text: &str) -> Option<String> {
        Some(format!(r"regexp_like({text}, '\A{}\z')", warehouse::uuid_pattern()))
    }

    fn number_text(&self, number: &str, scale: Option<u32>) -> String {
        let text = format!("CAST({number} AS varchar)");
        match scale {
            Some(0) => text,
            _ => format!("regexp_replace({text}, '([.][0-9]*[1-9])0*$|[.]0*$', '$1')"),
        }
    }

    /// `round` would keep the decimals that it has made zero.
    fn round(&self, number: &str, decimals: u32) -> String {
        format!("CAST({number} AS DECIMAL(38, {decimals}))")
    }

    fn double(&self, operand: &str) -> String {
        format!("CAST({operand} AS double)")
    }

    fn whole_double_text(&self, double: &str) -> String {
        format!("CAST(CAST({double} AS bigint) AS varchar)")
    }

    fn special_float_text(&self, double: &str) -> Option<String> {
        Some(format!("IF(is_nan({double}), 'NaN', IF({double} > 0, 'Infinity', '-Infinity'))"))
    }

    fn float_decimal_text(
        &self,
        operand: &str,
        single: bool,
        round_to: Option<u32>,
    ) -> Option<(String, bool)> {
        let printed = format!("regexp_replace(format('%s', {operand}), '[.]0$', '')");
        let (ty, digits) = if single { ("real", 6) } else { ("double", 15) };
        Some((warehouse::float_decimal_text(self, operand, &printed, ty, digits, round_to), false))
    }

    fn date_text(&self, operand: &str) -> String {
        in_any_year(operand, &format!("CAST({operand} AS varchar)"))
    }

    fn timestamp(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Timestamp { zoned: true, digits } => {
                let (_, [declared, _]) = split_type(&ty.native);
                let digits = declared.or(digits.map(u32::from)).unwrap_or(MAX_TIME_DIGITS);
                format!("CAST(at_timezone({operand}, 'UTC') AS timestamp({digits}))")
            }
            Kind::Date => format!("CAST({operand} AS timestamp(0))"),
            _ => operand.to_owned(),
        }
    }

    fn minus_seconds(&self, timestamp: &str, seconds: &str) -> String {
        format!("date_add('second', -({seconds}), {timestamp})")
    }

    fn timestamp_text(&self, timestamp: &str, _ty: &ColumnType, cut_to: Option<u8>) -> String {
        in_any_year(timestamp, &clock_text(timestamp, cut_to))
    }

    fn recent_timestamp_text(
        &self,
        timestamp: &str,
        _ty: &ColumnType,
        cut_to: Option<u8>,
    ) -> String {
        clock_text(timestamp, cut_to)
    }

    fn time_text(&self, operand: &str, _ty: &ColumnType, cut_to: Option<u8>) -> String {
        clock_text(operand, cut_to)
    }

    fn uuid_text(&self, operand: &str) -> String {
        format!("replace(CAST({operand} AS varchar), '-', '')")
    }

    fn binary_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(format!("lower(to_hex({operand}))"))
    }

    fn md5_text(&self, text: &str) -> String {
        format!("lower(to_hex(md5(to_utf8({text}))))")
    }

    fn long_md5_text(&self, value: &str, ty: &ColumnType) -> Option<String> {
        Some(match ty.kind {
            Kind::Binary { .. } => format!("lower(to_hex(md5({value})))"),
            _ => self.md5_text(value),
        })
    }

    fn digest(&self, text: &str) -> String {
        format!("bitwise_right_shift(from_big_endian_64(substr(md5(to_utf8({text})), 1, 8)), 4)")
    }

    fn range_index(&self, integer: &str, low: i64, width: u64) -> String {
        format!("((CAST({integer} AS bigint) - ({low})) / {width})")
    }

    fn day_number(&self, date: &str) -> String {
        format!("date_diff('day', DATE '1970-01-01', {date})")
    }
}
