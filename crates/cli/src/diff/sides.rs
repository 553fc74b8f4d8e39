//! Reads the two sides from the words of the command line, and makes sources of their URLs.

use std::io::Read;
use std::path::Path;

use concord_error::{Context, Error, Result, error};
use concord_federation::{files, names};

use crate::runner::Runner;
use crate::{assignment, literal, secrets};

const ROLES: [&str; 2] = ["source", "target"];

#[derive(clap::Args)]
#[command(next_help_heading = "Connections")]
pub struct SourceOptions {
    /// With `hashes`, only counts, sums and digests leave the two databases [default: values]
    #[arg(long, value_parser = ["values", "hashes"])]
    egress: Option<String>,
    /// The most connections to open to each database [default: 4]
    #[arg(long, value_name = "N", alias = "max_connections")]
    max_connections: Option<u32>,
    /// The share of the time for which each database may be kept busy, as in 25%
    #[arg(long, value_name = "PERCENT", alias = "max_load")]
    max_load: Option<String>,
    /// An option of CREATE SOURCE for the source's URL alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    source_option: Vec<(String, String)>,
    /// An option of CREATE SOURCE for the target's URL alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    target_option: Vec<(String, String)>,
}

/// None, when a saved pair names them, or two.
pub struct Sides(Vec<Side>);

#[derive(Clone, PartialEq)]
enum Side {
    Database {
        url: String,
        table: Option<String>,
    },
    /// A folder whose files and subfolders are the tables of a database.
    Folder(String),
    /// A file, or something that the store knows by name.
    Named(String),
    /// `a.b` after `URL TABLE`. It is `schema.table` of that URL, unless the store knows it.
    Qualified {
        url: String,
        name: String,
    },
}

impl Sides {
    pub fn parse(words: &[String]) -> Result<Self> {
        split(words).map(Self)
    }

    /// For two environments of a dbt project, where one database may stand for both, and the
    /// source's schema may be the only one that is named.
    pub fn parse_environments(words: &[String]) -> Result<Self> {
        match words {
            [database] => Self::parse(&[database.clone(), database.clone()]),
            [database, schema] if let (Some(url), None) = (as_url(database), as_url(schema)) => {
                refuse_connection_strings(words)?;
                let side = |table| Side::Database { url: url.clone(), table };
                Ok(Self(vec![side(Some(schema.clone())), side(None)]))
            }
            _ => Self::parse(words),
        }
    }

    /// Whether a side can only be something saved.
    pub fn need_a_store(&self) -> bool {
        let is_saved = |side: &Side| matches!(side, Side::Named(name) if !is_file(name) && !names::is_query(name));
        self.0.is_empty() || self.0.iter().any(is_saved)
    }

    /// Makes a source of each URL, which is not saved, and gives the names of the two sides. A folder
    /// becomes a source too if `has_many_tables`, or if the other side is a database or a schema.
    pub async fn connect(
        &mut self,
        runner: &Runner,
        options: &SourceOptions,
        has_many_tables: bool,
    ) -> Result<Vec<String>> {
        let mut taken = saved_names(runner, "sources").await?;
        self.settle_names(&taken, &saved_names(runner, "views").await?);
        let specific = [&options.source_option, &options.target_option];
        let options = specific.map(|specific| options.for_side(specific));
        self.refuse_options_of_saved_sources(&options)?;
        for side in &self.0 {
            if let Side::Named(name) = side {
                taken.push(names::split(name).swap_remove(0));
            }
        }
        // Two tables of one database count against one cap on connections.
        let share_a_source = options[0] == options[1]
            && matches!(&self.0[..], [Side::Database { url: a, .. }, Side::Database { url: b, .. }] if a == b);
        let mut names = Vec::new();
        for (index, side) in self.0.iter().enumerate() {
            let (url, table) = match side {
                Side::Database { url, table } => (url, table),
                Side::Named(name) | Side::Folder(name) | Side::Qualified { name, .. } => {
                    names.push(name.clone());
                    continue;
                }
            };
            let name = free_name(if share_a_source { "db" } else { ROLES[index] }, &taken);
            if index == 0 || !share_a_source {
                create_source(runner, &name, url, &options[index]).await?;
            }
            names.push(match table {
                Some(sql) if names::is_query(sql) => {
                    format!("SELECT * FROM native_query({}, {})", literal(&name), literal(sql))
                }
                Some(table) => format!("{name}.{table}"),
                None => name,
            });
        }
        for (index, side) in self.0.iter_mut().enumerate() {
            if let Side::Named(path) = side
                && is_folder(path)
                && (has_many_tables || is_a_schema(runner, &names[1 - index]).await?)
            {
                *side = Side::Folder(path.clone());
            }
            if let Side::Folder(path) = side {
                names[index] = free_name(ROLES[index], &taken);
                create_source(runner, &names[index], path, specific[index]).await?;
            }
        }
        Ok(names)
    }

    pub fn are_databases(&self) -> bool {
        let is_whole =
            |side: &Side| matches!(side, Side::Database { table: None, .. } | Side::Folder(_));
        self.0.iter().any(is_whole)
    }

    pub fn have_a_folder(&self) -> bool {
        self.0.iter().any(|side| matches!(side, Side::Folder(_)))
    }

    pub fn may_be_schemas(&self) -> bool {
        !self.0.is_empty()
            && !self.0.iter().any(|side| match side {
                Side::Named(name) => is_file(name) || names::is_query(name),
                Side::Database { table, .. } => table.as_deref().is_some_and(names::is_query),
                Side::Folder(_) | Side::Qualified { .. } => false,
            })
    }

    /// Decides what the names mean that the store might know.
    fn settle_names(&mut self, sources: &[String], views: &[String]) {
        let faces_a_database = self.are_databases();
        for side in &mut self.0 {
            match side {
                Side::Qualified { url, name } => {
                    let path = names::split(name);
                    let is_view = path[0] == "public" && is_among(&path[1], views);
                    *side = match is_view || is_among(&path[0], sources) {
                        true => Side::Named(name.clone()),
                        false => Side::Database { url: url.clone(), table: Some(name.clone()) },
                    };
                }
                Side::Named(name) if Path::new(name).is_dir() && !is_among(name, sources) => {
                    if faces_a_database {
                        *side = Side::Folder(name.clone());
                    } else if !name.contains(['.', '/']) && !is_among(name, views) {
                        name.push('/');
                    }
                }
                _ => {}
            }
        }
    }

    /// To ignore `--egress hashes` would fetch the very values that it is there to keep home.
    fn refuse_options_of_saved_sources(&self, options: &[Vec<(String, String)>; 2]) -> Result<()> {
        for (index, given) in options.iter().enumerate() {
            let is_saved = match self.0.get(index) {
                Some(Side::Named(name) | Side::Qualified { name, .. }) => !is_file(name),
                Some(Side::Database { .. } | Side::Folder(_)) => false,
                None => true,
            };
            if is_saved && let Some((name, _)) = given.first() {
                let role = ROLES[index];
                return Err(error!(
                    InvalidArgument,
                    "cannot set \"{name}\": the {role} is not given by URL"
                )
                .with_hint("A saved source has the options of its CREATE SOURCE."));
            }
        }
        Ok(())
    }
}

impl SourceOptions {
    /// The options for both sides, but for those that `specific` sets again.
    fn for_side(&self, specific: &[(String, String)]) -> Vec<(String, String)> {
        let cap = self.max_connections.map(|cap| cap.to_string());
        let shared = [
            ("egress", self.egress.clone()),
            ("max_connections", cap),
            ("max_load", self.max_load.clone()),
        ];
        let shared = shared.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let shared = shared.filter(|(name, _)| specific.iter().all(|(other, _)| other != name));
        shared.chain(specific.iter().cloned()).collect()
    }
}

/// The names in one of the tables of saved objects.
async fn saved_names(runner: &Runner, table: &str) -> Result<Vec<String>> {
    let saved = runner.records(&format!("SELECT name FROM concord.{table}")).await?;
    Ok(saved.iter().filter_map(|object| object.text("name")).collect())
}

fn is_among(name: &str, known: &[String]) -> bool {
    names::find(name, known.iter().map(String::as_str), "name") != Ok(None)
}

/// A name for a new source. It must not give a new meaning to the other side, be that `source.t` or
/// `source.csv`.
fn free_name(wanted: &str, taken: &[String]) -> String {
    let mut name = wanted.to_owned();
    while is_among(&name, taken) {
        name += "_url";
    }
    name
}

async fn create_source(
    runner: &Runner,
    name: &str,
    url: &str,
    options: &[(String, String)],
) -> Result<()> {
    let (url, with) = (literal(url), with_clause(options));
    runner.records(&format!("CREATE TEMPORARY SOURCE \"{name}\" FROM {url} {with}")).await.map(drop)
}

/// Whether a side is a source, or a schema of one that is not also the name of a table.
async fn is_a_schema(runner: &Runner, side: &str) -> Result<bool> {
    let path = names::split(side);
    let Ok(source) = runner.session.source(&path[0]) else { return Ok(false) };
    let [_, name] = &path[..] else { return Ok(path.len() == 1) };
    let look_up = async {
        if source.find_table(None, name).await.is_ok() {
            return Ok(false);
        }
        Ok(source.list_tables().await?.iter().any(|table| table.schema.eq_ignore_ascii_case(name)))
    };
    runner.unless_interrupted(look_up).await
}

fn with_clause(options: &[(String, String)]) -> String {
    let option = |(name, value): &(String, String)| {
        format!("\"{}\" = {}", name.replace('"', "\"\""), literal(value))
    };
    let options: Vec<_> = options.iter().map(option).collect();
    if options.is_empty() { String::new() } else { format!("WITH ({})", options.join(", ")) }
}

/// Drops the names of the sources made here from an error, where they only repeat the side.
pub fn name_sides_once(error: Error) -> Error {
    let is_made_here =
        |context: &Context| matches!(context, Context::Source(name) if ROLES.contains(&&**name));
    if !error.contexts.iter().any(is_made_here) {
        return error;
    }
    error.map_contexts(|contexts| {
        let side = match contexts.first() {
            Some(Context::Side { role, .. } | Context::Other(role)) => Some(role.clone()),
            _ => None,
        };
        let rename = |context: Context| match context {
            Context::Source(name) if ROLES.contains(&&*name) => {
                (side.as_ref() != Some(&name)).then_some(Context::Other(name))
            }
            other => Some(other),
        };
        contexts.into_iter().filter_map(rename).collect()
    })
}

/// The engine would take such a word for a table, and name it in its error.
fn refuse_connection_strings(words: &[String]) -> Result<()> {
    if words.iter().any(|word| {
        let is_known =
            as_url(word).is_some() || files::is_in_bucket(word) || Path::new(word).exists();
        !is_known && !names::is_query(word) && secrets::hide_in_word(word) != *word
    }) {
        return Err(error!(
            InvalidArgument,
            "a side looks like a connection string, but is not a URL"
        )
        .with_hint("A URL starts with its engine, as in postgres://user:password@host/database."));
    }
    Ok(())
}

fn split(words: &[String]) -> Result<Vec<Side>> {
    refuse_connection_strings(words)?;
    let words: Vec<_> = words.iter().map(|word| (as_url(word), word)).collect();
    let database = |url: &String, table: Option<&String>| Side::Database {
        url: url.clone(),
        table: table.cloned(),
    };
    let named = |word: &String| Side::Named(word.clone());
    let sides = match words.as_slice() {
        [] => return Ok(Vec::new()),
        [(None, a), (None, b)] => [named(a), named(b)],
        [(Some(a), _), (Some(b), _)] => [database(a, None), database(b, None)],
        [(Some(a), _), (None, s), (Some(b), _), (None, t)] => {
            [database(a, Some(s)), database(b, Some(t))]
        }
        // One name serves for both.
        [(Some(a), _), (None, table), (Some(b), _)]
        | [(Some(a), _), (Some(b), _), (None, table)] => {
            [database(a, Some(table)), database(b, Some(table))]
        }
        [(Some(url), _), (None, s), (None, t)] if !t.contains('.') && !is_file(t) => {
            [database(url, Some(s)), database(url, Some(t))]
        }
        [(Some(url), _), (None, s), (None, t)]
            if names::split(t).len() == 2 && !is_file(t) && !names::is_query(t) =>
        {
            [database(url, Some(s)), Side::Qualified { url: url.clone(), name: (*t).clone() }]
        }
        [(Some(url), _), (None, table), (None, other)] => {
            [database(url, Some(table)), named(other)]
        }
        [(None, other), (Some(url), _), (None, table)] => {
            [named(other), database(url, Some(table))]
        }
        [(None, other), (Some(url), _)] if !is_file(other) || is_folder(other) => {
            [named(other), database(url, None)]
        }
        [(Some(url), _), (None, other)] if is_folder(other) || Path::new(other).is_dir() => {
            [database(url, None), Side::Folder((*other).clone())]
        }
        _ => return Err(not_two_sides()),
    };
    Ok(sides.into())
}

fn not_two_sides() -> Error {
    error!(InvalidArgument, "expected two sides, the source and the target").with_hint(
        "A side is URL TABLE, a file, or source.table. Two URLs without tables, or a URL and a folder, compare whole databases.",
    )
}

/// The URL of the database that a word names, if it names one.
pub fn as_url(word: &str) -> Option<String> {
    if names::is_query(word) {
        return None;
    }
    let is_reference = word.starts_with("${env:") || word.starts_with("${file:");
    if is_reference
        || concord_urls::is_connection_string(word)
        || (word.contains("://") && !is_file(word))
    {
        return Some(word.into());
    }
    let mut header = [0; 16];
    std::fs::File::open(Some(word).filter(|word| Path::new(word).is_file())?)
        .and_then(|mut file| file.read_exact(&mut header))
        .ok()?;
    let path = word.replace('%', "%25").replace('?', "%3F").replace('#', "%23");
    match &header {
        b"SQLite format 3\0" => Some(format!("sqlite://{path}")),
        _ => concord_connectors::is_duckdb_file(&header).then(|| format!("duckdb://{path}")),
    }
}

fn is_file(word: &str) -> bool {
    match word.split_once("://") {
        _ if names::is_query(word) => false,
        Some((scheme, _)) => scheme == "file" || files::is_in_bucket(word),
        None => files::is_path(word),
    }
}

/// Whether a word is the path of a folder. In a bucket, that is one which names no file of data.
fn is_folder(word: &str) -> bool {
    if !is_file(word) || !word.contains("://") {
        return is_file(word) && (word.ends_with('/') || Path::new(word).is_dir());
    }
    let path = word.split_once('?').map_or(word, |(path, _)| path);
    !path.contains('*') && !path.rsplit('/').next().is_some_and(files::is_path)
}

/// Whether a word is a URL or a file, and so cannot be meant as a column's name.
pub fn is_side(word: &str) -> bool {
    as_url(word).is_some() || (is_file(word) && Path::new(word).exists())
}
