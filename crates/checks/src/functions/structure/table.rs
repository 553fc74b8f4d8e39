//! One side's table with its objects, under names that both sides share.

use std::collections::BTreeSet;
use std::sync::Arc;

use concord_canon::{Kind, PerSide, Role, SOURCE};
use concord_connectors::structure::{
    Action, ColumnTraits, Counter, Definition, IndexKey, KeyPart, Object, PrintedSql, Reference,
    State, Structure,
};
use concord_connectors::{Column, TableInfo};
use concord_error::{Result, error};
use concord_federation::{Disclosure, Lease, Source};
use concord_report::MASK;

use super::expression::Vocabulary;
use crate::bind::Bound;

pub struct Described {
    pub source: Arc<Source>,
    pub info: Arc<TableInfo>,
    pub structure: Structure,
    pub vocabulary: Vocabulary,
    /// These three hold shared names. The first are of the columns that the other side lacks.
    pub unpaired: BTreeSet<String>,
    /// The columns that the other side lacks, and that the options leave out.
    pub ignored: BTreeSet<String>,
    masked: BTreeSet<String>,
}

impl Described {
    /// A table whose objects have not been read yet. A column's shared name is that of the source's.
    pub fn new(bound: &Bound, role: Role) -> Result<Self> {
        let side = &bound.sides[role];
        let (source, info) = side.whole_table().ok_or_else(|| {
            side.in_error(error!(
                Unsupported,
                "only one table or view of a SQL database has a structure"
            ))
        })?;
        let mut table = Self::without_columns(source, info);
        for column in &info.columns {
            let at = side.columns().position(|known| known.name == column.name);
            let pairs = &bound.columns.pairs;
            let pair = pairs.iter().find(|pair| Some(pair.columns[role]) == at);
            let pair = pair
                .or_else(|| pairs.iter().find(|pair| role == SOURCE && pair.name == column.name));
            let shared = match pair {
                Some(_) if role == SOURCE => column.name.clone(),
                Some(pair) => pair.name.clone(),
                None => format!("{} of the {role}", column.name),
            };
            if pair.is_none() {
                table.unpaired.insert(shared.clone());
                if at.is_none_or(|at| !bound.columns.alone[role].contains(&at)) {
                    table.ignored.insert(shared.clone());
                }
            }
            if at.is_some_and(|at| bound.columns.masks[role][at].hides()) {
                table.masked.insert(shared.clone());
            }
            if matches!(column.ty.kind, Kind::Text { padded: false, .. }) {
                table.vocabulary.text_columns.insert(shared.clone());
            }
            // Of two names that differ only in case, the one in lower case needs no quotes.
            let folded = column.name.to_lowercase();
            if folded == column.name || !table.vocabulary.columns.contains_key(&folded) {
                table.vocabulary.columns.insert(folded, shared.clone());
            }
            table.vocabulary.columns.insert(column.name.clone(), shared);
        }
        Ok(table)
    }

    /// For a view, whose query names the columns of other tables.
    pub fn without_columns(source: &Arc<Source>, info: &Arc<TableInfo>) -> Self {
        Self {
            source: Arc::clone(source),
            info: Arc::clone(info),
            structure: Structure::default(),
            vocabulary: Vocabulary { schema: info.entry.schema.clone(), ..Vocabulary::default() },
            unpaired: BTreeSet::new(),
            ignored: BTreeSet::new(),
            masked: BTreeSet::new(),
        }
    }

    /// Reads its objects as they are now.
    pub async fn read(&mut self) -> Result<()> {
        let mut lease = Lease::take(&self.source).await?;
        let entry = &self.info.entry;
        let mut structure = lease.call(|connection| connection.structure(entry)).await?;
        lease.release().await;
        // SQLite does not list the columns of a primary key as NOT NULL.
        for key in structure.objects.clone() {
            let Definition::PrimaryKey(IndexKey { parts, .. }) = key.definition else { continue };
            for part in parts {
                let KeyPart::Column(name) = part else { continue };
                let implied = Object {
                    name,
                    definition: Definition::NotNull,
                    state: State::InForce,
                    partition: None,
                };
                let is_of_table = key.state == State::InForce && key.partition.is_none();
                if is_of_table && !structure.objects.contains(&implied) {
                    structure.objects.push(implied);
                }
            }
        }
        self.vocabulary.language = structure.language;
        self.structure = structure;
        Ok(())
    }

    pub fn shared_name(&self, column: &str) -> String {
        let columns = &self.vocabulary.columns;
        let found = columns.get(column).or_else(|| columns.get(&column.to_lowercase()));
        found.map_or_else(|| column.to_owned(), Clone::clone)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.info.columns.iter().find(|column| column.name == name)
    }

    pub fn traits(&self, column: &str) -> ColumnTraits {
        self.structure.columns.get(column).cloned().unwrap_or_default()
    }

    /// The shared names of the columns that a part of a key is made of.
    pub fn columns_of_part(&self, part: &KeyPart) -> BTreeSet<String> {
        match part {
            KeyPart::Column(name) => [self.shared_name(name)].into(),
            KeyPart::Expression(sql) => self.vocabulary.columns_in(sql),
        }
    }

    /// The shared names of the columns that an object is about.
    pub fn columns_of(&self, object: &Object) -> BTreeSet<String> {
        match &object.definition {
            Definition::PrimaryKey(key) | Definition::Unique(key) | Definition::Index(key) => {
                key.parts.iter().flat_map(|part| self.columns_of_part(part)).collect()
            }
            Definition::ForeignKey(key) => {
                key.columns.iter().map(|(column, _)| self.shared_name(column)).collect()
            }
            Definition::Check(sql) => {
                self.vocabulary.columns_in(sql.as_deref().unwrap_or_default())
            }
            Definition::View(_) => BTreeSet::new(),
            _ => [self.shared_name(&object.name)].into(),
        }
    }

    /// Whether the numbers of a column's sequence may be shown. They tell of the column's values.
    pub fn may_show_values(&self, column: &str) -> bool {
        !self.masked.contains(&self.shared_name(column))
            && self.source.allow(Disclosure::Key, "").is_ok()
    }

    /// An object as a summary names it, after "the".
    pub fn subject(&self, object: &Object) -> String {
        let name = &object.name;
        let subject = match &object.definition {
            Definition::PrimaryKey(_) => format!("primary key {}", self.definition(object)),
            Definition::Unique(_) => {
                format!("unique key{} {}", named(name), self.definition(object))
            }
            Definition::Index(_) => format!("index{} {}", named(name), self.definition(object)),
            Definition::ForeignKey(_) => {
                format!("foreign key{} {}", named(name), self.definition(object))
            }
            Definition::Check(_) => format!("check{} {}", named(name), self.definition(object)),
            Definition::NotNull => format!("NOT NULL of {name}"),
            Definition::Default(_) => format!("default of {name}"),
            Definition::Generated(_) => format!("generated column {name}"),
            Definition::Sequence(_) => format!("sequence of {name}"),
            Definition::View(_) => format!("view {name}"),
        };
        match &object.partition {
            Some(partition) => format!("{subject} of partition {partition}"),
            None => subject,
        }
    }

    /// An object as `source_value` and `target_value` show it.
    pub fn value(&self, object: &Object) -> String {
        let state = match object.state {
            State::InForce => "",
            State::NotValidated => ", not validated",
            State::Declared => ", not enforced",
            State::Disabled => ", disabled or invalid",
        };
        self.definition(object) + state
    }

    fn definition(&self, object: &Object) -> String {
        let sql = |sql: &PrintedSql| match sql {
            None => "(hidden)".into(),
            Some(_) if self.masked.contains(&self.shared_name(&object.name)) => MASK.into(),
            Some(sql) => self.shown_sql(sql),
        };
        match &object.definition {
            Definition::PrimaryKey(key) | Definition::Unique(key) | Definition::Index(key) => {
                self.shown_key(key)
            }
            Definition::ForeignKey(key) => shown_reference(key),
            Definition::NotNull => "NOT NULL".into(),
            Definition::Default(text) | Definition::Generated(text) => sql(text),
            Definition::Check(text) | Definition::View(text) => sql(text),
            Definition::Sequence(counter) => {
                shown_counter(counter, self.may_show_values(&object.name))
            }
        }
    }

    /// SQL on one line. What names a masked column may hold its values.
    fn shown_sql(&self, sql: &str) -> String {
        match self.vocabulary.columns_in(sql).is_disjoint(&self.masked) {
            true => sql.split_whitespace().collect::<Vec<_>>().join(" "),
            false => MASK.into(),
        }
    }

    fn shown_key(&self, key: &IndexKey) -> String {
        let part = |part: &KeyPart| match part {
            KeyPart::Column(name) => name.clone(),
            KeyPart::Expression(sql) => self.shown_sql(sql),
        };
        let mut text = format!("({})", key.parts.iter().map(part).collect::<Vec<_>>().join(", "));
        text.extend(key.predicate.iter().map(|sql| format!(" where {}", self.shown_sql(sql))));
        text.extend(key.options.iter().map(|option| format!(" {option}")));
        text.extend(key.is_deferrable.then_some(" deferrable"));
        text
    }
}

/// Reads the source first, so that a sequence of the target is held to a value that it should have.
pub async fn read_both(tables: &mut PerSide<Described>, bound: &Bound) -> Result<()> {
    for role in Role::BOTH {
        tables[role].read().await.map_err(|error| bound.sides[role].in_error(error))?;
    }
    Ok(())
}

/// The column `object`.
pub fn kind_of(object: &Object) -> &'static str {
    match object.definition {
        Definition::PrimaryKey(_) => "primary_key",
        Definition::Unique(_) => "unique",
        Definition::Index(_) => "index",
        Definition::ForeignKey(_) => "foreign_key",
        Definition::NotNull => "not_null",
        Definition::Default(_) => "default",
        Definition::Generated(_) => "generated",
        Definition::Check(_) => "check",
        Definition::Sequence(_) => "sequence",
        Definition::View(_) => "view",
    }
}

/// A sequence's next value.
pub fn shown_counter(counter: &Counter, may_show: bool) -> String {
    match counter.next {
        None => "(hidden)".into(),
        Some(next) if may_show => next.to_string(),
        Some(_) => MASK.into(),
    }
}

fn named(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!(" \"{name}\"") }
}

fn shown_reference(key: &Reference) -> String {
    let (own, parents): (Vec<_>, Vec<_>) = key.columns.iter().cloned().unzip();
    let mut text = format!("({}) to {} ({})", own.join(", "), key.parent, parents.join(", "));
    for (event, action) in [("delete", key.on_delete), ("update", key.on_update)] {
        let action = match action {
            Action::Refuse => continue,
            Action::Cascade => "cascade",
            Action::SetNull => "set null",
            Action::SetDefault => "set default",
        };
        text += &format!(" on {event} {action}");
    }
    text.extend(key.is_deferrable.then_some(" deferrable"));
    text
}
