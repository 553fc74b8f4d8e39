//! Reads a table's structure from the `sys` views. They list its objects to a login with any
//! permission on it, but give their SQL only to one with `VIEW DEFINITION`.

use concord_dialects::sqlserver::text_literal;
use concord_error::{Result, error};

use crate::batch::records;
use crate::ddl::{Clause, Escapes};
use crate::structure::{
    Action, Counter, Definition, IndexKey, KeyPart, Reference, SchemaObjects, Sequence, State,
    Structure, printed,
};
use crate::{Connection, TableEntry};

/// The current value, the increment and the start of a sequence `q`.
const SEQUENCE: &str = "CONVERT(varchar(50), q.current_value), CONVERT(varchar(50), q.increment), \
    CONVERT(varchar(50), q.start_value)";

/// Whether the default `d` is just the next value of the sequence `q`.
const IS_NEXT_VALUE: &str = "d.definition IN (N'(NEXT VALUE FOR ' + QUOTENAME(q.name) + N')', \
    N'(NEXT VALUE FOR ' + QUOTENAME(SCHEMA_NAME(q.schema_id)) + N'.' + QUOTENAME(q.name) + N')')";

pub async fn read(session: &mut dyn Connection, table: &TableEntry) -> Result<Structure> {
    let name = session.dialect().table_name(&table.schema, &table.name);
    let id = format!("OBJECT_ID({})", text_literal(&name));
    let mut structure = Structure { has_only_strict_identities: true, ..Structure::new("mssql") };
    if table.is_view {
        let sql = format!("SELECT OBJECT_DEFINITION({id})");
        let [create] = records(session.query(&sql)).await?.pop().unwrap_or_default();
        let statement = Clause::new(&create, Escapes::Doubled);
        let query = statement.after("AS").map_or("", |at| statement.text_from(at));
        structure.add(&table.name, Definition::View(printed(query.trim_end_matches(';'))));
        return Ok(structure);
    }
    let sql =
        format!("SELECT HAS_PERMS_BY_NAME({}, 'OBJECT', 'VIEW DEFINITION')", text_literal(&name));
    if records(session.query(&sql)).await? != [["1"]] {
        return Err(error!(PermissionDenied, "the login may not see the table's definition")
            .with_hint("Grant VIEW DEFINITION on its schema."));
    }
    add_indexes(session, &id, &mut structure).await?;
    add_foreign_keys(session, &id, &mut structure).await?;
    add_columns(session, &id, &mut structure).await?;
    let sql = format!(
        "SELECT name, definition, is_disabled, is_not_trusted FROM sys.check_constraints \
         WHERE parent_object_id = {id} ORDER BY name"
    );
    for [name, condition, disabled, untrusted] in records(session.query(&sql)).await? {
        let state = State::new(disabled == "0", untrusted == "0");
        structure.add_in_state(&name, Definition::Check(printed(&condition)), state);
    }
    Ok(structure)
}

/// Types 1, 2 and 7 have a key. In the others, such as a columnstore, each column has ordinal 0.
async fn add_indexes(
    session: &mut dyn Connection,
    id: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT i.name, i.is_primary_key, i.is_unique, i.is_disabled, i.filter_definition, \
         CASE WHEN i.type NOT IN (1, 2, 7) THEN LOWER(i.type_desc) END, \
         c.name, k.is_included_column, k.is_descending_key FROM sys.indexes i \
         JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id \
         JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id \
         WHERE i.object_id = {id} AND i.type > 0 AND i.is_hypothetical = 0 \
         AND (k.key_ordinal > 0 OR k.is_included_column = 1 OR i.type NOT IN (1, 2, 7)) \
         ORDER BY i.index_id, k.is_included_column, k.key_ordinal, c.name"
    );
    let rows = records::<9>(session.query(&sql)).await?;
    for parts in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, primary, unique, disabled, filter, method, ..] = &parts[0];
        let mut key =
            IndexKey { predicate: printed(filter), nulls_are_equal: true, ..IndexKey::default() };
        if !method.is_empty() {
            key.options.push(format!("using {method}"));
        }
        let mut descends = Vec::new();
        for [.., column, is_included, order] in parts {
            if is_included == "1" && method.is_empty() {
                key.options.push(format!("including {column}"));
            } else {
                key.parts.push(KeyPart::Column(column.clone()));
                descends.push(order == "1");
            }
        }
        key.note_order(&descends);
        let definition = key.into_definition(primary == "1", unique == "1");
        structure.add_in_state(name, definition, State::new(disabled == "0", true));
    }
    Ok(())
}

/// In these views, the "parent" is the table that has the constraint.
async fn add_foreign_keys(
    session: &mut dyn Connection,
    id: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT f.name, OBJECT_SCHEMA_NAME(f.referenced_object_id), OBJECT_NAME(f.referenced_object_id), \
         f.delete_referential_action_desc, f.update_referential_action_desc, f.is_disabled, \
         f.is_not_trusted, COL_NAME(k.parent_object_id, k.parent_column_id), \
         COL_NAME(k.referenced_object_id, k.referenced_column_id) FROM sys.foreign_keys f \
         JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id \
         WHERE f.parent_object_id = {id} ORDER BY f.name, k.constraint_column_id"
    );
    let rows = records::<9>(session.query(&sql)).await?;
    for columns in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, schema, parent, on_delete, on_update, disabled, untrusted, ..] = &columns[0];
        if parent.is_empty() {
            return Err(error!(
                PermissionDenied,
                "the login may not see what \"{name}\" refers to"
            ));
        }
        let reference = Reference {
            columns: columns.iter().map(|[.., child, to]| (child.clone(), to.clone())).collect(),
            parent_schema: schema.clone(),
            parent: parent.clone(),
            on_delete: Action::from_name(on_delete),
            on_update: Action::from_name(on_update),
            is_deferrable: false,
        };
        let state = State::new(disabled == "0", untrusted == "0");
        structure.add_in_state(name, Definition::ForeignKey(reference), state);
    }
    Ok(())
}

async fn add_columns(
    session: &mut dyn Connection,
    id: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT c.name, c.is_nullable, c.is_computed, m.definition, c.default_object_id, d.definition, \
         CONVERT(varchar(50), i.seed_value), CONVERT(varchar(50), i.increment_value), \
         CONVERT(varchar(50), i.last_value), {SEQUENCE} FROM sys.columns c \
         LEFT JOIN sys.computed_columns m ON m.object_id = c.object_id AND m.column_id = c.column_id \
         LEFT JOIN sys.identity_columns i ON i.object_id = c.object_id AND i.column_id = c.column_id \
         LEFT JOIN sys.default_constraints d ON d.object_id = c.default_object_id \
         LEFT JOIN sys.sequences q ON {IS_NEXT_VALUE} \
         WHERE c.object_id = {id} AND c.is_hidden = 0 ORDER BY c.column_id"
    );
    for [
        column,
        nullable,
        computed,
        formula,
        default_id,
        default,
        seed,
        step,
        last,
        sequence @ ..,
    ] in records::<12>(session.query(&sql)).await?
    {
        if nullable == "0" {
            structure.add(&column, Definition::NotNull);
        }
        if computed == "1" {
            structure.add(&column, Definition::Generated(printed(&formula)));
        } else if let Ok(increment) = step.parse::<i128>() {
            let after_last = last.parse::<i128>().ok().map(|last| last + increment);
            let counter = Counter::new(after_last.or(seed.parse().ok()), increment);
            structure.add(&column, Definition::Sequence(counter));
            structure.strict_identities.push(column);
        } else if !sequence[0].is_empty() {
            structure.add(&column, Definition::Sequence(counter(&sequence)));
        } else if default.is_empty() && default_id != "0" {
            structure.add(&column, Definition::Default(None));
        } else {
            structure.add_default(&column, &default);
        }
    }
    Ok(())
}

pub async fn schema_objects(
    session: &mut dyn Connection,
    schemas: &[String],
) -> Result<SchemaObjects> {
    let mut objects = SchemaObjects::default();
    for schema in schemas {
        let name = text_literal(&session.dialect().quote_name(schema));
        let sql = format!("SELECT HAS_PERMS_BY_NAME({name}, 'SCHEMA', 'VIEW DEFINITION')");
        if records(session.query(&sql)).await? != [["1"]] {
            objects.partly_hidden.push(schema.clone());
        }
    }
    let sql = format!(
        "SELECT SCHEMA_NAME(q.schema_id), q.name, \
         (SELECT COUNT(*) FROM sys.default_constraints d WHERE {IS_NEXT_VALUE}), {SEQUENCE} \
         FROM sys.sequences q WHERE q.is_ms_shipped = 0 ORDER BY 1, 2"
    );
    for [schema, name, columns, sequence @ ..] in records::<6>(session.query(&sql)).await? {
        let counter = counter(&sequence);
        objects.sequences.push(Sequence {
            schema,
            name,
            counter,
            numbers_a_column: columns != "0",
        });
    }
    Ok(objects)
}

/// A sequence that stands at its start may or may not have given that value.
fn counter([current, increment, start]: &[String; 3]) -> Counter {
    let increment: i128 = increment.parse().unwrap_or(1);
    let next = current.parse::<i128>().ok().map(|current| current + increment);
    Counter { cached: (current == start).into(), ..Counter::new(next, increment) }
}
