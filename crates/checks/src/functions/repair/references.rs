//! What a statement does to foreign keys and unique indexes, and what the target's other rows mean for that.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use concord_canon::{SOURCE, TARGET, Value};
use concord_connectors::ForeignKey;
use concord_error::Result;

use super::counts;
use super::statements::{Locator, Writer};
use super::step::{Refusal, Step};
use crate::diff::RowDifference;

/// One thing that a statement does to one constraint.
pub struct Link {
    pub effect: Effect,
    pub constraint: Arc<Constraint>,
    /// The values of the constraint's columns. `None` if they are not all compared, or one is NULL.
    pub values: Option<Vec<String>>,
    /// What `count_sql` gave.
    pub count: u64,
    count_sql: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Effect {
    /// A row comes to refer to a parent. The count is of those parents that the target has now.
    AddsReference,
    DropsReference,
    AddsParent,
    /// A parent goes, or gets another key. The count is of the rows that refer to it now.
    DropsParent,
    /// A row comes to hold a unique value. The count is of the other rows that hold it now.
    TakesUnique,
    FreesUnique,
}

pub enum Constraint {
    ForeignKey(ForeignKey),
    Unique { table: String, name: String, columns: Vec<String> },
}

/// The foreign keys that start or end at the table that is repaired, and its unique indexes.
pub struct References(Vec<Arc<Constraint>>);

impl Constraint {
    pub fn table_and_name(&self) -> (&str, &str) {
        match self {
            Self::ForeignKey(key) => (&key.child, &key.name),
            Self::Unique { table, name, .. } => (table, name),
        }
    }
}

impl Link {
    /// Why its statement cannot run if no other clears the way.
    pub fn refusal(&self) -> Refusal {
        match (&*self.constraint, self.effect) {
            (Constraint::Unique { name, .. }, _) => Refusal::Taken { index: name.clone() },
            (Constraint::ForeignKey(key), Effect::DropsParent | Effect::AddsParent) => {
                Refusal::Referenced { constraint: key.name.clone(), child: key.child.clone() }
            }
            (Constraint::ForeignKey(key), _) => {
                Refusal::NoParent { constraint: key.name.clone(), parent: key.parent.clone() }
            }
        }
    }
}

impl References {
    pub fn new(writer: &Writer<'_>) -> Self {
        let foreign_keys = writer.constraints.foreign_keys.iter().cloned();
        let unique = writer.table.indexes.iter().filter(|index| index.unique);
        let unique = unique.map(|index| Constraint::Unique {
            table: writer.table_name(),
            name: index.name.clone(),
            columns: index.columns.clone(),
        });
        Self(foreign_keys.map(Constraint::ForeignKey).chain(unique).map(Arc::new).collect())
    }

    /// The links of the statement that mends a difference. `old_row` finds the target's row.
    pub fn links(
        &self,
        writer: &Writer<'_>,
        difference: &RowDifference,
        old_row: Option<&Locator>,
    ) -> Vec<Link> {
        let is_update = difference.rows.iter().all(Option::is_some);
        let is_changed = |field: usize| difference.changed.contains(&field);
        let touches = |columns: &[String]| {
            !is_update || columns.iter().filter_map(|name| writer.field_of(name)).any(is_changed)
        };
        let [new, old] = [&difference.rows[SOURCE], &difference.rows[TARGET]];
        let old_value = |field: usize| Some(old.as_ref()?.values[field].clone());
        let new_value = |field: usize| match is_update && !is_changed(field) {
            true => old_value(field),
            false => writer.value(field, new.as_ref()?),
        };
        let table = writer.table_name();
        let mut links = Vec::new();
        for constraint in &self.0 {
            let link = |effect, values: Option<Vec<Value<'_>>>, count_sql| {
                let text = |value: &Value<'_>| match effect {
                    // The index's collation may take more texts for one than the check does.
                    Effect::TakesUnique | Effect::FreesUnique => {
                        Some(value.text()?.trim_end().to_lowercase())
                    }
                    _ => Some(value.text()?.into_owned()),
                };
                let values = values.and_then(|values| values.iter().map(text).collect());
                Link { effect, constraint: Arc::clone(constraint), values, count: 0, count_sql }
            };
            let values = |columns: &[String], value: &dyn Fn(usize) -> Option<Value<'static>>| {
                let values = writer.fields_of(columns)?.into_iter().map(value);
                values
                    .map(|value| value.filter(|value| *value != Value::Null))
                    .collect::<Option<Vec<_>>>()
            };
            let key = match &**constraint {
                Constraint::ForeignKey(key) => key,
                Constraint::Unique { columns, .. } if touches(columns) => {
                    let is_guarded = is_guarded_by_the_key(writer, columns);
                    if let Some(old) = values(columns, &old_value).filter(|_| !is_guarded) {
                        links.push(link(Effect::FreesUnique, Some(old), None));
                    }
                    let is_duplicate = new.as_ref().is_some_and(|row| row.other_side_has_key);
                    if let Some(new) = values(columns, &new_value)
                        && (!is_guarded || is_duplicate)
                    {
                        let count_sql = count_holders(writer, columns, &new, old_row);
                        links.push(link(Effect::TakesUnique, Some(new), count_sql));
                    }
                    continue;
                }
                Constraint::Unique { .. } => continue,
            };
            if key.child == table && touches(&key.child_columns) {
                if let Some(old) = values(&key.child_columns, &old_value) {
                    links.push(link(Effect::DropsReference, Some(old), None));
                }
                if let Some(new) = values(&key.child_columns, &new_value) {
                    let count_sql = count_parents(writer, key, &new);
                    links.push(link(Effect::AddsReference, Some(new), count_sql));
                }
            }
            if key.parent == table && touches(&key.parent_columns) {
                if let Some(row) = old_row {
                    let count_sql = Some(count_children(writer, key, row));
                    let old = values(&key.parent_columns, &old_value);
                    links.push(link(Effect::DropsParent, old, count_sql));
                }
                if let Some(new) = values(&key.parent_columns, &new_value) {
                    links.push(link(Effect::AddsParent, Some(new), None));
                }
            }
        }
        links
    }
}

/// Whether the check has shown that no row holds a missing row's values in these columns: it saw all
/// the rows, and they cover its key.
fn is_guarded_by_the_key(writer: &Writer<'_>, columns: &[String]) -> bool {
    let covers = |fields: Vec<usize>| writer.fields.key.iter().all(|at| fields.contains(at));
    writer.query.filters.is_empty() && writer.fields_of(columns).is_some_and(covers)
}

/// SQL for the number of rows, other than `old_row`, that have these values.
fn count_holders(
    writer: &Writer<'_>,
    columns: &[String],
    values: &[Value<'_>],
    old_row: Option<&Locator>,
) -> Option<String> {
    let mut tests = equalities(writer, columns, columns, values)?;
    tests.extend(old_row.map(|row| format!("CASE WHEN {} THEN 1 ELSE 0 END = 0", row.condition)));
    Some(format!("(SELECT COUNT(*) FROM {} WHERE {})", writer.table_name(), tests.join(" AND ")))
}

/// That each of `columns` has its value, which has the type of the repaired table's `typed_as`.
fn equalities(
    writer: &Writer<'_>,
    columns: &[String],
    typed_as: &[String],
    values: &[Value<'_>],
) -> Option<Vec<String>> {
    let dialect = &writer.query.dialect;
    let test = |((name, typed_as), value): ((&String, &String), &Value<'_>)| {
        let column = writer.table.columns.iter().find(|column| column.name == *typed_as)?;
        Some(format!("{} = {}", dialect.quote_name(name), dialect.literal(value, &column.ty)?))
    };
    columns.iter().zip(typed_as).zip(values).map(test).collect()
}

/// SQL for the number of parents that have these values.
fn count_parents(writer: &Writer<'_>, key: &ForeignKey, values: &[Value<'_>]) -> Option<String> {
    let tests = equalities(writer, &key.parent_columns, &key.child_columns, values)?;
    Some(format!("(SELECT COUNT(*) FROM {} WHERE {})", key.parent, tests.join(" AND ")))
}

/// SQL for the number of rows that refer to this one.
fn count_children(writer: &Writer<'_>, key: &ForeignKey, row: &Locator) -> String {
    let quote = |name: &String| writer.query.dialect.quote_name(name);
    let columns: Vec<_> = key.parent_columns.iter().map(quote).collect();
    let refers = |(parent, child)| format!("p.{parent} = c.{}", quote(child));
    let tests: Vec<_> = columns.iter().zip(&key.child_columns).map(refers).collect();
    format!(
        "(SELECT COUNT(*) FROM (SELECT {} FROM {} WHERE {}) p JOIN {} c ON {})",
        columns.join(", "),
        key.parent,
        row.condition,
        key.child,
        tests.join(" AND ")
    )
}

/// Asks the target for the count of each link that needs one.
pub async fn count(writer: &Writer<'_>, steps: &mut [Step]) -> Result<()> {
    let links = steps.iter().flat_map(|step| &step.links);
    let subqueries: BTreeSet<_> = links.filter_map(|link| link.count_sql.clone()).collect();
    let subqueries = Vec::from_iter(subqueries);
    let counts = counts::fetch(writer.query, &subqueries).await?;
    let counts: HashMap<_, _> = subqueries.into_iter().zip(counts).collect();
    for step in steps {
        for link in &mut step.links {
            link.count = link.count_sql.take().map_or(0, |sql| counts[&sql]);
        }
        // A value that nobody holds needs no place in the order.
        step.links.retain(|link| link.effect != Effect::TakesUnique || link.count > 0);
    }
    Ok(())
}
