//! The rule by which a source column and a target column are equal.

use std::fmt;
use std::str::FromStr;

use bigdecimal::BigDecimal;
use concord_error::{Error, Result, error};

use crate::calendar::tick;
use crate::{
    ColumnType, Form, Kind, Reading, Role, SOURCE, TARGET, Tolerance, Value, Zone, number,
};

#[derive(Debug, Clone)]
pub struct Rule {
    pub readings: [Reading; 2],
    /// The types differ in kind, so one is read as the other.
    pub converts: bool,
    /// What a reader of the verdict should know about this comparison.
    pub notes: Vec<RuleNote>,
    tolerance: Option<Tolerance>,
    coarser: Option<Coarser>,
    /// Precision is given up on request, by `decimals` or `time_precision`.
    reduced: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Profile {
    Strict,
    #[default]
    Standard,
    Relaxed,
}

/// The user's choices for one pair of columns. A flag that is `None` follows the profile.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub profile: Profile,
    pub ignore_case: Option<bool>,
    pub trim: Option<bool>,
    pub empty_is_null: Option<bool>,
    pub decimals: Option<u32>,
    pub time_digits: Option<u8>,
    pub tolerance: Option<String>,
    pub compare_as: Option<Form>,
}

#[derive(Debug, Clone, Copy)]
pub struct SideType<'a> {
    pub ty: &'a ColumnType,
    /// The zone of its wall-clock times.
    pub zone: Zone,
}

/// The side that declares less precision, and how much.
#[derive(Debug, Clone, Copy)]
struct Coarser {
    side: Role,
    keeps: Precision,
}

/// How much of a value a type keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Decimals(u32),
    TimeDigits(u8),
    Single,
}

/// What a reader of the verdict should know about how a pair of columns was compared.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RuleNote {
    /// The finer side was brought down to the precision of this one.
    Precision(Role, Precision),
    /// This side cannot tell NULL from the empty text.
    EmptyIsNull(Role),
    /// A type with no rule of its own, by its name.
    ByText(String),
    /// Two unlike types, by their names, and what both were read as.
    Converted([String; 2], Form),
}

/// How two values stand to each other under a rule, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Equal,
    /// They differ, by no more than the user's tolerance.
    Tolerated,
    Different,
}

impl Rule {
    pub fn new(sides: [SideType<'_>; 2], policy: &Policy) -> Result<Self> {
        let kinds = declared_kinds(sides, policy);
        let (natural, converts) = common_form(kinds);
        // Between two text files, a tolerance is all that tells what a column holds.
        let is_untyped = sides.iter().all(|side| side.ty.is_untyped());
        let implied = policy.tolerance.as_deref().filter(|_| is_untyped).map(|text| {
            let is_number = Tolerance::parse(text, Form::Number).is_ok();
            if is_number { Form::Number } else { Form::Timestamp }
        });
        let mut form = policy.compare_as.or(implied).unwrap_or(natural);
        let has_fraction = kinds.iter().any(|kind| !kind.is_whole());
        let decimals = policy.decimals.filter(|_| has_fraction && form.kind().is_number());
        if decimals.is_some() {
            form = Form::Number;
        }
        let time_digits =
            policy.time_digits.filter(|_| matches!(form, Form::Time | Form::Timestamp));
        let relaxed = policy.profile == Profile::Relaxed;
        let lenient = policy.profile != Profile::Strict;
        let blind_side =
            Role::BOTH.into_iter().find(|side| lenient && sides[*side].ty.empty_is_null);
        let zones = zones_in_force(sides, form);
        let mut readings = [SOURCE, TARGET].map(|side| Reading {
            zone: zones[side],
            unpad_at: match (kinds[side], kinds[side.other()]) {
                (Kind::Text { padded: false, .. }, Kind::Text { padded: true, length }) => length,
                _ => None,
            },
            bits: sides[side.other()]
                .ty
                .bit_width()
                .filter(|_| kinds[side].is_textual() && policy.compare_as.is_none()),
            trim: policy.trim.unwrap_or(relaxed),
            fold_case: policy.ignore_case.unwrap_or(relaxed) && form == Form::Text,
            empty_is_null: policy.empty_is_null.unwrap_or(relaxed || blind_side.is_some()),
            round_to: decimals,
            cut_to: time_digits,
            ..Reading::plain(sides[side].ty.clone(), form)
        });

        let mut notes = Vec::new();
        let coarser = find_coarser(kinds, form).filter(|_| lenient);
        if let Some(Coarser { side, keeps }) = coarser {
            let finer = &mut readings[side.other()];
            match keeps {
                Precision::Decimals(most) => {
                    finer.round_to = Some(decimals.map_or(most, |asked| asked.min(most)));
                }
                Precision::TimeDigits(most) => {
                    finer.cut_to = Some(time_digits.map_or(most, |asked| asked.min(most)));
                }
                Precision::Single => finer.to_single = true,
            }
            notes.push(RuleNote::Precision(side, keeps));
        }
        if let Some(side) = blind_side
            && policy.empty_is_null.is_none()
            && form == Form::Text
        {
            notes.push(RuleNote::EmptyIsNull(side));
        }
        if policy.compare_as.is_none() {
            notes.extend(conversion_note(sides, form, converts));
        }
        let tolerance = policy.tolerance.as_deref().map(|text| Tolerance::parse(text, form));
        let reduced = decimals.is_some() || time_digits.is_some();
        Ok(Self { readings, converts, notes, tolerance: tolerance.transpose()?, coarser, reduced })
    }

    pub fn form(&self) -> Form {
        self.readings[SOURCE].form
    }

    /// Refuses to order values by a text that is not in their order, as `10 days` and `9 days`.
    pub fn require_order(&self) -> Result<()> {
        let mut types = self.readings.iter().map(|reading| &reading.ty);
        match types.find(|ty| ty.kind == Kind::Other && !ty.loose && self.form() == Form::Text) {
            Some(ty) => Err(error!(
                TypeMismatch,
                "type {} is compared by its text, and has no order", ty.native
            )
            .with_hint("Compare a number or a time that is made from it, in a view.")),
            None => Ok(()),
        }
    }

    /// Whether it has a tolerance, reduced precision or hours that come twice, and so cannot serve
    /// in place of a key.
    pub fn is_approximate(&self) -> bool {
        self.tolerance.is_some()
            || self.coarser.is_some()
            || self.reduced
            || self.has_clock_changes()
    }

    fn has_clock_changes(&self) -> bool {
        self.readings.iter().any(|reading| matches!(reading.zone, Zone::Named(_)))
    }

    /// Whether it can accept two values whose canonical texts differ.
    pub fn needs_values(&self) -> bool {
        self.tolerance.is_some()
            || self.coarser.is_some()
            || self.float_among_numbers().is_some()
            || self.has_clock_changes()
    }

    pub fn accepts(&self, source: &Value<'_>, target: &Value<'_>) -> bool {
        self.compare(source, target) != Agreement::Different
    }

    pub fn compare(&self, source: &Value<'_>, target: &Value<'_>) -> Agreement {
        let [of_source, of_target] = &self.readings;
        if of_source.canonical(source.clone()) == of_target.canonical(target.clone()) {
            return Agreement::Equal;
        }
        if !self.needs_values() {
            return Agreement::Different;
        }
        let mut readings =
            [of_source.read_every_way(source.clone()), of_target.read_every_way(target.clone())];
        // A float stands for its shortest decimal, and also for its true binary value.
        if let Some(side) = self.float_among_numbers()
            && let Value::Float { value, .. } = [source, target][side]
            && let Ok(exact) = BigDecimal::try_from(*value)
        {
            readings[side].push(Value::Number(number::from_big(&exact).into()));
        }
        let pairs =
            readings[SOURCE].iter().flat_map(|a| readings[TARGET].iter().map(move |b| [a, b]));
        pairs.map(|pair| self.compare_read(pair)).min().unwrap_or(Agreement::Different)
    }

    fn compare_read(&self, values: [&Value<'_>; 2]) -> Agreement {
        let [a, b] = [SOURCE, TARGET].map(|side| {
            let mut text = String::new();
            self.readings[side].write_read(values[side].clone(), &mut text);
            text
        });
        let is_rounding =
            |Coarser { side, keeps }| keeps.explains(values[side], values[side.other()]);
        let is_within = |most: &Tolerance| most.accepts(values[SOURCE], values[TARGET]);
        if a == b || self.coarser.is_some_and(is_rounding) {
            Agreement::Equal
        } else if self.tolerance.as_ref().is_some_and(is_within) {
            Agreement::Tolerated
        } else {
            Agreement::Different
        }
    }

    fn float_among_numbers(&self) -> Option<Role> {
        let floats = self.readings.each_ref().map(|r| matches!(r.ty.kind, Kind::Float { .. }));
        let side = Role::BOTH.into_iter().find(|side| floats[*side])?;
        (self.form() == Form::Number && !floats[side.other()]).then_some(side)
    }
}

impl Precision {
    /// Whether `coarse` is what is left of `fine` at this precision.
    fn explains(self, coarse: &Value<'_>, fine: &Value<'_>) -> bool {
        match (self, coarse, fine) {
            (Self::Decimals(decimals), Value::Number(coarse), Value::Number(fine)) => {
                let both = number::to_big(coarse).zip(number::to_big(fine));
                both.is_some_and(|(coarse, fine)| number::is_rounding(&coarse, &fine, decimals))
            }
            (
                Self::Single,
                Value::Float { value: coarse, .. },
                Value::Float { value: fine, .. },
            ) => {
                let nearest = f64::from(*fine as f32);
                let overflowed = coarse.is_infinite() || (*coarse == 0.0 && *fine != 0.0);
                !overflowed
                    && nearest.is_finite()
                    && (coarse - fine).abs() == (nearest - fine).abs()
            }
            (Self::TimeDigits(digits), coarse, fine) => {
                let both = coarse.as_nanos().zip(fine.as_nanos());
                both.is_some_and(|(coarse, fine)| {
                    coarse % tick(digits) == 0 && (coarse - fine).abs() * 2 <= tick(digits)
                })
            }
            _ => false,
        }
    }
}

/// A float that declares its decimals, such as MySQL's `DOUBLE(10,2)`, has been rounded to them.
fn declared_kinds(sides: [SideType<'_>; 2], policy: &Policy) -> [Kind; 2] {
    let rounded = |ty: &ColumnType| {
        Some(Kind::Decimal { precision: None, scale: Some(ty.declared_decimals()?) })
    };
    let stored = sides.map(|side| side.ty.kind);
    let declared = sides.map(|side| rounded(side.ty).unwrap_or(side.ty.kind));
    let matters = policy.profile != Profile::Strict
        && find_coarser(declared, common_form(declared).0).is_some();
    if matters { declared } else { stored }
}

/// The form of a pair, and whether the two types differ in kind.
fn common_form(kinds: [Kind; 2]) -> (Form, bool) {
    match kinds.map(Form::of) {
        [Form::Float { .. }, Form::Float { .. }] => (Form::Float { single: false }, false),
        [a, b] if a == b => (a, false),
        [Form::Text, other] | [other, Form::Text] => (other, true),
        [a, b] => {
            let either = |form| a == form || b == form;
            let numeric = |form: Form| form == Form::Boolean || form.kind().is_number();
            if numeric(a) && numeric(b) {
                (Form::Number, false)
            } else if either(Form::Date) && either(Form::Timestamp) {
                (Form::Timestamp, false)
            } else if either(Form::Uuid) && either(Form::Binary) {
                (Form::Uuid, false)
            } else {
                (Form::Text, true)
            }
        }
    }
}

/// Two wall clocks in one zone, or a date and a wall clock, are compared as they stand.
fn zones_in_force(sides: [SideType<'_>; 2], form: Form) -> [Zone; 2] {
    let wall_clock = |side: &SideType<'_>| match side.ty.kind {
        Kind::Date => true,
        Kind::Timestamp { zoned, .. } => !zoned && !side.ty.loose,
        _ => false,
    };
    let has_date = sides.iter().any(|side| side.ty.kind == Kind::Date);
    let alike = has_date || sides[SOURCE].zone == sides[TARGET].zone;
    if form != Form::Timestamp || (alike && sides.iter().all(wall_clock)) {
        return [Zone::UTC; 2];
    }
    sides.map(|side| match side.ty.kind {
        Kind::Timestamp { zoned: true, .. } => Zone::UTC,
        _ => side.zone,
    })
}

fn find_coarser(kinds: [Kind; 2], form: Form) -> Option<Coarser> {
    [SOURCE, TARGET].into_iter().find_map(|side| {
        let keeps = match (kinds[side], kinds[side.other()], form) {
            (Kind::Decimal { scale: Some(scale @ 1..), .. }, other, Form::Number) => match other {
                Kind::Decimal { scale: Some(finer), .. } if finer <= scale => return None,
                Kind::Decimal { .. } | Kind::Float { .. } => Precision::Decimals(scale),
                _ => return None,
            },
            (Kind::Float { single: true }, Kind::Float { single: false }, Form::Float { .. }) => {
                Precision::Single
            }
            (own, other @ (Kind::Time { .. } | Kind::Timestamp { .. }), _)
                if matches!(form, Form::Time | Form::Timestamp) =>
            {
                let finer = other.time_digits().unwrap_or(9);
                Precision::TimeDigits(own.time_digits().filter(|digits| *digits < finer)?)
            }
            _ => return None,
        };
        Some(Coarser { side, keeps })
    })
}

fn conversion_note(sides: [SideType<'_>; 2], form: Form, converts: bool) -> Option<RuleNote> {
    let [source, target] = sides.map(|side| side.ty);
    if let Some(other) = [source, target].into_iter().find(|ty| ty.kind == Kind::Other)
        && form == Form::Text
    {
        return Some(RuleNote::ByText(other.native.clone()));
    }
    (converts && !source.is_untyped() && !target.is_untyped())
        .then(|| RuleNote::Converted([source.native.clone(), target.native.clone()], form))
}

impl fmt::Display for RuleNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: u32| if count == 1 { "" } else { "s" };
        match self {
            Self::Precision(side, Precision::Decimals(most)) => {
                write!(f, "compared at the {side}'s {most} decimal{}", plural(*most))
            }
            Self::Precision(side, Precision::TimeDigits(most)) => {
                let plural = plural((*most).into());
                write!(f, "compared at the {side}'s {most} fraction digit{plural}")
            }
            Self::Precision(side, Precision::Single) => {
                write!(f, "compared at the {side}'s single precision")
            }
            Self::EmptyIsNull(side) => {
                write!(f, "NULL equals '', because the {side} cannot tell them apart")
            }
            Self::ByText(name) => write!(f, "type {name} is compared by its text"),
            Self::Converted([source, target], form) => {
                write!(f, "{source} against {target} is compared as {form}")
            }
        }
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "strict" => Ok(Self::Strict),
            "standard" => Ok(Self::Standard),
            "relaxed" => Ok(Self::Relaxed),
            _ => Err(error!(InvalidArgument, "profile \"{name}\" is not known")
                .with_hint("Choose 'strict', 'standard' or 'relaxed'.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cell;

    const SINGLE: Kind = Kind::Float { single: true };

    fn decimal(scale: u32) -> Kind {
        Kind::Decimal { precision: Some(30), scale: Some(scale) }
    }

    fn stamp(digits: u8) -> Kind {
        Kind::Timestamp { digits: Some(digits), zoned: false }
    }

    /// Also checks that the answer is the same with the sides swapped.
    fn equal(a: (Kind, &str), b: (Kind, &str), policy: &Policy) -> bool {
        let [forward, backward] = [[a, b], [b, a]].map(|pair| {
            let types = pair.map(|(kind, _)| ColumnType::new(kind, "t"));
            let rule =
                Rule::new(types.each_ref().map(|ty| SideType { ty, zone: Zone::UTC }), policy);
            let [a, b] = [0, 1].map(|side| types[side].value(Cell::Text(pair[side].1.into())));
            rule.unwrap().accepts(&a, &b)
        });
        assert_eq!(forward, backward, "{a:?} {b:?}");
        forward
    }

    #[test]
    fn the_profiles_accept_what_the_manual_says() {
        let char5 = Kind::Text { length: Some(5), padded: true };
        let uuid = "0a1b2c3d-0000-4000-8000-00000000beef";
        for (a, b, expected) in [
            ((Kind::Boolean, "true"), (Kind::Flag, "1"), [true; 3]),
            ((Kind::Boolean, "true"), (Kind::Flag, "2"), [false; 3]),
            ((decimal(2), "1.50"), (decimal(4), "1.5000"), [true; 3]),
            ((Kind::DOUBLE, "-0"), (Kind::DOUBLE, "0"), [true; 3]),
            ((Kind::DOUBLE, "NaN"), (SINGLE, "NaN"), [true; 3]),
            ((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00"), [true; 3]),
            ((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00.1"), [false; 3]),
            ((char5, "x    "), (Kind::TEXT, "x"), [true; 3]),
            ((char5, "x"), (Kind::TEXT, "x    "), [true; 3]),
            ((char5, "x"), (Kind::TEXT, "x "), [false, false, true]),
            ((Kind::Uuid, uuid), (Kind::TEXT, &uuid.to_uppercase()), [true; 3]),
            ((decimal(3), "100.099"), (decimal(2), "100.10"), [false, true, true]),
            ((decimal(3), "0.125"), (decimal(2), "0.12"), [false, true, true]),
            ((decimal(3), "0.129"), (decimal(2), "0.12"), [false; 3]),
            ((decimal(3), "1.001"), (decimal(0), "1"), [false; 3]),
            ((Kind::DOUBLE, "0.1"), (SINGLE, "0.1"), [false, true, true]),
            ((Kind::DOUBLE, "1e300"), (SINGLE, "Infinity"), [false; 3]),
            ((Kind::DOUBLE, "0.1"), (decimal(2), "0.10"), [true; 3]),
            ((Kind::DOUBLE, "9007199254740992"), (Kind::BIGINT, "9007199254740993"), [false; 3]),
            ((stamp(6), "2020-01-01 00:00:00.9996"), (stamp(0), "2020-01-01"), [false, true, true]),
            ((stamp(6), "2020-01-01 00:00:00.4"), (stamp(0), "2020-01-01 00:00:01"), [false; 3]),
            ((Kind::TEXT, " Straße "), (Kind::TEXT, "STRASSE"), [false, false, true]),
            ((Kind::TEXT, "007"), (Kind::BIGINT, "7"), [true; 3]),
            ((Kind::TEXT, "1.004"), (decimal(2), "1.00"), [false; 3]),
            ((Kind::TEXT, "0p9007199254740992"), (Kind::DOUBLE, "1"), [false; 3]),
        ] {
            let profiles = [Profile::Strict, Profile::Standard, Profile::Relaxed];
            let actual =
                profiles.map(|profile| equal(a, b, &Policy { profile, ..Policy::default() }));
            assert_eq!(actual, expected, "{a:?} against {b:?}");
        }
    }

    #[test]
    fn compared_as_a_date_a_timestamp_at_midnight_is_its_day() {
        let as_date = Policy { compare_as: Some(Form::Date), ..Policy::default() };
        assert!(equal((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00"), &as_date));
        assert!(equal((Kind::TEXT, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00"), &as_date));
        assert!(!equal((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:01"), &as_date));
    }

    #[test]
    fn no_bytes_in_a_text_file_equal_no_bytes_in_a_table() {
        let cell =
            ColumnType { loose: true, empty_is_null: true, ..ColumnType::new(Kind::TEXT, "text") };
        let types = [cell, ColumnType::new(Kind::Binary { length: None }, "bytea")];
        let sides = types.each_ref().map(|ty| SideType { ty, zone: Zone::UTC });
        let rule = Rule::new(sides, &Policy::default()).unwrap();
        assert!(rule.accepts(&Value::Text("\\x".into()), &Value::Bytes(Vec::new().into())));
    }

    #[test]
    fn a_tolerance_includes_its_bound() {
        let within = |text: &str| Policy { tolerance: Some(text.into()), ..Policy::default() };
        assert!(equal((Kind::DOUBLE, "1.01"), (Kind::DOUBLE, "1"), &within("0.01")));
        assert!(!equal((Kind::DOUBLE, "1.011"), (Kind::DOUBLE, "1"), &within("0.01")));
        assert!(equal((Kind::BIGINT, "999"), (Kind::BIGINT, "1000"), &within("0.1%")));
        let (early, late) = ((stamp(6), "2020-01-01 00:00:00"), (stamp(6), "2020-01-01 00:00:02"));
        assert!(equal(early, late, &within("2 seconds")));
        assert!(!equal(early, late, &within("1999 ms")));
    }

    #[test]
    fn neighbouring_doubles_have_different_canonical_texts() {
        let reading = Reading::own(ColumnType::new(Kind::DOUBLE, "double"));
        let text = |value: f64| reading.canonical(Value::Float { value, single: false });
        for bits in (1..f64::MAX.to_bits()).step_by(1 << 49).chain((1..2047).map(|e| (e << 52) - 1))
        {
            let value = f64::from_bits(bits);
            assert_ne!(text(value), text(value.next_up()), "{value:e}");
        }
    }
}
