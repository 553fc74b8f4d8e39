//! Reads `pg_catalog`, which unlike `information_schema` shows columns that the login may not read.

use std::collections::BTreeMap;

use concord_canon::{Kind, Quirk};
use concord_dialects::postgres::column_type;
use concord_dialects::quote_with;
use concord_error::Result;

use crate::batch::records;
use crate::{Column, Connection, TableEntry, TableInfo};

const RELATIONS: &str = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace";
const IS_TABLE_OR_VIEW: &str = "c.relkind IN ('r', 'p', 'v', 'm', 'f')";

/// A smaller table is soon read, whatever the order of its rows.
const MIN_ROWS_TO_ASK_ORDER: u64 = 200_000;

/// For `a.atttypid` and `a.atttypmod`: the name, modifier, kind and spelling of the type beneath
/// any domains, whether it may name a large object, and an enum's labels. For an array, the first
/// three are those of its elements, with `_` before the name.
const BASE_TYPE: &str = "CROSS JOIN LATERAL (
    WITH RECURSIVE chain(id, modifier) AS (
      SELECT a.atttypid, a.atttypmod
      UNION ALL
      SELECT d.typbasetype, greatest(modifier, d.typtypmod)
      FROM chain JOIN pg_type d ON d.oid = id AND d.typtype = 'd')
    SELECT COALESCE('_' || COALESCE(beneath.typname, element.typname), t.typname::text),
      greatest(modifier, element.typtypmod)::text,
      COALESCE(beneath.typtype, element.typtype, t.typtype)::text, format_type(id, modifier),
      (CASE WHEN t.typname = 'oid' THEN EXISTS (SELECT FROM pg_largeobject_metadata) END)::text,
      (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum
       WHERE enumtypid IN (t.oid, t.typelem))::text
    FROM chain JOIN pg_type t ON t.oid = id AND t.typtype <> 'd'
    LEFT JOIN pg_type element ON element.oid = t.typelem AND element.typarray = t.oid
    LEFT JOIN pg_type beneath ON beneath.oid = element.typbasetype) base";

const HAS_NO_PARENT_BESIDE_IT: &str = "(NOT c.relispartition OR NOT EXISTS (
    SELECT FROM pg_partition_ancestors(c.oid) above JOIN pg_class parent ON parent.oid = above.relid
    WHERE parent.oid <> c.oid AND parent.relnamespace = c.relnamespace))";

/// A partition is left out: its rows are its parent's.
pub async fn list_tables(session: &mut dyn Connection) -> Result<Vec<TableEntry>> {
    let sql = format!(
        "SELECT n.nspname::text, c.relname::text, c.relkind::text FROM {RELATIONS}
         WHERE {IS_TABLE_OR_VIEW} AND NOT c.relispartition
           AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'"
    );
    let entry =
        |[schema, name, kind]: [String; 3]| TableEntry { schema, name, is_view: kind == "v" };
    Ok(records(session.query(&sql)).await?.into_iter().map(entry).collect())
}

pub async fn describe(
    session: &mut dyn Connection,
    schema: &str,
    table: Option<&str>,
) -> Result<Vec<TableInfo>> {
    let literal = |name: &str| quote_with('\'', &name.replace('\0', ""));
    let which =
        table.map_or(HAS_NO_PARENT_BESIDE_IT.into(), |t| format!("c.relname = {}", literal(t)));
    let chosen = format!("{IS_TABLE_OR_VIEW} AND n.nspname = {} AND {which}", literal(schema));

    let mut tables = BTreeMap::new();
    let sql = format!(
        "SELECT c.relname::text, c.relkind::text, c.reltuples::int8::text,
           row_security_active(c.oid)::text, c.relispartition::text FROM {RELATIONS} WHERE {chosen}"
    );
    for [name, kind, rows, secured, is_partition] in records(session.query(&sql)).await? {
        let entry = TableEntry { schema: schema.into(), name: name.clone(), is_view: kind == "v" };
        let mut table = TableInfo::new(entry);
        table.estimated_rows = rows.parse().ok().filter(|_| kind != "v");
        table.outside_snapshots = kind == "f";
        table.is_partition = is_partition == "true";
        if secured == "true" {
            table.warnings.push("row-level security may be hiding rows from this login".into());
        }
        tables.insert(name, table);
    }
    if tables.is_empty() {
        return Ok(Vec::new());
    }

    // NOT NULL is not enforced on a foreign table, and an inheriting table may drop it.
    let sql = format!(
        "SELECT c.relname::text, a.attname::text, (a.attnotnull AND
           (c.relkind = 'p' OR c.relkind = 'r' AND NOT c.relhassubclass))::text,
           a.attgenerated::text, a.attidentity::text, base.*
         FROM {RELATIONS} JOIN pg_attribute a ON a.attrelid = c.oid {BASE_TYPE}
         WHERE {chosen} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"
    );
    for [table, name, required, generated, identity, base @ ..] in
        records::<11>(session.query(&sql)).await?
    {
        if let Some(table) = tables.get_mut(&table) {
            table.generated.extend((!generated.is_empty()).then(|| name.clone()));
            if identity == "a" {
                table.identity_override = Some("OVERRIDING SYSTEM VALUE");
            }
            table.columns.push(column(name, required != "true", base));
        }
    }

    let sql = format!(
        "SELECT c.relname::text, ic.relname::text, a.attname::text, i.indisunique::text,
           i.indisprimary::text
         FROM {RELATIONS} JOIN pg_index i ON i.indrelid = c.oid
         JOIN pg_class ic ON ic.oid = i.indexrelid
         CROSS JOIN LATERAL unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, position)
         JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
         WHERE {chosen} AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
           AND k.position <= i.indnkeyatts ORDER BY ic.relname, k.position"
    );
    for [table, index, column, unique, primary] in records(session.query(&sql)).await? {
        if let Some(table) = tables.get_mut(&table) {
            table.add_index_column(&index, &column, unique == "true", primary == "true");
        }
    }
    if tables.values().any(|table| table.estimated_rows >= Some(MIN_ROWS_TO_ASK_ORDER)) {
        for [table, column] in records(session.query(&in_key_order(&chosen))).await? {
            if let Some(table) = tables.get_mut(&table) {
                table.stored_in_order_of = Some(column);
            }
        }
    }
    Ok(tables.into_values().collect())
}

/// A query for the large tables that are stored in the order of their primary key, each with that
/// key's first column. `pg_stats` has no rows for a table under row-level security.
fn in_key_order(chosen: &str) -> String {
    format!(
        "SELECT c.relname::text, a.attname::text
         FROM {RELATIONS} JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary AND i.indisvalid
         JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
         WHERE {chosen} AND c.relkind = 'r' AND NOT c.relhassubclass
           AND c.reltuples >= {MIN_ROWS_TO_ASK_ORDER}
           AND (SELECT min(abs(s.correlation)) FROM pg_stats s WHERE s.schemaname = n.nspname
                AND s.tablename = c.relname AND s.attname = a.attname) > 0.9"
    )
}

pub async fn describe_columns(
    session: &mut dyn Connection,
    columns: &[tokio_postgres::Column],
) -> Result<Vec<Column>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let row = |(position, column): (usize, &tokio_postgres::Column)| {
        format!("({position}, {}::oid, {})", column.type_().oid(), column.type_modifier())
    };
    let rows = columns.iter().enumerate().map(row).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "SELECT base.* FROM (VALUES {rows}) a(position, atttypid, atttypmod) {BASE_TYPE}
         ORDER BY position"
    );
    let types = records(session.query(&sql)).await?;
    Ok(columns.iter().zip(types).map(|(own, base)| column(own.name().into(), true, base)).collect())
}

pub fn name_and_kind(column: &tokio_postgres::Column) -> (&str, Kind) {
    let ty = column.type_();
    let is_enum = matches!(ty.kind(), tokio_postgres::types::Kind::Enum(_));
    (column.name(), column_type(ty.name(), column.type_modifier(), is_enum, "").kind)
}

fn column(name: String, nullable: bool, base_type: [String; 6]) -> Column {
    let [base, modifier, kind, native, has_large_objects, labels] = base_type;
    let mut ty = column_type(&base, modifier.parse().unwrap_or(-1), kind == "e", &native);
    if has_large_objects == "true" {
        ty.quirk = Some(Quirk::LargeObjectId);
    }
    ty.labels = serde_json::from_str(&labels).unwrap_or_default();
    Column { name, ty, nullable, masked: false }
}
