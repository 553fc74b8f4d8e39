//! MySQL and MariaDB, through mysql_async.

mod catalog;
mod constraints;
mod hidden_columns;
mod limits;
mod locks;
mod login;
mod option_files;
mod options;
mod replication;
mod structure;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use async_trait::async_trait;
use concord_dialects::Dialect;
use concord_dialects::mysql::MySql;
use concord_error::{Error, ErrorKind, Result, error};
use concord_urls::Address;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};

use self::limits::Limits;
use self::login::SessionIdentity;
use self::options::Options;
use crate::connection::APPLICATION_NAME;
use crate::replication::{Feed, Link, RunningServer, Upstream};
use crate::structure::{SchemaObjects, Structure};
use crate::writes::WriteBarrier;
use crate::{
    BatchBuilder, Batches, Column, Connection, Connector, Constraints, Driver, Endpoint, Settings,
    Snapshot, TableEntry, TableInfo,
};

pub const DRIVER: Driver = Driver { name: "mysql", schemes: &["mysql", "mariadb"], open };

/// `sql_select_limit` would cap results in silence.
const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', \
    sql_select_limit = 18446744073709551615, sql_auto_is_null = 0; \
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY";

#[derive(Clone)]
struct Server {
    options: Options,
    /// Our limit on a statement.
    timeout: Duration,
}

struct Session {
    server: Server,
    connection: Conn,
    is_mariadb: bool,
    identity: SessionIdentity,
    limits: Limits,
}

fn open(address: Address, settings: &Settings) -> Result<Arc<dyn Connector>> {
    let timeout = settings.timeout + Duration::from_secs(1);
    Ok(Arc::new(Server { options: Options::new(address)?, timeout }))
}

#[async_trait]
impl Connector for Server {
    fn can_hold(&self, table: &TableEntry) -> bool {
        !table.is_view
    }

    fn endpoint(&self) -> Option<Endpoint> {
        Some(self.options.endpoint.clone())
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut connection = self.options.log_in().await?;
        let row: Option<mysql_async::Row> =
            connection.query_first("SELECT VERSION() LIMIT 1").await.map_err(lost)?;
        let version = row.and_then(|row| row.get_opt::<String, usize>(0)?.ok()).unwrap_or_default();
        if version.contains("TiDB") {
            return Err(error!(Unsupported, "the server is TiDB, which is not supported")
                .with_detail("It has no read-only transactions.")
                .with_hint("Export the table to Parquet or CSV, and compare the file."));
        }
        connection.query_drop(SESSION).await.map_err(lost)?;
        let id = connection.id();
        let identity = SessionIdentity::read(&mut connection, id).await?;
        let limits = Limits::apply(&mut connection, self.timeout).await?;
        let is_mariadb = version.contains("MariaDB");
        Ok(Box::new(Session { server: self.clone(), connection, is_mariadb, identity, limits }))
    }
}

impl Session {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.query_drop(sql).await.map_err(|cause| self.limits.error(cause))?;
        self.limits.heard();
        Ok(())
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Arc<dyn Dialect> {
        Arc::new(MySql)
    }

    fn default_schema(&self) -> Option<String> {
        self.server.options.database.clone()
    }

    async fn begin(&mut self, pin: bool, _join: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        self.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
        let description = format!("consistent read at {}", chrono::Utc::now().format("%FT%T%.3fZ"));
        Ok(pin.then_some(Snapshot { description, token: None }))
    }

    /// A query takes the table's metadata lock. InnoDB itself refuses a table that was rebuilt since
    /// the snapshot. The types of a view's result need not be those of its catalog entry.
    async fn hold(&mut self, tables: &[Arc<TableInfo>]) -> Result<Option<Snapshot>> {
        for table in tables.iter().filter(|table| !table.entry.is_view) {
            let names: Vec<_> =
                table.columns.iter().map(|own| MySql.quote_name(&own.name)).collect();
            let from = MySql.table_name(&table.entry.schema, &table.entry.name);
            let sql = format!("SELECT {} FROM {from} LIMIT 0", names.join(", "));
            let result = match self.connection.query_iter(sql).await.map_err(lost) {
                // The check may not need the column that its login cannot read.
                Err(error) if error.kind == ErrorKind::PermissionDenied => continue,
                result => result?,
            };
            let columns: Vec<_> = result.columns_ref().iter().map(catalog::result_column).collect();
            result.drop_result().await.map_err(lost)?;
            let now: Vec<_> = columns.iter().map(|own| (own.name.as_str(), own.ty.kind)).collect();
            table.require_columns(&now, catalog::is_alike)?;
        }
        Ok(None)
    }

    async fn is_awaited(&mut self, tables: &[Arc<TableInfo>]) -> Result<bool> {
        self.has_lock_queue(tables).await
    }

    async fn end(&mut self) -> Result<()> {
        self.execute("ROLLBACK").await
    }

    async fn abandon(self: Box<Self>) {
        let _ = self.server.options.kill(&self.identity).await;
    }

    async fn close(self: Box<Self>) {
        let _ = self.connection.disconnect().await;
    }

    async fn list_tables(&mut self) -> Result<Vec<TableEntry>> {
        catalog::list_tables(self).await
    }

    async fn describe(&mut self, schema: &str, table: Option<&str>) -> Result<Vec<TableInfo>> {
        let is_mariadb = self.is_mariadb;
        catalog::describe(self, is_mariadb, schema, table).await
    }

    async fn constraints(&mut self, table: &TableEntry) -> Result<Constraints> {
        constraints::read(self, table).await
    }

    fn version_query(&self) -> Option<&'static str> {
        Some("SELECT VERSION()")
    }

    async fn instance(&mut self) -> Result<Option<String>> {
        // MariaDB has no UUID of its server.
        let server = if self.is_mariadb { "@@server_id" } else { "@@server_uuid" };
        let sql = format!(
            "SELECT CONCAT({server}), @@hostname, CONCAT(@@port), @@datadir, DATABASE(), CURRENT_USER()"
        );
        Ok(Some(format!("{:?}", crate::texts(self.query(&sql)).await?)))
    }

    async fn structure(&mut self, table: &TableEntry) -> Result<Structure> {
        let is_mariadb = self.is_mariadb;
        structure::read(self, is_mariadb, table).await
    }

    async fn write_barriers(&mut self, table: &TableEntry) -> Result<Vec<WriteBarrier>> {
        let is_mariadb = self.is_mariadb;
        writes::barriers(self, is_mariadb, table).await
    }

    async fn schema_objects(&mut self, schemas: &[String]) -> Result<SchemaObjects> {
        structure::schema_objects(self, schemas).await
    }

    async fn running_server(&mut self) -> Result<Option<RunningServer>> {
        self.identify().await
    }

    async fn links(&mut self, table: &TableEntry) -> Result<Vec<Link>> {
        self.channels(table).await
    }

    async fn feed(&mut self, link: &Upstream, table: Option<&TableEntry>) -> Result<Option<Feed>> {
        self.binary_log(link, table).await
    }

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        let statement =
            self.connection.prep(sql).await.map_err(|cause| self.limits.error(cause))?;
        let columns = statement.columns().iter().map(catalog::result_column).collect();
        self.connection.close(statement).await.map_err(lost)?;
        Ok(columns)
    }

    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        Box::pin(try_stream! {
            // The text protocol would run several statements, but only one can be prepared.
            if sql.contains(';') {
                self.describe_query(sql).await?;
            }
            let tagged = format!("/* {APPLICATION_NAME} */ {sql}");
            let mut result = self.connection.query_iter(tagged).await.map_err(|cause| self.limits.error(cause))?;
            let mut builder = BatchBuilder::new(result.columns_ref().iter().map(catalog::is_binary));
            while let Some(row) = result.next().await.map_err(|cause| self.limits.error(cause))? {
                for index in 0..row.len() {
                    builder.push(match row.as_ref(index) {
                        Some(Value::Bytes(bytes)) => Some(bytes),
                        _ => None,
                    });
                }
                if let Some(batch) = builder.end_row()? {
                    self.limits.heard();
                    yield batch;
                }
            }
            // An error that came in place of a row is held back until here.
            result.drop_result().await.map_err(|cause| self.limits.error(cause))?;
            self.limits.heard();
            if let Some(batch) = builder.finish()? {
                yield batch;
            }
        })
    }
}

fn lost(cause: mysql_async::Error) -> Error {
    failure(&cause, "the connection was lost: ")
}

/// `preamble` leads the message when the server itself said nothing.
fn failure(cause: &mysql_async::Error, preamble: &str) -> Error {
    let mysql_async::Error::Server(reply) = cause else {
        let causes = std::iter::successors(Some(cause as &dyn std::error::Error), |c| c.source());
        return error!(Connection, "{preamble}{}", causes.last().unwrap_or(cause));
    };
    let kind = match reply.code {
        1044 | 1045 | 1698 => ErrorKind::Authentication,
        1054 => ErrorKind::UndefinedColumn,
        1690 => ErrorKind::OutOfRange,
        1146 => ErrorKind::UndefinedTable,
        1142 | 1143 | 1792 => ErrorKind::PermissionDenied,
        // A lock's timeout, a deadlock, and a table that was rebuilt after the snapshot.
        1205 | 1213 | 1412 => ErrorKind::Conflict,
        1053 | 1927 | 4031 => return error!(Connection, "{preamble}{}", reply.message),
        _ => ErrorKind::Source,
    };
    Error::new(kind, &reply.message)
}
