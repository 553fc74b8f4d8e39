//! Describes the synonyms of SQL Server and Oracle, which are further names for a table or a view.

use std::collections::HashMap;

use concord_error::Result;
use futures::future::BoxFuture;

use crate::batch::unless_refused;
use crate::{Connection, TableEntry, TableInfo};

/// Looks up all that a schema has of one kind, or the one with this name.
type Lookup<T> =
    for<'a> fn(&'a mut dyn Connection, &'a str, Option<&'a str>) -> BoxFuture<'a, Result<Vec<T>>>;

/// An engine's queries of its catalog.
pub struct Catalog {
    /// Tables and views, without following synonyms.
    pub describe_stored: Lookup<TableInfo>,
    pub read_synonyms: Lookup<Synonym>,
}

pub struct Synonym {
    /// Its own name. It is listed as a view.
    pub entry: TableEntry,
    pub target: Target,
}

/// What a synonym stands for.
pub enum Target {
    /// An object of this database.
    Local { schema: String, name: String },
    /// An object of this server that the catalog does not show.
    Unknown,
    /// An object behind a database link, or on a linked server.
    Remote,
}

/// The tables, views and synonyms of a schema, or the one with this name.
pub async fn describe(
    session: &mut dyn Connection,
    schema: &str,
    table: Option<&str>,
    catalog: &Catalog,
) -> Result<Vec<TableInfo>> {
    let &Catalog { describe_stored, read_synonyms } = catalog;
    let mut tables = describe_stored(session, schema, table).await?;
    if table.is_none() {
        let all = read_synonyms(session, schema, None).await?;
        tables.extend(describe_all(session, all, describe_stored).await?);
    } else if tables.is_empty()
        && let Some(synonym) = read_synonyms(session, schema, table).await?.pop()
    {
        tables.push(resolve(session, synonym, describe_stored).await?);
    }
    Ok(tables)
}

/// The table that a synonym stands for, under that table's own name if the catalog shows it. Its
/// keys and constraints then hold as they do for that name.
async fn resolve(
    session: &mut dyn Connection,
    synonym: Synonym,
    describe: Lookup<TableInfo>,
) -> Result<TableInfo> {
    if let Target::Local { schema, name } = &synonym.target
        && let Some(table) = describe(session, schema, Some(name)).await?.pop()
    {
        return Ok(table);
    }
    describe_by_query(session, synonym).await
}

/// The synonyms of a schema under their own names. Those that cannot be read are left out, and so
/// are the remote ones: a link that is down must not hold up the rest.
async fn describe_all(
    session: &mut dyn Connection,
    synonyms: Vec<Synonym>,
    describe: Lookup<TableInfo>,
) -> Result<Vec<TableInfo>> {
    let mut schemas = HashMap::<String, Vec<TableInfo>>::new();
    let mut tables = Vec::new();
    for synonym in synonyms {
        let target = match &synonym.target {
            Target::Remote => continue,
            Target::Unknown => None,
            Target::Local { schema, name } => {
                if !schemas.contains_key(schema) {
                    schemas.insert(schema.clone(), describe(session, schema, None).await?);
                }
                schemas[schema].iter().find(|table| table.entry.name == *name).cloned()
            }
        };
        tables.extend(match target {
            Some(target) => Some(TableInfo { entry: synonym.entry, ..target }),
            None => unless_refused(describe_by_query(session, synonym).await)?,
        });
    }
    Ok(tables)
}

async fn describe_by_query(session: &mut dyn Connection, synonym: Synonym) -> Result<TableInfo> {
    let name = session.dialect().table_name(&synonym.entry.schema, &synonym.entry.name);
    Ok(TableInfo {
        columns: session.describe_query(&format!("SELECT * FROM {name}")).await?,
        outside_snapshots: matches!(synonym.target, Target::Remote),
        ..TableInfo::new(synonym.entry)
    })
}
