//! SQL Server and Azure SQL, through tiberius.
//!
//! There is no read-only session. The dialect keeps users' SQL from holding a statement, and all
//! work runs in a transaction that is rolled back.

mod catalog;
mod decode;
mod errors;
mod login;
mod options;
mod structure;

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use async_trait::async_trait;
use concord_dialects::Dialect;
use concord_dialects::sqlserver::SqlServer;
use concord_error::{Result, error};
use concord_urls::Address;
use futures::TryStreamExt;
use tiberius::QueryItem;

use self::errors::{BEYOND_SNAPSHOT, has_code, lost};
use self::login::{Client, log_in};
use self::options::Options;
use crate::batch::records;
use crate::structure::{SchemaObjects, Structure};
use crate::writes::WriteBarrier;
use crate::{
    BatchBuilder, Batches, Column, Connection, Connector, Constraints, Driver, Settings, Snapshot,
    TableEntry, TableInfo,
};

pub const DRIVER: Driver = Driver { name: "sqlserver", schemes: &["sqlserver", "mssql"], open };

/// A server's defaults could otherwise cut values and results, turn an overflow into NULL, or make
/// rounding an error. In a deadlock, we are the one to give way.
const SESSION: &str = "SET TEXTSIZE 2147483647; SET ROWCOUNT 0; SET NOCOUNT ON; \
    SET ANSI_NULLS, ANSI_PADDING, ANSI_WARNINGS, ARITHABORT, CONCAT_NULL_YIELDS_NULL, \
    QUOTED_IDENTIFIER ON; SET NUMERIC_ROUNDABORT, IMPLICIT_TRANSACTIONS OFF; \
    SET DEADLOCK_PRIORITY LOW;";

const TRAITS: &str = "SELECT SCHEMA_NAME(), \
    COLLATIONPROPERTY('Latin1_General_100_BIN2_UTF8', 'CodePage'), \
    (SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()), \
    (SELECT is_read_committed_snapshot_on FROM sys.databases WHERE name = DB_NAME())";
const UTF8_CODE_PAGE: &str = "65001";

const TAKES_LOCKS: &str =
    "without row versioning, reading it takes shared locks and waits for writers";

/// After this long without an answer to a cancel, closing the socket has to do.
const CANCEL_LIMIT: Duration = Duration::from_secs(5);

struct Session {
    client: Client,
    utf8: bool,
    schema: Option<String>,
    has_snapshots: bool,
    /// `READ COMMITTED` reads row versions, and so takes no locks.
    reads_versions: bool,
    maxdop: Option<u16>,
    isolation: Isolation,
}

/// What the transaction under way sees.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Isolation {
    ReadCommitted,
    Snapshot,
    /// `READ COMMITTED`, since a view reaches where a snapshot cannot.
    LeftSnapshot,
}

fn open(address: Address, _: &Settings) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Options::new(address)?))
}

#[async_trait]
impl Connector for Options {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut session = Session {
            client: log_in(self).await?,
            utf8: false,
            schema: None,
            has_snapshots: false,
            reads_versions: false,
            maxdop: self.maxdop,
            isolation: Isolation::ReadCommitted,
        };
        let lock_timeout = self.lock_timeout.map_or(-1, |limit| limit.as_millis() as i64);
        session
            .execute(&format!("{SESSION} SET LOCK_TIMEOUT {lock_timeout};"))
            .await
            .map_err(lost)?;
        if let Some([schema, code_page, snapshots, versions]) =
            records(session.query(TRAITS)).await?.pop()
        {
            session.schema = Some(schema).filter(|schema| !schema.is_empty());
            session.utf8 = code_page == UTF8_CODE_PAGE;
            session.has_snapshots = self.use_snapshots && snapshots == "1";
            session.reads_versions = versions == "1";
        }
        Ok(Box::new(session))
    }
}

impl Session {
    async fn execute(&mut self, sql: &str) -> tiberius::Result<()> {
        self.client.simple_query(sql).await?.into_results().await.map(drop)
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Arc<dyn Dialect> {
        Arc::new(SqlServer { utf8: self.utf8 })
    }

    fn default_schema(&self) -> Option<String> {
        self.schema.clone()
    }

    /// Without snapshots, any level above `READ COMMITTED` would lock the writers out.
    async fn begin(&mut self, pin: bool, _join: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        let pinned = pin && self.has_snapshots;
        let level = if pinned { "SNAPSHOT" } else { "READ COMMITTED" };
        self.execute(&format!("SET TRANSACTION ISOLATION LEVEL {level}; BEGIN TRANSACTION;"))
            .await
            .map_err(lost)?;
        self.isolation = if pinned { Isolation::Snapshot } else { Isolation::ReadCommitted };
        let description = format!("snapshot at {}", chrono::Utc::now().format("%FT%T%.3fZ"));
        Ok(pinned.then_some(Snapshot { description, token: None }))
    }

    /// Only reading a view tells whether it reaches a database or a server that has no snapshots.
    async fn hold(&mut self, tables: &[Arc<TableInfo>]) -> Result<Option<Snapshot>> {
        for TableInfo { entry, .. } in tables.iter().map(Arc::as_ref) {
            if !entry.is_view || self.isolation != Isolation::Snapshot {
                continue;
            }
            let view = self.dialect().table_name(&entry.schema, &entry.name);
            match self.execute(&format!("SELECT TOP (1) 1 FROM {view}")).await {
                Err(cause) if has_code(&cause, &BEYOND_SNAPSHOT) => {
                    self.end().await?;
                    self.begin(false, None).await?;
                    self.isolation = Isolation::LeftSnapshot;
                }
                outcome => outcome.map_err(lost)?,
            }
        }
        Ok(None)
    }

    fn has_left_snapshot(&self) -> bool {
        self.isolation == Isolation::LeftSnapshot
    }

    async fn end(&mut self) -> Result<()> {
        self.execute("IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION;").await.map_err(lost)
    }

    /// The server rolls back when the socket closes.
    async fn abandon(mut self: Box<Self>) {
        let _ = tokio::time::timeout(CANCEL_LIMIT, self.client.cancel_query()).await;
    }

    async fn close(self: Box<Self>) {
        let _ = self.client.close().await;
    }

    async fn list_tables(&mut self) -> Result<Vec<TableEntry>> {
        catalog::list_tables(self).await
    }

    async fn constraints(&mut self, table: &TableEntry) -> Result<Constraints> {
        catalog::constraints(self, table).await
    }

    async fn describe(&mut self, schema: &str, table: Option<&str>) -> Result<Vec<TableInfo>> {
        let mut tables = catalog::describe(self, schema, table).await?;
        if !self.has_snapshots && !self.reads_versions {
            tables.iter_mut().for_each(|table| table.warnings.push(TAKES_LOCKS.into()));
        }
        Ok(tables)
    }

    fn version_query(&self) -> Option<&'static str> {
        Some("SELECT @@VERSION")
    }

    async fn structure(&mut self, table: &TableEntry) -> Result<Structure> {
        structure::read(self, table).await
    }

    async fn write_barriers(&mut self, _table: &TableEntry) -> Result<Vec<WriteBarrier>> {
        // A readable secondary says so too.
        let sql = "SELECT CONVERT(varchar(20), DATABASEPROPERTYEX(DB_NAME(), 'Updateability'))";
        let is_read_only = records::<1>(self.query(sql)).await? == [["READ_ONLY"]];
        let remedy = "set the database READ_WRITE, or fail over to it";
        Ok(Vec::from_iter(is_read_only.then(|| WriteBarrier::read_only(remedy))))
    }

    async fn schema_objects(&mut self, schemas: &[String]) -> Result<SchemaObjects> {
        structure::schema_objects(self, schemas).await
    }

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        catalog::describe_query(self, sql).await
    }

    /// The driver reports an error that follows some rows when the reply ends.
    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        Box::pin(try_stream! {
            let sql = match self.maxdop {
                Some(cores) if sql.starts_with("SELECT") => format!("{sql}\nOPTION (MAXDOP {cores})"),
                _ => sql.to_owned(),
            };
            let mut reply = self.client.simple_query(sql).await.map_err(lost)?;
            let (mut builder, mut results) = (BatchBuilder::new([]), 0);
            while let Some(item) = reply.try_next().await.map_err(lost)? {
                match item {
                    QueryItem::Metadata(result) => {
                        results += 1;
                        builder = BatchBuilder::new(result.columns().iter().map(decode::is_binary));
                    }
                    QueryItem::Row(row) => {
                        for (column, cell) in row.cells() {
                            builder.push(decode::spell(column, cell)?.as_deref());
                        }
                        if let Some(batch) = builder.end_row()? {
                            yield batch;
                        }
                    }
                }
            }
            if results != 1 {
                Err(error!(Source, "the server answered one query with {results} results"))?;
            }
            if let Some(batch) = builder.finish()? {
                yield batch;
            }
        })
    }
}
