//! Writes the statements that mend one differing row, in the target's own SQL.

use concord_canon::calendar::{DAY, SECOND};
use concord_canon::{ColumnType, Form, Kind, Reading, SOURCE, TARGET, Value, Zone, number};
use concord_connectors::TableInfo;
use concord_dialects::Dialect;
use concord_error::{Result, error};
use concord_federation::{Output, RemoteQuery};

use crate::bind::{Comparison, Fields};
use crate::diff::RowDifference;
use crate::sort::records::ValueRow;

/// Statements run in this order, so that a unique value is freed before it is taken again.
#[derive(Debug, Clone, Copy)]
pub enum Phase {
    Deletes,
    Updates,
    Inserts,
}

pub struct Writer<'a> {
    fields: &'a Fields,
    query: &'a RemoteQuery,
    table: &'a TableInfo,
    dialect: &'a dyn Dialect,
    /// The target's column for each field.
    columns: Vec<Output>,
}

/// The `Err` is a column whose value the target cannot hold or cannot be searched for.
type Attempt<'a> = std::result::Result<String, &'a str>;

impl<'a> Writer<'a> {
    pub fn new(comparison: &'a Comparison) -> Result<Self> {
        let target = &comparison.sides[TARGET];
        let table = match &target.parts[..] {
            [only] => only.remote().zip(only.table()).map(|(query, table)| (only, query, table)),
            _ => None,
        };
        let (part, query, table) = table.ok_or_else(|| {
            target.in_error(error!(
                Unsupported,
                "repair needs a target that is one table of a database"
            ))
        })?;
        let columns = comparison.fields.iter().filter_map(|field| field.output(part)).collect();
        Ok(Self { fields: &comparison.fields, query, table, dialect: &*query.dialect, columns })
    }

    pub fn statements(&self, difference: &RowDifference) -> Vec<(Phase, String)> {
        let attempts = match &difference.rows {
            [Some(source), Some(target)] if self.key_finds_one(target) => {
                vec![(Phase::Updates, self.update(source, target, &difference.changed))]
            }
            [source, target] => {
                let delete = target.as_ref().map(|row| (Phase::Deletes, self.delete(row)));
                let preamble = source.as_ref().and_then(|row| self.preamble(row));
                delete
                    .into_iter()
                    .chain(preamble.map(|statement| (Phase::Inserts, Ok(statement.into()))))
                    .chain(source.as_ref().map(|row| (Phase::Inserts, self.insert(row))))
                    .collect()
            }
        };
        // Half of a delete and an insert would lose the row or double it.
        match attempts.iter().find_map(|(phase, attempt)| Some((*phase, *attempt.as_ref().err()?)))
        {
            Some((phase, column)) => {
                let column = serde_json::Value::from(column);
                vec![(
                    phase,
                    format!(
                        "-- No statement can do this, because of the value in column {column}."
                    ),
                )]
            }
            None => attempts
                .into_iter()
                .filter_map(|(phase, attempt)| Some((phase, attempt.ok()? + ";")))
                .collect(),
        }
    }

    /// Whether no other row of the target, not even outside the filter, can have this row's key.
    fn key_finds_one(&self, row: &ValueRow) -> bool {
        let fields = self.fields;
        let in_key = |name: &String| {
            fields.key.iter().any(|field| self.columns[*field].column.name == *name)
        };
        let has_null = fields.key.iter().any(|field| row.values[*field] == Value::Null);
        let is_unique =
            self.table.indexes.iter().any(|index| index.unique && index.columns.iter().all(in_key));
        let all_were_read = fields.key.iter().all(|field| {
            let rule = &fields[*field].rule;
            !rule.converts
                && rule.readings.iter().all(|side| {
                    !side.fold_case && side.zone == Zone::UTC && side.form != Form::Json
                })
        });
        fields.has_key && !row.key_repeats && ((is_unique && !has_null) || all_were_read)
    }

    /// The filter is repeated, so that no row outside it is touched.
    fn condition(&self, row: &ValueRow, fields: impl Iterator<Item = usize>) -> Attempt<'_> {
        let holds = |field: usize| {
            let Output { column, sql, .. } = &self.columns[field];
            self.dialect.holds(sql, &row.values[field], &column.ty).ok_or(column.name.as_str())
        };
        let tests = fields
            .map(holds)
            .chain(self.query.filters.iter().map(|filter| Ok(filter.shown().into())));
        Ok(tests.collect::<std::result::Result<Vec<_>, _>>()?.join(" AND "))
    }

    fn delete(&self, row: &ValueRow) -> Attempt<'_> {
        if self.key_finds_one(row) {
            return Ok(format!(
                "DELETE FROM {} WHERE {}",
                self.query.from,
                self.condition(row, self.fields.key.iter().copied())?
            ));
        }
        let condition = self.condition(row, 0..self.columns.len())?;
        let whole = (!row.key_repeats)
            .then(|| format!("DELETE FROM {} WHERE {condition}", self.query.from));
        self.dialect
            .delete_some(&self.query.from, &condition, 1)
            .or(whole)
            .ok_or(&self.columns[0].column.name)
    }

    fn update(&self, source: &ValueRow, target: &ValueRow, changed: &[usize]) -> Attempt<'_> {
        if changed.iter().all(|field| self.is_generated(*field)) {
            return Err(&self.columns[changed[0]].column.name);
        }
        let mut assignments = Vec::new();
        for (field, Output { column, sql, .. }) in self.columns.iter().enumerate() {
            if self.is_generated(field) {
                continue;
            } else if changed.contains(&field) {
                assignments.push(format!("{sql} = {}", self.literal(field, source)?));
            } else if self.dialect.may_stamp_on_update(&column.ty)
                && !self.fields.key.contains(&field)
            {
                assignments.push(format!("{sql} = {sql}"));
            }
        }
        let condition = self.condition(target, self.fields.key.iter().copied())?;
        Ok(format!("UPDATE {} SET {} WHERE {condition}", self.query.from, assignments.join(", ")))
    }

    fn insert(&self, row: &ValueRow) -> Attempt<'_> {
        let fields = (0..self.columns.len()).filter(|field| !self.is_generated(*field));
        let names: Vec<_> = fields.clone().map(|field| self.columns[field].sql.as_str()).collect();
        let values = fields.map(|field| self.literal(field, row));
        let values = values.collect::<std::result::Result<Vec<_>, _>>()?;
        let overriding = self.table.identity_override.map(|words| format!(" {words}"));
        Ok(format!(
            "INSERT INTO {} ({}){} VALUES ({})",
            self.query.from,
            names.join(", "),
            overriding.unwrap_or_default(),
            values.join(", ")
        ))
    }

    /// The statement that this row's `INSERT` needs before it, if any.
    fn preamble(&self, row: &ValueRow) -> Option<&'static str> {
        let (name, statement) = self.table.before_inserting_zero.as_ref()?;
        let field = self.columns.iter().position(|output| output.column.name == *name)?;
        (self.literal(field, row).ok()? == "0").then_some(statement)
    }

    /// The target's columns that an `INSERT` does not set.
    pub fn columns_left_out(&self) -> Vec<String> {
        let is_set =
            |name: &&String| self.columns.iter().any(|output| output.column.name == **name);
        let names =
            self.table.columns.iter().map(|column| &column.name).filter(|name| !is_set(name));
        names.cloned().collect()
    }

    fn is_generated(&self, field: usize) -> bool {
        self.table.generated.contains(&self.columns[field].column.name)
    }

    fn literal(&self, field: usize, row: &ValueRow) -> Attempt<'_> {
        let column = &self.columns[field].column;
        let rule = &self.fields[field].rule;
        let source = &rule.readings[SOURCE];
        let kind = column.ty.kind;
        // `decimals` and `time_precision` say what to overlook, and not what to write.
        let whole = Reading {
            round_to: match kind {
                Kind::Decimal { scale, .. } => source.round_to.and(scale),
                _ => source.round_to.filter(|_| kind.is_whole()),
            },
            cut_to: source.cut_to.and(kind.time_digits()),
            ..source.clone()
        };
        let is_sound = |value: &Value<'_>| rule.accepts(&row.values[field], value);
        [&whole, source]
            .into_iter()
            .filter_map(|source| {
                for_target(source, &rule.readings[TARGET], row.values[field].clone())
            })
            .find(is_sound)
            .and_then(|value| self.dialect.literal(&value, &column.ty))
            .ok_or(&column.name)
    }
}

/// A source's value as the target's column would hold it.
#[expect(clippy::disallowed_methods, reason = "a repair refuses masked columns")]
fn for_target(source: &Reading, target: &Reading, value: Value<'static>) -> Option<Value<'static>> {
    let kind = target.ty.kind;
    if target.ty.empty_is_null && matches!(&value, Value::Text(text) if text.is_empty()) {
        return Some(Value::Null);
    }
    let has_no_type = |ty: &ColumnType| ty.loose && ty.kind == Kind::Other;
    match &value {
        Value::Number(_) | Value::Float { .. } if has_no_type(&target.ty) => return Some(value),
        // SQLite's numbers and bytes are read as text, which is not how to write them.
        Value::Text(text) if has_no_type(&target.ty) && has_no_type(&source.ty) => {
            if text.starts_with("\\x") {
                return None;
            } else if number::parse(text).is_some_and(|number| number == *text) {
                return Some(Value::Number(text.clone()));
            }
        }
        _ => {}
    }
    let keeps_text = kind.is_textual() || kind == Kind::Json;
    let is_as_written =
        source.zone == target.zone && !source.respells_text() && !target.respells_text();
    if keeps_text && matches!(value, Value::Text(_)) && is_as_written {
        return Some(value);
    }
    let value = source.reduce(Reading { fold_case: false, ..source.clone() }.read(value));
    Some(match (value, kind) {
        (Value::Null, _) => Value::Null,
        (Value::Number(number), _) if let Some(width) = target.bits => {
            Value::Text(format!("{:01$b}", number.parse::<u64>().ok()?, usize::from(width)).into())
        }
        _ if target.respells_text() => return None,
        (Value::Timestamp { nanos, zoned }, kind) => {
            let offset =
                i128::from(target.zone.offset_at(nanos.div_euclid(SECOND) as i64)) * SECOND;
            match kind {
                Kind::Date => Value::Date(((nanos + offset) / DAY) as i64),
                Kind::Timestamp { zoned, .. } => Value::Timestamp { nanos: nanos + offset, zoned },
                _ => Value::Text(
                    Value::Timestamp { nanos, zoned: zoned || offset != 0 }
                        .display(&target.ty)?
                        .into(),
                ),
            }
        }
        (Value::Uuid(bits), Kind::Binary { .. }) => {
            Value::Bytes(bits.to_be_bytes().to_vec().into())
        }
        (Value::Bytes(bytes), _) if keeps_text => {
            Value::Text(String::from_utf8(bytes.into_owned()).ok()?.into())
        }
        (Value::Float { value, .. }, Kind::Float { single }) => {
            Value::Float { value: if single { (value as f32).into() } else { value }, single }
        }
        (value @ (Value::Bytes(_) | Value::Unparsed(_)), _) => value,
        (value, _) if keeps_text => Value::Text(value.text()?.into_owned().into()),
        (value, kind) => {
            let text = value.as_number().or(value.text())?.into_owned();
            let fits = !kind.is_whole() || !text.contains('.');
            Some(Value::parse(text.into(), kind)).filter(|parsed| {
                fits && (kind != Kind::Boolean || matches!(parsed, Value::Boolean(_)))
            })?
        }
    })
}
