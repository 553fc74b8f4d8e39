//! Finds the tables, views, queries and files that a side names.

use std::sync::Arc;

use concord_canon::{Form, Kind, PerSide, Role};
use concord_connectors::TableInfo;
use concord_error::{Result, error};
use concord_federation::adapter::Opening;
use concord_federation::files::{self, Partner, TextOptions};
use concord_federation::names::{self, Pattern};
use concord_federation::{LocalProvider, Provider, Source, from_datafusion};
use datafusion::logical_expr::LogicalPlan;

use super::errors::{in_role, without_record};
use super::{Part, Side};
use crate::context::{Call, Context};
use crate::note::Note;
use crate::options::*;

/// The options that say how a text file is read.
const FILE_OPTIONS: &[OptionName] = &[
    SEPARATOR.name,
    ENCODING.name,
    HEADER_ROW.name,
    SHEET.name,
    DATE_FORMAT.name,
    DECIMAL_MARK.name,
    NULL_TEXT.name,
    QUOTING.name,
    FOOTER_ROWS.name,
    BINARY_FORMAT.name,
];

/// Those of a call's options that say how a text file is read.
pub fn text_options(options: &Options) -> TextOptions {
    TextOptions::new(|name| {
        let option = FILE_OPTIONS.iter().find(|option| option.as_str() == name);
        option.map(|option| options.written(*option).to_vec()).unwrap_or_default()
    })
}

/// Opens the tables of one side.
pub struct Opener<'a> {
    pub cx: &'a Context,
    pub role: Role,
    pub options: &'a Options,
    /// Its rows are not going to be read, so a sample of a file or a collection will do.
    pub describes_only: bool,
    /// What its text files are compared with.
    pub partner: Partner,
}

impl Side {
    /// The two sides that a call names.
    pub async fn resolve_both(call: &Call) -> Result<PerSide<Self>> {
        let resolve = |role: Role, partner| async move {
            let opener = Opener { partner, ..Opener::new(&call.cx, role, &call.options) };
            let side = opener.named(&call.sides[role as usize]).await;
            side.map_err(|error| in_role(role, error))
        };
        Self::open_both(&call.options, resolve).await
    }
}

impl<'a> Opener<'a> {
    pub fn new(cx: &'a Context, role: Role, options: &'a Options) -> Self {
        Self { cx, role, options, describes_only: cx.is_dry_run(), partner: Partner::Absent }
    }

    /// The side whose shards have these names, patterns or queries.
    pub async fn named(&self, names: &[String]) -> Result<Side> {
        let mut labels = Vec::new();
        let mut parts = Vec::new();
        let mut is_pattern = false;
        for name in names {
            if names::is_query(name) {
                let part = self.query(name).await?;
                labels.push(part.label.clone());
                parts.push(part);
            } else {
                labels.push(files::redact(name));
                parts.extend(self.parts_named(name).await?);
                is_pattern |= name.contains('*') && !files::is_path(name);
            }
        }
        let label = labels.join(", ");
        align_shards(&label, &mut parts)?;
        let mut side = self.side(label, parts);
        if side.parts.len() > 1 || is_pattern {
            let shards = side.parts.iter().map(|part| part.label.clone()).collect();
            side.notes.push(Note::Shards(self.role, shards));
        }
        Ok(side)
    }

    /// The side that is one table, which has been described already.
    pub async fn described(
        &self,
        label: &str,
        source: &Arc<Source>,
        table: Arc<TableInfo>,
    ) -> Result<Side> {
        Ok(self.side(label.into(), vec![self.table(label, source, table).await?]))
    }

    fn side(&self, label: String, parts: Vec<Part>) -> Side {
        let notes = parts.iter().flat_map(Part::notes).collect();
        let has_masks = self.options.has(MASK_COLUMNS);
        Side { role: self.role, label, parts, notes, ignores_hidden_columns: false, has_masks }
    }

    fn part(&self, label: &str, provider: Provider) -> Part {
        Part::new(self.role, label, provider, self.options)
    }

    fn opening(&self) -> Opening {
        let mut text = text_options(self.options);
        text.partner = self.partner.clone();
        text.key = self.options.get(KEY).first().map(|name| name.trim_matches('"').into());
        Opening { describes_only: self.describes_only, text }
    }

    async fn table(
        &self,
        label: &str,
        source: &Arc<Source>,
        table: Arc<TableInfo>,
    ) -> Result<Part> {
        match Provider::for_table(source, table, &self.opening()).await {
            Ok(provider) => Ok(self.part(label, provider)),
            Err(error) if self.options.has(MASK_COLUMNS) => Err(without_record(error, source)),
            Err(error) => Err(error),
        }
    }

    async fn view(&self, label: &str, view: &str) -> Result<Part> {
        let plan = self.cx.resolver.view(view, &self.cx.run).await?.ok_or_else(|| {
            error!(UndefinedTable, "view \"{view}\" does not exist").with_hint(
                "A side is source.table, source.schema.table, a view, a query or a file.",
            )
        })?;
        self.planned(label, &plan)
    }

    async fn query(&self, sql: &str) -> Result<Part> {
        let (label, plan) = self.cx.resolver.query(sql, &self.cx.run).await?;
        self.planned(&label, &plan)
    }

    fn planned(&self, label: &str, plan: &LogicalPlan) -> Result<Part> {
        let optimized = self.cx.state.optimize(plan).map_err(from_datafusion)?;
        Ok(self.part(label, Provider::for_view(optimized, self.cx.state.config())))
    }

    async fn parts_named(&self, name: &str) -> Result<Vec<Part>> {
        let sources = self.cx.resolver.sources();
        let path = names::split(name);
        let source = (path.len() > 1).then(|| sources.find(&path[0]));
        // `shop.csv` is a table if there is such a source.
        if files::is_path(name) && !matches!(source, Some(Ok(_))) {
            let dataset =
                files::open(&sources.engines, name, &self.opening(), self.cx.may_read_files)
                    .await?;
            let provider = Provider::Local(LocalProvider::Files(dataset));
            return Ok(vec![self.part(&files::redact(name), provider)]);
        }
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        let (source, schema, table) = match (source, &path[..]) {
            (Some(Ok(source)), [_, table]) => (source, None, *table),
            (Some(Ok(source)), [_, schema, table]) => (source, Some(*schema), *table),
            (_, [view] | ["public", view]) => return Ok(vec![self.view(name, view).await?]),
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
        let default_schema = source.default_schema().await?;
        let mut parts = Vec::new();
        for table in tables {
            let label = label_of(&source, default_schema.as_deref(), &table);
            parts.push(self.table(&label, &source, Arc::new(table)).await?);
        }
        Ok(parts)
    }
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
    let entries = source.list_tables().await?;
    let pattern = Pattern::new(table)?;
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
    let has_many = schemas.len() > 1;
    let mut tables = Vec::new();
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

/// Makes sure that there are shards, that none is named twice, and that all have the same columns.
fn align_shards(label: &str, parts: &mut [Part]) -> Result<()> {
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
    others.iter_mut().try_for_each(|other| align(other, first))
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
    let [wanted, found] =
        [first, &*shard].map(|part| part.columns().map(|c| c.name.as_str()).collect::<Vec<_>>());
    if found.len() > wanted.len() {
        return Err(unlike("it has more columns".into()));
    }
    if shard.zone() != first.zone() {
        return Err(unlike("its source has another time_zone".into()));
    }
    let mut order = Vec::new();
    for (column, partner) in first.columns().zip(names::pair_up(&wanted, &found, "column")) {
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
