//! Reads a table's keys, indexes, constraints and sequences from `pg_catalog`, which shows them to
//! every login. Only the value of a sequence takes a right.

use concord_error::Result;

use super::constraints::oid;
use crate::batch::records;
use crate::structure::{
    Action, ColumnTraits, Counter, Definition, IndexKey, KeyPart, Partitioning, Reference,
    Repertoire, SchemaObjects, Sequence, State, Structure, printed,
};
use crate::{Connection, TableEntry};

/// The columns that a sequence numbers: by an identity, or by a default that is just `nextval`.
const NUMBERED_COLUMNS: &str = "(
    SELECT f.adrelid AS table_id, f.adnum::int AS attnum, d.refobjid AS sequence_id
    FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
    JOIN pg_sequence s ON d.refclassid = 'pg_class'::regclass AND s.seqrelid = d.refobjid
    JOIN pg_attribute a ON a.attrelid = f.adrelid AND a.attnum = f.adnum
    WHERE a.atttypid = ANY ('{int2,int4,int8,numeric}'::regtype[])
      AND pg_get_expr(f.adbin, f.adrelid)
        ~ '^nextval\\(''[^()]*''::regclass\\)$'
    UNION SELECT refobjid, refobjsubid, objid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i') numbered";

/// What `counter` needs of a sequence `s`, with its `pg_class` row `c` and its schema `n`.
const SEQUENCE: &str = "n.nspname::text, c.relname::text, s.seqincrement::text,
    (CASE WHEN s.seqcycle THEN NULL WHEN s.seqincrement > 0 THEN s.seqmax ELSE s.seqmin END)::text,
    (CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')
       AND (c.relpersistence = 'p' OR NOT pg_is_in_recovery())
     THEN pg_sequence_last_value(s.seqrelid) END)::text,
    (has_sequence_privilege(s.seqrelid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
       AND (c.relpersistence = 'p' OR NOT pg_is_in_recovery()))::text";

const SEQUENCES: &str = "pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace";

pub async fn read(session: &mut dyn Connection, table: &TableEntry) -> Result<Structure> {
    let oid = oid(session, table);
    let mut structure = Structure::new("postgresql");
    let sql = format!(
        "SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid = {oid} AND relkind IN ('v', 'm')"
    );
    for [query] in records(session.query(&sql)).await? {
        structure.add(&table.name, Definition::View(printed(query.trim_end_matches(';'))));
    }
    if !table.is_view {
        add_indexes(session, &oid, &mut structure).await?;
        add_foreign_keys(session, &oid, &mut structure).await?;
        add_columns(session, &oid, &mut structure).await?;
        add_character_sets(session, &oid, &mut structure).await?;
        add_checks(session, &oid, &mut structure).await?;
        add_partitions(session, &oid, &mut structure).await?;
        structure.partitioning = partitioning(session, &oid).await?;
        structure.unlogged = unlogged(session, &oid).await?;
        structure.published_without_identity = published_without_identity(session, &oid).await?;
    }
    Ok(structure)
}

/// Hash partitions take any row if their shares add up to one.
async fn partitioning(session: &mut dyn Connection, oid: &str) -> Result<Option<Partitioning>> {
    let sql = format!(
        "SELECT pg_get_partkeydef(t.partrelid), c.relname::text, bounds,
           (t.partdefid <> 0 OR round(sum(1.0 / substring(bounds FROM '^FOR VALUES WITH .modulus ([0-9]+)')::int)
              OVER (), 12) = 1)::text
         FROM pg_partitioned_table t LEFT JOIN pg_inherits i ON i.inhparent = t.partrelid
         LEFT JOIN pg_class c ON c.oid = i.inhrelid
         CROSS JOIN LATERAL pg_get_expr(c.relpartbound, c.oid) bounds
         WHERE t.partrelid = {oid} ORDER BY 2"
    );
    let rows = records::<4>(session.query(&sql)).await?;
    let partitions = rows.iter().filter(|[_, name, ..]| !name.is_empty());
    let partitions = partitions.map(|[_, name, bounds, _]| (name.clone(), bounds.clone()));
    Ok(rows.first().map(|[key, _, _, takes_any_row]| Partitioning {
        key: key.clone(),
        partitions: partitions.collect(),
        takes_any_row: takes_any_row == "true",
    }))
}

async fn unlogged(session: &mut dyn Connection, oid: &str) -> Result<Option<String>> {
    let sql = format!(
        "SELECT relname::text FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'
           AND oid IN (SELECT {oid} UNION SELECT relid FROM pg_partition_tree({oid})) ORDER BY 1 LIMIT 1"
    );
    Ok(records::<1>(session.query(&sql)).await?.pop().map(|[name]| name))
}

/// The list of published tables is costly, so it is read only for a table that has no identity.
async fn published_without_identity(
    session: &mut dyn Connection,
    oid: &str,
) -> Result<Option<String>> {
    let sql = format!(
        "SELECT (SELECT min(p.pubname::text) FROM pg_publication p
             JOIN pg_publication_tables t ON t.pubname = p.pubname
             JOIN pg_namespace n ON n.nspname = t.schemaname
             JOIN pg_class k ON k.relnamespace = n.oid AND k.relname = t.tablename
             WHERE (p.pubupdate OR p.pubdelete)
               AND k.oid IN (SELECT c.oid UNION SELECT relid FROM pg_partition_ancestors(c.oid)))
         FROM pg_class c WHERE c.relkind = 'r' AND c.relreplident <> 'f'
           AND c.oid IN (SELECT {oid} UNION SELECT relid FROM pg_partition_tree({oid}))
           AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
             AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)"
    );
    let publications = records::<1>(session.query(&sql)).await?;
    Ok(publications.into_iter().flatten().find(|name| !name.is_empty()))
}

/// Adds the indexes and constraints that a partition has beyond those of its table.
async fn add_partitions(
    session: &mut dyn Connection,
    oid: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT p.oid::text, p.relname::text, (SELECT json_agg(name) FROM (
             SELECT c.relname FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
             WHERE i.indrelid = p.oid AND NOT c.relispartition
             UNION SELECT conname FROM pg_constraint WHERE conrelid = p.oid
               AND contype IN ('c', 'f') AND coninhcount = 0 AND conparentid = 0) added(name))::text
         FROM pg_partition_tree({oid}) t JOIN pg_class p ON p.oid = t.relid WHERE t.level > 0 ORDER BY 2"
    );
    for [id, partition, names] in records(session.query(&sql)).await? {
        let Ok(names) = serde_json::from_str::<Vec<String>>(&names) else { continue };
        let mut of_partition = Structure::default();
        add_indexes(session, &id, &mut of_partition).await?;
        add_foreign_keys(session, &id, &mut of_partition).await?;
        add_checks(session, &id, &mut of_partition).await?;
        for mut object in of_partition.objects {
            if names.contains(&object.name) {
                object.partition = Some(partition.clone());
                structure.objects.push(object);
            }
        }
    }
    Ok(())
}

/// A column that only has `to_jsonb` around it is one that older servers lack.
async fn add_indexes(
    session: &mut dyn Connection,
    oid: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT c.relname::text, i.indisprimary::text, i.indisunique::text, i.indisvalid::text,
           (NOT i.indimmediate)::text, to_jsonb(i) ->> 'indnullsnotdistinct',
           pg_get_expr(i.indpred, i.indrelid), m.amname::text, (k.position > i.indnkeyatts)::text,
           a.attname::text, pg_get_indexdef(i.indexrelid, k.position::int, false),
           (i.indoption[k.position - 1] & 1)::text,
           (SELECT opcname::text FROM pg_opclass WHERE oid = i.indclass[k.position - 1] AND NOT opcdefault),
           (SELECT collname::text FROM pg_collation
            WHERE oid = i.indcollation[k.position - 1] AND oid <> a.attcollation)
         FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am m ON m.oid = c.relam
         CROSS JOIN LATERAL unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, position)
         LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
         WHERE i.indrelid = {oid} AND NOT i.indisexclusion
         ORDER BY NOT i.indisprimary, c.relname, k.position"
    );
    let rows = records::<14>(session.query(&sql)).await?;
    for parts in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, primary, unique, valid, deferrable, nulls_equal, predicate, method, ..] =
            &parts[0];
        let mut key = IndexKey {
            predicate: printed(predicate),
            nulls_are_equal: nulls_equal == "true",
            is_deferrable: deferrable == "true",
            ..IndexKey::default()
        };
        if method != "btree" {
            key.options.push(format!("using {method}"));
        }
        let mut descends = Vec::new();
        for [.., is_included, column, expression, order, class, collation] in parts {
            if is_included == "true" {
                key.options.push(format!("including {column}"));
                continue;
            }
            key.parts.push(match column.is_empty() {
                true => KeyPart::Expression(expression.clone()),
                false => KeyPart::Column(column.clone()),
            });
            descends.push(order == "1");
            for option in [class, collation].into_iter().filter(|option| !option.is_empty()) {
                key.options.push(format!("part {} by {option}", key.parts.len()));
            }
        }
        key.note_order(&descends);
        let definition = key.into_definition(primary == "true", unique == "true");
        structure.add_in_state(name, definition, State::new(valid == "true", true));
    }
    Ok(())
}

/// A foreign key works through triggers, which a loader may have left disabled. A key to a
/// partitioned table is repeated for each partition.
async fn add_foreign_keys(
    session: &mut dyn Connection,
    oid: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT k.conname::text, n.nspname::text, p.relname::text, k.confdeltype::text,
           k.confupdtype::text, k.condeferrable::text, k.convalidated::text,
           (to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false' AND NOT EXISTS (
              SELECT FROM pg_trigger t JOIN pg_constraint copy ON copy.oid = t.tgconstraint
              WHERE k.oid IN (copy.oid, copy.conparentid) AND t.tgenabled NOT IN ('O', 'A')))::text,
           ca.attname::text, pa.attname::text
         FROM pg_constraint k LEFT JOIN pg_constraint original ON original.oid = k.conparentid
         JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace n ON n.oid = p.relnamespace
         CROSS JOIN LATERAL unnest(k.conkey, k.confkey) WITH ORDINALITY u(child, parent, position)
         JOIN pg_attribute ca ON ca.attrelid = k.conrelid AND ca.attnum = u.child
         JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = u.parent
         WHERE k.contype = 'f' AND k.conrelid = {oid} AND original.conrelid IS DISTINCT FROM k.conrelid
         ORDER BY k.conname, u.position"
    );
    let action = |code: &str| match code {
        "c" => Action::Cascade,
        "n" => Action::SetNull,
        "d" => Action::SetDefault,
        _ => Action::Refuse,
    };
    let rows = records::<10>(session.query(&sql)).await?;
    for columns in rows.chunk_by(|a, b| a[0] == b[0]) {
        let [name, schema, parent, on_delete, on_update, deferrable, validated, enabled, ..] =
            &columns[0];
        let reference = Reference {
            columns: columns.iter().map(|[.., child, to]| (child.clone(), to.clone())).collect(),
            parent_schema: schema.clone(),
            parent: parent.clone(),
            on_delete: action(on_delete),
            on_update: action(on_update),
            is_deferrable: deferrable == "true",
        };
        let state = State::new(enabled == "true", validated == "true");
        structure.add_in_state(name, Definition::ForeignKey(reference), state);
    }
    Ok(())
}

/// A column also has what its domain gives it.
async fn add_columns(
    session: &mut dyn Connection,
    oid: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT a.attname::text, {SEQUENCE} FROM {SEQUENCES}
         JOIN {NUMBERED_COLUMNS} ON numbered.sequence_id = s.seqrelid AND numbered.table_id = {oid}
         JOIN pg_attribute a ON a.attrelid = numbered.table_id AND a.attnum = numbered.attnum"
    );
    let numbered = records::<7>(session.query(&sql)).await?;
    let sql = format!(
        "SELECT a.attname::text, (a.attnotnull OR t.typnotnull)::text, a.attgenerated::text,
           COALESCE(pg_get_expr(f.adbin, f.adrelid), t.typdefault), t.typname::text, a.attidentity::text
         FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
         LEFT JOIN pg_attrdef f ON f.adrelid = a.attrelid AND f.adnum = a.attnum
         WHERE a.attrelid = {oid} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"
    );
    for [column, required, generated, expression, ty, identity] in
        records(session.query(&sql)).await?
    {
        if identity == "a" {
            structure.strict_identities.push(column.clone());
        }
        if required == "true" {
            structure.add(&column, Definition::NotNull);
        }
        match numbered.iter().find(|[name, ..]| *name == column) {
            Some([_, sequence @ ..]) => {
                let mut counter = counter(session, sequence).await?;
                let largest: Option<i128> = match ty.as_str() {
                    "int2" => Some(i16::MAX.into()),
                    "int4" => Some(i32::MAX.into()),
                    _ => None,
                };
                if counter.increment > 0 {
                    counter.limit = counter.limit.into_iter().chain(largest).min();
                }
                structure.add(&column, Definition::Sequence(counter));
            }
            None if generated.is_empty() => structure.add_default(&column, &expression),
            None => structure.add(&column, Definition::Generated(printed(&expression))),
        }
    }
    Ok(())
}

/// Each column of text has its database's encoding. `SQL_ASCII` takes any bytes, and says nothing.
async fn add_character_sets(
    session: &mut dyn Connection,
    oid: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT attname::text, current_setting('server_encoding') FROM pg_attribute
         WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped AND attcollation <> 0
           AND current_setting('server_encoding') <> 'SQL_ASCII'"
    );
    for [column, encoding] in records(session.query(&sql)).await? {
        let repertoire =
            if encoding == "UTF8" { Repertoire::Unicode } else { Repertoire::Regional };
        let traits =
            ColumnTraits { characters: Some((encoding, repertoire)), ..ColumnTraits::default() };
        structure.columns.insert(column, traits);
    }
    Ok(())
}

/// The checks of the table and of its columns' domains, and its exclusion constraints.
async fn add_checks(
    session: &mut dyn Connection,
    oid: &str,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT k.conname::text, COALESCE(pg_get_expr(k.conbin, k.conrelid), pg_get_constraintdef(k.oid)),
           k.convalidated::text, to_jsonb(k) ->> 'conenforced'
         FROM pg_constraint k WHERE k.conrelid = {oid} AND k.contype IN ('c', 'x')
         UNION ALL SELECT k.conname::text,
           regexp_replace(pg_get_expr(k.conbin, 0), '\\mVALUE\\M', quote_ident(a.attname), 'g'),
           k.convalidated::text, NULL
         FROM pg_attribute a JOIN pg_constraint k ON k.contypid = a.atttypid AND k.contype = 'c'
         WHERE a.attrelid = {oid} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY 1, 2"
    );
    for [name, condition, validated, enforced] in records(session.query(&sql)).await? {
        let state = State::new(enforced != "false", validated == "true");
        structure.add_in_state(&name, Definition::Check(printed(&condition)), state);
    }
    Ok(())
}

/// The sequences of all schemas, but for those of extensions, and the number of large objects.
pub async fn schema_objects(session: &mut dyn Connection) -> Result<SchemaObjects> {
    let sql = format!(
        "SELECT (s.seqrelid IN (SELECT sequence_id FROM {NUMBERED_COLUMNS}))::text, {SEQUENCE}
         FROM {SEQUENCES} WHERE n.nspname !~ '^pg_' AND NOT EXISTS (SELECT FROM pg_depend
           WHERE classid = 'pg_class'::regclass AND objid = s.seqrelid AND deptype = 'e')
         ORDER BY n.nspname, c.relname"
    );
    let mut objects = SchemaObjects::default();
    for [numbers_a_column, sequence @ ..] in records::<7>(session.query(&sql)).await? {
        let counter = counter(session, &sequence).await?;
        let [schema, name, ..] = sequence;
        let numbers_a_column = numbers_a_column == "true";
        objects.sequences.push(Sequence { schema, name, counter, numbers_a_column });
    }
    let sql = "SELECT count(*)::text FROM pg_largeobject_metadata";
    let counted = records::<1>(session.query(sql)).await?.pop();
    objects.large_objects = counted.and_then(|[count]| count.parse().ok());
    Ok(objects)
}

/// From the columns of [`SEQUENCE`]. One that has given no value since it was made or set shows its
/// next value only to a query of the sequence itself.
async fn counter(session: &mut dyn Connection, sequence: &[String; 6]) -> Result<Counter> {
    let [schema, name, increment, limit, last, may_select] = sequence;
    let increment: i128 = increment.parse().unwrap_or(1);
    let mut next = last.parse::<i128>().ok().map(|last| last + increment);
    if next.is_none() && may_select == "true" {
        let from = session.dialect().table_name(schema, name);
        let sql = format!("SELECT last_value::text, is_called::text FROM {from}");
        for [last, is_used] in records(session.query(&sql)).await? {
            let step = if is_used == "true" { increment } else { 0 };
            next = last.parse::<i128>().ok().map(|last| last + step);
        }
    }
    Ok(Counter { limit: limit.parse().ok(), ..Counter::new(next, increment) })
}
