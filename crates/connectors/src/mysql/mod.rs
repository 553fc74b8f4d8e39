//! MySQL and MariaDB, through mysql_async.

mod catalog;
mod constraints;
mod hidden_columns;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use async_trait::async_trait;
use concord_dialects::Dialect;
use concord_dialects::mysql::MySql;
use concord_error::{Error, ErrorKind, Result, error};
use concord_urls::Address;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts, Value};

use crate::batch::records;
use crate::connection::{APPLICATION_NAME, CONNECT_TIMEOUT};
use crate::tls::{Mode, Tls};
use crate::{
    BatchBuilder, Batches, Column, Connection, Connector, Constraints, Driver, Settings, Snapshot,
    TableEntry, TableInfo,
};

pub const DRIVER: Driver = Driver { name: "mysql", schemes: &["mysql", "mariadb"], open };

/// `sql_select_limit` would cap results in silence, and `net_write_timeout` would drop a slow
/// reader.
const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', \
    sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, net_write_timeout = 86400; \
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY";

#[derive(Clone)]
struct Server {
    options: OptsBuilder,
    tls: Option<SslOpts>,
    tls_is_optional: bool,
    place: String,
    database: Option<String>,
    connect_timeout: Duration,
    timeout: Duration,
}

struct Session {
    server: Server,
    connection: Conn,
    is_mariadb: bool,
}

fn open(mut address: Address, settings: &Settings) -> Result<Arc<dyn Connector>> {
    let tls = Tls::take_from(&mut address)?;
    let socket = address.take(&["socket", "unix_socket"]);
    let seconds = address.take(&["connect_timeout"]).map(|seconds| seconds.parse()).transpose();
    let seconds =
        seconds.map_err(|_| error!(InvalidArgument, "connect_timeout must be in seconds"))?;
    let cleartext = address.take(&["enable_cleartext_plugin", "allowcleartextpasswords"]);
    // These choose how other drivers present values. Ours always reads utf8mb4, in UTC.
    address.take(&["charset", "characterencoding", "useunicode", "servertimezone", "parsetime"]);
    address.take(&["allowpublickeyretrieval"]);
    address.finish()?;

    let host = if address.host.is_empty() { "localhost" } else { &address.host };
    let port = address.port.unwrap_or(3306);
    let database = Some(address.path.clone()).filter(|name| !name.is_empty());
    let options = OptsBuilder::default()
        .ip_or_hostname(host)
        .tcp_port(port)
        .user(address.user.clone())
        .pass(address.password.clone())
        .db_name(database.clone())
        .prefer_socket(false)
        .socket(socket.clone())
        .max_allowed_packet(Some(1 << 30))
        .stmt_cache_size(0)
        .enable_cleartext_plugin(cleartext.as_deref() == Some("true"));
    let identity = tls.identity.clone().map(|(certificate, key)| {
        ClientIdentity::new(PathBuf::from(certificate).into(), PathBuf::from(key).into())
    });
    let ssl = SslOpts::default()
        .with_root_certs(tls.roots()?.into_iter().map(|root| root.to_vec().into()).collect())
        .with_disable_built_in_roots(tls.root_file.is_some() && tls.mode >= Mode::VerifyCa)
        .with_danger_accept_invalid_certs(tls.mode < Mode::VerifyCa)
        .with_danger_skip_domain_validation(tls.mode < Mode::VerifyFull)
        .with_client_identity(identity);
    Ok(Arc::new(Server {
        options,
        tls: (tls.mode != Mode::Disable && socket.is_none()).then_some(ssl),
        tls_is_optional: tls.mode == Mode::Prefer,
        place: socket.unwrap_or(format!("{host}:{port}")),
        database,
        connect_timeout: seconds.map_or(CONNECT_TIMEOUT, Duration::from_secs),
        timeout: settings.timeout + Duration::from_secs(1),
    }))
}

impl Server {
    async fn log_in(&self) -> Result<Conn> {
        let attempt = async {
            match Conn::new(self.options.clone().ssl_opts(self.tls.clone())).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if self.tls_is_optional =>
                {
                    Conn::new(self.options.clone()).await
                }
                // The driver forgives a wrong name only if the error's text has this word, which
                // rustls no longer writes, unless it is the name that was asked for.
                Err(cause) if cause.to_string().contains("not valid for name") => {
                    let lenient = self.tls.clone().filter(SslOpts::skip_domain_validation);
                    let tls = lenient.ok_or(cause)?;
                    let tls = tls.with_danger_tls_hostname_override(Some("NotValidForName"));
                    Conn::new(self.options.clone().ssl_opts(tls)).await
                }
                outcome => outcome,
            }
        };
        let (place, limit) = (format!("cannot connect to {}", self.place), self.connect_timeout);
        tokio::time::timeout(limit, attempt)
            .await
            .map_err(|_| error!(Connection, "{place}: no answer in {} s", limit.as_secs()))?
            .map_err(|cause| failure(&cause, "").within(&place))
    }
}

#[async_trait]
impl Connector for Server {
    fn can_hold(&self, table: &TableEntry) -> bool {
        !table.is_view
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let connection = self.log_in().await?;
        let mut session = Session { server: self.clone(), connection, is_mariadb: false };
        session.execute(SESSION).await?;
        let version = records(session.query("SELECT VERSION()")).await?;
        session.is_mariadb = version.iter().any(|[version]| version.contains("MariaDB"));
        let limit = match session.is_mariadb {
            true => format!("SET max_statement_time = {}", self.timeout.as_secs() + 1),
            false => format!("SET max_execution_time = {}", self.timeout.as_millis()),
        };
        session.execute(&limit).await?;
        Ok(Box::new(session))
    }
}

impl Session {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.query_drop(sql).await.map_err(lost)
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Arc<dyn Dialect> {
        Arc::new(MySql)
    }

    fn default_schema(&self) -> Option<String> {
        self.server.database.clone()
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

    async fn end(&mut self) -> Result<()> {
        self.execute("ROLLBACK").await
    }

    async fn abandon(self: Box<Self>) {
        if let Ok(mut other) = self.server.log_in().await {
            let _ = other.query_drop(format!("KILL CONNECTION {}", self.connection.id())).await;
            let _ = other.disconnect().await;
        }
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

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.connection.prep(sql).await.map_err(lost)?;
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
            let mut result = self.connection.query_iter(tagged).await.map_err(lost)?;
            let mut builder = BatchBuilder::new(result.columns_ref().iter().map(catalog::is_binary));
            while let Some(row) = result.next().await.map_err(lost)? {
                for index in 0..row.len() {
                    builder.push(match row.as_ref(index) {
                        Some(Value::Bytes(bytes)) => Some(bytes),
                        _ => None,
                    });
                }
                if let Some(batch) = builder.end_row()? {
                    yield batch;
                }
            }
            // An error that came in place of a row is held back until here.
            result.drop_result().await.map_err(lost)?;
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
        1053 | 1927 => return error!(Connection, "{preamble}{}", reply.message),
        _ => ErrorKind::Source,
    };
    Error::new(kind, &reply.message)
}
