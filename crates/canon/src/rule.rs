//! The rule by which a source column and a target column are equal.

use std::fmt;
use std::str::FromStr;

use bigdecimal::BigDecimal;
use concord_error::{Error, Result, error};

use crate::collection::member_rules;
use crate::precision::{Narrower, Respelling};
use crate::shape::shaped_form;
use crate::{
    Collection, ColumnType, Form, Kind, Members, Precision, Reading, Role, SOURCE, TARGET,
    Tolerance, Value, Zone, currency, number,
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
    /// The rules of the members, if it compares collections.
    pub(crate) members: Option<Members<Rule>>,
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
    pub zero_date_is_null: bool,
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
        if let Some(members) = member_rules(sides, policy)? {
            return Self::for_collections(types, members, policy);
        }
        let mut kinds = if lenient { declared_kinds(types) } else { types.map(|ty| ty.kind) };
        let (mut natural, mut converts) = common_form(kinds);
        if let Some(form) = shaped_form(types) {
            natural = form;
            converts = types.iter().any(|ty| ty.shape.is_none());
            kinds = types.map(ColumnType::kind_with_digits);
        }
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
        let time_digits = policy.time_digits.filter(|_| form.has_fraction_digits());
        let zero_date_is_null =
            policy.zero_date_is_null && matches!(form, Form::Date | Form::Timestamp);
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
            zero_date_is_null,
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
            && matches!(form, Form::Text | Form::Binary)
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
            || zero_date_is_null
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
            members: None,
        })
    }

    /// The rule of two collections, which is that of their members.
    fn for_collections(
        types: [&ColumnType; 2],
        members: Members<Self>,
        policy: &Policy,
    ) -> Result<Self> {
        let form = if members.has_keys() { Form::Map } else { Form::List };
        let is_blind = policy.profile != Profile::Strict && types.iter().any(|ty| ty.empty_is_null);
        let is_relaxed = policy.profile == Profile::Relaxed;
        let empty_is_null = policy.empty_is_null.unwrap_or(is_relaxed || is_blind);
        let readings = Role::BOTH.map(|side| Reading {
            empty_is_null,
            collection: Some(Collection::new(types, &members, side).into()),
            ..Reading::plain(types[side].clone(), form)
        });
        let rules = members.all();
        let tolerance = match (rules.iter().find_map(|rule| rule.tolerance()), &policy.tolerance) {
            (None, Some(text)) => {
                Some(Tolerance::parse(text, rules.first().map_or(form, |rule| rule.form()))?)
            }
            (of_member, _) => of_member.cloned(),
        };
        let mut notes: Vec<_> = rules.iter().flat_map(|rule| rule.notes.clone()).collect();
        notes.dedup();
        Ok(Self {
            readings,
            converts: types.iter().any(|ty| ty.shape.is_none()),
            notes,
            tolerance,
            narrower: None,
            allows_rounding: false,
            respelling: None,
            reduced: false,
            is_lenient: (empty_is_null && !is_blind) || rules.iter().any(|rule| rule.is_lenient),
            has_currencies: false,
            members: Some(members),
        })
    }

    fn any_member(&self, test: fn(&Self) -> bool) -> bool {
        self.members.as_ref().is_some_and(|members| members.all().into_iter().any(test))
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

    /// Refuses to order values by a text that is not in their order, as `[10,11)` and `[9,10)`.
    pub fn require_order(&self) -> Result<()> {
        let mut types = self.readings.iter().map(|reading| &reading.ty);
        let how = match self.form() {
            Form::Text => "by its text".into(),
            form @ (Form::Point | Form::List | Form::Map) => format!("as {}", form.with_article()),
            _ => return Ok(()),
        };
        match types.find(|ty| ty.kind == Kind::Other && !ty.loose) {
            Some(ty) => {
                Err(error!(TypeMismatch, "type {} is compared {how}, and has no order", ty.native)
                    .with_hint("Compare a number or a time that is made from it, in a view."))
            }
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
            || self.any_member(Self::is_approximate)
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
            || self.any_member(Self::needs_values)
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
        if self.members.is_some() {
            let Some(pairs) = self.member_pairs([source, target]) else {
                return Agreement::Different;
            };
            let agreements = pairs.iter().map(|(rule, [a, b])| rule.compare(a, b));
            return agreements.max().unwrap_or(Agreement::Equal);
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
mod tests;
