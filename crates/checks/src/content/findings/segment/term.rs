//! A term is a condition on one column. A segment is one or two of them.

use std::collections::BTreeMap;

use concord_canon::calendar::{self, DAY};
use concord_canon::{Cell, Form, Kind, Role, Value};
use concord_dialects::quote_with;

use super::MIN_COVERAGE;
use super::rows::{Feature, KeptRows};
use crate::bind::{Comparison, Fields};
use crate::side::Part;
use crate::text::sql_name;

const MAX_VALUES: usize = 3;
/// Each value of a term is in at least one of so many of the pattern's rows.
const VALUE_IS_ONE_IN: usize = 8;
const MAX_DAYS: i64 = 92;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Term {
    pub field: usize,
    /// The field's place among those that a segment may name.
    pub place: usize,
    test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Test {
    IsNull,
    /// Texts, numbers or booleans, in order.
    OneOf(Vec<Feature>),
    Days {
        first: i64,
        last: i64,
    },
}

impl Term {
    /// How many kinds of term a column can have: one, two or three values, or for a column of
    /// times NULL, a day or a run of days.
    pub const SHAPES: usize = 3;

    /// The term on a field that nearly all of a pattern's rows meet, if there is one.
    pub fn suggested_by(rows: &KeptRows, field: usize, place: usize) -> Option<Self> {
        let mut counts = BTreeMap::<&Feature, usize>::new();
        rows.features(place).for_each(|feature| *counts.entry(feature).or_default() += 1);
        let is_nearly_all = |count: usize| count as f64 >= MIN_COVERAGE * rows.len() as f64;
        let day =
            |feature: &&Feature| if let Feature::Day(day) = feature { Some(*day) } else { None };
        let mut days = counts.keys().filter_map(day);
        let (commonest, count) = counts.iter().max_by_key(|(_, count)| **count)?;
        let test = match (commonest, days.next()) {
            (Feature::Null, _) if is_nearly_all(*count) => Test::IsNull,
            (Feature::Day(day), _) if is_nearly_all(*count) => {
                Test::Days { first: *day, last: *day }
            }
            (_, Some(first)) => {
                let last = days.next_back().filter(|last| last - first < MAX_DAYS)?;
                Test::Days { first, last }
            }
            _ => {
                let is_common = |(feature, count): &(&&Feature, &usize)| {
                    matches!(feature, Feature::Bare(_) | Feature::Text(_))
                        && **count > 1
                        && **count * VALUE_IS_ONE_IN >= rows.len()
                };
                let common = counts.iter().filter(is_common);
                let values: Vec<_> = common.map(|(feature, _)| (*feature).clone()).collect();
                (values.len() <= MAX_VALUES).then_some(Test::OneOf(values))?
            }
        };
        let term = Self { field, place, test };
        is_nearly_all(rows.count(std::slice::from_ref(&term)) as usize).then_some(term)
    }

    /// How many of the pattern's rows it takes to settle its values.
    pub fn chosen_values(&self) -> u64 {
        match &self.test {
            Test::IsNull => 1,
            Test::OneOf(values) => values.len() as u64,
            Test::Days { first, last } => 1 + u64::from(first != last),
        }
    }

    pub fn is_one_day(&self) -> bool {
        matches!(self.test, Test::Days { first, last } if first == last)
    }

    pub fn holds(&self, feature: &Feature) -> bool {
        match (&self.test, feature) {
            (Test::IsNull, _) => *feature == Feature::Null,
            (Test::OneOf(values), _) => values.contains(feature),
            (Test::Days { first, last }, Feature::Day(day)) => (first..=last).contains(&day),
            (Test::Days { .. }, _) => false,
        }
    }

    /// The term for a person, in standard SQL and with the side's name for the column.
    pub fn shown(&self, comparison: &Comparison, role: Role) -> String {
        let field = &comparison.fields[self.field];
        let column = comparison.sides[role].column(field.columns[role]);
        let name = match comparison.sides[role].parts[0].is_expression(field.columns[role]) {
            true => format!("({})", column.name),
            false => sql_name(&column.name),
        };
        let constant = |feature: &Feature| match feature {
            Feature::Bare(text) => text.to_string(),
            Feature::Text(text) => quote_with('\'', text),
            _ => "NULL".into(),
        };
        let has_times = match column.ty.kind {
            Kind::Date => false,
            Kind::Timestamp { .. } => true,
            _ => field.rule.form() == Form::Timestamp,
        };
        let is_zoned = matches!(column.ty.kind, Kind::Timestamp { zoned: true, .. });
        let day = |day: i64| {
            format!(
                "'{}{}'",
                calendar::format_date(day),
                if is_zoned { " 00:00:00+00" } else { "" }
            )
        };
        let text = || match self.test {
            Test::IsNull => format!("{name} IS NULL"),
            Test::OneOf(ref values) => match &values[..] {
                [only] => format!("{name} = {}", constant(only)),
                _ => format!(
                    "{name} IN ({})",
                    values.iter().map(constant).collect::<Vec<_>>().join(", ")
                ),
            },
            Test::Days { first, last } if has_times => {
                format!("{name} >= {} AND {name} < {}", day(first), day(last + 1))
            }
            Test::Days { first, last } if first == last => format!("{name} = {}", day(first)),
            Test::Days { first, last } => {
                format!("{name} BETWEEN {} AND {}", day(first), day(last))
            }
        };
        field.mask.show_derived(|| Some(text())).to_string()
    }

    /// The term in the SQL of a remote part's source, if that can say it.
    pub fn sql(&self, fields: &Fields, part: &Part) -> Option<String> {
        let dialect = &*part.remote()?.dialect;
        let output = fields[self.field].output(part)?;
        let ty = &output.column.ty;
        match &self.test {
            Test::IsNull => dialect.holds(&output.sql, &Value::Null, ty),
            Test::OneOf(values) => {
                let holds = |feature: &Feature| {
                    let (Feature::Bare(text) | Feature::Text(text)) = feature else { return None };
                    let value = ty.value(Cell::Text((&**text).into()));
                    Some(format!("({})", dialect.holds(&output.sql, &value, ty)?))
                };
                let each = values.iter().map(holds).collect::<Option<Vec<_>>>()?;
                Some(format!("({})", each.join(" OR ")))
            }
            Test::Days { first, last } => {
                let start_of = |day: i64| {
                    dialect.literal(&ty.value(Cell::Timestamp(i128::from(day) * DAY)), ty)
                };
                let operand = output.operand(dialect);
                Some(format!(
                    "{operand} >= {} AND {operand} < {}",
                    start_of(*first)?,
                    start_of(last + 1)?
                ))
            }
        }
    }
}
