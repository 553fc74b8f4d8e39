//! Fills an SQLite database with the catalog's contents at one moment.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::Field;
use concord_error::{Error, Result};
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA};
use concord_sql_compat::pg_type::{
    self, BASE_TYPES, BaseType, RECORD, base_type, modifier, sql_name,
};
use parking_lot::Mutex;
use rusqlite::{Connection, Params};

use crate::contents::{Contents, Function, Key, Relation, User};
use crate::facts::{Fact, Facts};
use crate::sqlite_functions::quote_ident;
use crate::tables::{SCHEMA, TABLES, build_failure};

const FIRST_FREE_OID: u32 = 16_384;
const OWNER: u32 = 10;
const PG_PROC: u32 = 1255;
const BTREE: u32 = 403;

/// The OIDs that clients have hard-coded.
const FIXED_OIDS: [(&str, u32); 7] = [
    ("schema pg_catalog", 11),
    ("schema public", 2200),
    ("role concord", OWNER),
    ("table pg_catalog.pg_class", 1259),
    ("table pg_catalog.pg_proc", PG_PROC),
    ("table pg_catalog.pg_type", 1247),
    ("table pg_catalog.pg_namespace", 2615),
];

/// The OIDs that have been given out, by the kind and name of the object: `schema shop`.
pub type Oids = HashMap<String, u32>;

/// A database that is filled once and then only read.
pub struct Snapshot {
    /// Each query opens a connection of its own here.
    pub(crate) uri: String,
    pub(crate) facts: Arc<Facts>,
    /// The database lasts while a connection is open.
    _connection: Mutex<Connection>,
}

impl Snapshot {
    pub(crate) fn new(contents: &Contents, oids: &mut Oids) -> Result<Self> {
        let catalog_tables = TABLES.as_ref().map_err(Error::clone)?;
        Self::fill(catalog_tables, contents, oids).map_err(build_failure)
    }

    fn fill(
        catalog_tables: &[Arc<Relation>],
        contents: &Contents,
        oids: &mut Oids,
    ) -> rusqlite::Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let uri = format!("file:/catalog{}?vfs=memdb", NEXT.fetch_add(1, Ordering::Relaxed));
        let connection = Connection::open(&uri)?;
        connection.execute_batch(&format!("BEGIN; {SCHEMA}"))?;
        let mut writer = Writer { connection: &connection, oids, facts: Facts::default() };
        writer.add_types()?;
        writer.add_functions(&contents.functions)?;
        for user in &contents.users {
            writer.add_role(user)?;
        }
        // This role owns every object.
        writer.add_role(&User { name: DATABASE.into(), is_superuser: true })?;
        for schema in &contents.schemas {
            writer.add_schema(schema)?;
        }
        for relation in catalog_tables.iter().chain(&contents.relations) {
            writer.add_relation(relation)?;
        }
        let facts = Arc::new(writer.facts);
        connection.execute_batch("COMMIT; ANALYZE")?;
        Ok(Self { uri, facts, _connection: Mutex::new(connection) })
    }
}

/// Writes the rows and the facts of each object.
struct Writer<'a> {
    connection: &'a Connection,
    oids: &'a mut Oids,
    facts: Facts,
}

impl Writer<'_> {
    /// An object's OID: the one that it had before, or else the next free one.
    fn oid(&mut self, key: String) -> u32 {
        let fixed = FIXED_OIDS.iter().find(|(known, _)| *known == key).map(|(_, oid)| *oid);
        let next = FIRST_FREE_OID + self.oids.len() as u32;
        fixed.unwrap_or_else(|| *self.oids.entry(key).or_insert(next))
    }

    /// Inserts a row into `table (columns)`, unless its OID is there.
    fn insert(&self, into: &str, values: impl Params) -> rusqlite::Result<()> {
        let marks = vec!["?"; into.split(',').count()].join(",");
        let sql = format!("INSERT OR IGNORE INTO {into} VALUES ({marks})");
        self.connection.prepare_cached(&sql)?.execute(values).map(drop)
    }

    fn add_schema(&mut self, name: &str) -> rusqlite::Result<u32> {
        let oid = self.oid(format!("schema {name}"));
        if self.facts.texts.insert((Fact::Name, oid), quote_ident(name)).is_none() {
            self.insert("pg_namespace (oid, nspname)", (oid, name))?;
        }
        Ok(oid)
    }

    fn add_role(&mut self, user: &User) -> rusqlite::Result<()> {
        let User { name, is_superuser } = user;
        let oid = self.oid(format!("role {name}"));
        self.facts.texts.insert((Fact::Name, oid), name.clone());
        self.insert("pg_roles (oid, rolname, rolsuper)", (oid, name, is_superuser))
    }

    fn add_types(&self) -> rusqlite::Result<()> {
        let into =
            "pg_type (oid, typname, typlen, typcategory, typelem, typarray, typinput, typreceive)";
        for BaseType { oid, array_oid, name, size, category, .. } in BASE_TYPES {
            let (input, receive) = (format!("{name}in"), format!("{name}recv"));
            self.insert(into, (oid, name, size, category, 0, array_oid, input, receive))?;
            self.insert(
                into,
                (array_oid, format!("_{name}"), -1, "A", oid, 0, "array_in", "array_recv"),
            )?;
        }
        self.insert(
            "pg_type (oid, typname, typlen, typtype, typcategory)",
            (RECORD, "record", -1, "p", "P"),
        )
    }

    fn add_functions(&mut self, functions: &[Function]) -> rusqlite::Result<()> {
        let schema = self.add_schema(VIEW_SCHEMA)?;
        for function in functions {
            let oid = self.oid(format!("function {}", function.name));
            let kind = if function.is_aggregate { "a" } else { "f" };
            let returns_rows = function.result == RECORD;
            self.insert(
                "pg_proc (oid, proname, pronamespace, prokind, proretset, prorettype)",
                (oid, function.name, schema, kind, returns_rows, function.result),
            )?;
            self.insert(
                "pg_description (objoid, classoid, description)",
                (oid, PG_PROC, function.help),
            )?;
            let result = sql_name(function.result, -1).unwrap_or_else(|| "SETOF record".into());
            let facts = [
                (Fact::Arguments, function.arguments.into()),
                (Fact::Result, result),
                (Fact::Description, function.help.into()),
            ];
            self.facts.texts.extend(facts.map(|(kind, text)| ((kind, oid), text)));
        }
        Ok(())
    }

    fn add_relation(&mut self, relation: &Relation) -> rusqlite::Result<()> {
        let Relation { schema, name, fields, keys, .. } = relation;
        let full_name = format!("{}.{}", quote_ident(schema), quote_ident(name));
        let oid = self.oid(format!("table {full_name}"));
        let schema_oid = self.add_schema(schema)?;
        let kind = if relation.is_view { "v" } else { "r" };
        let rows = relation.estimated_rows.map_or(-1.0, |rows| rows as f64);
        self.insert(
            "pg_class (oid, relname, relnamespace, relkind, relnatts, relhasindex, reltuples)",
            (oid, name, schema_oid, kind, fields.len() as u32, !keys.is_empty(), rows),
        )?;
        self.add_attributes(oid, fields.iter())?;
        self.facts.tables.insert((schema.clone(), name.clone()), oid);
        self.facts
            .texts
            .extend([((Fact::Name, oid), full_name), ((Fact::Schema, oid), schema.clone())]);
        self.facts
            .texts
            .extend(relation.definition.clone().map(|sql| ((Fact::Definition, oid), sql)));
        keys.iter().try_for_each(|key| self.add_index(relation, oid, schema_oid, key))
    }

    fn add_attributes<'a>(
        &self,
        oid: u32,
        fields: impl Iterator<Item = &'a Field>,
    ) -> rusqlite::Result<()> {
        let mut insert = self.connection.prepare_cached(
            "INSERT INTO pg_attribute (attrelid, attname, atttypid, attlen, attnum, atttypmod, attnotnull)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        )?;
        for (field, number) in fields.zip(1..) {
            let type_oid = pg_type::from_field(field);
            let size = base_type(type_oid).map_or(-1, |base| base.size);
            insert.execute((
                oid,
                field.name(),
                type_oid,
                size,
                number,
                modifier(field),
                !field.is_nullable(),
            ))?;
        }
        Ok(())
    }

    fn add_index(
        &mut self,
        relation: &Relation,
        table: u32,
        schema: u32,
        key: &Key,
    ) -> rusqlite::Result<()> {
        let oid = self.oid(format!("index {table} {}", key.name));
        let count = key.columns.len() as u32;
        let fields = key.columns.iter().map(|position| &relation.fields[*position]);
        let numbers =
            format!("{:?}", key.columns.iter().map(|position| position + 1).collect::<Vec<_>>());
        let zeros = format!("{:?}", vec![0; key.columns.len()]);
        self.insert(
            "pg_class (oid, relname, relnamespace, relkind, relnatts, relam)",
            (oid, &key.name, schema, "i", count, BTREE),
        )?;
        self.insert(
            "pg_index (indexrelid, indrelid, indnatts, indnkeyatts, indisunique, indisprimary, indkey, \
             indcollation, indclass, indoption)",
            (oid, table, count, count, key.is_unique, key.is_primary, &numbers, &zeros, &zeros, &zeros),
        )?;
        self.add_attributes(oid, fields.clone())?;
        let names: Vec<String> = fields.map(|field| quote_ident(field.name())).collect();
        let columns = names.join(", ");
        let unique = if key.is_unique { "UNIQUE " } else { "" };
        let name = quote_ident(&key.name);
        let on = &self.facts.texts[&(Fact::Name, table)];
        let definition = format!("CREATE {unique}INDEX {name} ON {on} USING btree ({columns})");
        let facts = [
            (Fact::Definition, definition),
            (Fact::Columns, serde_json::Value::from(names).to_string()),
            (Fact::Schema, relation.schema.clone()),
            (Fact::Name, name),
        ];
        self.facts.texts.extend(facts.map(|(kind, text)| ((kind, oid), text)));
        if key.is_primary {
            let constraint = self.oid(format!("constraint {table}"));
            self.facts
                .texts
                .insert((Fact::Definition, constraint), format!("PRIMARY KEY ({columns})"));
            self.insert(
                "pg_constraint (oid, conname, connamespace, contype, conrelid, conindid, conkey)",
                (constraint, &key.name, schema, "p", table, oid, &numbers),
            )?;
        }
        Ok(())
    }
}
