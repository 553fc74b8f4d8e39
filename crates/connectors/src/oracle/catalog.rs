//! Reads the `ALL_` views, which need no grant and show what the login has any right on.

use std::collections::{BTreeMap, HashSet};

use concord_canon::Kind;
use concord_dialects::oracle::column_type;
use concord_dialects::quote_with;
use concord_error::Result;

use super::client::column;
use crate::batch::records;
use crate::synonyms::{self, Catalog, Synonym, Target};
use crate::{Column, Connection, Constraints, Identity, TableEntry, TableInfo, masks};

/// Leaves out the recycle bin, and the tables that only hold parts of other tables and of indexes.
const RELATIONS: &str = "(SELECT owner, table_name, 'T' AS kind, num_rows FROM all_tables \
    WHERE dropped = 'NO' AND nested = 'NO' AND secondary = 'N' AND iot_name IS NULL \
    UNION ALL SELECT owner, view_name, 'V', NULL FROM all_views) r";

/// Oracle's own schemas. A user that was made under `_ORACLE_SCRIPT` is marked like them.
const SYSTEM_OWNERS: &str = "(SELECT username FROM all_users WHERE oracle_maintained = 'Y' \
    AND username <> SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'))";

/// The synonyms `y` that may stand for a user's table or view. Public ones have the owner `PUBLIC`.
fn synonyms_of_tables() -> String {
    format!(
        "all_synonyms y WHERE (y.db_link IS NOT NULL OR y.table_owner NOT IN {SYSTEM_OWNERS} \
         AND EXISTS (SELECT 1 FROM all_objects o WHERE o.owner = y.table_owner \
         AND o.object_name = y.table_name AND o.object_type IN ('TABLE', 'VIEW', 'SYNONYM')))"
    )
}

pub async fn list_tables(session: &mut dyn Connection) -> Result<Vec<TableEntry>> {
    let sql = format!(
        "SELECT owner, table_name, kind FROM {RELATIONS} WHERE owner NOT IN {SYSTEM_OWNERS} \
         UNION ALL SELECT y.owner, y.synonym_name, 'V' FROM {}",
        synonyms_of_tables()
    );
    let entry =
        |[schema, name, kind]: [String; 3]| TableEntry { schema, name, is_view: kind == "V" };
    Ok(records(session.query(&sql)).await?.into_iter().map(entry).collect())
}

/// The foreign keys in force that start or end at a table, and its identity column.
pub async fn constraints(session: &mut dyn Connection, table: &TableEntry) -> Result<Constraints> {
    let [owner, name] = [&table.schema, &table.name].map(|name| quote_with('\'', name));
    let sql = format!(
        "SELECT f.constraint_name, c.owner, c.table_name, c.column_name, \
         p.owner, p.table_name, p.column_name FROM all_constraints f \
         JOIN all_cons_columns c ON c.owner = f.owner AND c.constraint_name = f.constraint_name \
         JOIN all_cons_columns p ON p.owner = f.r_owner \
         AND p.constraint_name = f.r_constraint_name AND p.position = c.position \
         WHERE f.constraint_type = 'R' AND f.status = 'ENABLED' \
         AND (c.owner = {owner} AND c.table_name = {name} \
         OR p.owner = {owner} AND p.table_name = {name}) \
         ORDER BY f.owner, f.constraint_name, c.position"
    );
    let rows = records(session.query(&sql)).await?;
    let mut constraints = Constraints::from_foreign_keys(&*session.dialect(), rows);

    let sql = format!(
        "SELECT column_name FROM all_tab_identity_cols \
         WHERE owner = {owner} AND table_name = {name} AND generation_type = 'ALWAYS'"
    );
    if let Some([column]) = records(session.query(&sql)).await?.pop() {
        constraints.immutable.push(column.clone());
        // Only `ALTER TABLE` would allow it, and that commits.
        constraints.identity = Some(Identity { column, switches: None });
    }
    Ok(constraints)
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
    let mut tables = synonyms::describe(session, schema, table, &CATALOG).await?;
    for TableInfo { entry, columns, .. } in &mut tables {
        let from = session.dialect().table_name(&entry.schema, &entry.name);
        mark_redacted(session, &from, columns).await?;
    }
    Ok(tables)
}

/// Marks the columns of `from` that Data Redaction hides from this login. Its catalog needs a grant,
/// and would not say whom a policy spares.
pub async fn mark_redacted(
    session: &mut dyn Connection,
    from: &str,
    columns: &mut [Column],
) -> Result<()> {
    let can_be_redacted = |column: &&mut Column| {
        !matches!(column.ty.kind, Kind::Other | Kind::Json)
            && !column.ty.base_name().starts_with("long")
    };
    let candidates: Vec<_> = columns.iter_mut().filter(can_be_redacted).collect();
    masks::mark(session, from, candidates, "LENGTH").await
}

async fn read_synonyms(
    session: &mut dyn Connection,
    schema: &str,
    name: Option<&str>,
) -> Result<Vec<Synonym>> {
    let which = name.map(|name| format!(" AND y.synonym_name = {}", quote_with('\'', name)));
    let sql = format!(
        "SELECT y.synonym_name, y.table_owner, y.table_name, y.db_link FROM {} AND y.owner = {}{}",
        synonyms_of_tables(),
        quote_with('\'', schema),
        which.unwrap_or_default()
    );
    let synonym = |[name, owner, table, link]: [String; 4]| Synonym {
        entry: TableEntry { schema: schema.into(), name, is_view: true },
        target: if link.is_empty() {
            Target::Local { schema: owner, name: table }
        } else {
            Target::Remote
        },
    };
    Ok(records(session.query(&sql)).await?.into_iter().map(synonym).collect())
}

async fn describe_stored(
    session: &mut dyn Connection,
    schema: &str,
    table: Option<&str>,
) -> Result<Vec<TableInfo>> {
    let literal = |name: &str| quote_with('\'', name);
    let chosen = |owner: &str, name: &str| {
        let which = table.map(|table| format!(" AND {name} = {}", literal(table)));
        format!("{owner} = {}{}", literal(schema), which.unwrap_or_default())
    };

    let mut tables = BTreeMap::new();
    let sql = format!(
        "SELECT table_name, kind, num_rows, \
         (SELECT COUNT(*) FROM all_policies p WHERE p.object_owner = r.owner \
         AND p.object_name = r.table_name AND p.enable = 'YES' AND p.sel = 'YES'), \
         (SELECT COUNT(*) FROM all_external_tables e WHERE e.owner = r.owner \
         AND e.table_name = r.table_name) FROM {RELATIONS} WHERE {}",
        chosen("owner", "table_name")
    );
    for [name, kind, rows, policies, external] in records(session.query(&sql)).await? {
        let entry = TableEntry { schema: schema.into(), name: name.clone(), is_view: kind == "V" };
        let mut table = TableInfo::new(entry);
        table.estimated_rows = rows.parse().ok();
        table.outside_snapshots = external != "0";
        if policies != "0" {
            table.warnings.push("a security policy may be hiding data from this login".into());
        }
        tables.insert(name, table);
    }
    if tables.is_empty() {
        return Ok(Vec::new());
    }

    let sql = format!(
        "SELECT table_name, column_name, nullable, data_type, \
         CASE WHEN char_length > 0 THEN char_length ELSE data_length END, data_precision, \
         data_scale FROM all_tab_columns WHERE {} ORDER BY column_id",
        chosen("owner", "table_name")
    );
    for [table, name, nullable, ty, length, precision, scale] in
        records(session.query(&sql)).await?
    {
        if let Some(table) = tables.get_mut(&table) {
            let length = length.parse().unwrap_or(u32::MAX);
            let ty = column_type(&ty, length, precision.parse().ok(), scale.parse().ok());
            let is_enforced = nullable == "N" && !table.entry.is_view && !table.outside_snapshots;
            table.columns.push(column(name, ty, !is_enforced));
        }
    }

    // An `XMLTYPE` is listed as virtual, since a hidden column stores it.
    let sql = format!(
        "SELECT table_name, column_name FROM all_tab_cols WHERE {} AND virtual_column = 'YES' \
         AND hidden_column = 'NO' AND data_type <> 'XMLTYPE'",
        chosen("owner", "table_name")
    );
    for [table, column] in records(session.query(&sql)).await? {
        if let Some(table) = tables.get_mut(&table) {
            table.generated.push(column);
        }
    }

    // A constraint may rest on an index that is not unique, and usually has that index's name.
    let constraints = format!(
        "SELECT c.table_name, c.constraint_name, k.column_name, c.constraint_type \
         FROM all_constraints c JOIN all_cons_columns k \
         ON k.owner = c.owner AND k.constraint_name = c.constraint_name \
         WHERE {} AND c.constraint_type IN ('P', 'U') AND c.status = 'ENABLED' \
         ORDER BY c.constraint_name, k.position",
        chosen("c.owner", "c.table_name")
    );
    let indexes = format!(
        "SELECT i.table_name, i.index_name, k.column_name, i.uniqueness \
         FROM all_indexes i JOIN all_ind_columns k \
         ON k.index_owner = i.owner AND k.index_name = i.index_name \
         WHERE {} AND i.index_type IN ('NORMAL', 'NORMAL/REV') AND i.status <> 'UNUSABLE' \
         ORDER BY i.owner, i.index_name, k.column_position",
        chosen("i.table_owner", "i.table_name")
    );
    let constraints = records::<4>(session.query(&constraints)).await?;
    let mut indexes = records::<4>(session.query(&indexes)).await?;
    let named: HashSet<_> = constraints.iter().map(|row| &row[..2]).collect();
    indexes.retain(|row| !named.contains(&row[..2]));
    for [table, index, column, kind] in constraints.iter().chain(&indexes) {
        if let Some(table) = tables.get_mut(table) {
            table.add_index_column(index, column, kind != "NONUNIQUE", kind == "P");
        }
    }
    Ok(tables.into_values().collect())
}
