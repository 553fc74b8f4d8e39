//! PostgreSQL, through tokio-postgres.
//!
//! All work runs in a read-only transaction that is rolled back, so that nothing a user's filter
//! sets outlives it, and a pooler in transaction mode is no obstacle.

mod cancel;
mod catalog;
mod changes;
mod constraints;
mod decode;
mod defaults;
mod limits;
mod login;
mod options;
mod password_file;
mod replication;
mod snapshot;
mod socket;
mod structure;
mod type_lookups;
mod writes;

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use async_trait::async_trait;
use concord_dialects::postgres::Postgres;
use concord_dialects::{Dialect, quote_with};
use concord_error::{Error, ErrorKind, Result, error};
use concord_urls::Address;
use futures::TryStreamExt;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::cancel::Destination;
use self::limits::Limits;
use self::login::{Hosts, Login};
use self::options::Options;
use self::snapshot::NewColumns;
use self::socket::Socket;
use self::type_lookups::TypeLookups;
use crate::batch::records;
use crate::replication::{Feed, Link, RunningServer, Upstream};
use crate::structure::{SchemaObjects, Structure};
use crate::writes::WriteBarrier;
use crate::{
    BatchBuilder, Batches, ChangeMark, Column, Connection, Connector, Constraints, Driver,
    Endpoint, Settings, Snapshot, Subscription, TableEntry, TableInfo,
};

pub const DRIVER: Driver = Driver { name: "postgres", schemes: &["postgres", "postgresql"], open };

/// The first six fix how values print. Without the next, PostgreSQL sorts and spills the bucket
/// query, and JIT only slows it.
const SESSION: &[(&str, &str)] = &[
    ("TimeZone", "UTC"),
    ("DateStyle", "ISO, YMD"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
    ("enable_sort", "off"),
    ("jit", "off"),
];

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;";

/// Has a busy backend look each second whether its client is still there. The server drops a cancel
/// that overtakes its query, and a process that is killed sends none.
const WATCH_CLIENT: &str = "SET LOCAL client_connection_check_interval = 1000;";

/// How long a server gets to take a cancel request.
const CANCEL_REQUEST_LIMIT: Duration = Duration::from_secs(4);
/// How long an abandoned query gets to end after a cancel request, and how many are sent.
const CANCEL_WAIT: Duration = Duration::from_millis(400);
const MAX_CANCEL_REQUESTS: usize = 3;

#[derive(Clone)]
struct Server {
    hosts: Arc<Hosts>,
    tls: MakeRustlsConnect,
    /// Our limit on a statement.
    timeout: Duration,
    set_up: String,
}

struct Session {
    server: Server,
    client: Client,
    socket: Socket,
    destination: Destination,
    /// The `server_encoding`.
    encoding: String,
    schema: Option<String>,
    limits: Limits,
    lookups: TypeLookups,
}

fn open(address: Address, settings: &Settings) -> Result<Arc<dyn Connector>> {
    let options = Options::new(address)?;
    let search_path = options.search_path.as_deref().map(|path| ("search_path", path));
    let set = SESSION.iter().copied().chain(search_path);
    let set_up: String = set
        .map(|(name, value)| format!("SET LOCAL {name} = {};", quote_with('\'', value)))
        .collect();
    Ok(Arc::new(Server {
        tls: options.tls.clone(),
        hosts: Arc::new(Hosts::new(options)),
        timeout: settings.timeout + Duration::from_secs(1),
        set_up,
    }))
}

#[async_trait]
impl Connector for Server {
    fn can_hold(&self, _table: &TableEntry) -> bool {
        true
    }

    fn endpoint(&self) -> Option<Endpoint> {
        Some(self.hosts.chosen().endpoint.clone())
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut login = self.hosts.log_in().await?;
        let limits = Limits::read(&mut login, self.timeout).await?;
        let Login { client, socket, destination, encoding, major_version } = login;
        let mut server = self.clone();
        server.set_up += &limits.set_up;
        let lookups = TypeLookups::default();
        let mut session = Session {
            server,
            client,
            socket,
            destination,
            encoding,
            schema: None,
            limits,
            lookups,
        };
        session.begin(false, None).await?;
        let schema = records::<1>(session.query("SELECT current_schema()::text")).await?;
        session.schema = schema.into_iter().flatten().find(|name| !name.is_empty());
        // A server on Windows has the setting, but refuses it.
        if major_version >= Some(14) && session.execute(WATCH_CLIENT).await.is_ok() {
            session.server.set_up += WATCH_CLIENT;
        }
        session.end().await?;
        Ok(Box::new(session))
    }
}

impl Session {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        let outcome = self.socket.during(self.client.batch_execute(sql)).await;
        outcome.map_err(|cause| self.limits.error(cause))
    }

    async fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.restore_type_lookups().await?;
        let outcome = self.socket.during(self.client.prepare(sql)).await;
        let statement = outcome.map_err(|cause| self.limits.error(cause))?;
        self.lookups.observe(statement.columns());
        Ok(statement)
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
        self.lock_and_pin(tables, NewColumns::Refused).await
    }

    async fn hold_again(&mut self, tables: &[Arc<TableInfo>]) -> Result<Option<Snapshot>> {
        self.lock_and_pin(tables, NewColumns::Allowed).await
    }

    async fn is_awaited(&mut self, tables: &[Arc<TableInfo>]) -> Result<bool> {
        self.has_lock_queue(tables).await
    }

    async fn change_mark(&mut self, table: &TableEntry) -> Result<Option<ChangeMark>> {
        self.mark(table).await
    }

    async fn end(&mut self) -> Result<()> {
        let release = self.release_type_lookups().await?;
        self.execute(&format!("{release}ROLLBACK")).await
    }

    /// PgBouncer passes a cancel on only while its client is connected, so the socket closes last.
    /// That ends a backend which is blocked in sending.
    async fn abandon(mut self: Box<Self>) {
        for _ in 0..MAX_CANCEL_REQUESTS {
            let request =
                self.destination.cancel(self.client.cancel_token(), self.server.tls.clone());
            let Ok(Ok(())) = tokio::time::timeout(CANCEL_REQUEST_LIMIT, request).await else {
                break;
            };
            let query_ended = self.socket.during(self.client.check_connection());
            if tokio::time::timeout(CANCEL_WAIT, query_ended).await.is_ok() {
                break;
            }
        }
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

    fn version_query(&self) -> Option<&'static str> {
        Some("SELECT version()")
    }

    async fn structure(&mut self, table: &TableEntry) -> Result<Structure> {
        structure::read(self, table).await
    }

    async fn write_barriers(&mut self, table: &TableEntry) -> Result<Vec<WriteBarrier>> {
        writes::barriers(self, table).await
    }

    async fn schema_objects(&mut self, _schemas: &[String]) -> Result<SchemaObjects> {
        structure::schema_objects(self).await
    }

    async fn running_server(&mut self) -> Result<Option<RunningServer>> {
        replication::running_server(self).await
    }

    async fn links(&mut self, table: &TableEntry) -> Result<Vec<Link>> {
        replication::links(self, table).await
    }

    async fn feed(&mut self, link: &Upstream, table: Option<&TableEntry>) -> Result<Option<Feed>> {
        replication::feed(self, link, table).await
    }

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.prepare(sql).await?;
        catalog::describe_columns(self, statement.columns()).await
    }

    /// The extended protocol takes one statement only, and gives its results in binary.
    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        Box::pin(try_stream! {
            self.restore_type_lookups().await?;
            let failed = |cause| self.limits.error(cause);
            let no_parameters: [(&(dyn ToSql + Sync), Type); 0] = [];
            let rows = self.socket.during(self.client.query_typed_raw(sql, no_parameters)).await.map_err(failed)?;
            let mut rows = std::pin::pin!(rows);
            let (mut builder, mut types) = (None, Vec::new());
            while let Some(row) = self.socket.during(rows.try_next()).await.map_err(failed)? {
                let builder = builder.get_or_insert_with(|| {
                    self.lookups.observe(row.columns());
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
            let failed = |cause| self.limits.error(cause);
            let messages = self.socket.during(self.client.copy_out(copy.as_str())).await.map_err(failed)?;
            let (mut messages, mut reader) = (std::pin::pin!(messages), decode::CopyReader::new(types));
            while let Some(message) = self.socket.during(messages.try_next()).await.map_err(failed)? {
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
    // A read-only transaction meets the first code only on a standby.
    if reply.code() == &SqlState::T_R_SERIALIZATION_FAILURE
        || reply.message().contains("conflict with recovery")
    {
        return Error::new(ErrorKind::Conflict, reply.message()).with_hint(
            "The standby had to replay a change to what was being read. Turn on its \
             hot_standby_feedback, raise its max_standby_streaming_delay, or check the primary.",
        );
    }
    let kind = match reply.code() {
        &SqlState::UNDEFINED_COLUMN => ErrorKind::UndefinedColumn,
        &SqlState::DIVISION_BY_ZERO => ErrorKind::DivisionByZero,
        &SqlState::NUMERIC_VALUE_OUT_OF_RANGE => ErrorKind::OutOfRange,
        &SqlState::UNDEFINED_TABLE => ErrorKind::UndefinedTable,
        &SqlState::INSUFFICIENT_PRIVILEGE | &SqlState::READ_ONLY_SQL_TRANSACTION => {
            ErrorKind::PermissionDenied
        }
        &SqlState::T_R_DEADLOCK_DETECTED | &SqlState::LOCK_NOT_AVAILABLE => ErrorKind::Conflict,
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
