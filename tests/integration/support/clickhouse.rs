//! A fresh database on ClickHouse for one test. Concord's connector cannot write, so statements go
//! to the HTTP interface directly.

use url::Url;

use super::service_variable;

pub struct ClickHouse {
    /// For `CREATE SOURCE`.
    pub url: String,
    pub database: String,
}

impl ClickHouse {
    pub async fn new() -> Self {
        let server_url = service_variable("CONCORD_TEST_CLICKHOUSE_URL");
        let database = format!("concord_test_{:012x}", rand::random::<u64>() >> 16);
        let server = Self { url: server_url, database: "default".into() };
        server.lines(&format!("CREATE DATABASE {database}")).await;
        Self { url: format!("{}/{database}", server.url), database }
    }

    /// Runs statements, each of which ends a line with `;` or is the last.
    pub async fn execute(&self, script: &str) {
        for statement in script.split(";\n") {
            self.lines(statement).await;
        }
    }

    /// The rows of one statement, with tabs between their cells.
    pub async fn lines(&self, sql: &str) -> Vec<String> {
        let url = Url::parse(&self.url).unwrap();
        let address =
            format!("http://127.0.0.1:{}/?database={}", url.port().unwrap(), self.database);
        let request = reqwest::Client::builder().no_proxy().build().unwrap().post(address);
        let request = request.basic_auth(url.username(), url.password()).body(sql.to_owned());
        let response = request.send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{text:.2000}\nin: {sql:.2000}");
        text.lines().map(str::to_owned).collect()
    }
}
