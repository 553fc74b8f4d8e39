//! A fresh, empty schema for one test on Trino, Snowflake or Databricks, or on their stand-ins.
//! None has a Rust driver here but ours, so statements go through Concord's connector. The schema is dropped
//! with its value.

use std::sync::Arc;
use std::time::Duration;

use concord_connectors::texts;
use concord_error::Result;
use concord_federation::{Lease, Source, SourceDefinition};

use super::service_variable;

pub struct Warehouse {
    /// For `CREATE SOURCE`, with the schema as its default.
    pub url: String,
    /// As the catalog spells it.
    pub schema: String,
    pub source: Arc<Source>,
    server_url: String,
}

impl Warehouse {
    pub async fn snowflake() -> Self {
        Self::at(service_variable("CONCORD_TEST_SNOWFLAKE_URL")).await
    }

    pub async fn databricks() -> Self {
        Self::at(service_variable("CONCORD_TEST_DATABRICKS_URL")).await
    }

    /// The catalogs are `memory` and `iceberg`.
    pub async fn trino(catalog: &str) -> Self {
        Self::at(format!("{}&catalog={catalog}", service_variable("CONCORD_TEST_TRINO_URL"))).await
    }

    /// On the stand-in that this variable names, even when there is a real server.
    pub async fn stand_in(variable: &str) -> Self {
        Self::at(service_variable(variable)).await
    }

    /// On the stand-in, with all that is not the default: no ANSI mode, a time zone whose clocks
    /// change, results as JSON, and `hive_metastore`.
    pub async fn legacy_databricks() -> Self {
        let url = service_variable("CONCORD_TEST_DATABRICKS_STAND_IN_URL");
        Self::at(format!("{url}&warehouse_id=legacy&results=inline&catalog=hive_metastore")).await
    }

    async fn at(server_url: String) -> Self {
        let mut schema = format!("concord_test_{:012x}", rand::random::<u64>() >> 16);
        if server_url.starts_with("snowflake") {
            schema.make_ascii_uppercase();
        }
        run_alone(&server_url, &format!("CREATE SCHEMA {schema}")).await.unwrap();
        let mark = if server_url.contains('?') { '&' } else { '?' };
        let url = format!("{server_url}{mark}schema={schema}");
        Self { source: open_source(&url), url, schema, server_url }
    }

    /// Runs one statement.
    pub async fn execute(&self, sql: &str) {
        self.lines(sql).await;
    }

    /// Each row as its cells with `|` between them, and `NULL` for a NULL.
    pub async fn lines(&self, sql: &str) -> Vec<String> {
        source_texts(&self.source, sql).await.unwrap_or_else(|e| panic!("{e:?}\nin: {sql:.2000}"))
    }
}

impl Drop for Warehouse {
    fn drop(&mut self) {
        // The test's own runtime cannot run anything while it waits here.
        let (url, sql) = (self.server_url.clone(), format!("DROP SCHEMA {} CASCADE", self.schema));
        let (done, wait) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            done.send(runtime.unwrap().block_on(run_alone(&url, &sql))).ok();
        });
        if let Ok(Err(error)) = wait.recv_timeout(Duration::from_secs(10)) {
            eprintln!("could not drop {}: {error:?}", self.schema);
        }
    }
}

/// A source outside any engine. It does not connect yet.
pub fn open_source(url: &str) -> Arc<Source> {
    let (name, url) = ("warehouse".into(), url.into());
    Source::new(SourceDefinition { name, url, options: Default::default() }, &Arc::default())
        .unwrap()
}

/// The rows of a statement in the source's own SQL, as [`Warehouse::lines`] gives them.
pub async fn source_texts(source: &Arc<Source>, sql: &str) -> Result<Vec<String>> {
    let mut lease = Lease::take(source).await?;
    let rows = texts(lease.query(sql)).await;
    lease.release().await;
    let line = |row: Vec<Option<String>>| {
        row.into_iter().map(|cell| cell.unwrap_or("NULL".into())).collect::<Vec<_>>().join("|")
    };
    Ok(rows?.into_iter().map(line).collect())
}

async fn run_alone(url: &str, sql: &str) -> Result<()> {
    let source = open_source(url);
    let outcome = source_texts(&source, sql).await;
    source.close().await;
    outcome.map(drop)
}
