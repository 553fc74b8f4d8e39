//! Reads the `sys` views, which show what the login has any permission on.

use std::collections::BTreeMap;

use concord_dialects::sqlserver::{column_type, text_literal};
use concord_error::Result;

use super::errors::refusal;
use crate::batch::records;
use crate::synonyms::{self, Catalog, Synonym, Target};
use crate::{Column, Connection, Constraints, Identity, TableEntry, TableInfo, masks};

const OBJECTS: &str = "sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id";
const IS_TABLE_OR_VIEW: &str = "o.type IN ('U', 'V', 'ET') AND o.is_ms_shipped = 0";

/// The system type of a column `c` of `sys.columns` or of a described result. CLR types share one
/// number, and `vector` (255) has that of `varbinary`.
const TYPE: &str = "TYPE_NAME(CASE WHEN c.system_type_id = 240 OR c.user_type_id = 255 \
    THEN c.user_type_id ELSE c.system_type_id END), c.max_length, c.precision, c.scale";

/// A condition: the login sees the values of a column `c`. SQL Server 2022 grants that by column,
/// and earlier versions answer the second question with NULL.
const IS_UNMASKED: &str = "(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') = 1 \
    OR HAS_PERMS_BY_NAME(QUOTENAME(s.name) + N'.' + QUOTENAME(o.name), 'OBJECT', 'UNMASK', c.name, \
    'COLUMN') = 1)";

/// Synonyms `y`, each with the object `t` that it stands for if that is in this database and the
/// login may see it. Those for a procedure or a function are left out, as far as that tells.
const SYNONYMS: &str = "sys.synonyms y JOIN sys.schemas s ON s.schema_id = y.schema_id \
    LEFT JOIN sys.objects t ON t.object_id = CASE WHEN PARSENAME(y.base_object_name, 4) IS NULL \
    AND COALESCE(PARSENAME(y.base_object_name, 3), DB_NAME()) = DB_NAME() \
    THEN OBJECT_ID(y.base_object_name) END WHERE (t.type IS NULL OR t.type IN ('U', 'V', 'ET'))";

/// It takes a value of any type.
const LENGTH: &str = "DATALENGTH";

pub async fn list_tables(session: &mut dyn Connection) -> Result<Vec<TableEntry>> {
    let sql = format!(
        "SELECT s.name, o.name, RTRIM(o.type) FROM {OBJECTS} WHERE {IS_TABLE_OR_VIEW} \
         UNION ALL SELECT s.name, y.name, N'V' FROM {SYNONYMS}"
    );
    let entry =
        |[schema, name, kind]: [String; 3]| TableEntry { schema, name, is_view: kind == "V" };
    Ok(records(session.query(&sql)).await?.into_iter().map(entry).collect())
}

const CATALOG: Catalog = Catalog {
    describe_stored: |session, schema, table| Box::pin(describe_stored(session, schema, table)),
    read_synonyms: |session, schema, name| Box::pin(read_synonyms(session, schema, name)),
};

pub async fn describe(
    session: &mut dyn Connection,
    schema: &str,
    table: Option<&str>,
) -> Result<Vec<TableInfo>> {
    synonyms::describe(session, schema, table, &CATALOG).await
}

async fn read_synonyms(
    session: &mut dyn Connection,
    schema: &str,
    name: Option<&str>,
) -> Result<Vec<Synonym>> {
    let sql = format!(
        "SELECT s.name, y.name, SCHEMA_NAME(t.schema_id), t.name, PARSENAME(y.base_object_name, 4) \
         FROM {SYNONYMS} AND s.name = {}",
        text_literal(schema)
    );
    let synonym = |[schema, name, target_schema, target_name, server]: [String; 5]| {
        let target = if !server.is_empty() {
            Target::Remote
        } else if target_name.is_empty() {
            Target::Unknown
        } else {
            Target::Local { schema: target_schema, name: target_name }
        };
        Synonym { entry: TableEntry { schema, name, is_view: true }, target }
    };
    let is_wanted = |Synonym { entry, .. }: &Synonym| {
        entry.schema == schema && name.is_none_or(|name| name == entry.name)
    };
    Ok(records(session.query(&sql)).await?.into_iter().map(synonym).filter(is_wanted).collect())
}

async fn describe_stored(
    session: &mut dyn Connection,
    schema: &str,
    table: Option<&str>,
) -> Result<Vec<TableInfo>> {
    let which = table.map(|name| format!(" AND o.name = {}", text_literal(name)));
    let chosen = format!(
        "{IS_TABLE_OR_VIEW} AND s.name = {}{}",
        text_literal(schema),
        which.unwrap_or_default()
    );
    let mut tables = read_tables(session, &chosen).await?;
    // The server's own comparison may ignore case and trailing spaces.
    tables.retain(|name, found| found.entry.schema == schema && table.is_none_or(|t| t == name));
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    read_columns(session, &chosen, &mut tables).await?;
    if tables.values().any(|table| table.entry.is_view) {
        read_view_columns(session, &chosen, &mut tables).await?;
    }
    for table in tables.values_mut() {
        mark_inherited_masks(session, table).await?;
    }

    let sql = format!(
        "SELECT o.name, i.name, c.name, i.is_unique, i.is_primary_key FROM {OBJECTS} \
         JOIN sys.indexes i ON i.object_id = o.object_id \
         JOIN sys.index_columns k ON k.object_id = o.object_id AND k.index_id = i.index_id \
         JOIN sys.columns c ON c.object_id = o.object_id AND c.column_id = k.column_id \
         WHERE {chosen} AND i.type IN (1, 2, 7) AND k.key_ordinal > 0 AND i.has_filter = 0 \
         AND i.is_disabled = 0 AND i.is_hypothetical = 0 ORDER BY i.name, k.key_ordinal"
    );
    for [table, index, column, unique, primary] in records(session.query(&sql)).await? {
        if let Some(table) = tables.get_mut(&table) {
            table.add_index_column(&index, &column, unique == "1", primary == "1");
        }
    }
    Ok(tables.into_values().collect())
}

/// The catalog marks only stored columns. A view or a computed column inherits their masks.
async fn mark_inherited_masks(session: &mut dyn Connection, table: &mut TableInfo) -> Result<()> {
    let TableInfo { entry, columns, generated, .. } = table;
    let has_masks = columns.iter().any(|column| column.masked);
    let may_inherit =
        |column: &&mut Column| entry.is_view || (has_masks && generated.contains(&column.name));
    let heirs: Vec<_> = columns.iter_mut().filter(may_inherit).collect();
    let from = session.dialect().table_name(&entry.schema, &entry.name);
    masks::mark(session, &from, heirs, LENGTH).await
}

async fn read_tables(
    session: &mut dyn Connection,
    chosen: &str,
) -> Result<BTreeMap<String, TableInfo>> {
    let sql = format!(
        "SELECT s.name, o.name, RTRIM(o.type), \
         (SELECT SUM(p.rows) FROM sys.partitions p \
         WHERE p.object_id = o.object_id AND p.index_id IN (0, 1)), \
         (SELECT COUNT(*) FROM sys.security_predicates p \
         JOIN sys.security_policies y ON y.object_id = p.object_id \
         WHERE p.target_object_id = o.object_id AND p.predicate_type = 0 AND y.is_enabled = 1) \
         FROM {OBJECTS} WHERE {chosen}"
    );
    let table = |[schema, name, kind, rows, filters]: [String; 5]| {
        let mut table = TableInfo::new(TableEntry { schema, name, is_view: kind == "V" });
        table.estimated_rows = rows.parse().ok().filter(|_| kind == "U");
        table.outside_snapshots = kind == "ET";
        if filters != "0" {
            table.warnings.push("row-level security may be hiding rows from this login".into());
        }
        (table.entry.name.clone(), table)
    };
    Ok(records(session.query(&sql)).await?.into_iter().map(table).collect())
}

/// The hidden columns of a temporal table can be selected, but not those of a graph table.
async fn read_columns(
    session: &mut dyn Connection,
    chosen: &str,
    tables: &mut BTreeMap<String, TableInfo>,
) -> Result<()> {
    let sql = format!(
        "SELECT o.name, c.name, CASE WHEN o.type = 'U' THEN c.is_nullable ELSE 1 END, \
         CASE WHEN c.is_masked = 0 THEN 0 WHEN {IS_UNMASKED} THEN 0 ELSE 1 END, \
         CASE WHEN c.is_computed = 1 OR c.generated_always_type > 0 \
         OR TYPE_NAME(c.system_type_id) = N'timestamp' THEN 1 ELSE 0 END, c.encryption_type, {TYPE} \
         FROM {OBJECTS} JOIN sys.columns c ON c.object_id = o.object_id \
         WHERE {chosen} AND (c.is_hidden = 0 OR c.generated_always_type > 0) ORDER BY c.column_id"
    );
    for [table, name, nullable, masked, generated, encryption, ty @ ..] in
        records::<10>(session.query(&sql)).await?
    {
        let Some(table) = tables.get_mut(&table) else { continue };
        if generated == "1" {
            table.generated.push(name.clone());
        }
        if !encryption.is_empty() {
            table
                .warnings
                .push(format!("column \"{name}\" is Always Encrypted and cannot be read"));
        }
        table.columns.push(Column { masked: masked == "1", ..column(name, nullable != "0", ty) });
    }
    Ok(())
}

/// `sys.columns` keeps the types that a view had when it was made, whatever its tables became.
async fn read_view_columns(
    session: &mut dyn Connection,
    chosen: &str,
    tables: &mut BTreeMap<String, TableInfo>,
) -> Result<()> {
    let sql = format!(
        "SELECT v.name, c.name, {TYPE} FROM (SELECT o.name, N'SELECT * FROM ' + QUOTENAME(s.name) + \
         N'.' + QUOTENAME(o.name) AS query FROM {OBJECTS} WHERE {chosen} AND o.type = 'V') v \
         CROSS APPLY sys.dm_exec_describe_first_result_set(v.query, NULL, 0) c \
         WHERE c.error_number IS NULL"
    );
    for [view, name, ty @ ..] in records::<6>(session.query(&sql)).await? {
        let mut columns = tables.get_mut(&view).into_iter().flat_map(|view| &mut view.columns);
        if let Some(stale) = columns.find(|column| column.name == name) {
            stale.ty = column(name, true, ty).ty;
        }
    }
    Ok(())
}

/// The foreign keys in force that start or end at a table, and the columns that limit an `INSERT`.
pub async fn constraints(session: &mut dyn Connection, table: &TableEntry) -> Result<Constraints> {
    let dialect = session.dialect();
    let table = dialect.table_name(&table.schema, &table.name);
    let name = text_literal(&table);
    // In these views, the "parent" is the table that has the constraint.
    let column = |end: &str| {
        format!(
            "OBJECT_SCHEMA_NAME(k.{end}_object_id), OBJECT_NAME(k.{end}_object_id), \
             COL_NAME(k.{end}_object_id, k.{end}_column_id)"
        )
    };
    let sql = format!(
        "SELECT f.name, {}, {} FROM sys.foreign_keys f \
         JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id \
         WHERE f.is_disabled = 0 AND OBJECT_ID({name}) IN (f.parent_object_id, f.referenced_object_id) \
         ORDER BY f.object_id, k.constraint_column_id",
        column("parent"),
        column("referenced"),
    );
    let mut constraints =
        Constraints::from_foreign_keys(&*dialect, records(session.query(&sql)).await?);

    let sql = format!(
        "SELECT c.name, c.is_identity FROM sys.columns c WHERE c.object_id = OBJECT_ID({name}) \
         AND c.is_nullable = 0 AND c.default_object_id = 0 AND c.is_computed = 0 \
         AND c.generated_always_type = 0 AND c.is_hidden = 0 \
         AND TYPE_NAME(c.system_type_id) <> N'timestamp' ORDER BY c.column_id"
    );
    for [column, is_identity] in records(session.query(&sql)).await? {
        if is_identity == "1" {
            // A session may have this on for only one table at a time.
            let switches =
                ["ON", "OFF"].map(|state| format!("SET IDENTITY_INSERT {table} {state}"));
            constraints.immutable.push(column.clone());
            constraints.identity = Some(Identity { column, switches: Some(switches) });
        } else {
            constraints.required.push(column);
        }
    }
    Ok(constraints)
}

pub async fn describe_query(session: &mut dyn Connection, query: &str) -> Result<Vec<Column>> {
    let sql = format!(
        "SELECT c.error_number, c.error_message, c.name, {TYPE} \
         FROM sys.dm_exec_describe_first_result_set({}, NULL, 0) c ORDER BY c.column_ordinal",
        text_literal(query)
    );
    let described = |[code, message, name, ty @ ..]: [String; 7]| match code.parse() {
        Ok(code) => Err(refusal(code, &message)),
        Err(_) => Ok(column(name, true, ty)),
    };
    let rows = records(session.query(&sql)).await?;
    let mut columns = rows.into_iter().map(described).collect::<Result<Vec<_>>>()?;
    let from = format!("({query}\n) described");
    masks::mark(session, &from, columns.iter_mut().collect(), LENGTH).await?;
    Ok(columns)
}

fn column(name: String, nullable: bool, [ty, bytes, precision, scale]: [String; 4]) -> Column {
    let [precision, scale] = [precision, scale].map(|number| number.parse().unwrap_or(0));
    Column {
        name,
        ty: column_type(&ty, bytes.parse().unwrap_or(-1), precision, scale),
        nullable,
        masked: false,
    }
}
