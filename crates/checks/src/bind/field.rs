//! A field is a source column and its partner in the target, with the rule that compares them.

use std::ops::Deref;

use concord_canon::{
    ColumnType, Form, Kind, PerSide, Reading, Remedy, Role, Rule, Value, Zone, number,
};
use concord_connectors::Column;
use concord_dialects::quote_with;
use concord_federation::Output;
use concord_report::{Hint, column_title};

use super::spelling::Spelled;
use super::{Mask, Shown};
use crate::options::*;
use crate::side::Part;

#[derive(Debug, Clone)]
pub struct Field {
    /// The source's name for it.
    pub name: String,
    /// The source's expression in `mapping`, if `name` is not that.
    pub expression: Option<String>,
    /// Its position among each side's columns.
    pub columns: PerSide<usize>,
    pub rule: Rule,
    pub mask: Mask,
    /// How `mapping` would name it: in the source's SQL, and by the target's name.
    pub(super) in_mapping: PerSide<String>,
    pub(super) spelled: PerSide<Option<Spelled>>,
}

/// The fields that a check compares. Other code refers to a field by its position here.
#[derive(Debug, Clone)]
pub struct Fields {
    pub(super) all: Vec<Field>,
    /// With no key of its own, a table's key is all the fields that are compared exactly.
    pub key: Vec<usize>,
    pub has_key: bool,
    /// Those of `group_by`.
    pub groups: Vec<usize>,
}

impl Field {
    /// What a finding calls it.
    pub fn title(&self) -> String {
        column_title(&self.name, self.expression.as_deref())
    }

    pub fn column<'a>(&self, part: &'a Part) -> &'a Column {
        part.column(self.columns[part.role])
    }

    /// Its column as a remote part's source selects it.
    pub fn output(&self, part: &Part) -> Option<Output> {
        part.output(self.columns[part.role])
    }

    pub fn is_indexed(&self, part: &Part) -> bool {
        part.is_indexed(self.columns[part.role])
    }

    /// How a part's values are read. Shards may differ in the length of a type.
    pub fn reading(&self, part: &Part) -> Reading {
        Reading { ty: self.column(part).ty.clone(), ..self.rule.readings[part.role].clone() }
    }

    /// A value as its side holds it.
    pub fn show(&self, role: Role, value: &Value<'_>) -> Shown {
        self.mask.show(value, &self.rule.readings[role].ty)
    }

    /// The two values of a changed cell. Where both sides would print theirs alike, as bytes and
    /// the text of their digits do, they are shown in their common form.
    pub fn show_apart(&self, values: PerSide<&Value<'_>>) -> PerSide<Shown> {
        match Role::BOTH.map(|role| self.show(role, values[role])) {
            [source, target] if source == target => {
                Role::BOTH.map(|role| self.show_common(role, values[role].clone()))
            }
            shown => shown,
        }
    }

    /// A value in the form that both sides share.
    pub fn show_common(&self, role: Role, value: Value<'_>) -> Shown {
        let (value, ty) = self.common(role, value);
        self.mask.show(&value, &ty)
    }

    /// The same, as JSON.
    pub fn show_json(&self, role: Role, value: Value<'_>) -> Shown {
        let (value, ty) = self.common(role, value);
        self.mask.show_json(&value, &ty)
    }

    /// Text keeps its case and spaces; the rest is spelled alike whichever side it is from.
    fn common<'a>(&self, role: Role, value: Value<'a>) -> (Value<'a>, ColumnType) {
        let reading = &self.rule.readings[role];
        let has_instants = self.rule.readings.iter().any(|side| {
            side.zone != Zone::UTC || matches!(side.ty.kind, Kind::Timestamp { zoned: true, .. })
        });
        let value = match reading.without_leniency().read(value) {
            Value::Timestamp { nanos, zoned } => {
                Value::Timestamp { nanos, zoned: zoned || has_instants }
            }
            Value::Number(digit) if reading.form == Form::Boolean => {
                Value::parse(digit, reading.form.kind())
            }
            other => other,
        };
        (value, ColumnType::new(reading.form.kind(), ""))
    }

    /// The options that apply a remedy to this field.
    pub fn hint(&self, remedy: &Remedy) -> Hint {
        let name = &self.name;
        let set_to = |value: String| format!("{name} = {value}");
        hint(match remedy {
            Remedy::EmptyIsNull => vec![(EMPTY_IS_NULL.name, name.clone())],
            Remedy::IgnoreCase => vec![(IGNORE_CASE.name, name.clone())],
            Remedy::Trim => vec![(TRIM.name, name.clone())],
            Remedy::TrimAndIgnoreCase => {
                vec![(TRIM.name, name.clone()), (IGNORE_CASE.name, name.clone())]
            }
            Remedy::AllowRounding => vec![(ALLOW_ROUNDING.name, name.clone())],
            Remedy::Scale(factor) => {
                let [source, target] = &self.in_mapping;
                let factor = number::from_big(factor);
                vec![(MAPPING.name, format!("{source} * {factor} = {target}"))]
            }
            Remedy::Tolerance(most) => vec![(TOLERANCE.name, set_to(number::from_big(most)))],
            Remedy::TimeTolerance(most) => {
                vec![(TOLERANCE.name, set_to(number::from_big(most) + " seconds"))]
            }
            Remedy::TimePrecision(digits) => vec![(TIME_PRECISION.name, digits.to_string())],
            Remedy::Quoting(word) => vec![(QUOTING.name, (*word).into())],
            Remedy::BinaryFormat(word) => vec![(BINARY_FORMAT.name, (*word).into())],
            Remedy::DateFormat(item) => vec![(DATE_FORMAT.name, item.clone())],
            Remedy::NullText(text) => vec![(NULL_TEXT.name, text.clone())],
            Remedy::CompareAs(form) => vec![(COMPARE_AS.name, set_to(form.to_string()))],
            Remedy::TimeZone(role, zone) => {
                let option = [SOURCE_TIME_ZONE.name, TARGET_TIME_ZONE.name][*role];
                vec![(option, set_to(zone.to_string()))]
            }
        })
    }
}

/// A hint to give these options these values.
pub fn hint(options: Vec<(OptionName, String)>) -> Hint {
    let written = |(option, value): &(OptionName, String)| match *option {
        option if option == TIME_PRECISION.name => format!("{option} => {value}"),
        option if [QUOTING.name, BINARY_FORMAT.name].contains(&option) => {
            format!("{option} => {}", quote_with('\'', value))
        }
        option => format!("{option} => [{}]", quote_with('\'', value)),
    };
    let text = options.iter().map(written).collect::<Vec<_>>().join(", ");
    Hint::new(text, options.into_iter().map(|(name, value)| (name.as_str(), value)).collect())
}

impl Deref for Fields {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.all
    }
}

impl Fields {
    /// With no `key`, rows are told apart by all the fields that are compared exactly.
    pub fn new(all: Vec<Field>, key: Vec<usize>, groups: Vec<usize>) -> Self {
        let has_key = !key.is_empty();
        let exact = (0..all.len()).filter(|field| !all[*field].rule.is_approximate());
        Self { key: if has_key { key } else { exact.collect() }, has_key, groups, all }
    }

    pub fn positions(&self) -> Vec<usize> {
        (0..self.len()).collect()
    }

    /// How a part's values are read, for each field.
    pub fn readings(&self, part: &Part) -> Vec<Reading> {
        self.iter().map(|field| field.reading(part)).collect()
    }

    /// The positions of these fields among a side's columns.
    pub fn columns(&self, fields: &[usize], role: Role) -> Vec<usize> {
        fields.iter().map(|field| self[*field].columns[role]).collect()
    }

    /// The mask of something that is made from these fields.
    pub fn mask_over(&self, fields: &[usize]) -> Mask {
        fields.iter().map(|field| self[*field].mask).collect()
    }

    pub fn names(&self, fields: &[usize]) -> Vec<String> {
        fields.iter().map(|field| self[*field].name.clone()).collect()
    }

    pub fn key_names(&self) -> Option<String> {
        self.has_key.then(|| self.names(&self.key).join(", "))
    }

    /// A row's key as JSON, from a value for each field. A row with no key is shown whole.
    pub fn row_key(&self, role: Role, values: &[Value<'_>]) -> Shown {
        self.as_object(role, values, |field| !self.has_key || self.key.contains(&field))
    }

    /// All the values of a row, as JSON.
    pub fn row_values(&self, role: Role, values: &[Value<'_>]) -> Shown {
        self.as_object(role, values, |_| true)
    }

    fn as_object(
        &self,
        role: Role,
        values: &[Value<'_>],
        is_member: impl Fn(usize) -> bool,
    ) -> Shown {
        let members = self.iter().zip(values).enumerate().filter(|(at, _)| is_member(*at));
        Shown::object(
            members.map(|(_, (field, value))| (&*field.name, field.show_json(role, value.clone()))),
        )
    }

    /// The same fields with no masks, to match differences against an accept list. Nothing that
    /// they show may be kept.
    pub fn unmasked(&self) -> Self {
        let mut unmasked = self.clone();
        unmasked.all.iter_mut().for_each(|field| field.mask = Mask::new(false));
        unmasked
    }
}

#[cfg(test)]
impl Field {
    /// A field that is at the same position, and has the same name, on both sides.
    pub fn at(position: usize, name: &str, rule: Rule) -> Self {
        let in_mapping = [name.into(), name.into()];
        Self {
            name: name.into(),
            expression: None,
            columns: [position; 2],
            rule,
            mask: Mask::new(false),
            in_mapping,
            spelled: [None, None],
        }
    }
}
