//! ClickHouse, through its HTTP interface.
//!
//! We open no session, so a connection here is only the right to run one statement at a time. Each
//! request carries the settings that Concord's SQL rests on. ClickHouse has no snapshots.

mod catalog;
mod reply;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use concord_dialects::Dialect;
use concord_dialects::clickhouse::{ClickHouse, quote_text};
use concord_error::{Result, error};
use concord_urls::Address;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use tokio::sync::OnceCell;

use self::settings::{Merging, Parameters};
use crate::batch::records;
use crate::connection::APPLICATION_NAME;
use crate::http::login::Login;
use crate::http::{Http, Ports, Retry};
use crate::{
    Batches, Column, Connection, Connector, Constraints, Driver, Settings, Snapshot, TableEntry,
    TableInfo,
};

pub const DRIVER: Driver = Driver { name: "clickhouse", schemes: &["clickhouse"], open };

const PORTS: Ports = Ports { plain: 8123, secure: 8443 };
const NATIVE_PORTS: [u16; 2] = [9000, 9440];
/// How much longer than a statement may run the server may say nothing.
const SILENCE_MARGIN: Duration = Duration::from_secs(60);

/// What a URL says.
struct Options {
    http: Http,
    login: Login,
    /// The parameters of every request: the database and the role.
    context: Parameters,
    merging: Merging,
    timeout: Duration,
    /// For a server that cannot be reached.
    hint: &'static str,
}

/// What the first connection found out.
struct Facts {
    dialect: Arc<ClickHouse>,
    database: String,
    settings: Parameters,
}

struct Server {
    options: Arc<Options>,
    facts: OnceCell<Arc<Facts>>,
}

struct Session {
    options: Arc<Options>,
    facts: Arc<Facts>,
    /// The id of a statement that may not have ended.
    running: Option<String>,
}

fn open(mut address: Address, settings: &Settings) -> Result<Arc<dyn Connector>> {
    let is_native = address.port.is_some_and(|port| NATIVE_PORTS.contains(&port));
    let silence_limit = settings.timeout.saturating_add(SILENCE_MARGIN);
    let http = Http::take_self_hosted(&mut address, PORTS, silence_limit)?;
    let hint = match is_native {
        true => "That is the port of the native protocol. Give that of HTTP: 8443 or 8123.",
        false => http.tls_hint(),
    };
    let user = address.user.clone().unwrap_or("default".into());
    let login = match Login::take_from(&mut address, Some(&user))? {
        Login::NoSecret => Login::Password(user, String::new()),
        login => login,
    };
    let database = address.take(&["database"]).unwrap_or(address.path.clone());
    let role = address.take(&["role"]).unwrap_or_default();
    let mut context = vec![("database", database), ("role", role)];
    context.retain(|(_, value)| !value.is_empty());
    let merging = Merging::parse(address.take(&["final"]).as_deref())?;
    // SQLAlchemy's URLs name the protocol.
    address.parameters.retain(|name, value| name != "protocol" || !value.starts_with("http"));
    address.finish()?;
    let options = Options { http, login, context, merging, timeout: settings.timeout, hint };
    Ok(Arc::new(Server { options: Arc::new(options), facts: OnceCell::new() }))
}

#[async_trait]
impl Connector for Server {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let options = Arc::clone(&self.options);
        let facts =
            self.facts.get_or_try_init(|| options.explore()).await.map_err(|mut cause| {
                if cause.is_transient() {
                    cause.hint = Some(options.hint.into());
                }
                cause.within(format!("cannot connect to {}", options.http.place()))
            })?;
        Ok(Box::new(Session { facts: Arc::clone(facts), options, running: None }))
    }
}

impl Options {
    async fn explore(&self) -> Result<Arc<Facts>> {
        let current = reply::plain_text(self.send(&settings::query(), &[]).await?).await?;
        let settings = settings::to_send(&current, self.merging, self.timeout)?;
        let sql = "SELECT currentDatabase(), toString(toDate32OrNull('0001-01-01'))";
        let answer = records(reply::batches(self.send(sql, &settings).await?)).await?.pop();
        let [database, first_day] =
            answer.ok_or_else(|| error!(Source, "the server did not name its database"))?;
        let dialect = Arc::new(ClickHouse { has_all_years: first_day == "0001-01-01" });
        Ok(Arc::new(Facts { dialect, database, settings }))
    }

    /// Starts a statement. Its rows are still to be read from the response.
    async fn send(
        &self,
        sql: &str,
        parameters: &[(&'static str, String)],
    ) -> Result<reqwest::Response> {
        let authorization = self.login.authorization(&self.http).await?;
        let mut url = self.http.url("/");
        url.query_pairs_mut().extend_pairs(&self.context).extend_pairs(parameters);
        let build = |_| {
            authorization.add_to(self.http.request(Method::POST, url.clone())).body(sql.to_owned())
        };
        self.http.stream(Retry::Refusals, build).await?.map_err(|refused| reply::refusal(&refused))
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Arc<dyn Dialect> {
        self.facts.dialect.clone()
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.facts.database.clone())
    }

    async fn begin(&mut self, _pin: bool, _join: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        Ok(None)
    }

    async fn end(&mut self) -> Result<()> {
        Ok(())
    }

    /// The server also stops a query whose client has gone, which covers a balancer that sends
    /// this request to another replica.
    async fn abandon(self: Box<Self>) {
        let Some(id) = &self.running else { return };
        let kill = format!("KILL QUERY WHERE query_id = {} ASYNC", quote_text(id));
        if let Ok(response) = self.options.send(&kill, &[]).await {
            let _ = reply::plain_text(response).await;
        }
    }

    async fn list_tables(&mut self) -> Result<Vec<TableEntry>> {
        catalog::list_tables(self).await
    }

    async fn describe(&mut self, schema: &str, table: Option<&str>) -> Result<Vec<TableInfo>> {
        let merging = self.options.merging;
        catalog::describe(self, schema, table, merging).await
    }

    async fn constraints(&mut self, table: &TableEntry) -> Result<Constraints> {
        catalog::constraints(self, table).await
    }

    fn version_query(&self) -> Option<&'static str> {
        Some("SELECT version()")
    }

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        catalog::describe_query(self, sql).await
    }

    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        let Self { options, facts, running } = self;
        let id = format!("{APPLICATION_NAME}-{:032x}", rand::random::<u128>());
        let mut parameters = facts.settings.clone();
        parameters.push(("query_id", id.clone()));
        *running = Some(id);
        let rows = async move { options.send(sql, &parameters).await.map(reply::batches) };
        let end = async move { *running = None };
        let end = stream::once(end).filter_map(|()| std::future::ready(None));
        stream::once(rows).try_flatten().chain(end).boxed()
    }
}
