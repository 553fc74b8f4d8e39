//! The pieces of SQL that Snowflake and Databricks spell alike. ClickHouse and Trino share some.

use std::fmt::Write;

use crate::Hashing;
use crate::render::float_text;

/// Matches the spellings of a UUID that `concord_canon` reads, when anchored at both ends.
pub(crate) fn uuid_pattern() -> String {
    let uuid = "([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{32})";
    format!("({uuid}|[{{]{uuid}[}}])")
}

/// A backslash escapes in both engines. Spark would read `''` as two literals, and fills in
/// `${name}` even inside a literal.
pub(crate) fn text_literal(text: &str) -> String {
    let mut sql = String::from("'");
    for character in text.chars() {
        match character {
            '\\' | '\'' => sql.extend(['\\', character]),
            _ if character.is_control() || (character == '{' && sql.ends_with('$')) => {
                let _ = write!(sql, "\\u{:04X}", u32::from(character));
            }
            _ => sql.push(character),
        }
    }
    sql + "'"
}

/// A canonical number as a literal. Neither engine holds more than 38 digits exactly.
pub(crate) fn number_literal(number: &str) -> Option<String> {
    let digits = number.trim_start_matches(['-', '0']).bytes().filter(u8::is_ascii_digit).count();
    (number.ends_with(|c: char| c.is_ascii_digit()) && digits <= 38).then(|| number.to_owned())
}

/// Whether canonical text is a date or timestamp in the years 1 to 9999.
pub(crate) fn is_in_usual_years(text: &str) -> bool {
    text.find('-') == Some(4) && !text.ends_with(" BC")
}

/// The name of a type in lower case, and the numbers in brackets after it.
pub(crate) fn split_type(native: &str) -> (String, [Option<u32>; 2]) {
    let name = native.split(['(', '<', ' ']).next().unwrap_or_default();
    let list = native[name.len()..].strip_prefix('(').and_then(|rest| rest.split(')').next());
    let argument = |index| list?.split(',').nth(index)?.trim().parse().ok();
    (name.to_lowercase(), [argument(0), argument(1)])
}

/// `UPPER` would turn `ß` into `SS`.
pub(crate) fn upper_ascii(text: &str) -> String {
    format!("TRANSLATE({text}, 'abcdefghijklmnopqrstuvwxyz', 'ABCDEFGHIJKLMNOPQRSTUVWXYZ')")
}

/// The decimals are padded as text, since a cast to more of them can overflow.
pub(crate) fn fixed_text(number: &str, decimals: u32) -> String {
    let part =
        |index| format!("SPLIT_PART(CAST(ROUND({number}, {decimals}) AS STRING), '.', {index})");
    match decimals {
        0 => part(1),
        _ => format!("CONCAT({}, '.', RPAD({}, {decimals}, '0'))", part(1), part(2)),
    }
}

/// A row that hashed to NULL, as after an overflow without ANSI mode, would be left out by `SUM`.
pub(crate) fn sum_digests(digest: &str) -> String {
    format!("SUM(COALESCE(CAST({digest} AS DECIMAL(38, 0)), -1000000000000000000000000000000))")
}

/// Both engines count a year 0 and print years outside 1 to 9999 in ways of their own, so such a
/// year is spelled apart from the `rest` of the text. `four_digits` pads a number and never cuts it.
pub(crate) fn in_any_year(
    value: &str,
    usual: &str,
    rest: &str,
    four_digits: impl Fn(&str) -> String,
) -> String {
    let year = format!("YEAR({value})");
    let of_era = four_digits(&format!("GREATEST({year}, 1 - {year})"));
    let era = format!("CASE WHEN {year} < 1 THEN ' BC' ELSE '' END");
    format!(
        "CASE WHEN {year} BETWEEN 1 AND 9999 THEN {usual} ELSE CONCAT({of_era}, {rest}, {era}) END"
    )
}

/// A float's shortest decimal, for an engine that does not promise to print it. `printed` is the
/// engine's own text, and `ty` the float's type.
///
/// The number is given only where arithmetic proves it right. Any other float is spelled as no
/// number is, so its row is confirmed on values.
pub(crate) fn float_decimal_text(
    sql: &dyn Hashing,
    operand: &str,
    printed: &str,
    ty: &str,
    sure_digits: u32,
    round_to: Option<u32>,
) -> String {
    let double = sql.double(operand);
    let size = format!("ABS({double})");
    let power = |exponent: i64| sql.double_constant(10_f64.powi(exponent as i32));
    let unproven = sql.concat(&["'\"'".into(), float_text(sql, &double, false), "'\"f'".into()]);
    let (in_range, is_proven, text) = match round_to.filter(|decimals| *decimals <= 30) {
        // Away from a tie, the float and its shortest decimal round alike.
        Some(decimals) => {
            let rounded = format!("CAST({double} AS DECIMAL(38, {decimals}))");
            let margin = sql.double_constant(0.49 / 10_f64.powi(decimals as i32));
            (
                format!("{size} < {}", power(i64::from(sure_digits) - 2 - i64::from(decimals))),
                format!("ABS({double} - CAST({rounded} AS DOUBLE)) < {margin}"),
                sql.number_text(&rounded, Some(decimals)),
            )
        }
        // No two decimals of `sure_digits` digits read back as the same float.
        None => (
            format!("{size} BETWEEN {} AND {}", power(-3), power(sure_digits.into())),
            format!(
                "LENGTH({printed}) <= {} AND CAST({printed} AS {ty}) = {operand}",
                sure_digits + 1
            ),
            printed.to_owned(),
        ),
    };
    let proven = format!("WHEN {in_range} THEN CASE WHEN {is_proven} THEN {text} END");
    format!("COALESCE(CASE WHEN {double} = 0 THEN '0' {proven} END, {unproven})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(text_literal("it's \\ ${env:X}\0é"), r"'it\'s \\ $\u007Benv:X}\u0000é'");
    }

    #[test]
    fn a_number_that_would_become_a_float_has_no_literal() {
        let nines = "9".repeat(38);
        assert!(number_literal(&format!("-{nines}")).is_some());
        assert!(number_literal(&format!("0.{nines}")).is_some());
        assert_eq!(number_literal(&format!("1.{nines}")), None);
        assert_eq!(number_literal("NaN"), None);
    }
}
