//! Reads a catalog's tables from its `information_schema`, and pins those that have versions.
//!
//! Trino shows no keys, and cannot vouch for a `NOT NULL` of data that others write.

use std::collections::BTreeMap;

use concord_dialects::Dialect;
use concord_dialects::trino::{Trino, column_type, quote_text};
use concord_error::{Error, ErrorKind, Result, error};

use crate::batch::{records, unless_refused};
use crate::{Column, Connection, TableEntry, TableInfo, TimeTravel};

/// A format of tables that can be read at a version.
#[derive(Debug, Clone, Copy)]
pub enum Format {
    Iceberg,
    Delta,
}

/// The formats that a catalog's tables may have. It fails if there is no such catalog.
pub async fn formats(session: &mut dyn Connection, trino: &Trino) -> Result<&'static [Format]> {
    let sql = "SELECT catalog_name, connector_name FROM system.metadata.catalogs";
    let any = &[Format::Iceberg, Format::Delta];
    let catalogs = match records(session.query(sql)).await {
        Err(cause) if is_about_the_statement(&cause) => return Ok(any),
        catalogs => catalogs?,
    };
    let Some([_, connector]) = catalogs.iter().find(|[name, _]| *name == trino.catalog) else {
        return Err(error!(UndefinedObject, "catalog \"{}\" does not exist", trino.catalog)
            .suggesting(&trino.catalog, catalogs.iter().map(|[name, _]| name.as_str())));
    };
    Ok(match connector.as_str() {
        "iceberg" => &[Format::Iceberg],
        "delta_lake" => &[Format::Delta],
        // These pass a table on to the connector of its format.
        "hive" | "lakehouse" => any,
        _ => &[],
    })
}

/// A login may be barred from the catalog `system`, and an old server names no connectors.
fn is_about_the_statement(cause: &Error) -> bool {
    cause.kind == ErrorKind::UndefinedColumn
        || (cause.kind == ErrorKind::PermissionDenied && cause.message.contains("system"))
}

/// A condition on a view of `information_schema`.
pub fn chosen(schema: &str, table: Option<&str>) -> String {
    let one = table.map(|name| format!(" AND table_name = {}", quote_text(name)));
    format!("table_schema = {}{}", quote_text(schema), one.unwrap_or_default())
}

pub async fn list(
    session: &mut dyn Connection,
    trino: &Trino,
    condition: &str,
) -> Result<Vec<TableEntry>> {
    let tables = trino.table_name("information_schema", "tables");
    let sql =
        format!("SELECT table_schema, table_name, table_type FROM {tables} WHERE {condition}");
    let entry =
        |[schema, name, kind]: [String; 3]| TableEntry { schema, name, is_view: kind == "VIEW" };
    Ok(records(session.query(&sql)).await?.into_iter().map(entry).collect())
}

/// One table, or summaries of all of a schema's.
pub async fn describe(
    session: &mut dyn Connection,
    trino: &Trino,
    schema: &str,
    name: Option<&str>,
) -> Result<Vec<TableInfo>> {
    let condition = chosen(schema, name);
    let described = |entry: TableEntry| {
        (entry.name.clone(), TableInfo { is_summary: name.is_none(), ..TableInfo::new(entry) })
    };
    let mut tables: BTreeMap<_, _> =
        list(session, trino, &condition).await?.into_iter().map(described).collect();
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "SELECT table_name, column_name, data_type FROM {} WHERE {condition} \
         ORDER BY ordinal_position",
        trino.table_name("information_schema", "columns")
    );
    for [table, name, native] in records(session.query(&sql)).await? {
        if let Some(table) = tables.get_mut(&table) {
            let ty = column_type(&native);
            table.columns.push(Column { name, ty, nullable: true, masked: false });
        }
    }
    // The catalog has no columns for a table that cannot be opened. A query says why.
    for table in tables.values_mut().filter(|table| name.is_some() && table.columns.is_empty()) {
        let all = format!("SELECT * FROM {}", trino.table_name(schema, &table.entry.name));
        table.columns = session.describe_query(&all).await?;
    }
    Ok(tables.into_values().collect())
}

/// Pins a table at its current version, if it has one that shows the table as it is.
pub async fn pin(
    session: &mut dyn Connection,
    table: &TableInfo,
    formats: &[Format],
) -> Result<Option<TimeTravel>> {
    let TableEntry { schema, name, is_view: false } = &table.entry else { return Ok(None) };
    let dialect = session.dialect();
    for format in formats {
        let log = |suffix: &str| dialect.table_name(schema, &format!("{name}${suffix}"));
        let sql = match format {
            // The latest snapshot may be on another branch, or have been rolled back.
            Format::Iceberg => {
                format!("SELECT snapshot_id FROM {} WHERE name = 'main'", log("refs"))
            }
            Format::Delta => format!("SELECT max(version) FROM {}", log("history")),
        };
        let latest = unless_refused(records(session.query(&sql)).await)?.unwrap_or_default().pop();
        if let Some(version) = latest.and_then(|[version]| version.parse::<i64>().ok()) {
            let clause = format!("FOR VERSION AS OF {version}");
            let is_current = unless_refused(has_current_columns(session, table, &clause).await)?;
            return Ok((is_current == Some(true)).then_some(TimeTravel { clause }));
        }
    }
    Ok(None)
}

/// A snapshot has the columns of its own time, and `ALTER TABLE` makes no new one.
async fn has_current_columns(
    session: &mut dyn Connection,
    table: &TableInfo,
    clause: &str,
) -> Result<bool> {
    let dialect = session.dialect();
    let name = dialect.table_name(&table.entry.schema, &table.entry.name);
    let then = session.describe_query(&format!("SELECT * FROM {name} {clause}")).await?;
    // A result and the catalog differ in the quotes and spaces of a type's name.
    let spelled = |column: &Column| (column.name.clone(), column.ty.native.replace(['"', ' '], ""));
    let Some(last) = then.last() else { return Ok(false) };
    if !then.iter().map(spelled).eq(table.columns.iter().map(spelled)) {
        return Ok(false);
    }
    // A column that was dropped and added again is the last, and has lost its values.
    let has_value = |from: &str| {
        let column = dialect.quote_name(&last.name);
        format!("EXISTS (SELECT 1 FROM {from} WHERE {column} IS NOT NULL)")
    };
    let sql = format!("SELECT {} = {}", has_value(&name), has_value(&format!("{name} {clause}")));
    Ok(records(session.query(&sql)).await?.pop().is_some_and(|[is_same]| is_same == "true"))
}
