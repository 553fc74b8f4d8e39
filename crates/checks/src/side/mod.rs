//! One side of a check: a table, a view, a file, or several of them as shards.

mod access;
mod local;
mod nesting;
mod part;

use std::collections::BTreeSet;
use std::sync::Arc;

use concord_canon::{Form, Kind, Zone};
use concord_connectors::{Column, Index, TableInfo};
use concord_error::{Error, ErrorKind, Result, error};
use concord_federation::adapter::Opening;
use concord_federation::files::{self, TextOptions};
use concord_federation::names::{self, Pattern};
use concord_federation::{Egress, Source};

pub use self::access::{Access, cells_of};
pub use self::local::keep_rows;
pub use self::part::{Part, Restriction, describe};
use crate::context::Context;
use crate::options::Options;
use crate::output::counted;

pub const ROLES: [&str; 2] = ["source", "target"];

#[derive(Clone)]
pub struct Side {
    /// `SOURCE` or `TARGET`.
    pub role: usize,
    pub label: String,
    /// At least one, all with the same columns in the same order.
    pub parts: Vec<Part>,
    pub notes: Vec<String>,
    /// Some columns of the check are masked.
    pub has_masks: bool,
}

impl Side {
    pub async fn resolve_both(
        cx: &Context,
        names: &[Vec<String>],
        options: &Options,
    ) -> Result<[Self; 2]> {
        let resolve = |role: usize| Self::resolve(cx, role, &names[role], options);
        let (source, target) = futures::join!(resolve(0), resolve(1));
        Ok([source?, target?])
    }

    pub async fn resolve(
        cx: &Context,
        role: usize,
        names: &[String],
        options: &Options,
    ) -> Result<Self> {
        let label = names.iter().map(|name| files::redact(name)).collect::<Vec<_>>().join(", ");
        let resolved = async {
            let mut parts = Vec::new();
            for name in names {
                parts.extend(parts_named(cx, name, options).await?);
            }
            let is_pattern = names.iter().any(|name| name.contains('*') && !files::is_path(name));
            Self::of_parts(role, label.clone(), parts, is_pattern)
        };
        resolved.await.map_err(|error| {
            error.in_context(concord_error::Context::Side { role: ROLES[role].into(), table: None })
        })
    }

    pub fn of_parts(
        role: usize,
        label: String,
        mut parts: Vec<Part>,
        is_pattern: bool,
    ) -> Result<Self> {
        let Some((first, others)) = parts.split_first_mut() else {
            return Err(error!(UndefinedTable, "no table matches \"{label}\""));
        };
        for (index, other) in others.iter().enumerate() {
            if other.label == first.label
                || others[..index].iter().any(|seen| seen.label == other.label)
            {
                return Err(error!(InvalidArgument, "shard \"{}\" is named twice", other.label));
            }
        }
        others.iter_mut().try_for_each(|other| align(other, first))?;
        let mut notes: Vec<_> = parts.iter().flat_map(Part::notes).collect();
        if parts.len() > 1 || is_pattern {
            let labels: Vec<_> = parts.iter().map(|part| part.label.as_str()).collect();
            let shards = counted(parts.len() as u64, "shard");
            notes.push(format!("the {} is {shards}: {}", ROLES[role], labels.join(", ")));
        }
        Ok(Self { role, label, parts, notes, has_masks: false })
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.parts[0].columns()
    }

    pub fn column(&self, index: usize) -> &Column {
        self.parts[0].column(index)
    }

    /// The names of its columns, and of the fields that any shard has nested in them.
    pub fn paths(&self) -> BTreeSet<&str> {
        let datasets = self.parts.iter().filter_map(|part| part.local()?.dataset());
        let fields = datasets.flat_map(|dataset| &dataset.info().columns);
        self.columns().chain(fields).map(|own| own.name.as_str()).collect()
    }

    pub fn find_column(&self, name: &str) -> Result<Option<usize>> {
        let name = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(name);
        names::find(name, self.columns().map(|column| column.name.as_str()), "column")
    }

    /// `role` says what the column is wanted for: "key column".
    pub fn no_column(&self, role: &str, name: &str) -> Error {
        let known = self.columns().map(|column| column.name.as_str());
        error!(
            UndefinedColumn,
            "{role} \"{name}\" does not exist in {} table \"{}\"", ROLES[self.role], self.label
        )
        .with_detail(format!("Its columns are {}.", crate::output::quoted_list(known.clone())))
        .suggesting(name, known)
    }

    /// Those of the first shard.
    pub fn indexes(&self) -> &[Index] {
        self.parts[0].table().map_or(&[], |table| &table.indexes)
    }

    pub fn zone(&self) -> Zone {
        self.parts[0].zone()
    }

    pub fn estimated_rows(&self) -> Option<u64> {
        self.parts.iter().map(Part::estimated_rows).sum()
    }

    pub fn sources(&self) -> Vec<Arc<Source>> {
        self.parts.iter().flat_map(Part::sources).collect()
    }

    async fn confirm(&self) -> Result<()> {
        for query in self.parts.iter().filter_map(Part::remote) {
            if let Some(table) = &query.base {
                query.source.confirm(table).await.map_err(|error| self.blame(error))?;
            }
        }
        Ok(())
    }

    /// A source of this side that lets no values out.
    pub fn keeps_values(&self) -> Option<Arc<Source>> {
        self.sources().into_iter().find(|source| source.egress == Egress::Hashes)
    }

    /// An error shows the value that it choked on, in quotes or as a number. Cuts it off there where
    /// values are hidden.
    pub fn censor(&self, mut error: Error) -> Error {
        if self.has_masks {
            let adapted = self.parts.iter().filter(|part| part.local().is_some());
            error = adapted
                .flat_map(Part::sources)
                .fold(error, |error, own| without_record(error, &own));
        }
        let hides_values = self.has_masks || self.keeps_values().is_some();
        let may_show_one = match error.kind {
            ErrorKind::Source => true,
            ErrorKind::InvalidData | ErrorKind::OutOfRange => !error.message.starts_with("file \""),
            _ => false,
        };
        let text = &error.message;
        let starts_a_value = |(at, own): &(usize, char)| {
            let starts_a_word = text[..*at].trim_end_matches('-').ends_with([' ', '(', '[']);
            matches!(own, '"' | '\'') || own.is_ascii_digit() && starts_a_word
        };
        match text.char_indices().find(starts_a_value) {
            Some((at, _)) if hides_values && may_show_one => {
                Error::new(error.kind, format!("{}{}", &text[..at], crate::output::MASK))
            }
            _ => error,
        }
    }

    /// Names this side in an error.
    pub fn blame(&self, mut error: Error) -> Error {
        // A side that is one file is named once.
        error.message = error.message.replacen(&format!("file \"{}\": ", self.label), "", 1);
        error.in_context(concord_error::Context::Side {
            role: ROLES[self.role].into(),
            table: Some(self.label.clone()),
        })
    }

    pub fn title(&self) -> String {
        format!("{} side \"{}\"", ROLES[self.role], self.label)
    }
}

/// An error about a server's record shows its key or its value. One about a file gives a line.
fn without_record(error: Error, source: &Source) -> Error {
    match error.kind {
        ErrorKind::InvalidData if !source.is_embedded() => {
            error!(InvalidData, "a record cannot be read")
                .with_hint("Without mask_columns, the error says which and why.")
        }
        _ => error,
    }
}

async fn parts_named(cx: &Context, name: &str, options: &Options) -> Result<Vec<Part>> {
    let path = names::split(name);
    let source =
        path.first().filter(|_| path.len() > 1).map(|source| cx.resolver.sources().find(source));
    // `shop.csv` is a table if there is such a source.
    if files::is_path(name) && !matches!(source, Some(Ok(_))) {
        let opening = Opening { is_glance: cx.rehearsal.is_some(), text: text_options(options) };
        let dataset = files::open(name, &opening, cx.may_read_files).await?;
        return Ok(vec![Part::of_file(&files::redact(name), dataset)]);
    }
    let path: Vec<_> = path.iter().map(String::as_str).collect();
    let (source, schema, table) = match (source, &path[..]) {
        (Some(Ok(source)), [_, table]) => (source, None, *table),
        (Some(Ok(source)), [_, schema, table]) => (source, Some(*schema), *table),
        (_, [view] | ["public", view]) => {
            let plan = cx.resolver.view(view, &cx.run).await?.ok_or_else(|| {
                error!(UndefinedTable, "view \"{view}\" does not exist")
                    .with_hint("A side is source.table, source.schema.table, a view or a file.")
            })?;
            return Ok(vec![Part::of_view(cx, name, plan)?]);
        }
        (Some(Err(unknown)), _) => return Err(unknown),
        _ => {
            return Err(error!(
                InvalidArgument,
                "\"{name}\" has more parts than source.schema.table"
            ));
        }
    };
    let is_pattern = name.contains('*') && !name.contains('"');
    let tables = match is_pattern {
        true => matching_tables(&source, schema, table).await?,
        false => vec![source.find_table(schema, table).await?],
    };
    if tables.is_empty() {
        return Err(error!(UndefinedTable, "no table matches \"{name}\""));
    }
    let (default, mut parts) = (source.default_schema().await?, Vec::new());
    for table in tables {
        let (label, is_glance) =
            (label_of(&source, default.as_deref(), &table), cx.rehearsal.is_some());
        parts.push(Part::of_table(&label, &source, Arc::new(table), options, is_glance).await?);
    }
    Ok(parts)
}

fn text_options(options: &Options) -> TextOptions {
    TextOptions::new(|name| options.list(name).to_vec())
}

/// The shortest name that means a table.
pub fn label_of(source: &Source, default_schema: Option<&str>, table: &TableInfo) -> String {
    let schema = Some(table.entry.schema.as_str()).filter(|schema| Some(*schema) != default_schema);
    let path = [Some(source.name()), schema, Some(&table.entry.name)];
    names::join(&path.into_iter().flatten().collect::<Vec<_>>())
}

async fn matching_tables(
    source: &Arc<Source>,
    schema: Option<&str>,
    table: &str,
) -> Result<Vec<TableInfo>> {
    let (entries, pattern) = (source.list_tables().await?, Pattern::new(table)?);
    let mut schemas = vec![source.find_schema(schema, &entries).await?];
    if let Some(schema) = schema.filter(|schema| schema.contains('*')) {
        let pattern = Pattern::new(schema)?;
        schemas = entries
            .into_iter()
            .map(|entry| entry.schema)
            .filter(|name| pattern.fits(name))
            .collect();
        schemas.dedup();
    }
    let (mut tables, has_many) = (Vec::new(), schemas.len() > 1);
    for schema in schemas {
        let described = source.describe_schema(&schema).await?;
        // Its parent, in another schema, may be a shard too.
        let fits = |table: &TableInfo| {
            pattern.fits(&table.entry.name) && !(table.is_partition && has_many)
        };
        tables.extend(described.into_iter().filter(fits));
    }
    Ok(tables)
}

/// Puts a shard's columns in the first shard's order. One rule must serve both, so their types may
/// differ in length and width only.
fn align(shard: &mut Part, first: &Part) -> Result<()> {
    let meaning = |kind: Kind| match kind {
        Kind::Text { padded: false, .. } => Kind::TEXT,
        Kind::Integer { .. } | Kind::Binary { .. } => Form::of(kind).kind(),
        Kind::Decimal { scale, .. } => Kind::Decimal { precision: None, scale },
        other => other,
    };
    let unlike = |what: String| {
        error!(
            TypeMismatch,
            "shard \"{}\" is unlike shard \"{}\": {what}", shard.label, first.label
        )
    };
    let [wanted, own] =
        [first, &*shard].map(|part| part.columns().map(|c| c.name.as_str()).collect::<Vec<_>>());
    if own.len() > wanted.len() {
        return Err(unlike("it has more columns".into()));
    }
    if shard.zone() != first.zone() {
        return Err(unlike("its source has another time_zone".into()));
    }
    let mut order = Vec::new();
    for (column, partner) in first.columns().zip(names::pair_up(&wanted, &own, "column")) {
        let index =
            partner?.ok_or_else(|| unlike(format!("it has no column \"{}\"", column.name)))?;
        let ty = &shard.column(index).ty;
        if meaning(ty.kind) != meaning(column.ty.kind) {
            return Err(unlike(format!(
                "its column \"{}\" is {}, not {}",
                column.name, ty.native, column.ty.native
            )));
        }
        order.push(index);
    }
    shard.reorder(&order);
    Ok(())
}
