//! The REST API and the console, on a server over PostgreSQL and MariaDB. The tables are those of
//! tests/browser. A test ends with [`Api::conforms`], which holds its replies to /openapi.json.

mod access;
mod browser;
mod errors;
mod objects;
mod runs;
mod sql;

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::server::Server;
use crate::support::{Database, Kind, Output, eventually, literal, repository_path};

const MARKUP_TABLE: &str = "<img src=x onerror=alert(1)>";
const USERS: &str = "CREATE USER ana PASSWORD 'first-secret' ROLE admin;
                     CREATE USER rob PASSWORD 'second-secret' ROLE reader;";

struct Api {
    server: Server,
    url: String,
    client: Client,
    replies: Mutex<Vec<Value>>,
    /// The source and its copy, if the server has them.
    databases: Vec<Database>,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    text: String,
}

async fn shop_and_copy() -> [Database; 2] {
    let read = |name| std::fs::read_to_string(repository_path("tests/browser").join(name)).unwrap();
    let (shop, dw) = (read("shop.sql"), read("dw.sql"));
    tokio::join!(Database::with(Kind::Postgres, &shop), Database::with(Kind::Mysql, &dw)).into()
}

fn sides(table: &str) -> Value {
    json!({ "source_fqn": format!("shop.{table}"), "target_fqn": format!("dw.{table}") })
}

/// The two sides of `table`, and the members of `options`.
fn request(table: &str, options: Value) -> Value {
    let mut request = sides(table);
    request.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    request
}

fn node(script: &str) -> Command {
    let mut node = Command::new("node");
    node.arg(repository_path("tests/browser").join(script)).kill_on_drop(true);
    node.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    node
}

impl Api {
    async fn without_sources(init: &str) -> Self {
        Self::of(Server::start_in(Arc::new(TempDir::new().unwrap()), init, |serve| serve).await)
    }

    async fn start(init: &str) -> Self {
        let databases = shop_and_copy().await;
        let [shop, dw] = databases.each_ref().map(|database| literal(&database.url));
        let init = format!("CREATE SOURCE shop FROM {shop}; CREATE SOURCE dw FROM {dw}; {init}");
        Self { databases: databases.into(), ..Self::without_sources(&init).await }
    }

    fn of(server: Server) -> Self {
        let client = Client::builder().no_proxy().build().unwrap();
        let url = format!("http://{}", server.http);
        Self { server, url, client, replies: Mutex::default(), databases: Vec::new() }
    }

    fn to(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    async fn get(&self, path: &str) -> Reply {
        self.send(self.to(Method::GET, path)).await
    }

    async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(self.to(Method::POST, path).json(&body)).await
    }

    async fn run(&self, route: &str, body: Value) -> Value {
        self.post(&format!("/reconciliation/{route}"), body).await.json(200)
    }

    async fn sql(&self, sql: &str) -> Value {
        self.post("/sql", json!({ "sql": sql })).await.json(200)["rows"].take()
    }

    async fn ended(&self, run_id: &Value) -> Value {
        let show = async || self.get(&format!("/reconciliation/runs/{run_id}")).await.json(200);
        eventually("the run ends", async || !show().await["duration_ms"].is_null()).await;
        show().await
    }

    async fn send(&self, request: RequestBuilder) -> Reply {
        let request = request.build().unwrap();
        let (method, path) = (request.method().to_string(), request.url().path().to_owned());
        let sent = request.body().and_then(|body| body.as_bytes());
        let sent = sent.and_then(|bytes| serde_json::from_slice::<Value>(bytes).ok());
        let response = self.client.execute(request).await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = String::from_utf8(response.bytes().await.unwrap().into()).unwrap();
        let reply = Reply { status, headers, text };
        self.replies.lock().unwrap().push(json!({
            "method": method, "path": path, "request": sent,
            "status": status, "type": reply.header("content-type"), "body": reply.text,
        }));
        reply
    }

    /// What the validator says of the replies so far.
    async fn validate(&self) -> Output {
        let document = self.to(Method::GET, "/openapi.json").send().await.unwrap();
        let document: Value = document.json().await.unwrap();
        let replies = std::mem::take(&mut *self.replies.lock().unwrap());
        assert!(!replies.is_empty());
        let mut validator = node("openapi.js").spawn().unwrap();
        let input = json!({ "document": document, "replies": replies }).to_string();
        validator.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        Output::of(validator).await
    }

    async fn conforms(&self) {
        self.validate().await.exits(0);
    }
}

impl Reply {
    #[track_caller]
    fn with_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.2000}", self.text);
        self
    }

    #[track_caller]
    fn json(self, status: u16) -> Value {
        serde_json::from_str(&self.with_status(status).text).unwrap()
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// Some members of an object, as an array.
fn pick(object: &Value, names: &str) -> Value {
    names.split(' ').map(|name| object[name].clone()).collect()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap_or_else(|| panic!("{array} is no array")).iter()
}
