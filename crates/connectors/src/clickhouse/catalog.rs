//! Reads tables, columns and sorting keys from ClickHouse's `system` database.

use std::collections::BTreeMap;

use concord_dialects::clickhouse::{column_type, is_nullable, quote_text};
use concord_error::{ErrorKind, Result};

use super::settings::Merging;
use crate::batch::{records, texts, unless_refused};
use crate::{Column, Connection, Constraints, TableEntry, TableInfo};

/// Leaves out the system's own tables, and those that hold the rows of materialized views.
const LISTED: &str = "database NOT IN ('system', 'INFORMATION_SCHEMA', 'information_schema') \
    AND database != '' AND name NOT LIKE '.inner%'";
/// The engines that keep one row for each value of the sorting key.
const UNIQUE_ENGINES: [&str; 5] =
    ["Replacing", "Summing", "Aggregating", "Coalescing", "Collapsing"];
/// The engines other than views whose rows are those of other tables.
const FRONT_ENGINES: [&str; 4] = ["Distributed", "Merge", "Buffer", "Alias"];
/// The engines that hand each row out once, so that reading them takes it from its real consumer.
const QUEUES: &str = "('Kafka', 'RabbitMQ', 'NATS', 'S3Queue', 'AzureQueue', 'FileLog')";

/// How a table keeps its rows.
struct Storage {
    engine: String,
    sorting_key: String,
    /// The columns of the partition key that are not in the sorting key.
    partition_columns: Vec<String>,
}

pub async fn list_tables(session: &mut dyn Connection) -> Result<Vec<TableEntry>> {
    let sql = format!(
        "SELECT database, name, engine FROM system.tables WHERE {LISTED} AND engine NOT IN {QUEUES}"
    );
    let rows = records(session.query(&sql)).await?;
    Ok(rows.into_iter().map(|[schema, name, engine]| entry(schema, name, &engine)).collect())
}

/// One table, or summaries of all of a database's.
pub async fn describe(
    session: &mut dyn Connection,
    schema: &str,
    name: Option<&str>,
    merging: Merging,
) -> Result<Vec<TableInfo>> {
    let chosen = |column: &str| {
        let one = name.map(|name| format!(" AND {column} = {}", quote_text(name)));
        format!("database = {}{}", quote_text(schema), one.unwrap_or_default())
    };
    let sql = format!(
        "SELECT name, engine, sorting_key, total_rows FROM system.tables \
         WHERE {} AND name NOT LIKE '.inner%' AND engine NOT IN {QUEUES}",
        chosen("name")
    );
    let mut tables = BTreeMap::new();
    for [table, engine, sorting_key, rows] in records(session.query(&sql)).await? {
        let info = TableInfo {
            estimated_rows: rows.parse().ok(),
            is_summary: name.is_none(),
            ..TableInfo::new(entry(schema.into(), table.clone(), &engine))
        };
        tables
            .insert(table, (info, Storage { engine, sorting_key, partition_columns: Vec::new() }));
    }
    let sql = format!(
        "SELECT table, name, type, default_kind, is_in_partition_key > is_in_sorting_key \
         FROM system.columns WHERE {} AND default_kind != 'EPHEMERAL' ORDER BY table, position",
        chosen("table")
    );
    for [table, name, native, default_kind, partitions] in records(session.query(&sql)).await? {
        let Some((table, storage)) = tables.get_mut(&table) else { continue };
        if partitions == "1" {
            storage.partition_columns.push(name.clone());
        }
        if matches!(default_kind.as_str(), "MATERIALIZED" | "ALIAS") {
            table.generated.push(name.clone());
        }
        table.columns.push(column(name, &native));
    }
    let mut described = Vec::new();
    for (mut table, storage) in tables.into_values() {
        add_keys(&mut table, &storage, merging);
        table.warnings.extend(storage.warning(merging));
        if name.is_some() {
            add_restrictions(session, &mut table).await?;
        }
        described.push(table);
    }
    Ok(described)
}

/// A sorting key is an index. It is unique only as far as rows are read as merged.
fn add_keys(table: &mut TableInfo, storage: &Storage, merging: Merging) {
    let is_column = |name: &&str| table.columns.iter().any(|column| column.name == *name);
    let parts: Vec<_> =
        storage.sorting_key.split(", ").map(|part| part.trim_matches('`')).collect();
    let leading: Vec<_> = parts.iter().copied().take_while(is_column).collect();
    // That engine adds its version to the key.
    let is_merged = storage.merges()
        && merging != Merging::AsStored
        && leading.len() == parts.len()
        && !storage.engine.contains("Versioned");
    let apart = storage.columns_that_keep_twins_apart(merging);
    let is_unique = is_merged && apart.is_empty();
    for column in &leading {
        table.add_index_column("sorting key", column, is_unique, is_unique);
    }
    if is_merged && !is_unique {
        for column in leading.into_iter().chain(apart.iter().map(String::as_str)) {
            table.add_index_column("sorting and partition key", column, true, false);
        }
    }
}

impl Storage {
    fn merges(&self) -> bool {
        self.engine.ends_with("MergeTree")
            && UNIQUE_ENGINES.iter().any(|engine| self.engine.contains(engine))
    }

    /// Rows with one sorting key that differ in these may lie in different partitions.
    fn columns_that_keep_twins_apart(&self, merging: Merging) -> &[String] {
        if merging == Merging::WithinPartitions { &self.partition_columns } else { &[] }
    }

    /// Says how rows that are yet to merge are read, if the table can have any.
    fn warning(&self, merging: Merging) -> Option<String> {
        let engine = &self.engine;
        if !self.merges() {
            let passes_on = engine.ends_with("View") || FRONT_ENGINES.contains(&engine.as_str());
            return (passes_on && merging != Merging::AsStored).then(|| {
                format!(
                    "any merging table beneath this {engine} is read with FINAL; final=false in \
                     the URL reads its rows as stored"
                )
            });
        }
        if merging == Merging::AsStored {
            return Some(format!("rows that {engine} has yet to merge are counted"));
        }
        let across = match self.columns_that_keep_twins_apart(merging) {
            [] => "",
            _ => ", and final=across_partitions also joins those of different partitions",
        };
        Some(format!(
            "{engine} is read with FINAL, so rows that it has yet to merge count as one; \
             final=false in the URL reads them as stored{across}"
        ))
    }
}

/// Looks for columns and rows that the login is not shown.
async fn add_restrictions(session: &mut dyn Connection, table: &mut TableInfo) -> Result<()> {
    let TableEntry { schema, name, .. } = &table.entry;
    // The catalog leaves out the columns that were not granted. `DESCRIBE` needs all of them.
    let whole = format!("DESCRIBE TABLE {}", session.dialect().table_name(schema, name));
    match texts(session.query(&whole)).await {
        Err(refusal) if refusal.kind == ErrorKind::PermissionDenied => table.hidden_columns = 1,
        answer => drop(answer?),
    }
    let policies = format!(
        "SELECT 1 FROM system.row_policies WHERE database = {} AND table IN ({}, '') LIMIT 1",
        quote_text(schema),
        quote_text(name)
    );
    if unless_refused(texts(session.query(&policies)).await)?.is_some_and(|rows| !rows.is_empty()) {
        table.warnings.push("a row policy may be hiding rows from this login".into());
    }
    Ok(())
}

/// No statement can update a column of a sorting key or a partition key, or the version or the sign
/// by which an engine merges.
pub async fn constraints(session: &mut dyn Connection, table: &TableEntry) -> Result<Constraints> {
    let (database, name) = (quote_text(&table.schema), quote_text(&table.name));
    // A replicated engine's first arguments are texts.
    let pattern = quote_text(
        r"^\w*(?:Replacing|VersionedCollapsing|Collapsing)MergeTree\((?:'[^']*', )*([^,)]*)",
    );
    let sql = format!(
        "SELECT name FROM system.columns WHERE database = {database} AND table = {name} \
         AND (is_in_sorting_key OR is_in_partition_key OR name IN ( \
           SELECT replaceAll(extract(engine_full, {pattern}), '`', '') FROM system.tables \
           WHERE database = {database} AND name = {name}))"
    );
    let immutable = records(session.query(&sql)).await?.into_iter().map(|[name]| name).collect();
    Ok(Constraints { immutable, ..Constraints::default() })
}

pub async fn describe_query(session: &mut dyn Connection, sql: &str) -> Result<Vec<Column>> {
    let sql = format!("DESCRIBE (SELECT * FROM ({sql}\n))");
    let from_row = |row: Vec<Option<String>>| {
        let mut cells = row.into_iter().map(Option::unwrap_or_default);
        let name = cells.next()?;
        Some(Column { nullable: true, ..column(name, &cells.next()?) })
    };
    Ok(texts(session.query(&sql)).await?.into_iter().filter_map(from_row).collect())
}

fn entry(schema: String, name: String, engine: &str) -> TableEntry {
    TableEntry { schema, name, is_view: engine.ends_with("View") }
}

fn column(name: String, native: &str) -> Column {
    Column { name, ty: column_type(native), nullable: is_nullable(native), masked: false }
}
