//! What a statement does to foreign keys, and what the target's other rows mean for that.

use std::collections::HashMap;
use std::sync::Arc;

use concord_canon::{Kind, SOURCE, TARGET, Value};
use concord_connectors::{ForeignKey, texts};
use concord_error::{Result, error};
use concord_federation::{Disclosure, Lease, Output};

use super::statements::{Locator, Writer};
use super::step::{Refusal, Step};
use crate::diff::RowDifference;

/// How many counts are asked for in one query.
const COUNTS_IN_A_QUERY: usize = 100;

/// One thing that a statement does to one foreign key.
pub struct Link {
    pub effect: Effect,
    pub key: Arc<ForeignKey>,
    /// The values of the key's columns. `None` if they are not all compared, or one is NULL.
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
}

/// The foreign keys that start or end at the table that is repaired.
pub struct References(Vec<Arc<ForeignKey>>);

impl Link {
    /// Why its statement cannot run if no other clears the way.
    pub fn refusal(&self) -> Refusal {
        let constraint = self.key.name.clone();
        match self.effect {
            Effect::DropsParent | Effect::AddsParent => {
                Refusal::Referenced { constraint, child: self.key.child.clone() }
            }
            _ => Refusal::NoParent { constraint, parent: self.key.parent.clone() },
        }
    }
}

impl References {
    pub fn new(writer: &Writer<'_>) -> Self {
        Self(writer.constraints.foreign_keys.iter().cloned().map(Arc::new).collect())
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
        let dialect = &writer.query.dialect;
        let table = dialect.table_name(&writer.table.entry.schema, &writer.table.entry.name);
        let mut links = Vec::new();
        for key in &self.0 {
            let link = |effect, values: Option<Vec<Value<'_>>>, count_sql| {
                let text = |value: &Value<'_>| Some(value.text()?.into_owned());
                let values = values.and_then(|values| values.iter().map(text).collect());
                Link { effect, key: Arc::clone(key), values, count: 0, count_sql }
            };
            let values = |columns: &[String], value: &dyn Fn(usize) -> Option<Value<'static>>| {
                let values = writer.fields_of(columns)?.into_iter().map(value);
                values.map(|value| value.filter(|value| *value != Value::Null)).collect()
            };
            if key.child == table && touches(&key.child_columns) {
                if let Some(old) = values(&key.child_columns, &old_value) {
                    links.push(link(Effect::DropsReference, Some(old), None));
                }
                if let Some(new) = values(&key.child_columns, &new_value) {
                    let new: Vec<Value<'static>> = new;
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

/// SQL for the number of parents that have these values.
fn count_parents(writer: &Writer<'_>, key: &ForeignKey, values: &[Value<'_>]) -> Option<String> {
    let dialect = &writer.query.dialect;
    let mut tests = Vec::new();
    for ((child, parent), value) in key.child_columns.iter().zip(&key.parent_columns).zip(values) {
        let column = writer.table.columns.iter().find(|column| column.name == *child)?;
        let literal = dialect.literal(value, &column.ty)?;
        tests.push(format!("{} = {literal}", dialect.quote_name(parent)));
    }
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
    let mut wanted = HashMap::<String, Vec<&mut u64>>::new();
    for link in steps.iter_mut().flat_map(|step| &mut step.links) {
        if let Some(sql) = link.count_sql.take() {
            wanted.entry(sql).or_default().push(&mut link.count);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let mut wanted: Vec<_> = wanted.into_iter().collect();
    let mut query = writer.query.selecting(Vec::new());
    query.from.clear();
    query.filters.clear();
    let mut lease = Lease::take(&query.source).await?;
    for chunk in wanted.chunks_mut(COUNTS_IN_A_QUERY) {
        query.outputs.clear();
        for (sql, _) in &*chunk {
            query.outputs.push(Output::computed(sql.clone(), Kind::BIGINT, Disclosure::Summary));
        }
        let statement = query.statement();
        let row = texts(lease.run(&statement)).await?.pop().unwrap_or_default();
        for (at, (_, counts)) in chunk.iter_mut().enumerate() {
            let found = row.get(at).and_then(|cell| cell.as_ref()?.parse::<u64>().ok());
            let found = found.ok_or_else(|| error!(Source, "the source did not send a count"))?;
            for count in counts {
                **count = found;
            }
        }
    }
    lease.release().await;
    Ok(())
}
