//! PostgreSQL, through tokio-postgres.
//!
//! All work runs in a read-only transaction that is rolled back, so that nothing a user's filter
//! sets outlives it, and a pooler in transaction mode is no obstacle.

mod catalog;
mod constraints;
mod decode;
mod snapshot;
mod socket;

use std::error::Error as _;
use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use concord_dialects::postgres::Postgres;
use concord_dialects::{Dialect, quote_with};
use concord_error::{Error, ErrorKind, Result, error};
use concord_urls::Address;
use futures::TryStreamExt;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::socket::Socket;
use crate::batch::records;
use crate::connection::{APPLICATION_NAME, CONNECT_TIMEOUT};
use crate::tls::{Mode, Tls};
use crate::{
    BatchBuilder, Batches, Column, Connection, Connector, Constraints, Driver, Settings, Snapshot,
    Subscription, TableEntry, TableInfo,
};

pub const DRIVER: Driver = Driver { name: "postgres", schemes: &["postgres", "postgresql"], open };

/// The first six fix how values print. Without the next two, PostgreSQL sorts and spills the bucket
/// query; JIT only slows it; and the last lets a snapshot wait for the other side.
const SESSION: &[(&str, &str)] = &[
    ("TimeZone", "UTC"),
    ("DateStyle", "ISO, YMD"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
    ("enable_sort", "off"),
    ("work_mem", "64MB"),
    ("jit", "off"),
    ("idle_in_transaction_session_timeout", "0"),
];

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;";

/// Has a busy backend look each second whether its client is still there. The server drops a cancel
/// that overtakes its query, and a process that is killed sends none.
const WATCH_CLIENT: &str = "SET LOCAL client_connection_check_interval = 1000;";

/// The parameters that tokio-postgres reads as libpq does.
const PASSED_ON: &[&str] = &[
    "application_name",
    "options",
    "connect_timeout",
    "target_session_attrs",
    "channel_binding",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "tcp_user_timeout",
];

#[derive(Clone)]
struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    /// `host:port`, for errors.
    place: String,
    set_up: String,
}

struct Session {
    server: Server,
    client: Client,
    socket: Socket,
    /// The `server_encoding`.
    encoding: String,
    schema: Option<String>,
}

fn open(mut address: Address, settings: &Settings) -> Result<Arc<dyn Connector>> {
    let tls = Tls::take_from(&mut address)?;
    let escape = |value: String| value.replace('\\', "\\\\").replace('\'', "\\'");
    let passed = PASSED_ON.iter().filter_map(|name| {
        address.take(&[name]).map(|value| format!("{name}='{}' ", escape(value)))
    });
    let mut config: Config = passed.collect::<String>().parse().map_err(|cause| {
        error!(InvalidArgument, "a URL parameter is wrong: {}", describe(&cause))
    })?;
    let host = address.take(&["host"]).unwrap_or(address.host.clone());
    let host = if host.is_empty() { "localhost".into() } else { host };
    let port = address.take(&["port"]).map(|port| port.parse()).transpose();
    let port = port.map_err(|_| error!(InvalidArgument, "the URL has a bad port"))?;
    let port = port.or(address.port).unwrap_or(5432);
    let database = address.take(&["dbname"]).unwrap_or(address.path.clone());
    let search_path = address.take(&["schema", "currentschema", "search_path"]);
    address.finish()?;

    config.host(&host).port(port).ssl_mode(match tls.mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    if let Some(user) = &address.user {
        config.user(user);
    }
    if let Some(password) = &address.password {
        config.password(password);
    }
    if !database.is_empty() {
        config.dbname(database);
    }
    if config.get_application_name().is_none() {
        config.application_name(APPLICATION_NAME);
    }
    let timeout = (settings.timeout.as_millis() + 1000).min(i32::MAX as u128).to_string();
    let own = SESSION.iter().copied().chain([("statement_timeout", timeout.as_str())]);
    let set = own.chain(search_path.as_deref().map(|path| ("search_path", path)));
    let set_up =
        set.map(|(name, value)| format!("SET LOCAL {name} = {};", quote_with('\'', value)));
    Ok(Arc::new(Server {
        config,
        tls: MakeRustlsConnect::new(tls.client_config()?),
        place: format!("{host}:{port}"),
        set_up: set_up.collect(),
    }))
}

#[async_trait]
impl Connector for Server {
    fn can_hold(&self, _table: &TableEntry) -> bool {
        true
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let limit = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let place = format!("cannot connect to {}", self.place);
        let (client, socket) = tokio::time::timeout(limit, self.config.connect(self.tls.clone()))
            .await
            .map_err(|_| error!(Connection, "{place}: no answer in {} s", limit.as_secs()))?
            .map_err(|cause| failure(&cause, "").within(&place))?;
        let version =
            socket.parameter("server_version").and_then(|text| text.split(['.', ' ']).next());
        let may_watch_client = version.and_then(|major| major.parse::<u32>().ok()) >= Some(14);
        let encoding = socket.parameter("server_encoding").unwrap_or_default().to_owned();
        let socket = Socket::new(socket);
        let mut session = Session { server: self.clone(), client, socket, encoding, schema: None };
        session.begin(false, None).await?;
        let schema = records::<1>(session.query("SELECT current_schema()::text")).await?;
        session.schema = schema.into_iter().flatten().find(|name| !name.is_empty());
        // A server on Windows has the setting, but refuses it.
        if may_watch_client && session.execute(WATCH_CLIENT).await.is_ok() {
            session.server.set_up += WATCH_CLIENT;
        }
        session.end().await?;
        Ok(Box::new(session))
    }
}

impl Session {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.socket.during(self.client.batch_execute(sql)).await.map_err(lost)
    }

    async fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.socket.during(self.client.prepare(sql)).await.map_err(lost)
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Arc<dyn Dialect> {
        Arc::new(Postgres {
            utf8: self.encoding == "UTF8",
            sql_ascii: self.encoding == "SQL_ASCII",
        })
    }

    fn default_schema(&self) -> Option<String> {
        self.schema.clone()
    }

    async fn begin(&mut self, pin: bool, join: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        let token = join.and_then(|snapshot| snapshot.token.as_deref());
        let Some(token) = token else {
            self.execute(&format!("{BEGIN}{}", self.server.set_up)).await?;
            return if pin { self.export_snapshot().await } else { Ok(None) };
        };
        self.import_snapshot(token).await.map(|()| join.cloned())
    }

    async fn hold(&mut self, tables: &[Arc<TableInfo>]) -> Result<Option<Snapshot>> {
        self.lock(tables).await?;
        let snapshot = self.export_snapshot().await?;
        for table in tables {
            self.require_columns(table).await?;
        }
        Ok(snapshot)
    }

    async fn end(&mut self) -> Result<()> {
        self.execute("ROLLBACK").await
    }

    async fn abandon(self: Box<Self>) {
        // A backend that is blocked in sending ends when its socket closes, and one that is busy
        // ends on the cancel request.
        drop(self.socket);
        let _ = self.client.cancel_token().cancel_query(self.server.tls.clone()).await;
    }

    async fn close(self: Box<Self>) {
        drop(self.client);
        self.socket.close().await;
    }

    async fn list_tables(&mut self) -> Result<Vec<TableEntry>> {
        catalog::list_tables(self).await
    }

    async fn describe(&mut self, schema: &str, table: Option<&str>) -> Result<Vec<TableInfo>> {
        catalog::describe(self, schema, table).await
    }

    async fn constraints(&mut self, table: &TableEntry) -> Result<Constraints> {
        constraints::read(self, table).await
    }

    async fn subscriptions(&mut self, table: &TableEntry) -> Result<Vec<Subscription>> {
        constraints::subscriptions(self, table).await
    }

    async fn published_position(&mut self, slot: &str) -> Result<Option<u64>> {
        constraints::published_position(self, slot).await
    }

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.prepare(sql).await?;
        catalog::describe_columns(self, statement.columns()).await
    }

    /// The extended protocol takes one statement only, and gives its results in binary.
    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        Box::pin(try_stream! {
            let no_parameters: [(&(dyn ToSql + Sync), Type); 0] = [];
            let rows = self.socket.during(self.client.query_typed_raw(sql, no_parameters)).await.map_err(lost)?;
            let mut rows = std::pin::pin!(rows);
            let (mut builder, mut types) = (None, Vec::new());
            while let Some(row) = self.socket.during(rows.try_next()).await.map_err(lost)? {
                let builder = builder.get_or_insert_with(|| {
                    types.extend(row.columns().iter().map(|column| column.type_().clone()));
                    BatchBuilder::new(types.iter().map(|ty| *ty != Type::TEXT))
                });
                for index in 0..row.len() {
                    let cell: Raw<'_> = row.try_get(index).map_err(lost)?;
                    builder.push(cell.0);
                }
                if let Some(batch) = builder.end_row()? {
                    yield decode::batch(&batch, &types)?;
                }
            }
            if let Some(batch) = builder.as_mut().map_or(Ok(None), BatchBuilder::finish)? {
                yield decode::batch(&batch, &types)?;
            }
        })
    }

    /// `COPY` costs the driver less for each row, but takes more round trips and does not name the
    /// types. Preparing the query gives those, and shows that it is one whole statement.
    fn query_many<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        Box::pin(try_stream! {
            let types: Vec<_> = self.prepare(sql).await?.columns().iter().map(|own| own.type_().clone()).collect();
            let copy = format!("COPY ({sql}\n) TO STDOUT (FORMAT binary)");
            let messages = self.socket.during(self.client.copy_out(copy.as_str())).await.map_err(lost)?;
            let (mut messages, mut reader) = (std::pin::pin!(messages), decode::CopyReader::new(types));
            while let Some(message) = self.socket.during(messages.try_next()).await.map_err(lost)? {
                if let Some(batch) = reader.add(&message)? {
                    yield batch;
                }
            }
            if let Some(batch) = reader.finish()? {
                yield batch;
            }
        })
    }
}

struct Raw<'a>(Option<&'a [u8]>);

type Unreadable = Box<dyn std::error::Error + Sync + Send>;

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Unreadable> {
        Ok(Self(Some(raw)))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Unreadable> {
        Ok(Self(None))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn lost(cause: tokio_postgres::Error) -> Error {
    failure(&cause, "the connection was lost: ")
}

/// `preamble` leads the message when the server itself said nothing.
fn failure(cause: &tokio_postgres::Error, preamble: &str) -> Error {
    let Some(reply) = cause.as_db_error() else {
        return error!(Connection, "{preamble}{}", describe(cause));
    };
    let kind = match reply.code() {
        &SqlState::UNDEFINED_COLUMN => ErrorKind::UndefinedColumn,
        &SqlState::DIVISION_BY_ZERO => ErrorKind::DivisionByZero,
        &SqlState::NUMERIC_VALUE_OUT_OF_RANGE => ErrorKind::OutOfRange,
        &SqlState::UNDEFINED_TABLE => ErrorKind::UndefinedTable,
        &SqlState::INSUFFICIENT_PRIVILEGE | &SqlState::READ_ONLY_SQL_TRANSACTION => {
            ErrorKind::PermissionDenied
        }
        code if code.code().starts_with("28") => ErrorKind::Authentication,
        code if code.code().starts_with("57P") => ErrorKind::Connection,
        _ => ErrorKind::Source,
    };
    let preamble = if kind == ErrorKind::Connection { preamble } else { "" };
    let error = Error::new(kind, format!("{preamble}{}", reply.message()));
    Error { hint: reply.hint().map(Into::into), ..error }
}

fn describe(cause: &tokio_postgres::Error) -> String {
    cause.source().map_or_else(|| cause.to_string(), |inner| format!("{cause}: {inner}"))
}
