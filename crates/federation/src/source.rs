//! A database that Concord knows by name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use concord_canon::Zone;
use concord_connectors::{
    Connection, Connector, Settings, TableEntry, TableInfo, driver_among, driver_for,
};
use concord_dialects::{Dialect, Select, user_sql};
use concord_error::{Error, Result, error};
use concord_urls::Address;
use datafusion::catalog::TableProvider;
use futures::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;

use crate::adapter::{self, Adapter, Opening};
use crate::pool::{Permit, Pool};
use crate::{Lease, RemoteQuery, names};

#[derive(Clone, PartialEq, Eq)]
pub struct SourceDefinition {
    pub name: String,
    /// With `${env:…}` and `${file:…}` as they were written.
    pub url: String,
    pub options: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Egress {
    Values,
    /// Only counts, sums and digests are ever fetched.
    Hashes,
}

pub struct Source {
    definition: SourceDefinition,
    pub max_connections: usize,
    pub timeout: Duration,
    pub time_zone: Zone,
    pub egress: Egress,
    pub(crate) pool: Arc<Pool>,
    /// Kept while it works, because it may hold a token.
    connector: Mutex<Option<Arc<dyn Connector>>>,
    /// Takes the connector's place where the source speaks no SQL.
    pub(crate) adapter: Mutex<Option<Arc<dyn Adapter>>>,
    /// What the first connection told us.
    server: OnceCell<Server>,
    /// Why the server's hashes are not to be trusted, once the self-test has run.
    pub(crate) hashing_problem: OnceCell<Option<String>>,
    pub(crate) has_native_hash: OnceCell<bool>,
}

struct Server {
    dialect: Arc<dyn Dialect>,
    default_schema: Option<String>,
}

const OPTIONS: [&str; 4] = ["max_connections", "timeout", "time_zone", "egress"];
const LONGEST_TIMEOUT: Duration = Duration::from_secs(20 * 86_400);

impl SourceDefinition {
    pub fn redacted_url(&self) -> String {
        // What has no scheme is a connection string, unless it is a folder.
        let is_folder = self.url.starts_with(['/', '.'])
            || std::path::Path::new(self.url.split('?').next().unwrap_or_default()).exists();
        if is_folder { self.url.clone() } else { concord_urls::redact(&self.url) }
    }
}

impl Source {
    /// Checks the options. It does not connect.
    pub fn new(definition: SourceDefinition) -> Result<Arc<Self>> {
        let adapted = adapter::driver_for(&definition.url);
        // A URL from the environment may not be there yet to say which engine it is.
        let is_unknown = adapted.is_none() && driver_for(&definition.url).is_err();
        let drivers = if is_unknown { adapter::drivers() } else { Vec::from_iter(adapted) };
        let own = drivers.iter().flat_map(|driver| driver.options);
        let known: Vec<_> = OPTIONS.iter().chain(own).copied().collect();
        if let Some(name) = definition.options.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(error!(InvalidArgument, "source option \"{name}\" does not exist")
                .with_detail(format!("The options are {}.", known.join(", ")))
                .suggesting(name, known));
        }
        let option =
            |name: &str, default: &'static str| definition.options.get(name).map_or(default, |v| v);
        let wrong = |name: &str, wanted: &str| {
            error!(InvalidArgument, "{name} must be {wanted}, not \"{}\"", option(name, ""))
        };
        let max_connections =
            option("max_connections", "4").parse().ok().filter(|count| *count > 0);
        let max_connections =
            max_connections.ok_or_else(|| wrong("max_connections", "1 or more"))?;
        let timeout = humantime::parse_duration(option("timeout", "60 minutes")).ok();
        let timeout = timeout.filter(|limit| !limit.is_zero() && *limit <= LONGEST_TIMEOUT);
        Ok(Arc::new(Self {
            max_connections,
            timeout: timeout.ok_or_else(|| {
                wrong("timeout", "a duration such as '10 minutes', up to 20 days")
            })?,
            time_zone: option("time_zone", "UTC").parse()?,
            egress: match option("egress", "values").to_lowercase().as_str() {
                "values" => Egress::Values,
                "hashes" if adapted.is_none() => Egress::Hashes,
                "hashes" => return Err(wrong("egress", "'values' for a source that cannot hash")),
                _ => return Err(wrong("egress", "'values' or 'hashes'")),
            },
            pool: Pool::new(max_connections),
            connector: Mutex::default(),
            adapter: Mutex::default(),
            server: OnceCell::new(),
            hashing_problem: OnceCell::new(),
            has_native_hash: OnceCell::new(),
            definition,
        }))
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn definition(&self) -> &SourceDefinition {
        &self.definition
    }

    pub fn engine_name(&self) -> &'static str {
        let url = &self.definition.url;
        let adapted = adapter::driver_for(url).map(|driver| driver.name);
        adapted.unwrap_or_else(|| driver_for(url).map_or("unknown", |driver| driver.name))
    }

    /// Whether reading its tables moves nothing out of a server. Known once it has connected.
    pub fn is_embedded(&self) -> bool {
        self.connector.lock().as_ref().is_some_and(|connector| connector.is_embedded())
            || self.adapter.lock().as_ref().is_some_and(|adapter| adapter.is_embedded())
    }

    pub(crate) async fn connect(&self) -> Result<Box<dyn Connection>> {
        let known = self.connector.lock().clone();
        let connector = match known {
            Some(connector) => connector,
            None if !self.speaks_sql() => {
                return Err(error!(Unsupported, "{} runs no SQL of its own", self.engine_name()));
            }
            None => {
                let schemes = adapter::drivers().into_iter().flat_map(|driver| driver.schemes);
                let others: Vec<_> = schemes.copied().filter(|name| !name.is_empty()).collect();
                let (url, settings) = (&self.definition.url, Settings { timeout: self.timeout });
                (driver_among(url, &others)?.open)(Address::parse(url)?, &settings)?
            }
        };
        let connection = connector.connect().await;
        // After a failure the URL is read again, since a secret may have been changed.
        *self.connector.lock() = connection.is_ok().then_some(connector);
        connection
    }

    /// The right to one more connection, if one is free.
    pub fn spare_permit(&self) -> Option<Permit> {
        Pool::try_reserve(&[&self.pool]).ok()?.pop()
    }

    /// Makes way for connections that other processes open under this one's permits.
    pub async fn close_idle(&self) {
        self.pool.close_idle(Duration::ZERO).await;
    }

    /// Names this source in an error.
    pub fn blame(&self, error: Error) -> Error {
        error.in_context(concord_error::Context::Source(self.name().into()))
    }

    async fn server(self: &Arc<Self>) -> Result<&Server> {
        let ask = || async {
            let mut lease = Lease::take(self).await?;
            let default_schema =
                lease.call(|c| Box::pin(std::future::ready(Ok(c.default_schema())))).await?;
            let dialect = Arc::clone(&lease.dialect);
            lease.release().await;
            Ok(Server { dialect, default_schema })
        };
        self.server.get_or_try_init(ask).await.map_err(|error| self.blame(error))
    }

    pub async fn verify(self: &Arc<Self>) -> Result<()> {
        self.default_schema().await.map(|_| ())
    }

    pub async fn dialect(self: &Arc<Self>) -> Result<Arc<dyn Dialect>> {
        Ok(Arc::clone(&self.server().await?.dialect))
    }

    pub async fn default_schema(self: &Arc<Self>) -> Result<Option<String>> {
        if let Some(adapter) = self.adapter().await? {
            return Ok(adapter.default_schema());
        }
        Ok(self.server().await?.default_schema.clone())
    }

    pub async fn list_tables(self: &Arc<Self>) -> Result<Vec<TableEntry>> {
        if let Some(adapter) = self.adapter().await? {
            let mut tables = self.call(adapter.list_tables()).await?;
            tables.sort();
            return Ok(tables);
        }
        let mut lease = Lease::take(self).await.map_err(|error| self.blame(error))?;
        let mut tables =
            lease.call(|c| c.list_tables()).await.map_err(|error| self.blame(error))?;
        lease.release().await;
        tables.sort();
        Ok(tables)
    }

    pub async fn describe_schema(self: &Arc<Self>, schema: &str) -> Result<Vec<TableInfo>> {
        self.describe(schema, None).await
    }

    async fn describe(
        self: &Arc<Self>,
        schema: &str,
        table: Option<&str>,
    ) -> Result<Vec<TableInfo>> {
        if let Some(adapter) = self.adapter().await? {
            return self.glance(&*adapter, schema, table).await;
        }
        let mut lease = Lease::take(self).await.map_err(|error| self.blame(error))?;
        let tables =
            lease.call(|c| c.describe(schema, table)).await.map_err(|error| self.blame(error))?;
        lease.release().await;
        Ok(tables)
    }

    /// For the end of a check. Fails if a table that could not be held has other columns by now,
    /// since SQL that was written for the old ones can make different values look alike.
    pub async fn confirm(self: &Arc<Self>, table: &TableInfo) -> Result<()> {
        if self.connector.lock().as_ref().is_some_and(|own| own.can_hold(&table.entry)) {
            return Ok(());
        }
        let mut lease = Lease::take(self).await?;
        let columns = lease.call(|connection| connection.columns_of(&table.entry)).await?;
        lease.release().await;
        if columns == table.columns {
            return Ok(());
        }
        let name = &table.entry.name;
        Err(error!(DataChanged, "the columns of table \"{name}\" changed during the check")
            .with_hint("Run the check again."))
    }

    /// The schema that `name` means, or the default one, given the source's tables.
    pub async fn find_schema(
        self: &Arc<Self>,
        name: Option<&str>,
        tables: &[TableEntry],
    ) -> Result<String> {
        let default = self.default_schema().await?;
        let mut schemas: Vec<_> = tables.iter().map(|table| table.schema.as_str()).collect();
        schemas.extend(default.as_deref());
        schemas.sort_unstable();
        schemas.dedup();
        let Some(name) = name.or(default.as_deref()) else {
            return Err(error!(
                InvalidArgument,
                "source \"{}\" has no default schema",
                self.name()
            )
            .with_hint("Write source.schema.table, or name a database in the URL."));
        };
        let found = names::find(name, schemas.iter().copied(), "schema")?;
        Ok(found.map_or(name, |index| schemas[index]).to_owned())
    }

    /// Describes the table that a user's name means. An adapter's has columns only once it is open.
    pub async fn find_table(
        self: &Arc<Self>,
        schema: Option<&str>,
        name: &str,
    ) -> Result<TableInfo> {
        let as_written = schema.map(str::to_owned).or(self.default_schema().await?);
        if let Some(schema) = as_written
            && let Some(table) = self.describe(&schema, Some(name)).await?.pop()
        {
            return Ok(table);
        }
        let tables = self.list_tables().await?;
        let found_schema = self.find_schema(schema, &tables).await?;
        let in_schema = tables.iter().filter(|table| table.schema == found_schema);
        let candidates: Vec<_> = in_schema.map(|table| table.name.as_str()).collect();
        if let Some(index) = names::find(name, candidates.iter().copied(), "table")?
            && let Some(table) = self.describe(&found_schema, Some(candidates[index])).await?.pop()
        {
            return Ok(table);
        }
        let written: Vec<_> =
            [Some(self.name()), schema, Some(name)].into_iter().flatten().collect();
        let missing = error!(UndefinedTable, "table \"{}\" does not exist", written.join("."));
        Err(match tables.iter().find(|table| table.name.eq_ignore_ascii_case(name)) {
            Some(elsewhere) => {
                let name = names::join(&[self.name(), &elsewhere.schema, &elsewhere.name]);
                missing.with_hint(format!("Did you mean \"{name}\"?"))
            }
            None => missing.suggesting(name, candidates),
        })
    }

    pub async fn table(
        self: &Arc<Self>,
        schema: Option<&str>,
        name: &str,
    ) -> Result<Arc<dyn TableProvider>> {
        let table = self.find_table(schema, name).await?;
        if let Some(open) = self.open(&table.entry, &Opening::default()).await? {
            return Ok(open.provider(open.sql_schema().await?));
        }
        Ok(RemoteQuery::of_table(self, self.dialect().await?, Arc::new(table)).provider())
    }

    pub async fn native_query(self: &Arc<Self>, sql: &str) -> Result<Arc<dyn TableProvider>> {
        let query = user_sql::query(&*self.dialect().await?, sql, "native_query")?;
        Ok(self.derived_table(&query).await?.provider())
    }

    /// A checked `SELECT` in brackets, as a table.
    pub async fn derived_table(self: &Arc<Self>, query: &str) -> Result<RemoteQuery> {
        let (dialect, from) = (self.dialect().await?, format!("{query} native"));
        let all = Select { columns: vec!["*".into()], from: from.clone(), ..Select::default() };
        let columns = self.describe_query(&dialect.select(&all)).await?;
        Ok(RemoteQuery::of_columns(self, dialect, from, &columns))
    }

    pub async fn describe_query(
        self: &Arc<Self>,
        sql: &str,
    ) -> Result<Vec<concord_connectors::Column>> {
        let mut lease = Lease::take(self).await.map_err(|error| self.blame(error))?;
        let columns =
            lease.call(|c| c.describe_query(sql)).await.map_err(|error| self.blame(error))?;
        lease.release().await;
        Ok(columns)
    }

    /// The error for whatever needs a key or a value under [`Egress::Hashes`].
    pub fn refuse_values(&self, what: &str) -> Error {
        let name = self.name();
        error!(PermissionDenied, "{what} needs values, but source \"{name}\" has egress = 'hashes'")
            .with_detail("Only counts, sums and digests may be fetched from it.")
    }

    /// Waits for the cancels that are on their way, and closes the idle connections.
    pub async fn close(&self) {
        self.pool.settle(self.max_connections).await;
        self.close_idle().await;
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "source {}", self.name())
    }
}

impl fmt::Debug for SourceDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.name, self.redacted_url())
    }
}

/// All the sources, by name.
#[derive(Debug, Default)]
pub struct Sources(RwLock<BTreeMap<String, Arc<Source>>>);

impl Sources {
    pub fn insert(&self, source: Arc<Source>) -> Option<Arc<Source>> {
        self.0.write().insert(source.name().to_owned(), source)
    }

    pub fn remove(&self, name: &str) -> Option<Arc<Source>> {
        self.0.write().remove(name)
    }

    pub fn get(&self, name: &str) -> Option<Arc<Source>> {
        self.0.read().get(name).cloned()
    }

    /// The source that a name in a check's argument means.
    pub fn find(&self, name: &str) -> Result<Arc<Source>> {
        let all = self.all();
        let known = all.iter().map(|source| source.name());
        match names::find(name, known.clone(), "source")? {
            Some(index) => Ok(Arc::clone(&all[index])),
            None => Err(error!(UndefinedObject, "source \"{name}\" does not exist")
                .with_hint("Make one with CREATE SOURCE.")
                .suggesting(name, known)),
        }
    }

    pub fn all(&self) -> Vec<Arc<Source>> {
        self.0.read().values().cloned().collect()
    }

    pub async fn close(&self) {
        join_all(self.all().iter().map(|source| source.close())).await;
    }
}
