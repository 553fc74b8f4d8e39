//! Reads a table's structure from the `ALL_` views. They keep SQL in `LONG` columns, which no
//! condition may name, so it is sorted out here.

use concord_dialects::quote_with;
use concord_error::{Result, error};

use crate::batch::records;
use crate::ddl::{Clause, Escapes};
use crate::structure::{
    Action, Counter, Definition, IndexKey, KeyPart, Reference, SchemaObjects, Sequence, State,
    Structure, printed,
};
use crate::{Connection, TableEntry};

/// The owner and the name of a table, as literals.
type Place = [String; 2];

pub async fn read(session: &mut dyn Connection, table: &TableEntry) -> Result<Structure> {
    let place = [&table.schema, &table.name].map(|name| quote_with('\'', name));
    let mut structure = Structure::new("oracle");
    if table.is_view {
        let [owner, name] = &place;
        let sql =
            format!("SELECT text FROM all_views WHERE owner = {owner} AND view_name = {name}");
        let [query] = records(session.query(&sql)).await?.pop().unwrap_or_default();
        structure.add(&table.name, Definition::View(printed(&query)));
        return Ok(structure);
    }
    add_keys(session, &place, &mut structure).await?;
    add_indexes(session, &place, &mut structure).await?;
    add_columns(session, table, &place, &mut structure).await?;
    add_checks(session, &place, &mut structure).await?;
    Ok(structure)
}

/// Primary, unique and foreign keys.
async fn add_keys(
    session: &mut dyn Connection,
    [owner, table]: &Place,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT k.constraint_name, k.constraint_type, k.status, k.validated, k.delete_rule, \
         p.owner, p.table_name, c.column_name, p.column_name FROM all_constraints k \
         JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name \
         LEFT JOIN all_cons_columns p ON p.owner = k.r_owner \
         AND p.constraint_name = k.r_constraint_name AND p.position = c.position \
         WHERE k.owner = {owner} AND k.table_name = {table} AND k.constraint_type IN ('P', 'U', 'R') \
         ORDER BY k.constraint_name, c.position"
    );
    let rows = records::<9>(session.query(&sql)).await?;
    for columns in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, kind, status, validated, on_delete, schema, parent, ..] = &columns[0];
        let definition = if kind != "R" {
            let key = IndexKey::over_columns(columns.iter().map(|[.., column, _]| column));
            key.into_definition(kind == "P", true)
        } else if parent.is_empty() {
            return Err(error!(
                PermissionDenied,
                "the login may not see what \"{name}\" refers to"
            ));
        } else {
            Definition::ForeignKey(Reference {
                columns: columns
                    .iter()
                    .map(|[.., child, to]| (child.clone(), to.clone()))
                    .collect(),
                parent_schema: schema.clone(),
                parent: parent.clone(),
                on_delete: Action::from_name(on_delete),
                on_update: Action::Refuse,
                is_deferrable: false,
            })
        };
        let state = State::new(status == "ENABLED", validated == "VALIDATED");
        structure.add_in_state(name, definition, state);
    }
    Ok(())
}

/// A column that descends is kept as an expression that only names it.
async fn add_indexes(
    session: &mut dyn Connection,
    [owner, table]: &Place,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT index_name, column_position, column_expression FROM all_ind_expressions \
         WHERE table_owner = {owner} AND table_name = {table}"
    );
    let expressions = records::<3>(session.query(&sql)).await?;
    let sql = format!(
        "SELECT i.index_name, i.uniqueness, i.status, i.index_type, k.column_position, \
         k.column_name, k.descend FROM all_indexes i JOIN all_ind_columns k \
         ON k.index_owner = i.owner AND k.index_name = i.index_name \
         WHERE i.table_owner = {owner} AND i.table_name = {table} \
         ORDER BY i.owner, i.index_name, k.column_position"
    );
    let rows = records::<7>(session.query(&sql)).await?;
    for parts in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, uniqueness, status, method, ..] = &parts[0];
        let mut key = IndexKey::default();
        for [.., position, column, _] in parts {
            let expression =
                expressions.iter().find(|[index, at, _]| index == name && at == position);
            key.parts.push(match expression.map(|[.., sql]| Clause::new(sql, Escapes::Doubled)) {
                Some(sql) if sql.piece(1).is_empty() => KeyPart::Column(sql.name(0)),
                Some(sql) => KeyPart::Expression(sql.text_from(0).into()),
                None => KeyPart::Column(column.clone()),
            });
        }
        let served = structure.objects.iter_mut().find(|object| {
            matches!(&object.definition, Definition::PrimaryKey(served) | Definition::Unique(served)
                if served.parts == key.parts && object.state != State::Disabled)
        });
        if let Some(constraint) = served {
            if status == "UNUSABLE" {
                constraint.state = State::Disabled;
            }
            continue;
        }
        key.note_order(&Vec::from_iter(parts.iter().map(|[.., order]| order == "DESC")));
        for special in ["BITMAP", "DOMAIN"].into_iter().filter(|kind| method.contains(kind)) {
            key.options.push(format!("using {}", special.to_lowercase()));
        }
        let definition = key.into_definition(false, uniqueness == "UNIQUE");
        structure.add_in_state(name, definition, State::new(status != "UNUSABLE", true));
    }
    Ok(())
}

/// An identity column's default is the next value of its sequence.
async fn add_columns(
    session: &mut dyn Connection,
    entry: &TableEntry,
    [owner, table]: &Place,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT column_name, nullable, virtual_column, data_default FROM all_tab_cols \
         WHERE owner = {owner} AND table_name = {table} AND hidden_column = 'NO' ORDER BY column_id"
    );
    for [column, nullable, is_virtual, default] in records(session.query(&sql)).await? {
        if nullable == "N" {
            structure.add(&column, Definition::NotNull);
        }
        if is_virtual == "YES" {
            structure.add(&column, Definition::Generated(printed(&default)));
        } else if let Some([schema, name]) = sequence_in(&default, &entry.schema) {
            let found = sequences(session, &schema).await?;
            let found = found.iter().find(|sequence| sequence.name == name);
            let counter = found.map_or(Counter::new(None, 1), |sequence| sequence.counter);
            structure.add(&column, Definition::Sequence(counter));
        } else {
            structure.add_default(&column, &default);
        }
    }
    let sql = format!(
        "SELECT column_name FROM all_tab_identity_cols \
         WHERE owner = {owner} AND table_name = {table} AND generation_type = 'ALWAYS'"
    );
    let strict = records::<1>(session.query(&sql)).await?;
    structure.strict_identities = strict.into_iter().flatten().collect();
    Ok(())
}

/// The schema and the name of the sequence in a default such as `"APP"."IDS"."NEXTVAL"`.
fn sequence_in(default: &str, schema: &str) -> Option<[String; 2]> {
    let sql = Clause::new(default, Escapes::Doubled);
    let mut path = sql.path(0);
    let is_whole = sql.piece(2 * path.len() - 1).is_empty();
    if !is_whole || !path.pop()?.eq_ignore_ascii_case("nextval") {
        return None;
    }
    let name = path.pop()?;
    Some([path.pop().unwrap_or_else(|| schema.into()), name])
}

/// `NOT NULL` is kept as a check, which is left out where the column shows it.
async fn add_checks(
    session: &mut dyn Connection,
    [owner, table]: &Place,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT constraint_name, status, validated, search_condition FROM all_constraints \
         WHERE owner = {owner} AND table_name = {table} AND constraint_type = 'C' \
         ORDER BY constraint_name"
    );
    for [name, status, validated, condition] in records(session.query(&sql)).await? {
        let state = State::new(status == "ENABLED", validated == "VALIDATED");
        let sql = Clause::new(&condition, Escapes::Doubled);
        if !sql.has_at(1, "IS NOT NULL") || !sql.piece(4).is_empty() {
            structure.add_in_state(&name, Definition::Check(printed(&condition)), state);
        } else if !structure.objects.iter().any(|object| {
            object.definition == Definition::NotNull
                && object.name.eq_ignore_ascii_case(&sql.name(0))
        }) {
            structure.add_in_state(&sql.name(0), Definition::NotNull, state);
        }
    }
    Ok(())
}

/// A login sees all of its own schema. Of another it sees what it was granted, unless it may read
/// any table and any sequence.
pub async fn schema_objects(
    session: &mut dyn Connection,
    schemas: &[String],
) -> Result<SchemaObjects> {
    let mut objects = SchemaObjects::default();
    let [user] = records(session.query("SELECT USER FROM dual")).await?.pop().unwrap_or_default();
    for schema in schemas {
        if *schema != user {
            let sql = "SELECT privilege FROM session_privs \
                WHERE privilege IN ('SELECT ANY TABLE', 'READ ANY TABLE', 'SELECT ANY SEQUENCE')";
            let rights = records::<1>(session.query(sql)).await?;
            let has = |kind: &str| rights.iter().any(|[right]| right.ends_with(kind));
            if !has("TABLE") || !has("SEQUENCE") {
                objects.partly_hidden.push(schema.clone());
            }
        }
        let sql = format!(
            "SELECT data_default FROM all_tab_cols WHERE owner = {} AND default_length > 0",
            quote_with('\'', schema)
        );
        let defaults = records(session.query(&sql)).await?;
        let used: Vec<_> = defaults.iter().filter_map(|[sql]| sequence_in(sql, schema)).collect();
        for mut sequence in sequences(session, schema).await? {
            sequence.numbers_a_column = used.contains(&[schema.clone(), sequence.name.clone()]);
            objects.sequences.push(sequence);
        }
    }
    Ok(objects)
}

/// `last_number` is where the cache ends, and is the next value only if nothing is cached.
async fn sequences(session: &mut dyn Connection, schema: &str) -> Result<Vec<Sequence>> {
    let sql = format!(
        "SELECT sequence_name, last_number, increment_by, cache_size FROM all_sequences \
         WHERE sequence_owner = {} ORDER BY sequence_name",
        quote_with('\'', schema)
    );
    let sequence = |[name, next, increment, cached]: [String; 4]| {
        let counter = Counter::new(next.parse().ok(), increment.parse().unwrap_or(1));
        let counter = Counter { cached: cached.parse().unwrap_or(0), ..counter };
        Sequence { schema: schema.into(), name, counter, numbers_a_column: false }
    };
    Ok(records(session.query(&sql)).await?.into_iter().map(sequence).collect())
}
