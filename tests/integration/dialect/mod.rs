//! Holds plain SQL to a real PostgreSQL: a query gives its rows, or an error.

mod generated;
mod queries;
mod signatures;

use std::sync::Arc;

use tempfile::TempDir;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::server::Server;
use crate::support::{Database, literal};

type Rows = Vec<Vec<Option<String>>>;

/// An error, as a client gets it.
#[derive(Debug)]
struct Refusal {
    sqlstate: String,
    text: String,
}

impl Refusal {
    /// Whether it says that the query has no meaning, and not that a value is wrong.
    fn is_about_the_query(&self) -> bool {
        self.sqlstate.starts_with("42") || self.sqlstate == "0A000"
    }

    /// Whether it shows a fault or the insides of the program.
    fn is_leak(&self) -> bool {
        let marks = ["nternal error", "bug report", "Some(", "Span(", " { ", "panic"];
        self.sqlstate == "XX000" || marks.iter().any(|mark| self.text.contains(mark))
    }
}

/// A connection to PostgreSQL, and one to a Concord that has it as the source `pg`.
struct Pair {
    postgres: Client,
    concord: Client,
}

impl Pair {
    async fn connect(database: &Database, server: &Server, zone: &str) -> Self {
        let (postgres, connection) = tokio_postgres::connect(&database.url, NoTls).await.unwrap();
        tokio::spawn(connection);
        let pair = Self { postgres, concord: server.connect().await };
        for client in [&pair.postgres, &pair.concord] {
            ask(client, &format!("SET TimeZone = '{zone}'")).await.unwrap();
        }
        ask(&pair.concord, "SET search_path = pg").await.unwrap();
        pair
    }

    /// Runs a query on both. Gives whether Concord answered, or what is wrong with its reply.
    async fn compare(&self, sql: &str) -> Result<bool, String> {
        match tokio::join!(ask(&self.postgres, sql), ask(&self.concord, sql)) {
            (_, Err(refusal)) if refusal.is_leak() => Err(format!("{sql}\n  {refusal:?}")),
            (_, Err(_)) => Ok(false),
            (Err(refusal), Ok(_)) if refusal.is_about_the_query() => Ok(false),
            (Ok(expected), Ok(found)) if same_rows(&expected, &found) => Ok(true),
            (expected, found) => {
                let [expected, found] = [expected, found].map(|reply| format!("{reply:?}"));
                Err(format!("{sql}\n  PostgreSQL: {expected:.600}\n  Concord:    {found:.600}"))
            }
        }
    }
}

async fn serve(database: &Database) -> Server {
    let init = format!("CREATE SOURCE pg FROM {};", literal(&database.url));
    let folder = Arc::new(TempDir::new().unwrap());
    Server::start_in(folder, &init, |command| command).await
}

async fn ask(client: &Client, sql: &str) -> Result<Rows, Refusal> {
    let messages = client.simple_query(sql).await.map_err(|error| {
        let error = error.as_db_error().unwrap_or_else(|| panic!("{error}\nin: {sql}"));
        let text = format!("{} {}", error.message(), error.detail().unwrap_or_default());
        Refusal { sqlstate: error.code().code().into(), text }
    })?;
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|column| row.get(column).map(String::from)).collect())
        }
        _ => None,
    });
    Ok(rows.collect())
}

fn same_rows(expected: &Rows, found: &Rows) -> bool {
    let mut cells = expected.iter().flatten().zip(found.iter().flatten());
    expected.iter().map(Vec::len).eq(found.iter().map(Vec::len))
        && cells.all(|(expected, found)| same_value(expected, found, Floats::Nearly))
}

/// How closely two values that print as `double precision` must agree.
#[derive(Clone, Copy)]
enum Floats {
    Exact,
    /// The last digits depend on the order of the rows, or on the C library.
    Nearly,
}

/// Numbers are the same whatever zeros follow their last decimal.
fn same_value(expected: &Option<String>, found: &Option<String>, floats: Floats) -> bool {
    let (Some(expected), Some(found)) = (expected, found) else { return expected == found };
    let (Ok(wanted), Ok(given)) = (expected.parse::<f64>(), found.parse::<f64>()) else {
        return expected == found;
    };
    let trimmed = |number: &str| match number.contains('.') && !number.contains('e') {
        true => number.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => number.to_owned(),
    };
    // A float prints its shortest digits, which a `numeric` seldom does.
    let is_float = |text: &str, number: f64| text.contains('e') || text == number.to_string();
    let is_near = matches!(floats, Floats::Nearly)
        && is_float(expected, wanted)
        && is_float(found, given)
        && (wanted.fract() != 0.0 || given.fract() != 0.0 || expected.contains('e'))
        && (wanted - given).abs() <= 1e-12 * wanted.abs();
    is_near || trimmed(expected) == trimmed(found)
}
