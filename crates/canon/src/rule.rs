//! The rule by which a source column and a target column are equal.

use std::fmt;
use std::str::FromStr;

use bigdecimal::BigDecimal;
use concord_error::{Error, Result, error};

use crate::precision::{Narrower, Respelling};
use crate::{
    ColumnType, Form, Kind, Precision, Reading, Role, SOURCE, TARGET, Tolerance, Value, Zone,
    currency, number,
};

#[derive(Debug, Clone)]
pub struct Rule {
    pub readings: [Reading; 2],
    /// The types differ in kind, so one is read as the other.
    pub converts: bool,
    /// What a reader of the verdict should know about this comparison.
    pub notes: Vec<RuleNote>,
    tolerance: Option<Tolerance>,
    pub(crate) narrower: Option<Narrower>,
    /// What the narrower side has rounded or cut is no difference.
    allows_rounding: bool,
    respelling: Option<Respelling>,
    /// Precision is given up on request, by `decimals` or `time_precision`.
    reduced: bool,
    /// The user has asked it to overlook more than representation.
    is_lenient: bool,
    /// See [`Policy::has_currencies`].
    has_currencies: bool,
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
    pub allow_rounding: Option<bool>,
    pub decimals: Option<u32>,
    pub time_digits: Option<u8>,
    pub tolerance: Option<String>,
    pub compare_as: Option<Form>,
    /// Numbers may start with a currency sign, which is passed over against one that has none.
    pub has_currencies: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct SideType<'a> {
    pub ty: &'a ColumnType,
    /// The zone of its wall-clock times.
    pub zone: Zone,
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
        let types = sides.map(|side| side.ty);
        let relaxed = policy.profile == Profile::Relaxed;
        let lenient = policy.profile != Profile::Strict;
        let kinds = if lenient { declared_kinds(types) } else { types.map(|ty| ty.kind) };
        let (natural, converts) = common_form(kinds);
        // Between two text files, a tolerance is all that tells what a column holds.
        let is_untyped = sides.iter().all(|side| side.ty.is_untyped() || side.ty.is_unknown());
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
            round_to: types[side]
                .declared_decimals()
                .filter(|_| kinds[side] != types[side].kind && form == Form::Number)
                .into_iter()
                .chain(decimals)
                .min(),
            cut_to: time_digits,
            ..Reading::plain(sides[side].ty.clone(), form)
        });

        let mut notes = Vec::new();
        let narrower = Narrower::find(kinds, form);
        let allows_rounding = narrower.is_some() && policy.allow_rounding.unwrap_or(relaxed);
        if allows_rounding && let Some(Narrower { side, keeps }) = narrower {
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
        let tolerance = tolerance.transpose()?;
        let overlooks_text = |reading: &Reading| {
            reading.trim || reading.fold_case || (reading.empty_is_null && blind_side.is_none())
        };
        let is_lenient = allows_rounding
            || reduced
            || (types.iter().any(|ty| ty.kind.is_textual()) && readings.iter().any(overlooks_text));
        Ok(Self {
            readings,
            converts,
            notes,
            tolerance,
            narrower,
            allows_rounding,
            respelling: Respelling::find(types, form).filter(|_| lenient),
            reduced,
            is_lenient,
            has_currencies: policy.has_currencies,
        })
    }

    /// Whether the user has asked it to take values for equal that are not, leaving no count of
    /// them. What a tolerance accepts is counted.
    pub fn is_lenient(&self) -> bool {
        self.is_lenient
    }

    pub fn tolerance(&self) -> Option<&Tolerance> {
        self.tolerance.as_ref()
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
            || self.allows_rounding
            || self.respelling.is_some()
            || self.reduced
            || self.has_currencies
            || self.has_clock_changes()
    }

    /// Whether a side is read in a zone in which an hour can come twice, or be skipped.
    pub fn has_clock_changes(&self) -> bool {
        self.readings.iter().any(|reading| matches!(reading.zone, Zone::Named(_)))
    }

    /// Whether it can accept two values whose canonical texts differ.
    pub fn needs_values(&self) -> bool {
        self.tolerance.is_some()
            || self.allows_rounding
            || self.respelling.is_some()
            || self.has_currencies
            || self.float_among_numbers().is_some()
            || self.readings.iter().any(|reading| {
                reading.form == Form::Number && reading.ty.declared_decimals().is_some()
            })
            || self.has_clock_changes()
    }

    pub fn accepts(&self, source: &Value<'_>, target: &Value<'_>) -> bool {
        self.compare(source, target) != Agreement::Different
    }

    /// Whether both values have a currency sign, and not the same one.
    pub fn have_other_currencies(&self, values: [&Value<'_>; 2]) -> bool {
        self.has_currencies
            && matches!(values.map(|value| currency::split(value).0), [Some(a), Some(b)] if a != b)
    }

    pub fn compare(&self, source: &Value<'_>, target: &Value<'_>) -> Agreement {
        if !self.has_currencies {
            self.compare_values(source, target)
        } else if self.have_other_currencies([source, target]) {
            Agreement::Different
        } else {
            self.compare_values(&currency::split(source).1, &currency::split(target).1)
        }
    }

    fn compare_values(&self, source: &Value<'_>, target: &Value<'_>) -> Agreement {
        let [of_source, of_target] = &self.readings;
        if of_source.canonical(source.clone()) == of_target.canonical(target.clone()) {
            return Agreement::Equal;
        }
        if !self.needs_values() {
            return Agreement::Different;
        }
        let mut readings =
            [of_source.read_every_way(source.clone()), of_target.read_every_way(target.clone())];
        // A float that is read at its declared decimals still equals an exact copy of it.
        if let (Value::Float { value: a, .. }, Value::Float { value: b, .. }) = (source, target)
            && a == b
        {
            return Agreement::Equal;
        }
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
        let is_rounded = |narrower: Narrower| self.allows_rounding && narrower.has_rounded(values);
        let is_respelled = |respelling: Respelling| respelling.explains(values);
        let is_within = |most: &Tolerance| most.accepts(values[SOURCE], values[TARGET]);
        if a == b
            || self.narrower.is_some_and(is_rounded)
            || self.respelling.is_some_and(is_respelled)
        {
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

/// A float that declares its decimals, such as MySQL's `DOUBLE(10,2)`, is a decimal to any other
/// type of number that has a fraction.
fn declared_kinds(types: [&ColumnType; 2]) -> [Kind; 2] {
    let stored = types.map(|ty| ty.kind);
    let decimals = types.map(ColumnType::declared_decimals);
    let are_alike = stored[SOURCE] == stored[TARGET] && decimals[SOURCE] == decimals[TARGET];
    let have_fractions =
        stored.iter().all(|kind| matches!(kind, Kind::Float { .. } | Kind::Decimal { .. }));
    Role::BOTH.map(|side| match decimals[side] {
        scale @ Some(_) if have_fractions && !are_alike => Kind::Decimal { precision: None, scale },
        _ => stored[side],
    })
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
    use crate::{Cell, Quirk};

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
            ((decimal(3), "100.099"), (decimal(2), "100.10"), [false, false, true]),
            ((decimal(3), "0.125"), (decimal(2), "0.12"), [false, false, true]),
            ((decimal(4), "0.0049"), (decimal(1), "0.0"), [false, false, true]),
            ((decimal(3), "0.129"), (decimal(2), "0.12"), [false; 3]),
            ((decimal(3), "1.001"), (decimal(0), "1"), [false; 3]),
            ((Kind::DOUBLE, "0.1"), (SINGLE, "0.1"), [false, true, true]),
            ((Kind::DOUBLE, "16777217"), (SINGLE, "16777216"), [false, false, true]),
            ((Kind::DOUBLE, "0.30000000000000004"), (decimal(2), "0.30"), [false, true, true]),
            ((Kind::DOUBLE, "0.300000000000001"), (decimal(2), "0.30"), [false, false, true]),
            (
                (Kind::DOUBLE, "1.2345678901234568"),
                (decimal(18), "1.234567890123456789"),
                [false, true, true],
            ),
            ((Kind::DOUBLE, "9007199254740992"), (decimal(0), "9007199254740993"), [false; 3]),
            ((Kind::DOUBLE, "1e-300"), (decimal(2), "0"), [false, false, true]),
            ((Kind::DOUBLE, "1e300"), (SINGLE, "Infinity"), [false; 3]),
            ((Kind::DOUBLE, "0.1"), (decimal(2), "0.10"), [true; 3]),
            ((Kind::DOUBLE, "9007199254740992"), (Kind::BIGINT, "9007199254740993"), [false; 3]),
            (
                (stamp(6), "2020-01-01 00:00:00.9996"),
                (stamp(0), "2020-01-01"),
                [false, false, true],
            ),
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
    fn a_quirk_of_a_type_is_only_its_spelling() {
        let with = |kind, quirk| ColumnType { quirk: Some(quirk), ..ColumnType::new(kind, "t") };
        let plain = |kind| ColumnType::new(kind, "t");
        let ticks = with(stamp(3), Quirk::Ticks);
        let cents = with(Kind::DOUBLE, Quirk::RoundedFloat { decimals: 2 });
        let single_cents = with(SINGLE, Quirk::RoundedFloat { decimals: 2 });
        for (a, b, expected) in [
            ((&ticks, "2020-01-01 00:00:00.003"), (stamp(6), "2020-01-01 00:00:00.003333"), true),
            ((&ticks, "2020-01-01 00:00:00.007"), (stamp(7), "2020-01-01 00:00:00.0066667"), true),
            ((&ticks, "1960-01-01 00:00:00.997"), (stamp(6), "1960-01-01 00:00:00.996666"), true),
            ((&ticks, "2020-01-01 00:00:00.003"), (stamp(6), "2020-01-01 00:00:00.003"), true),
            ((&ticks, "2020-01-01 00:00:00.003"), (stamp(6), "2020-01-01 00:00:00.0034"), false),
            ((&cents, "1.2300000000000002"), (decimal(4), "1.23"), true),
            ((&cents, "1.23"), (decimal(4), "1.2301"), false),
            ((&cents, "1.23"), (Kind::DOUBLE, "1.234"), false),
            ((&single_cents, "1.23"), (Kind::DOUBLE, "1.23"), true),
            ((&single_cents, "1.23"), (Kind::DOUBLE, "1.2300000190734863"), true),
        ] {
            let types = [a.0, &plain(b.0)];
            let rule =
                Rule::new(types.map(|ty| SideType { ty, zone: Zone::UTC }), &Policy::default());
            let [source, target] = [(types[0], a.1), (types[1], b.1)]
                .map(|(ty, text)| ty.value(Cell::Text(text.into())));
            assert_eq!(rule.unwrap().accepts(&source, &target), expected, "{a:?} against {b:?}");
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
