//! Writes the statement that mends one differing row, in the target's own SQL.

use concord_canon::{Form, TARGET, Value, Zone};
use concord_connectors::{Constraints, Identity, TableInfo};
use concord_dialects::Dialect;
use concord_error::{Result, error};
use concord_federation::{Output, RemoteQuery};

use super::step::Refusal;
use super::values;
use crate::bind::{Comparison, Fields};
use crate::sort::records::ValueRow;

type Attempt<T = String> = std::result::Result<T, Refusal>;

/// The table that a repair writes to.
pub struct Writer<'a> {
    pub fields: &'a Fields,
    pub query: &'a RemoteQuery,
    pub table: &'a TableInfo,
    /// Empty until it has been read.
    pub constraints: Constraints,
    dialect: &'a dyn Dialect,
    /// The target's column for each field.
    columns: Vec<Output>,
}

/// How a statement finds a row of the target.
pub struct Locator {
    pub condition: String,
    /// No other row meets the condition. Otherwise, those that do are alike in every field.
    is_unique: bool,
    has_duplicates: bool,
}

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
        let is_stored = |name: &String| table.columns.iter().any(|column| column.name == *name);
        let mut names = comparison.fields.iter().map(|field| &field.column(part).name);
        if let Some(expression) = names.find(|name| !is_stored(name)) {
            return Err(error!(
                Unsupported,
                "repair cannot write to the expression \"{expression}\""
            )
            .with_hint("Map an expression of the source to a column of the target."));
        }
        Ok(Self {
            fields: &comparison.fields,
            query,
            table,
            constraints: Constraints::default(),
            dialect: &*query.dialect,
            columns: comparison.fields.iter().filter_map(|field| field.output(part)).collect(),
        })
    }

    /// The table's name in the target's SQL.
    pub fn table_name(&self) -> String {
        self.dialect.table_name(&self.table.entry.schema, &self.table.entry.name)
    }

    /// The field of each of these columns of the target, if all are compared.
    pub fn fields_of(&self, columns: &[String]) -> Option<Vec<usize>> {
        columns.iter().map(|name| self.field_of(name)).collect()
    }

    pub fn field_of(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|output| output.column.name == column)
    }

    /// The fields of each unique index that is compared whole, with the primary key first.
    pub fn unique_indexes(&self) -> Vec<Vec<usize>> {
        let mut unique: Vec<_> = self.table.indexes.iter().filter(|index| index.unique).collect();
        unique.sort_by_key(|index| !index.primary);
        unique.into_iter().filter_map(|index| self.fields_of(&index.columns)).collect()
    }

    /// Finds a row by the check's key, else by a unique index, else by all its values.
    /// `gains_twins` says that the repair adds rows with the same key.
    pub fn locate(&self, row: &ValueRow, gains_twins: bool) -> Attempt<Locator> {
        let has_no_null =
            |fields: &Vec<usize>| fields.iter().all(|field| row.values[*field] != Value::Null);
        let indexes: Vec<_> = self.unique_indexes().into_iter().filter(has_no_null).collect();
        let key = &self.fields.key;
        let key_is_unique = indexes.iter().any(|index| index.iter().all(|at| key.contains(at)));
        let key_finds_one = self.fields.has_key
            && !row.key_repeats
            && (key_is_unique || (self.key_is_read_as_stored() && !gains_twins));
        let unique = if key_finds_one { Some(key) } else { indexes.first() };
        Ok(Locator {
            condition: self.condition(row, unique.unwrap_or(&self.fields.positions()))?,
            is_unique: unique.is_some(),
            has_duplicates: row.key_repeats,
        })
    }

    /// Whether the database finds the same rows for a key as the check did.
    fn key_is_read_as_stored(&self) -> bool {
        self.fields.key.iter().all(|field| {
            let rule = &self.fields[*field].rule;
            !rule.converts
                && !rule.is_by_shape()
                && rule.readings.iter().all(|side| {
                    !side.fold_case && side.zone == Zone::UTC && side.form != Form::Json
                })
        })
    }

    /// The filter is repeated, so that no row outside it is touched.
    fn condition(&self, row: &ValueRow, fields: &[usize]) -> Attempt {
        let holds = |field: &usize| {
            let Output { column, sql, .. } = &self.columns[*field];
            let test = self.dialect.holds(sql, &row.values[*field], &column.ty);
            test.ok_or_else(|| Refusal::CannotSearch { column: column.name.clone() })
        };
        let filters = self.query.filters.iter().map(|filter| Ok(filter.shown().into()));
        Ok(fields.iter().map(holds).chain(filters).collect::<Attempt<Vec<_>>>()?.join(" AND "))
    }

    pub fn delete(&self, row: &Locator) -> Attempt {
        let table = &self.query.from;
        let all = format!("DELETE FROM {table} WHERE {}", row.condition);
        row.only_one(all, self.dialect.delete_some(table, &row.condition, 1))
    }

    /// Gives a row the source's values in the `changed` fields, and leaves its other columns alone.
    pub fn update(&self, row: &Locator, source: &ValueRow, changed: &[usize]) -> Attempt {
        let mut assignments = Vec::new();
        let mut generated = None;
        for (field, Output { column, sql, .. }) in self.columns.iter().enumerate() {
            if !changed.contains(&field) {
                continue;
            } else if self.constraints.immutable.contains(&column.name) {
                return Err(Refusal::CannotSet { column: column.name.clone() });
            } else if self.is_generated(field) {
                generated = Some(column.name.clone());
            } else {
                assignments.push(format!("{sql} = {}", self.literal(field, source)?));
            }
        }
        if assignments.is_empty() {
            return Err(Refusal::CannotSet { column: generated.unwrap_or_default() });
        }
        for column in &self.table.columns {
            let is_set = self.field_of(&column.name).is_some_and(|at| changed.contains(&at));
            if self.dialect.may_stamp_on_update(&column.ty)
                && !is_set
                && !self.table.generated.contains(&column.name)
            {
                assignments.push(format!("{0} = {0}", self.dialect.quote_name(&column.name)));
            }
        }
        let table = &self.query.from;
        let assignments = assignments.join(", ");
        let all = self.dialect.update(table, &assignments, &row.condition);
        row.only_one(all, self.dialect.update_one(table, &assignments, &row.condition))
    }

    pub fn insert(&self, row: &ValueRow) -> Attempt {
        let names: Vec<_> = self.writable().map(|at| self.columns[at].sql.as_str()).collect();
        let values = self.writable().map(|field| self.literal(field, row));
        let values = values.collect::<Attempt<Vec<_>>>()?;
        let mut unset = self.constraints.required.clone();
        unset.retain(|column| self.field_of(column).is_none());
        if !unset.is_empty() {
            return Err(Refusal::Required { columns: unset });
        }
        let overriding = self.table.identity_override.map(|words| format!(" {words}"));
        let insert = format!(
            "INSERT INTO {} ({}){} VALUES ({})",
            self.query.from,
            names.join(", "),
            overriding.unwrap_or_default(),
            values.join(", ")
        );
        match &self.constraints.identity {
            Some(Identity { column, switches }) if self.field_of(column).is_some() => {
                let [allow, forbid] = switches
                    .as_ref()
                    .ok_or_else(|| Refusal::CannotSet { column: column.clone() })?;
                Ok(format!("{allow}; {insert}; {forbid}"))
            }
            _ => Ok(insert),
        }
    }

    /// The statement that this row's `INSERT` needs before it, if any.
    pub fn preamble(&self, row: &ValueRow) -> Option<&'static str> {
        let (name, statement) = self.table.before_inserting_zero.as_ref()?;
        (self.literal(self.field_of(name)?, row).ok()? == "0").then_some(statement)
    }

    /// The target's columns that an `INSERT` does not set.
    pub fn columns_left_out(&self) -> Vec<String> {
        let names = self.table.columns.iter().map(|column| &column.name);
        names.filter(|name| self.field_of(name).is_none()).cloned().collect()
    }

    fn is_generated(&self, field: usize) -> bool {
        self.table.generated.contains(&self.columns[field].column.name)
    }

    fn writable(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|field| !self.is_generated(*field))
    }

    /// Whether the target can hold a source row's values in the key. With no key, that is all.
    pub fn can_hold_key(&self, row: &ValueRow) -> bool {
        let mut key = self.writable().filter(|field| self.fields.key.contains(field));
        key.all(|field| self.literal(field, row).is_ok())
    }

    /// What the target's column is given for a source row's value, if it can hold that.
    pub fn value(&self, field: usize, row: &ValueRow) -> Option<Value<'static>> {
        let column = &self.columns[field].column;
        let value = values::to_write(&self.fields[field].rule, &row.values[field], &column.ty)?;
        let labels = self.constraints.labels.iter().filter(|(name, _)| *name == column.name);
        let mut labels = labels.map(|(_, label)| label).peekable();
        let is_label = labels.peek().is_none()
            || value.text().is_none_or(|text| labels.any(|label| *label == text));
        let fits = values::fits(&value, column) && self.dialect.can_store(&value, &column.ty);
        (is_label && fits).then_some(value)
    }

    pub fn literal(&self, field: usize, row: &ValueRow) -> Attempt {
        let column = &self.columns[field].column;
        self.value(field, row)
            .and_then(|value| self.dialect.literal(&value, &column.ty))
            .ok_or_else(|| Refusal::CannotHold { column: column.name.clone() })
    }
}

impl Locator {
    /// Chooses between a statement for `all` the rows that it finds, and one `limited` to a row.
    fn only_one(&self, all: String, limited: Option<String>) -> Attempt {
        match limited {
            _ if self.is_unique => Ok(all),
            Some(limited) => Ok(limited),
            None if self.has_duplicates => Err(Refusal::Indistinct),
            None => Ok(all),
        }
    }
}
