//! Trino's client protocol: submit a statement, follow its pages, and cancel it.
//!
//! Invariant: a result is whole only if its last page has no error and says that it has finished.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use concord_error::{Error, ErrorKind, Result, error};
use concord_urls::Address;
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use crate::BatchBuilder;
use crate::connection::APPLICATION_NAME;
use crate::http::chunks::unreadable;
use crate::http::login::Login;
use crate::http::{Http, Ports, Reply, Retry, SILENCE_LIMIT};

const PORTS: Ports = Ports { plain: 8080, secure: 443 };
const STATEMENTS: &str = "/v1/statement";

pub struct Api {
    pub http: Http,
    login: Login,
    headers: HeaderMap,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub next_uri: Option<String>,
    pub columns: Option<Vec<Field>>,
    /// Numbers stay as they were written, since serde would round them.
    data: Option<Box<RawValue>>,
    stats: Progress,
    error: Option<Failure>,
}

#[derive(Deserialize)]
pub struct Field {
    pub name: String,
    pub r#type: String,
}

#[derive(Deserialize)]
struct Progress {
    state: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Failure {
    message: Option<String>,
    error_name: String,
}

impl Api {
    pub fn take_from(address: &mut Address, catalog: &str, schema: Option<&str>) -> Result<Self> {
        let http = Http::take_self_hosted(address, PORTS, SILENCE_LIMIT)?;
        let user = address.user.clone();
        let login = Login::take_from(address, user.as_deref())?;
        // Beside a password or a token, a name would ask to act as that user.
        let name = match &login {
            Login::NoSecret => Some(user.ok_or_else(|| {
                error!(InvalidArgument, "the URL names no user")
                    .with_hint("Write trino://user@host/catalog, or give a token.")
            })?),
            _ => None,
        };
        let session_user = address.take(&["session_user", "sessionuser"]).or(name);
        let tags = address.take(&["client_tags", "clienttags"]);
        let mut headers = HeaderMap::new();
        for (name, value) in [
            ("x-trino-user", session_user.as_deref()),
            ("x-trino-catalog", Some(catalog)),
            ("x-trino-schema", schema),
            ("x-trino-source", Some(APPLICATION_NAME)),
            ("x-trino-client-tags", tags.as_deref()),
            ("x-trino-time-zone", Some("UTC")),
            ("x-trino-language", Some("en-US")),
            // Without it, times are rounded to milliseconds.
            ("x-trino-client-capabilities", Some("PARAMETRIC_DATETIME")),
        ] {
            let Some(value) = value else { continue };
            let wrong = |_| error!(InvalidArgument, "a name in the URL holds a control character");
            headers.insert(name, HeaderValue::from_str(value).map_err(wrong)?);
        }
        Ok(Self { http, login, headers })
    }

    /// It is safe to repeat, since a statement starts only when its next page is asked for.
    pub async fn submit(&self, sql: &str) -> Result<Page> {
        self.send(Method::POST, self.http.url(STATEMENTS), sql).await?.json()
    }

    /// The server keeps a page until the one after it is asked for.
    pub async fn fetch(&self, link: &str) -> Result<Page> {
        self.send(Method::GET, self.on_this_host(link)?, "").await?.json()
    }

    pub async fn cancel(&self, link: &str) {
        if let Ok(url) = self.on_this_host(link) {
            let _ = self.send(Method::DELETE, url, "").await;
        }
    }

    /// A link is followed on the server that the URL names, which alone may see the login. Behind a
    /// proxy, the link's own host is often one that cannot be reached.
    fn on_this_host(&self, link: &str) -> Result<Url> {
        let start = link.find(STATEMENTS);
        let start =
            start.ok_or_else(|| error!(Source, "the server linked to no page of a result"))?;
        Ok(self.http.url(&link[start..]))
    }

    async fn send(&self, method: Method, url: Url, body: &str) -> Result<Reply> {
        let authorization = self.login.authorization(&self.http).await?;
        let build = |_| {
            let request = self.http.request(method.clone(), url.clone());
            authorization.add_to(request.headers(self.headers.clone())).body(body.to_owned())
        };
        let reply = self.http.send(Retry::Statement, build).await?;
        if reply.status.is_success() {
            return Ok(reply);
        }
        let text = String::from_utf8_lossy(&reply.body);
        Err(reply.refusal(text.lines().next().filter(|line| !line.starts_with(['<', '{']))))
    }
}

impl Page {
    /// The page itself, unless it says that its statement has failed.
    pub fn checked(self) -> Result<Self> {
        let state = &self.stats.state;
        let Some(Failure { message, error_name }) = &self.error else {
            // The last page may come while the server is still tidying up.
            let has_failed = self.next_uri.is_none() && !state.starts_with("FINISH");
            if has_failed {
                return Err(error!(Source, "the statement ended as {state}"));
            }
            return Ok(self);
        };
        let kind = match error_name.as_str() {
            "TABLE_NOT_FOUND" => ErrorKind::UndefinedTable,
            "COLUMN_NOT_FOUND" => ErrorKind::UndefinedColumn,
            "CATALOG_NOT_FOUND" | "SCHEMA_NOT_FOUND" => ErrorKind::UndefinedObject,
            "PERMISSION_DENIED" => ErrorKind::PermissionDenied,
            "EXCEEDED_TIME_LIMIT" | "EXCEEDED_CPU_LIMIT" => ErrorKind::Timeout,
            "EXCEEDED_SCAN_LIMIT" | "QUERY_TEXT_TOO_LARGE" => ErrorKind::LimitExceeded,
            // The cluster is starting or full, or has lost a worker.
            "SERVER_STARTING_UP"
            | "SERVER_SHUTTING_DOWN"
            | "QUERY_QUEUE_FULL"
            | "NO_NODES_AVAILABLE"
            | "REMOTE_HOST_GONE"
            | "REMOTE_TASK_MISMATCH"
            | "TOO_MANY_REQUESTS_FAILED"
            | "PAGE_TRANSPORT_TIMEOUT" => ErrorKind::Connection,
            _ => ErrorKind::Source,
        };
        let line = message.as_deref().and_then(|text| text.lines().next()).unwrap_or(error_name);
        Err(Error::new(kind, format!("{line:.2000}")))
    }

    /// Its rows, with bytes as they are and all else as text.
    pub fn batches(&self) -> Result<Vec<RecordBatch>> {
        let Some(data) = &self.data else { return Ok(Vec::new()) };
        let fields = self.columns.as_deref().ok_or_else(|| unreadable("it has no columns"))?;
        let rows: Vec<Vec<Option<&RawValue>>> =
            serde_json::from_str(data.get()).map_err(|_| unreadable("it is no list of rows"))?;
        let mut builder = BatchBuilder::new(fields.iter().map(|field| field.r#type == "varbinary"));
        let mut batches = Vec::new();
        for row in rows {
            if row.len() != fields.len() {
                return Err(unreadable("a row has the wrong number of columns"));
            }
            for (cell, field) in row.into_iter().zip(fields) {
                let decoded = cell.map(|cell| {
                    let wrong = || unreadable(format!("a cell is no {}", field.r#type));
                    decode(cell.get(), &field.r#type).ok_or_else(wrong)
                });
                builder.push(decoded.transpose()?.as_deref());
            }
            batches.extend(builder.end_row()?);
        }
        batches.extend(builder.finish()?);
        Ok(batches)
    }
}

/// Java's text for a float reads back as that float, but is not always its shortest.
fn decode<'a>(json: &'a str, native: &str) -> Option<Cow<'a, [u8]>> {
    let text = match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if inside.contains('\\') => Cow::Owned(serde_json::from_str(json).ok()?),
        inside => Cow::Borrowed(inside.unwrap_or(json)),
    };
    Some(match (native, text) {
        ("varbinary", text) => BASE64_STANDARD.decode(&*text).ok()?.into(),
        ("double", text) => format!("{:e}", text.parse::<f64>().ok()?).into_bytes().into(),
        ("real", text) => format!("{:e}", text.parse::<f32>().ok()?).into_bytes().into(),
        (_, Cow::Borrowed(text)) => text.as_bytes().into(),
        (_, Cow::Owned(text)) => text.into_bytes().into(),
    })
}
