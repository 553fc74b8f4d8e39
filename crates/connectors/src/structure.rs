//! What a table has besides its columns and rows, in the same terms for every engine.
//!
//! Invariant: a reader gives all of a table's objects or an error. What the login may not see of an
//! object is `None`, and the object is still listed.

use std::collections::HashMap;

use concord_error::{Error, error};

/// The objects of one table or view.
#[derive(Debug, Clone, Default)]
pub struct Structure {
    /// The name of the SQL that its expressions are in. Only expressions in the same one can be compared.
    pub language: &'static str,
    pub objects: Vec<Object>,
    /// The engine finds rows without indexes, and has none.
    pub has_no_indexes: bool,
    /// Only PostgreSQL's is read.
    pub partitioning: Option<Partitioning>,
    /// The name of the table, or of one of its partitions, if a crash would empty that.
    pub unlogged: Option<String>,
    /// Its storage engine, if that cannot roll back, as MySQL's `MyISAM` cannot.
    pub engine_without_transactions: Option<String>,
    /// The identity columns that refuse a value that an insert gives them.
    pub strict_identities: Vec<String>,
    /// The engine has no identity that takes such a value.
    pub has_only_strict_identities: bool,
    /// A publication that makes PostgreSQL refuse updates or deletes, since the table or one of its
    /// partitions has no replica identity.
    pub published_without_identity: Option<String>,
    /// By the column's name. Only PostgreSQL's, MySQL's and MariaDB's are read.
    pub columns: HashMap<String, ColumnTraits>,
}

/// What a column takes and does, beyond what its type says. What is `None` or empty is not known.
#[derive(Debug, Clone, Default)]
pub struct ColumnTraits {
    /// The name of its character set, and the characters that it has.
    pub characters: Option<(String, Repertoire)>,
    /// The labels of MySQL's `enum`.
    pub labels: Vec<String>,
    /// Whether a key takes `a` and `A` for one value.
    pub ignores_case: Option<bool>,
    /// Whether it has `ON UPDATE CURRENT_TIMESTAMP`.
    pub is_stamped_on_update: Option<bool>,
}

/// How many characters a character set has. Each holds those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repertoire {
    Ascii,
    /// Those of some languages, as in `latin1`.
    Regional,
    /// Unicode up to U+FFFF, and so few emoji.
    BasicPlane,
    Unicode,
}

/// How a table's rows are divided among the partitions directly beneath it.
#[derive(Debug, Clone)]
pub struct Partitioning {
    /// Such as `RANGE (day)`.
    pub key: String,
    /// Each partition's name and bounds.
    pub partitions: Vec<(String, String)>,
    /// Every value of the key has a partition.
    pub takes_any_row: bool,
}

/// A constraint, an index, or a property of a column.
#[derive(Debug, Clone, PartialEq)]
pub struct Object {
    /// For a property of a column, the column's name. It may be empty.
    pub name: String,
    pub definition: Definition,
    pub state: State,
    /// The partition that has it, unless the whole table does.
    pub partition: Option<String>,
}

/// SQL as the catalog prints it. `None` if the login may not see it.
pub type PrintedSql = Option<String>;

/// What an object does.
#[derive(Debug, Clone, PartialEq)]
pub enum Definition {
    PrimaryKey(IndexKey),
    /// A unique constraint or a unique index.
    Unique(IndexKey),
    Index(IndexKey),
    ForeignKey(Reference),
    NotNull,
    Default(PrintedSql),
    Generated(PrintedSql),
    Check(PrintedSql),
    /// A sequence, an identity or an auto-increment that numbers the column.
    Sequence(Counter),
    View(PrintedSql),
}

/// How far an object is in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    InForce,
    /// It holds for new rows, and the old ones have not been checked.
    NotValidated,
    /// The engine records such an object, but never enforces it.
    Declared,
    /// It is switched off, or is an index that cannot be used.
    Disabled,
}

/// What an index or a key is over.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct IndexKey {
    pub parts: Vec<KeyPart>,
    /// The rows that it covers, if not all.
    pub predicate: Option<String>,
    /// Two NULLs count as duplicates.
    pub nulls_are_equal: bool,
    pub is_deferrable: bool,
    /// What else sets it apart within its engine, such as its method. Empty for the usual kind.
    pub options: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum KeyPart {
    Column(String),
    Expression(String),
}

/// What a foreign key refers to.
#[derive(Debug, Clone, PartialEq)]
pub struct Reference {
    /// Each column of the table, with the parent's column that it refers to.
    pub columns: Vec<(String, String)>,
    pub parent_schema: String,
    pub parent: String,
    pub on_delete: Action,
    pub on_update: Action,
    pub is_deferrable: bool,
}

/// What a foreign key does when its parent row changes. `RESTRICT` and `NO ACTION` both refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Refuse,
    Cascade,
    SetNull,
    SetDefault,
}

/// Where a sequence stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counter {
    /// The value that it gives next. `None` if the login may not read it, or the engine does not say.
    pub next: Option<i128>,
    pub increment: i128,
    /// By how many steps the real next value may fall short of `next`, since the server caches values.
    pub cached: i128,
    /// The last value that it can give, where that is known.
    pub limit: Option<i128>,
    /// The engine keeps it beyond the column's values by itself.
    pub follows_rows: bool,
    /// The table has it without having asked, as with SQLite's `INTEGER PRIMARY KEY`.
    pub is_implicit: bool,
}

/// What a schema has that belongs to no table.
#[derive(Debug, Clone, Default)]
pub struct SchemaObjects {
    pub sequences: Vec<Sequence>,
    /// The schemas of which the login may not see every table, view or sequence.
    pub partly_hidden: Vec<String>,
    /// How many the database has, on PostgreSQL.
    pub large_objects: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct Sequence {
    pub schema: String,
    pub name: String,
    pub counter: Counter,
    /// It is also among the objects of a table.
    pub numbers_a_column: bool,
}

impl Structure {
    pub(crate) fn new(language: &'static str) -> Self {
        Self { language, ..Self::default() }
    }

    /// Adds an object that is in force.
    pub(crate) fn add(&mut self, name: &str, definition: Definition) {
        self.add_in_state(name, definition, State::InForce);
    }

    pub(crate) fn add_in_state(&mut self, name: &str, definition: Definition, state: State) {
        self.objects.push(Object { name: name.into(), definition, state, partition: None });
    }

    /// Adds a column's default, unless it is none or NULL.
    pub(crate) fn add_default(&mut self, column: &str, sql: &str) {
        let sql = sql.trim();
        let bare = sql.trim_matches(['(', ')']).split("::").next().unwrap_or_default();
        if !sql.is_empty() && !bare.eq_ignore_ascii_case("null") {
            self.add(column, Definition::Default(Some(sql.into())));
        }
    }
}

impl IndexKey {
    pub(crate) fn over_columns<'a>(columns: impl IntoIterator<Item = &'a String>) -> Self {
        let parts = columns.into_iter().cloned().map(KeyPart::Column).collect();
        Self { parts, ..Self::default() }
    }

    /// Notes the order of its parts. An index can be read backwards, so only a mixed order counts.
    pub(crate) fn note_order(&mut self, descends: &[bool]) {
        let reversed = (1..).zip(descends).filter(|(_, part)| Some(*part) != descends.first());
        self.options.extend(reversed.map(|(position, _)| format!("part {position} reversed")));
    }

    pub(crate) fn into_definition(self, is_primary: bool, is_unique: bool) -> Definition {
        match (is_primary, is_unique) {
            (true, _) => Definition::PrimaryKey(self),
            (false, true) => Definition::Unique(self),
            (false, false) => Definition::Index(self),
        }
    }
}

impl Action {
    /// From its name in SQL or in a catalog, such as `SET NULL` or `SET_NULL`.
    pub(crate) fn from_name(name: &str) -> Self {
        match name.to_uppercase().replace('_', " ").as_str() {
            "CASCADE" => Self::Cascade,
            "SET NULL" => Self::SetNull,
            "SET DEFAULT" => Self::SetDefault,
            _ => Self::Refuse,
        }
    }
}

impl State {
    pub(crate) fn new(is_enabled: bool, is_validated: bool) -> Self {
        match (is_enabled, is_validated) {
            (false, _) => Self::Disabled,
            (true, false) => Self::NotValidated,
            (true, true) => Self::InForce,
        }
    }
}

impl Counter {
    pub(crate) fn new(next: Option<i128>, increment: i128) -> Self {
        Self { next, increment, cached: 0, limit: None, follows_rows: false, is_implicit: false }
    }
}

/// The SQL in a cell of a catalog, which is empty where the login may not see it.
pub(crate) fn printed(sql: &str) -> PrintedSql {
    (!sql.trim().is_empty()).then(|| sql.trim().to_owned())
}

pub(crate) fn not_readable() -> Error {
    error!(Unsupported, "its engine does not show the structure of a table")
}

/// The error for a table that the catalog no longer lists.
pub(crate) fn gone(table: &str) -> Error {
    error!(UndefinedTable, "table \"{table}\" is no longer in the catalog")
}
