//! Names the likely reason why two values differ, and the option that would accept it.

use bigdecimal::{BigDecimal, RoundingMode, Zero};

use crate::calendar::{self, DAY, SECOND};
use crate::precision::both_in_nanos;
use crate::reading::fold_case;
use crate::{Form, Kind, Precision, Role, Rule, SOURCE, TARGET, Value, Zone, json, number};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    CaseOnly,
    Whitespace,
    NullVsEmpty,
    ZeroDate,
    BecameNull,
    Truncated,
    Rounded,
    Scaled,
    SignFlipped,
    TimeShift,
    Encoding,
    Unparseable,
    Duplicate,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnosis {
    pub cause: Cause,
    /// Completes a sentence that starts with the column's name: "is cut at 50 characters".
    pub phrase: String,
    pub remedy: Option<Remedy>,
}

/// A change to a column's rule that would accept a difference.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remedy {
    EmptyIsNull,
    IgnoreCase,
    Trim,
    TrimAndIgnoreCase,
    AllowRounding,
    /// Multiply the source by this.
    Scale(BigDecimal),
    Tolerance(BigDecimal),
    /// A tolerance in seconds.
    TimeTolerance(BigDecimal),
    /// Cut times to this many fraction digits.
    TimePrecision(u8),
    /// Read a side's wall-clock times in this zone.
    TimeZone(Role, Zone),
    /// Read a file with this value of the option of the same name.
    Quoting(&'static str),
    BinaryFormat(&'static str),
    DateFormat(String),
    NullText(String),
    /// Read both columns in this form.
    CompareAs(Form),
}

impl Remedy {
    /// Whether it changes how all the column's values are read, and so makes equal ones differ.
    pub fn breaks_equal_values(&self) -> bool {
        matches!(self, Self::Scale(_) | Self::TimeZone(..))
    }

    /// One remedy that serves for both, if there is one: of two tolerances, the wider.
    pub fn merge(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Tolerance(a), Self::Tolerance(b)) => Some(Self::Tolerance(a.max(b))),
            (Self::TimeTolerance(a), Self::TimeTolerance(b)) => Some(Self::TimeTolerance(a.max(b))),
            (a, b) => (a == b).then_some(a),
        }
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::CaseOnly => "case_only",
            Self::Whitespace => "whitespace",
            Self::NullVsEmpty => "null_vs_empty",
            Self::ZeroDate => "zero_date",
            Self::BecameNull => "became_null",
            Self::Truncated => "truncated",
            Self::Rounded => "rounded",
            Self::Scaled => "scaled",
            Self::SignFlipped => "sign_flipped",
            Self::TimeShift => "time_shift",
            Self::Encoding => "encoding",
            Self::Unparseable => "unparseable",
            Self::Duplicate => "duplicate",
            Self::Other => "other",
        }
    }

    fn saying(self, phrase: impl Into<String>, remedy: Option<Remedy>) -> Option<Diagnosis> {
        Some(Diagnosis { cause: self, phrase: phrase.into(), remedy })
    }
}

/// Explains two values that `rule` does not accept.
pub fn diagnose(rule: &Rule, source: &Value<'_>, target: &Value<'_>) -> Diagnosis {
    let a = rule.readings[SOURCE].read(source.clone());
    let b = rule.readings[TARGET].read(target.clone());
    let is_empty = |value: &Value<'_>| value.text().is_some_and(|text| text.is_empty());
    let found = match (&a, &b) {
        (Value::Null, other) | (other, Value::Null) if is_empty(other) => Cause::NullVsEmpty
            .saying("is NULL on one side and empty on the other", Some(Remedy::EmptyIsNull)),
        (Value::Null, other) | (other, Value::Null) if other.is_zero_date() => Cause::ZeroDate
            .saying("is a zero date on one side and NULL on the other", Some(Remedy::EmptyIsNull)),
        _ if source.is_undecodable() || target.is_undecodable() => {
            Cause::Encoding.saying("holds bytes that are no text in its encoding", None)
        }
        (Value::Unparsed(_), _) | (_, Value::Unparsed(_)) => Cause::Unparseable
            .saying(format!("cannot be read as {}", rule.form().with_article()), None),
        (_, Value::Null) => Cause::BecameNull.saying("became NULL", None),
        (Value::Null, _) => Cause::Other.saying("is NULL in the source only", None),
        (Value::Text(a), Value::Text(b)) => of_texts(a, b),
        (Value::Json(a), Value::Json(b)) if rule.form() == Form::Json => of_documents([a, b]),
        (Value::Json(_), Value::Json(_)) => of_members(rule, [source, target]),
        (Value::Bytes(a), Value::Bytes(b)) if !b.is_empty() && a.starts_with(b) => {
            Cause::Truncated.saying(format!("is cut at {} bytes", b.len()), None)
        }
        _ => of_narrower_type(rule, [&a, &b]).or_else(|| match both_in_nanos(&a, &b) {
            Some((a, b)) => of_times(rule, a, b),
            _ => of_numbers(rule, &a, &b),
        }),
    };
    found.unwrap_or_else(|| Diagnosis {
        cause: Cause::Other,
        phrase: "differs".into(),
        remedy: None,
    })
}

/// Two canonical documents, of which one is a string that holds the other.
fn of_documents(documents: [&str; 2]) -> Option<Diagnosis> {
    let holds_the_other = |side: &Role| {
        let held = serde_json::from_str::<String>(documents[*side]).ok();
        held.and_then(|held| json::canonical(&held)).as_deref() == Some(documents[side.other()])
    };
    let side = Role::BOTH.into_iter().find(holds_the_other)?;
    Cause::Other.saying(format!("is inside a JSON string in the {side}"), None)
}

/// The first member in which two collections differ, if they have the same lengths and keys.
fn of_members(rule: &Rule, values: [&Value<'_>; 2]) -> Option<Diagnosis> {
    let pairs = rule.member_pairs(values)?;
    let differing = pairs.iter().filter(|(rule, [a, b])| !rule.accepts(a, b));
    let mut found = differing.map(|(rule, [a, b])| diagnose(rule, a, b));
    let Diagnosis { cause, phrase, remedy } = found.next()?;
    // It must accept every member, and there is no mapping that multiplies them.
    let remedy = found.fold(remedy, |remedy, next| remedy?.merge(next.remedy?));
    let remedy = remedy.filter(|remedy| !matches!(remedy, Remedy::Scale(_)));
    cause.saying(format!("has a member that {phrase}"), remedy)
}

/// Digits that one side's type has no room for.
fn of_narrower_type(rule: &Rule, values: [&Value<'_>; 2]) -> Option<Diagnosis> {
    let narrower = rule.narrower?;
    let plural = |count: u32| if count == 1 { "" } else { "s" };
    let kept = match narrower.keeps {
        Precision::Decimals(most) => format!("{most} decimal{}", plural(most)),
        Precision::TimeDigits(most) => format!("{most} fraction digit{}", plural(most.into())),
        Precision::Single => "single precision".into(),
    };
    // One phrase for a time that is cut or rounded, since many values could be either.
    let is_time = matches!(narrower.keeps, Precision::TimeDigits(_));
    let verb = if is_time { "rounded or cut" } else { "rounded" };
    let phrase = format!("is {verb} to {kept} by the {}'s type", narrower.side);
    let is_explained = narrower.has_rounded(values) || narrower.has_cut(values);
    is_explained.then(|| Cause::Rounded.saying(phrase, Some(Remedy::AllowRounding)))?
}

fn of_texts(a: &str, b: &str) -> Option<Diagnosis> {
    let (trimmed_a, trimmed_b) = (a.trim_matches(' '), b.trim_matches(' '));
    let solid = |text: &'_ str| text.replace(char::is_whitespace, "");
    if fold_case(a) == fold_case(b) {
        Cause::CaseOnly.saying("differs in letter case only", Some(Remedy::IgnoreCase))
    } else if trimmed_a == trimmed_b {
        Cause::Whitespace.saying("differs in leading or trailing spaces", Some(Remedy::Trim))
    } else if fold_case(trimmed_a) == fold_case(trimmed_b) {
        Cause::Whitespace
            .saying("differs in spaces and letter case", Some(Remedy::TrimAndIgnoreCase))
    } else if solid(a) == solid(b) {
        Cause::Whitespace.saying("differs in white space", None)
    } else if is_garbled(a, b) || is_garbled(b, a) {
        Cause::Encoding.saying("has characters garbled by a wrong encoding", None)
    } else if !b.is_empty() && a.starts_with(b) {
        Cause::Truncated.saying(format!("is cut at {} characters", b.chars().count()), None)
    } else {
        None
    }
}

/// Whether `bad` is `good` with UTF-8 read as Windows-1252, or with characters replaced by `?`.
fn is_garbled(good: &str, bad: &str) -> bool {
    const FROM_0X80: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
    let byte_of = |c: char| {
        let high = || FROM_0X80.chars().position(|other| other == c).map(|at| 0x80 + at as u8);
        u8::try_from(c).ok().or_else(high)
    };
    let is_mark = |c: char| c == '?' || c == char::REPLACEMENT_CHARACTER;
    let plain = |text: &str| text.replace(|c: char| !c.is_ascii() || c == '?', "");
    !good.is_ascii()
        && (bad.chars().map(byte_of).eq(good.bytes().map(Some))
            || (bad.matches(is_mark).count() > good.matches(is_mark).count()
                && plain(good) == plain(bad)))
}

fn of_numbers(rule: &Rule, a: &Value<'_>, b: &Value<'_>) -> Option<Diagnosis> {
    let (a_text, b_text) = (a.as_number()?, b.as_number()?);
    let (a, b) = (number::to_big(&a_text)?, number::to_big(&b_text)?);
    if a == -&b {
        return Cause::SignFlipped
            .saying("has the opposite sign", Some(Remedy::Scale((-1).into())));
    }
    let powers = (-9..=9).filter(|power| *power != 0 && !a.is_zero());
    if let Some(factor) = powers.map(|p| BigDecimal::new(1.into(), p)).find(|f| &a * f == b) {
        let phrase = format!("is multiplied by {}", number::from_big(&factor));
        return Cause::Scaled.saying(phrase, Some(Remedy::Scale(factor)));
    }
    // A source with fewer decimals than its copy has lost nothing, unless its type has none.
    let has_no_fraction = Role::BOTH.map(|side| rule.readings[side].ty.kind.is_whole());
    let (side, coarse, fine, fine_text) = match has_no_fraction[SOURCE] {
        true => (SOURCE, &a, &b, &b_text),
        false => (TARGET, &b, &a, &a_text),
    };
    // The most decimals that explain it. To have lost them all is too likely another change.
    let fewest = u32::from(!has_no_fraction[side]);
    let distance = (fine - coarse).abs();
    let first_lost = distance.fractional_digit_count() - distance.digits() as i64;
    let most = u32::try_from(first_lost + 1).ok()?.min(number::decimals_of(fine_text));
    let candidates = || (fewest.max(most.saturating_sub(1))..=most).rev();
    let is_cut = |kept: &u32| fine.with_scale_round((*kept).into(), RoundingMode::Down) == *coarse;
    let remedy = Some(Remedy::Tolerance(round_up(&distance)));
    if candidates().any(|kept| number::is_rounding(coarse, fine, kept)) {
        return Cause::Rounded.saying("is rounded to fewer decimals", remedy);
    }
    candidates().find(is_cut)?;
    Cause::Truncated.saying("is cut to fewer decimals", remedy)
}

/// The least tolerance of the form 1, 2 or 5 times a power of ten that accepts an error.
fn round_up(error: &BigDecimal) -> BigDecimal {
    let scale = error.fractional_digit_count() - error.digits() as i64 + 1;
    let mut steps = [1, 2, 5].into_iter().map(|digit| BigDecimal::new(digit.into(), scale));
    steps.find(|step| step >= error).unwrap_or_else(|| BigDecimal::new(1.into(), scale - 1))
}

fn of_times(rule: &Rule, a: i128, b: i128) -> Option<Diagnosis> {
    let shift = b - a;
    // No zone applies between a date and a wall clock, so none can explain them.
    let has_date = rule.readings.iter().any(|reading| reading.ty.kind == Kind::Date);
    if !has_date && shift % (900 * SECOND) == 0 && shift.abs() <= 14 * 3600 * SECOND {
        let (minutes, way) =
            (shift.abs() / SECOND / 60, if shift > 0 { "later" } else { "earlier" });
        let phrase = match (minutes / 60, minutes % 60) {
            (1, 0) => format!("is one hour {way}"),
            (hours, 0) => format!("is {hours} hours {way}"),
            _ => format!("is {minutes} minutes {way}"),
        };
        let candidates = [(TARGET, 1), (SOURCE, -1)];
        let remedy = candidates.into_iter().find_map(|(side, sign)| {
            let reading = &rule.readings[side];
            let Zone::Fixed(offset) = reading.zone else { return None };
            let zone = Zone::Fixed(offset + sign * (shift / SECOND) as i32);
            let is_wall_clock = matches!(reading.ty.kind, Kind::Timestamp { zoned: false, .. });
            is_wall_clock.then_some(Remedy::TimeZone(side, zone))
        });
        return Cause::TimeShift.saying(phrase, remedy);
    }
    for digits in [0, 3, 6] {
        let tick = calendar::tick(digits);
        let (coarse, fine) = if b % tick == 0 { (b, a) } else { (a, b) };
        // A length of time is cut towards zero, and a point in time towards the past.
        let is_point = matches!(rule.form(), Form::Date | Form::Timestamp);
        let lost = if is_point { fine.rem_euclid(tick) } else { fine % tick };
        if coarse % tick == 0 && fine - lost == coarse {
            let remedy = Some(Remedy::TimePrecision(digits));
            return Cause::Truncated.saying(format!("is cut to {digits} fraction digits"), remedy);
        }
        if coarse % tick == 0 && shift.abs() * 2 <= tick {
            let remedy =
                Some(Remedy::TimeTolerance(round_up(&BigDecimal::new(shift.abs().into(), 9))));
            return Cause::Rounded
                .saying(format!("is rounded to {digits} fraction digits"), remedy);
        }
    }
    (a - a.rem_euclid(DAY) == b).then(|| Cause::Truncated.saying("lost its time of day", None))?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cell, ColumnType, Policy, SideType};

    fn diagnosis(scales: [u32; 2], values: [&str; 2]) -> (Cause, Option<Remedy>) {
        let types = scales.map(|scale| {
            ColumnType::new(Kind::Decimal { precision: None, scale: Some(scale) }, "")
        });
        let sides = types.each_ref().map(|ty| SideType { ty, zone: Zone::UTC });
        let [a, b] = [0, 1].map(|side| types[side].value(Cell::Text(values[side].into())));
        let found = diagnose(&Rule::new(sides, &Policy::default()).unwrap(), &a, &b);
        (found.cause, found.remedy)
    }

    #[test]
    fn a_tolerance_is_as_narrow_as_the_digits_that_were_lost() {
        let within = |most: &str| Some(Remedy::Tolerance(most.parse().unwrap()));
        for (scales, values, expected) in [
            ([6, 6], ["0.000041", "0.000"], (Cause::Rounded, within("0.00005"))),
            ([6, 6], ["1.08765", "1.088"], (Cause::Rounded, within("0.0005"))),
            ([4, 4], ["2.555", "2.56"], (Cause::Rounded, within("0.005"))),
            ([4, 4], ["1.2378", "1.23"], (Cause::Truncated, within("0.01"))),
            ([2, 2], ["100.01", "100.00"], (Cause::Rounded, within("0.01"))),
            ([2, 0], ["100.40", "100"], (Cause::Rounded, within("0.5"))),
            ([2, 2], ["100.00", "100.40"], (Cause::Other, None)),
            ([2, 2], ["100.40", "100.00"], (Cause::Other, None)),
            ([4, 1], ["0.0049", "0.0"], (Cause::Rounded, Some(Remedy::AllowRounding))),
        ] {
            assert_eq!(diagnosis(scales, values), expected, "{values:?}");
        }
    }
}
