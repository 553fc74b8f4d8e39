//! Oracle, through Oracle's client library where it is installed, else through Oracle's driver in
//! Rust. Both block, so each connection has a thread of its own.
//!
//! All work runs in a read-only transaction, which is also the snapshot.

mod catalog;
mod client;
mod oci;
mod options;
mod structure;
mod thin;
mod trust;
mod writes;

use std::sync::{Arc, mpsc};

use async_stream::try_stream;
use async_trait::async_trait;
use concord_dialects::Dialect;
use concord_dialects::oracle::Oracle;
use concord_error::{Error, Result, error};
use concord_urls::Address;
use tokio::sync::oneshot;

use self::client::{Client, Interrupt, Rows};
use self::options::{Choice, Options};
use crate::batch::{records, unless_refused};
use crate::structure::{SchemaObjects, Structure};
use crate::writes::WriteBarrier;
use crate::{
    Batches, Column, Connection, Connector, Constraints, Driver, Settings, Snapshot, TableEntry,
    TableInfo,
};

pub const DRIVER: Driver = Driver { name: "oracle", schemes: &["oracle"], open };

/// The settings that the dialect's SQL counts on.
const SESSION: [&str; 2] = [
    "ALTER SESSION SET TIME_ZONE = '+00:00'",
    "ALTER SESSION SET NLS_CALENDAR = 'GREGORIAN' NLS_NUMERIC_CHARACTERS = '.,' \
     NLS_SORT = 'BINARY' NLS_COMP = 'BINARY' NLS_NCHAR_CONV_EXCP = 'FALSE'",
];

/// Without these, the server could bind the constants of a `GROUP BY` apart from those selected, or
/// answer from a stale materialized view. Both are defaults, so a service that locks them may refuse.
const DEFAULTS: [&str; 2] = [
    "ALTER SESSION SET CURSOR_SHARING = EXACT",
    "ALTER SESSION SET QUERY_REWRITE_INTEGRITY = ENFORCED",
];

const TRAITS: &str = "SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), value, \
    (SELECT value FROM nls_database_parameters WHERE parameter = 'NLS_NCHAR_CHARACTERSET') \
    FROM nls_database_parameters WHERE parameter = 'NLS_CHARACTERSET'";

type Job = Box<dyn FnOnce(&dyn Client) + Send>;

/// The thread closes its connection and ends when this is dropped.
struct Session {
    jobs: mpsc::Sender<Job>,
    interrupt: Option<Interrupt>,
    dialect: Oracle,
    schema: Option<String>,
    character_set: String,
    /// The driver would make garbage of national text.
    misreads_national: bool,
}

fn open(address: Address, settings: &Settings) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Options::new(address, settings)?))
}

#[async_trait]
impl Connector for Options {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let (report, logged_in) = oneshot::channel();
        let options = self.clone();
        // Not the runtime's blocking pool: it would wait at exit for a call that cannot be stopped.
        std::thread::Builder::new().name("oracle".into()).spawn(move || {
            match log_in(&options) {
                Ok(client) => {
                    let _ = report.send(Ok(client.interrupt()));
                    queue.into_iter().for_each(|job| job(&*client));
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let (place, limit) = (format!("cannot connect to {}", self.place), self.connect_timeout);
        let interrupt = tokio::time::timeout(limit, logged_in)
            .await
            .map_err(|_| error!(Connection, "{place}: no answer in {} s", limit.as_secs()))?
            .unwrap_or_else(|_| Err(driver_failed()))
            .map_err(|error| error.within(&place))?;
        let dialect = Oracle::default();
        let mut session = Session {
            jobs,
            interrupt,
            dialect,
            schema: None,
            character_set: String::new(),
            misreads_national: false,
        };
        session.set_up(self.schema.clone()).await?;
        Ok(Box::new(session))
    }
}

fn log_in(options: &Options) -> Result<Box<dyn Client>> {
    match options.driver {
        Choice::Oci => oci::connect(options),
        Choice::Auto if oci::is_installed() => oci::connect(options),
        Choice::Auto | Choice::Thin => thin::connect(options),
    }
}

fn driver_failed() -> Error {
    error!(Connection, "the Oracle driver gave up on the server's reply")
}

impl Session {
    /// Starts the work at once, whether or not the future is awaited.
    fn run<T: Send + 'static, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: FnOnce(&dyn Client) -> Result<T> + Send + 'static,
    {
        let (report, outcome) = oneshot::channel();
        // If the thread has ended, the job is dropped, and `outcome` says so.
        let _ = self.jobs.send(Box::new(move |client| drop(report.send(work(client)))));
        async { outcome.await.unwrap_or_else(|_| Err(driver_failed())) }
    }

    async fn set_up(&mut self, schema: Option<String>) -> Result<()> {
        self.run(|client| SESSION.into_iter().try_for_each(|sql| client.execute(sql))).await?;
        for sql in DEFAULTS {
            unless_refused(self.run(move |client| client.execute(sql)).await)?;
        }
        if let Some(schema) = schema {
            let sql =
                format!("ALTER SESSION SET CURRENT_SCHEMA = {}", self.dialect.quote_name(&schema));
            self.run(move |client| client.execute(&sql)).await?;
        }
        if let Some([schema, character_set, national_set]) =
            records(self.query(TRAITS)).await?.pop()
        {
            self.schema = Some(schema);
            self.dialect.utf8 = character_set == "AL32UTF8";
            self.character_set = character_set;
            self.misreads_national =
                self.run(move |client| Ok(!client.decodes(&national_set))).await?;
            self.dialect.converts_national = self.misreads_national && self.dialect.utf8;
        }
        self.dialect.hashes_lobs =
            self.accepts("RAWTOHEX(SYS.DBMS_CRYPTO.HASH(TO_CLOB('a'), 2))").await?;
        self.dialect.collations = self.accepts("'a' COLLATE BINARY").await?;
        Ok(())
    }

    /// Whether this server lets this login evaluate an expression.
    async fn accepts(&mut self, expression: &str) -> Result<bool> {
        let answer = records::<1>(self.query(&format!("SELECT {expression} FROM DUAL"))).await;
        Ok(unless_refused(answer)?.is_some())
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Arc<dyn Dialect> {
        Arc::new(self.dialect)
    }

    fn default_schema(&self) -> Option<String> {
        self.schema.clone()
    }

    async fn begin(&mut self, pin: bool, _join: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        self.run(|client| client.execute("SET TRANSACTION READ ONLY")).await?;
        let now = chrono::Utc::now().format("%FT%T%.3fZ");
        Ok(pin.then(|| Snapshot {
            description: format!("read-only transaction at {now}"),
            token: None,
        }))
    }

    async fn end(&mut self) -> Result<()> {
        self.run(|client| client.rollback()).await
    }

    fn can_cancel(&self) -> bool {
        self.interrupt.is_some()
    }

    /// Without an interrupt, the call that is under way runs until it answers or times out.
    async fn abandon(mut self: Box<Self>) {
        if let Some(interrupt) = self.interrupt.take() {
            let _ = tokio::task::spawn_blocking(interrupt).await;
        }
    }

    async fn list_tables(&mut self) -> Result<Vec<TableEntry>> {
        catalog::list_tables(self).await
    }

    async fn constraints(&mut self, table: &TableEntry) -> Result<Constraints> {
        catalog::constraints(self, table).await
    }

    async fn describe(&mut self, schema: &str, table: Option<&str>) -> Result<Vec<TableInfo>> {
        let mut tables = catalog::describe(self, schema, table).await?;
        // Such databases often hold the accents that clients have passed through unconverted.
        if self.character_set == "US7ASCII" {
            let warning = "the database is in US7ASCII, so bytes beyond ASCII cannot be told apart";
            tables.iter_mut().for_each(|table| table.warnings.push(warning.into()));
        }
        Ok(tables)
    }

    fn version_query(&self) -> Option<&'static str> {
        Some("SELECT banner FROM v$version")
    }

    async fn structure(&mut self, table: &TableEntry) -> Result<Structure> {
        structure::read(self, table).await
    }

    async fn write_barriers(&mut self, table: &TableEntry) -> Result<Vec<WriteBarrier>> {
        writes::barriers(self, table).await
    }

    async fn schema_objects(&mut self, schemas: &[String]) -> Result<SchemaObjects> {
        structure::schema_objects(self, schemas).await
    }

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        let from = format!("({sql}) described");
        let sql = format!("SELECT * FROM {from} WHERE 1 = 0");
        let mut columns = self.run(move |client| client.describe(&sql)).await?;
        catalog::mark_redacted(self, &from, &mut columns).await?;
        Ok(columns)
    }

    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
        let sql = sql.to_owned();
        let rows = Rows::new(sender, self.misreads_national);
        let reading = self.run(move |client| client.read(&sql, rows));
        Box::pin(try_stream! {
            while let Some(batch) = receiver.recv().await {
                yield batch;
            }
            reading.await?;
        })
    }
}
