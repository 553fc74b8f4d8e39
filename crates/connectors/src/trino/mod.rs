//! Trino, through its client protocol.
//!
//! We keep no session and open no transaction, so a connection here is only the right to run one
//! statement at a time. A source is one catalog. Its tables are pinned one by one.

mod catalog;
mod protocol;

use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use concord_dialects::Dialect;
use concord_dialects::trino::{Trino, column_type};
use concord_error::{Result, error};
use concord_urls::Address;
use tokio::sync::OnceCell;

use self::catalog::Format;
use self::protocol::{Api, Page};
use crate::{
    Batches, Column, Connection, Connector, Driver, Settings, Snapshot, TableEntry, TableInfo,
    TimeTravel,
};

pub const DRIVER: Driver = Driver { name: "trino", schemes: &["trino"], open };

/// What a URL says.
struct Options {
    api: Api,
    dialect: Arc<Trino>,
    schema: Option<String>,
}

struct Coordinator {
    options: Arc<Options>,
    /// What the first connection found out about the catalog.
    formats: OnceCell<&'static [Format]>,
}

struct Session {
    options: Arc<Options>,
    /// The formats with versions that the catalog's tables may have.
    formats: &'static [Format],
    /// Where the next page of a statement that has not ended is. A `DELETE` there cancels it.
    next_page: Option<String>,
}

fn open(mut address: Address, _settings: &Settings) -> Result<Arc<dyn Connector>> {
    let path = address.path.clone();
    let (catalog, schema) = path.split_once('/').unwrap_or((&path, ""));
    let catalog = address.take(&["catalog"]).unwrap_or(catalog.into()).to_lowercase();
    let schema = address.take(&["schema"]).unwrap_or(schema.into()).to_lowercase();
    if catalog.is_empty() {
        return Err(error!(InvalidArgument, "the URL names no catalog")
            .with_hint("Write trino://user:password@host/catalog/schema."));
    }
    let schema = (!schema.is_empty()).then_some(schema);
    let api = Api::take_from(&mut address, &catalog, schema.as_deref())?;
    address.finish()?;
    let options = Arc::new(Options { api, dialect: Arc::new(Trino { catalog }), schema });
    Ok(Arc::new(Coordinator { options, formats: OnceCell::new() }))
}

#[async_trait]
impl Connector for Coordinator {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let Options { api, dialect, .. } = &*self.options;
        let mut session =
            Session { options: Arc::clone(&self.options), formats: &[], next_page: None };
        let formats =
            self.formats.get_or_try_init(|| catalog::formats(&mut session, dialect)).await;
        session.formats = *formats.map_err(|mut cause| {
            if cause.is_transient() {
                cause.hint = Some(api.http.tls_hint().into());
            }
            cause.within(format!("cannot connect to {}", api.http.place()))
        })?;
        Ok(Box::new(session))
    }
}

impl Session {
    /// The first page of a statement. It does not run until the next one is asked for.
    async fn submit(&mut self, sql: &str) -> Result<Page> {
        let page = self.options.api.submit(sql).await?;
        self.turn_to(page)
    }

    /// `None` after the last page.
    async fn next(&mut self) -> Result<Option<Page>> {
        let Some(link) = &self.next_page else { return Ok(None) };
        let page = self.options.api.fetch(link).await?;
        self.turn_to(page).map(Some)
    }

    fn turn_to(&mut self, page: Page) -> Result<Page> {
        self.next_page = page.next_uri.clone();
        page.checked()
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> Arc<dyn Dialect> {
        self.options.dialect.clone()
    }

    fn default_schema(&self) -> Option<String> {
        self.options.schema.clone()
    }

    async fn begin(&mut self, _pin: bool, _join: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        Ok(None)
    }

    async fn time_travel(&mut self, table: &TableInfo) -> Result<Option<TimeTravel>> {
        let formats = self.formats;
        catalog::pin(self, table, formats).await
    }

    async fn end(&mut self) -> Result<()> {
        Ok(())
    }

    async fn abandon(self: Box<Self>) {
        if let Some(link) = &self.next_page {
            self.options.api.cancel(link).await;
        }
    }

    async fn list_tables(&mut self) -> Result<Vec<TableEntry>> {
        let dialect = Arc::clone(&self.options.dialect);
        catalog::list(self, &dialect, "table_schema <> 'information_schema'").await
    }

    async fn list_schema(&mut self, schema: &str) -> Result<Option<Vec<TableEntry>>> {
        let dialect = Arc::clone(&self.options.dialect);
        catalog::list(self, &dialect, &catalog::chosen(schema, None)).await.map(Some)
    }

    async fn describe(&mut self, schema: &str, table: Option<&str>) -> Result<Vec<TableInfo>> {
        let dialect = Arc::clone(&self.options.dialect);
        catalog::describe(self, &dialect, schema, table).await
    }

    fn version_query(&self) -> Option<&'static str> {
        Some("SELECT version()")
    }

    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>> {
        let mut fields = self.submit(&format!("SELECT * FROM ({sql}\n) LIMIT 0")).await?.columns;
        while let Some(page) = self.next().await? {
            fields = page.columns.or(fields);
        }
        let fields = fields.ok_or_else(|| error!(Source, "the server did not describe a query"))?;
        let column = |field: protocol::Field| Column {
            name: field.name,
            ty: column_type(&field.r#type),
            nullable: true,
            masked: false,
        };
        Ok(fields.into_iter().map(column).collect())
    }

    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        Box::pin(try_stream! {
            let mut next = Some(self.submit(sql).await?);
            while let Some(page) = next {
                for batch in page.batches()? {
                    yield batch;
                }
                next = self.next().await?;
            }
        })
    }
}
