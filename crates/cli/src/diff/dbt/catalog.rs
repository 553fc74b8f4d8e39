//! Finds the table of a dbt model on one side, which may be another target than the manifest's.

use std::collections::BTreeMap;
use std::sync::Arc;

use concord_connectors::{TableEntry, TableInfo};
use concord_error::{Result, error};
use concord_federation::{Source, names};

use super::manifest::Node;
use crate::runner::Runner;

/// The tables of one side.
pub struct Catalog {
    source: Arc<Source>,
    /// The schema of its dbt target, if the user has named it.
    pub schema: Option<String>,
    default_schema: Option<String>,
    /// Each schema's tables.
    schemas: Vec<(String, Vec<TableEntry>)>,
    described: BTreeMap<String, Vec<TableInfo>>,
}

/// Where a model's table was looked for, and what was found.
pub struct Search {
    /// The name that it would have in the likeliest schema.
    pub expected: String,
    /// The likeliest first.
    pub found: Vec<TableEntry>,
}

impl Catalog {
    /// `side` is `source` or `source.schema`.
    pub async fn read(runner: &Runner, side: &str) -> Result<Self> {
        let (source, schema) = match &names::split(side)[..] {
            _ if concord_federation::files::is_path(side) || names::is_query(side) => {
                return Err(not_a_schema());
            }
            [source] => (runner.session.source(source)?, None),
            [source, schema] => (runner.session.source(source)?, Some(schema.clone())),
            _ => return Err(not_a_schema()),
        };
        let mut schemas = BTreeMap::<String, Vec<_>>::new();
        for table in source.list_tables().await? {
            schemas.entry(table.schema.clone()).or_default().push(table);
        }
        Ok(Self {
            default_schema: source.default_schema().await?,
            source,
            schema,
            schemas: schemas.into_iter().collect(),
            described: BTreeMap::new(),
        })
    }

    /// Looks for a node of a manifest that was made for the target `made_for`, in the target `wanted`.
    pub fn search(&self, node: &Node, made_for: Option<&str>, wanted: Option<&str>) -> Search {
        let schemas = schemas_for(node, made_for, wanted);
        let table_in = |schema: &String| {
            let (_, tables) = find(schema, &self.schemas, |(name, _)| name)?;
            find(node.table(), tables, |table| &table.name).cloned()
        };
        Search {
            expected: self.name(&schemas[0], node.table()),
            found: schemas.iter().filter_map(table_in).collect(),
        }
    }

    pub async fn describe(&mut self, table: &TableEntry) -> Result<Option<&TableInfo>> {
        if !self.described.contains_key(&table.schema) {
            let tables = self.source.describe_schema(&table.schema).await?;
            self.described.insert(table.schema.clone(), tables);
        }
        Ok(self.described[&table.schema].iter().find(|info| info.entry.name == table.name))
    }

    /// The name by which results know a table.
    pub fn label(&self, table: &TableEntry) -> String {
        self.name(&table.schema, &table.name)
    }

    /// Whether a side of a saved pair means this table.
    pub fn is_named(&self, table: &TableEntry, side: &str) -> bool {
        let default = self.default_schema.clone().unwrap_or_default();
        let path = names::split(side);
        let (source, schema, name) = match &path[..] {
            [source, name] => (source, &default, name),
            [source, schema, name] => (source, schema, name),
            _ => return false,
        };
        source.eq_ignore_ascii_case(self.source.name())
            && schema.eq_ignore_ascii_case(&table.schema)
            && names::find(name, [table.name.as_str()], "table") == Ok(Some(0))
    }

    /// Whether a schema of one name is the same schema in both.
    pub fn is_same_database(&self, other: &Self) -> bool {
        self.address() == other.address()
    }

    /// Whether its URL leads to the database of this name.
    pub fn is_in(&self, database: &str) -> bool {
        let location = self.source.location();
        location.split(['/', ' ']).skip(1).any(|part| part.eq_ignore_ascii_case(database))
    }

    /// Where the database is. On MySQL the URL's path is only the default schema.
    fn address(&self) -> String {
        let location = self.source.location();
        let server = self
            .default_schema
            .as_ref()
            .and_then(|schema| location.strip_suffix(&format!("/{schema}")));
        server.unwrap_or(&location).into()
    }

    fn name(&self, schema: &str, table: &str) -> String {
        match self.default_schema.as_deref() == Some(schema) {
            true => names::join(&[self.source.name(), table]),
            false => names::join(&[self.source.name(), schema, table]),
        }
    }
}

fn not_a_schema() -> concord_error::Error {
    error!(InvalidArgument, "--dbt compares two databases or schemas")
        .with_hint("Name the source's schema and then the target's, as in: URL prod dev")
}

/// The schemas in which the target `wanted` may have a node, the likeliest first.
///
/// By default a custom schema is `TARGET_CUSTOM`. Many projects make it `CUSTOM` alone in
/// production, and some of those leave it out elsewhere.
fn schemas_for(node: &Node, made_for: Option<&str>, wanted: Option<&str>) -> Vec<String> {
    let schema = node.schema.clone().unwrap_or_default();
    let is_made_for =
        |target: &str| made_for.is_some_and(|schema| schema.eq_ignore_ascii_case(target));
    let Some(wanted) = wanted.filter(|wanted| !is_made_for(wanted)) else { return vec![schema] };
    let prefixed = |custom: &str| format!("{wanted}_{custom}");
    let suffix = made_for.and_then(|target| schema.strip_prefix(target)?.strip_prefix('_'));
    match (suffix, &node.config.schema) {
        _ if node.config.target_schema.is_some() && !is_made_for(&schema) && suffix.is_none() => {
            vec![schema]
        }
        (Some(custom), _) => vec![prefixed(custom), custom.into()],
        (None, Some(custom)) => vec![prefixed(custom), custom.clone(), wanted.into()],
        (None, None) if is_made_for(&schema) => vec![wanted.into()],
        (None, None) => vec![schema, wanted.into()],
    }
}

/// The item of this name, else the only one that differs from it in case: the database folds a name
/// that dbt does not quote.
pub fn find<'a, T>(name: &str, items: &'a [T], name_of: fn(&T) -> &String) -> Option<&'a T> {
    let folded = name.to_lowercase();
    items.iter().find(|item| name_of(item) == name).or_else(|| {
        let mut alike = items.iter().filter(|item| name_of(item).to_lowercase() == folded);
        alike.next().filter(|_| alike.next().is_none())
    })
}
