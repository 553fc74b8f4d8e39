//! Reads a table's structure from `SHOW CREATE TABLE`. `information_schema` will not do: MariaDB
//! hides its constraints from a login that may only read, and MySQL caches `AUTO_INCREMENT` for a day.

use concord_canon::{ColumnType, Kind, Value};
use concord_dialects::Dialect;
use concord_dialects::mysql::MySql;
use concord_error::{ErrorKind, Result};

use super::constraints::enum_labels;
use crate::batch::{records, texts};
use crate::ddl::{Clause, Escapes};
use crate::structure::{
    ColumnTraits, Counter, Definition, KeyPart, Repertoire, SchemaObjects, Sequence, State,
    Structure, gone, printed,
};
use crate::{Connection, TableEntry};

/// The words that an index starts with. A column of such a name would be in quotes.
const INDEX_WORDS: [&str; 6] = ["PRIMARY", "UNIQUE", "KEY", "FULLTEXT", "SPATIAL", "VECTOR"];

/// The storage engines that keep the first half of a transaction that fails.
const WITHOUT_TRANSACTIONS: [&str; 7] =
    ["MyISAM", "MRG_MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE", "BLACKHOLE"];

pub fn literal(name: &str) -> String {
    let text = ColumnType::new(Kind::TEXT, "text");
    MySql.literal(&Value::Text(name.into()), &text).unwrap_or_default()
}

pub async fn read(
    session: &mut dyn Connection,
    is_mariadb: bool,
    table: &TableEntry,
) -> Result<Structure> {
    let mut structure = Structure::new(if is_mariadb { "mariadb" } else { "mysql" });
    if table.is_view {
        let sql = format!(
            "SELECT VIEW_DEFINITION FROM information_schema.VIEWS
             WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
            literal(&table.schema),
            literal(&table.name)
        );
        let [query] = records(session.query(&sql)).await?.pop().unwrap_or_default();
        structure.add(&table.name, Definition::View(printed(&query)));
        return Ok(structure);
    }
    let sql = format!("SHOW CREATE TABLE {}", MySql.table_name(&table.schema, &table.name));
    let shown = texts(session.query(&sql)).await.map_err(|error| match error.kind {
        ErrorKind::PermissionDenied => error.with_hint("Grant SELECT on the whole table."),
        _ => error,
    })?;
    let create = shown.first().and_then(|row| row.get(1)?.as_deref());
    let statement = Clause::new(create.ok_or_else(|| gone(&table.name))?, Escapes::Backslash);
    // The server leaves the option out while the next value is 1.
    let next_number = match statement.after("AUTO_INCREMENT =") {
        Some(at) => statement.piece(at).parse().ok(),
        None => Some(1),
    };
    for item in statement.table_items()? {
        if INDEX_WORDS.iter().any(|word| item.has_at(0, word)) {
            add_index(&item, &mut structure);
        } else if item.has_at(0, "CONSTRAINT") {
            item.add_foreign_key(&table.schema, State::InForce, &mut structure);
            add_checks(&item, &mut structure);
        } else if !item.has_at(0, "PERIOD FOR") {
            add_column(session, &item, next_number, table, &mut structure).await?;
            add_checks(&item, &mut structure);
        }
    }
    let engine = statement.after("ENGINE =").map(|at| statement.piece(at));
    structure.engine_without_transactions = engine
        .filter(|engine| {
            WITHOUT_TRANSACTIONS.iter().any(|known| known.eq_ignore_ascii_case(engine))
        })
        .map(String::from);
    add_column_traits(session, table, &mut structure).await?;
    Ok(structure)
}

/// `SHOW CREATE TABLE` leaves out a character set or a collation that is a default.
async fn add_column_traits(
    session: &mut dyn Connection,
    table: &TableEntry,
    structure: &mut Structure,
) -> Result<()> {
    let sql = format!(
        "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, EXTRA
         FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        literal(&table.schema),
        literal(&table.name)
    );
    for [found_in, column, native, set, collation, extra] in records(session.query(&sql)).await? {
        // The catalog may compare names ignoring case where the server does not.
        if found_in != table.name {
            continue;
        }
        let is_free_text =
            !set.is_empty() && !native.starts_with("enum(") && !native.starts_with("set(");
        let repertoire = match set.as_str() {
            "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" | "binary" => Repertoire::Unicode,
            "utf8" | "utf8mb3" | "ucs2" => Repertoire::BasicPlane,
            "ascii" => Repertoire::Ascii,
            _ => Repertoire::Regional,
        };
        let traits = ColumnTraits {
            characters: is_free_text.then_some((set, repertoire)),
            labels: enum_labels(&native).unwrap_or_default(),
            ignores_case: is_free_text.then_some(collation.ends_with("_ci")),
            is_stamped_on_update: Some(extra.to_lowercase().contains("on update")),
        };
        structure.columns.insert(column, traits);
    }
    Ok(())
}

fn add_index(item: &Clause<'_>, structure: &mut Structure) {
    let (is_primary, is_unique) = (item.has_at(0, "PRIMARY"), item.has_at(0, "UNIQUE"));
    let mut key = item.index_key();
    if !is_primary && !is_unique && !item.has_at(0, "KEY") {
        key.options.push(format!("using {}", item.piece(0).to_lowercase()));
    }
    // It is an index of the words in its columns, which other engines make from an expression.
    if item.has_at(0, "FULLTEXT") {
        let words =
            |name: &String| KeyPart::Expression(format!("words({})", MySql.quote_name(name)));
        key.parts = item.names_in_group(0).iter().map(words).collect();
    }
    let name = match item.after("KEY") {
        Some(at) if !is_primary => item.name(at),
        _ => "PRIMARY".into(),
    };
    // A unique index that queries may not use still refuses duplicates.
    let is_usable = is_unique || !(item.has("INVISIBLE") || item.has("IGNORED"));
    let definition = key.into_definition(is_primary, is_unique);
    structure.add_in_state(&name, definition, State::new(is_usable, true));
}

fn add_checks(item: &Clause<'_>, structure: &mut Structure) {
    for (name, condition) in item.checks() {
        // This one is how MariaDB declares a column of type JSON.
        if item.has_at(1, "longtext") && condition == format!("json_valid({})", item.piece(0)) {
            continue;
        }
        let state = State::new(!item.has("NOT ENFORCED"), true);
        structure.add_in_state(&name, Definition::Check(printed(condition)), state);
    }
}

async fn add_column(
    session: &mut dyn Connection,
    item: &Clause<'_>,
    next_number: Option<i128>,
    table: &TableEntry,
    structure: &mut Structure,
) -> Result<()> {
    let column = item.name(0);
    if item.has("NOT NULL") {
        structure.add(&column, Definition::NotNull);
    }
    if item.has("AUTO_INCREMENT") {
        let counter = Counter { follows_rows: true, ..Counter::new(next_number, 1) };
        structure.add(&column, Definition::Sequence(counter));
    }
    if let Some(expression) = item.generated() {
        structure.add(&column, Definition::Generated(printed(expression)));
    }
    let Some(at) = item.after("DEFAULT") else { return Ok(()) };
    match item.inside(at + 1).filter(|_| item.has_at(at, "nextval")) {
        Some(argument) => {
            let mut path = argument.path(0);
            let name = path.pop().unwrap_or_default();
            let schema = path.pop().unwrap_or_else(|| table.schema.clone());
            structure.add(&column, Definition::Sequence(counter(session, &schema, &name).await?));
        }
        // A date of zeros stands for no value, and no other engine has one.
        None if item.piece(at).starts_with("'0000-00-00") => {}
        None => structure.add_default(&column, item.term_at(at)),
    }
    Ok(())
}

/// MariaDB's sequences, and the schemas to which the login has no right as a whole.
pub async fn schema_objects(
    session: &mut dyn Connection,
    schemas: &[String],
) -> Result<SchemaObjects> {
    let mut objects = SchemaObjects::default();
    for schema in schemas {
        // The server says that a table does not exist only to a login that could read it if it did.
        let absent = MySql.table_name(schema, "concord: is every table listed?");
        match session.describe_query(&format!("SELECT 1 FROM {absent}")).await {
            Err(error) if error.kind == ErrorKind::Connection => return Err(error),
            Err(error) if error.kind != ErrorKind::UndefinedTable => {
                objects.partly_hidden.push(schema.clone());
            }
            _ => {}
        }
        let sql = format!(
            "SELECT TABLE_NAME FROM information_schema.TABLES
             WHERE TABLE_SCHEMA = {} AND TABLE_TYPE = 'SEQUENCE' ORDER BY TABLE_NAME",
            literal(schema)
        );
        let names = records(session.query(&sql)).await?;
        if names.is_empty() {
            continue;
        }
        let sql = format!(
            "SELECT COLUMN_DEFAULT FROM information_schema.COLUMNS
             WHERE TABLE_SCHEMA = {} AND COLUMN_DEFAULT LIKE 'nextval(%'",
            literal(schema)
        );
        let defaults = records(session.query(&sql)).await?;
        for [name] in names {
            let call = format!("nextval({})", MySql.table_name(schema, &name));
            objects.sequences.push(Sequence {
                counter: counter(session, schema, &name).await?,
                numbers_a_column: defaults.contains(&[call]),
                schema: schema.clone(),
                name,
            });
        }
    }
    Ok(objects)
}

/// A sequence shows only where its cache ends.
async fn counter(session: &mut dyn Connection, schema: &str, name: &str) -> Result<Counter> {
    let sql = format!(
        "SELECT next_not_cached_value, increment, IF(next_not_cached_value = start_value, 0, cache_size)
         FROM {}",
        MySql.table_name(schema, name)
    );
    let [next, increment, cached] = match records(session.query(&sql)).await {
        Err(error) if error.kind == ErrorKind::PermissionDenied => Default::default(),
        rows => rows?.pop().unwrap_or_default(),
    };
    let counter = Counter::new(next.parse().ok(), increment.parse().unwrap_or(1));
    Ok(Counter { cached: cached.parse().unwrap_or(0), ..counter })
}
