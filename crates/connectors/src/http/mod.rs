//! What the engines that are reached over HTTP share: requests with retries, OAuth, and results
//! that come in chunks.
//!
//! Invariant: credentials go to the engine's own address only. No redirect to another is followed,
//! a result link gets only the headers that came with it, and no error shows a URL, which may be a
//! secret.

pub mod chunks;
pub mod login;
pub mod masking;
pub mod oauth;
mod retry;

use std::error::Error as _;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use concord_error::{Error, ErrorKind, Result, error};
use concord_urls::Address;
use reqwest::header::{ACCEPT, RETRY_AFTER};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use url::Url;

pub use self::retry::Retry;
use crate::connection::{APPLICATION_NAME, CONNECT_TIMEOUT};

/// Snowflake holds a request for up to 45 seconds before it says anything.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(120);
/// Keeps a path that drops silent connections from dropping ours.
const KEEPALIVE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
/// ClickHouse may close a connection that has been idle for three seconds.
const SELF_HOSTED_IDLE_LIMIT: Duration = Duration::from_secs(2);

/// A client of one engine's server, and of the storage that its result links lead to.
#[derive(Debug, Clone)]
pub struct Http {
    client: reqwest::Client,
    base: Url,
    /// Ends the retries of a request. The attempt that is under way is let finish.
    stop: CancellationToken,
    /// Until a server has answered once, silence more likely means a wrong address or a firewall
    /// than an outage, and is not waited out.
    server_has_answered: Arc<AtomicBool>,
    storage_has_answered: Arc<AtomicBool>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

/// The usual ports of an engine.
#[derive(Debug, Clone, Copy)]
pub struct Ports {
    pub plain: u16,
    pub secure: u16,
}

impl Http {
    /// Takes `endpoint` and `sslrootcert`. Without an endpoint, the server is `host` over HTTPS.
    pub fn take_from(address: &mut Address, host: &str) -> Result<Self> {
        let port = address.port.map(|port| format!(":{port}")).unwrap_or_default();
        let base = match address.take(&["endpoint"]) {
            Some(endpoint) if endpoint.contains("://") => endpoint,
            Some(endpoint) => format!("https://{endpoint}"),
            None => format!("https://{host}{port}"),
        };
        let base = secure_url(&base, "the server's address")?;
        Self::new(base, address, reqwest::Client::builder().read_timeout(SILENCE_LIMIT))
    }

    /// For an engine that people run themselves. Takes `sslmode` and `sslrootcert`. It uses HTTPS
    /// unless the URL says otherwise, or names this machine with no sign of TLS.
    pub fn take_self_hosted(
        address: &mut Address,
        ports: Ports,
        silence_limit: Duration,
    ) -> Result<Self> {
        let host = &address.host;
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        let at = |scheme: &str, port: u16| {
            let url = Url::parse(&format!("{scheme}://{host}:{port}")).ok();
            url.filter(|url| url.path() == "/" && url.username().is_empty())
                .ok_or_else(|| error!(InvalidArgument, "the URL must name one host"))
        };
        let mode = address.take(&["sslmode", "ssl", "secure"]).map(|mode| mode.to_lowercase());
        let secure = at("https", address.port.unwrap_or(ports.secure))?;
        let is_secure = match mode.as_deref() {
            Some("disable" | "false" | "0") => false,
            Some("require" | "verify-full" | "strict" | "true" | "1") => true,
            Some(_) => {
                return Err(error!(InvalidArgument, "sslmode must be verify-full or disable"));
            }
            None => {
                !is_loopback(&secure)
                    || address.parameters.contains_key("sslrootcert")
                    || matches!(address.port, Some(443 | 8443))
            }
        };
        let base =
            if is_secure { secure } else { at("http", address.port.unwrap_or(ports.plain))? };
        let builder = reqwest::Client::builder().pool_idle_timeout(SELF_HOSTED_IDLE_LIMIT);
        Self::new(base, address, builder.read_timeout(silence_limit))
    }

    /// What to try when a server from [`Self::take_self_hosted`] cannot be reached.
    pub fn tls_hint(&self) -> &'static str {
        match self.base.scheme() {
            "https" => {
                "For a server without TLS, add sslmode=disable to the URL. For a private \
                 authority, add sslrootcert=FILE."
            }
            _ => "For a server with TLS, put sslmode=verify-full in the URL.",
        }
    }

    fn new(base: Url, address: &mut Address, builder: reqwest::ClientBuilder) -> Result<Self> {
        let mut builder = builder
            .user_agent(format!("{APPLICATION_NAME}/{}", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::custom(within_origin))
            .referer(false)
            .tcp_keepalive(KEEPALIVE)
            .connect_timeout(CONNECT_TIMEOUT);
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        if let Some(path) = address.take(&["sslrootcert"]) {
            let pem = read_file(&path)?;
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok();
            let roots = roots.filter(|roots| !roots.is_empty());
            let none = || error!(InvalidArgument, "PEM file \"{path}\" holds no certificate");
            for root in roots.ok_or_else(none)? {
                builder = builder.add_root_certificate(root);
            }
        }
        let client = builder.build().map_err(|cause| {
            error!(InvalidArgument, "the TLS settings cannot be used: {}", describe(cause))
        })?;
        Ok(Self {
            client,
            base,
            stop: CancellationToken::new(),
            server_has_answered: Arc::default(),
            storage_has_answered: Arc::default(),
        })
    }

    /// A copy whose requests are not tried again once `stop` is cancelled.
    pub fn until(&self, stop: CancellationToken) -> Self {
        Self { stop, ..self.clone() }
    }

    /// `host:port`, for errors.
    pub fn place(&self) -> String {
        let port = self.base.port_or_known_default().unwrap_or_default();
        format!("{}:{port}", self.base.host_str().unwrap_or_default())
    }

    /// An address on the engine's own server, whatever `path` holds.
    pub fn url(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').map_or((path, None), |(p, q)| (p, Some(q)));
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url.set_query(query);
        url
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url).header(ACCEPT, "application/json")
    }

    /// Sends the request that `build` makes for each attempt, counted from 0. A reply of any status
    /// is returned once it is final.
    pub async fn send(&self, retry: Retry, build: impl Fn(u32) -> RequestBuilder) -> Result<Reply> {
        self.send_to(&self.server_has_answered, retry, build).await
    }

    /// As [`Self::send`], but the body of a success is left to be read.
    pub async fn stream(
        &self,
        retry: Retry,
        build: impl Fn(u32) -> RequestBuilder,
    ) -> Result<Result<Response, Reply>> {
        self.attempt(&self.server_has_answered, retry, build, read_unless_success).await
    }

    async fn send_to(
        &self,
        has_answered: &AtomicBool,
        retry: Retry,
        build: impl Fn(u32) -> RequestBuilder,
    ) -> Result<Reply> {
        self.attempt(has_answered, retry, build, Reply::read).await
    }

    async fn attempt<T, Reading: Future<Output = reqwest::Result<T>>>(
        &self,
        has_answered: &AtomicBool,
        retry: Retry,
        build: impl Fn(u32) -> RequestBuilder,
        read: fn(Response) -> Reading,
    ) -> Result<T> {
        let started = Instant::now();
        let mut attempts = 0;
        loop {
            let outcome = exchange(build(attempts), read).await;
            attempts += 1;
            let (max_attempts, asked_pause) = match &outcome {
                Ok((_, status, pause)) => {
                    has_answered.store(true, Ordering::Relaxed);
                    (retry.attempts_after(*status), *pause)
                }
                Err(cause) => {
                    (retry.attempts_after_loss(cause, has_answered.load(Ordering::Relaxed)), None)
                }
            };
            let is_over = attempts >= max_attempts || started.elapsed() >= retry::MAX_TIME;
            let pause = tokio::time::sleep(retry::pause(attempts, asked_pause));
            if is_over || self.stop.run_until_cancelled(pause).await.is_none() {
                return outcome.map(|(reply, ..)| reply).map_err(lost);
            }
        }
    }

    /// Fetches a result link, with its own headers and no others.
    pub async fn download(&self, link: &str, headers: &[(String, String)]) -> Result<Reply> {
        let url = secure_url(link, "a result link").ok();
        let url = url.filter(|url| url.scheme() == "https" || is_loopback(&self.base));
        let url = url.ok_or_else(|| error!(Source, "a result link is not an HTTPS address"))?;
        let with_header = |request: RequestBuilder, (name, value): &(String, String)| {
            request.header(name.as_str(), value.as_str())
        };
        let build = |_| headers.iter().fold(self.client.get(url.clone()), with_header);
        self.send_to(&self.storage_has_answered, Retry::Faults, build).await
    }
}

impl Reply {
    async fn read(response: Response) -> reqwest::Result<Self> {
        Ok(Self { status: response.status(), body: response.bytes().await? })
    }

    /// serde's own message is left out, since it may quote a token or a value.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|cause| {
            let place = format!("line {}, column {}", cause.line(), cause.column());
            error!(Source, "the server's reply is not the JSON that was expected, at {place}")
        })
    }

    /// The error for a status other than 2xx. `reason` is what the body says of it.
    pub fn refusal(&self, reason: Option<&str>) -> Error {
        let reason = reason.map(|reason| format!(": {reason:.1000}")).unwrap_or_default();
        let message = format!("the server answered {}{reason}", self.status);
        match self.status.as_u16() {
            401 => error!(Authentication, "{message}"),
            403 => error!(PermissionDenied, "{message}"),
            300..=399 | 408 | 429 | 500..=599 => error!(Connection, "{message}"),
            _ => error!(Source, "{message}"),
        }
    }
}

/// Whether an error is the server's own answer to one statement, after which others may well run.
pub fn is_refusal(error: &Error) -> bool {
    !matches!(error.kind, ErrorKind::Connection | ErrorKind::Authentication | ErrorKind::Timeout)
}

/// The pauses between polls of a running statement: they add about a quarter to its time at most.
pub fn poll_pauses() -> impl Iterator<Item = Duration> {
    let longer = |pause: &Duration| Some(pause.mul_f64(1.25).min(Duration::from_secs(3)));
    std::iter::successors(Some(Duration::from_millis(40)), longer)
}

/// Reads a secret from a file, without the line break at its end.
pub fn read_file(path: &str) -> Result<String> {
    let text = std::fs::read_to_string(path);
    let text = text.map_err(|cause| error!(Io, "cannot read file \"{path}\": {cause}"))?;
    Ok(text.trim_end().to_owned())
}

/// Parses a URL that secrets will be sent to. Plain HTTP will do on this machine only.
pub fn secure_url(text: &str, what: &str) -> Result<Url> {
    let url = Url::parse(text);
    let url = url.map_err(|cause| error!(InvalidArgument, "{what} is not a URL: {cause}"))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err(error!(InvalidArgument, "{what} must use HTTPS unless it is on this machine")),
    }
}

/// Follows a redirect that keeps the method, the body and the server.
fn within_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let earlier = attempt.previous();
    let is_safe = matches!(attempt.status().as_u16(), 307 | 308)
        && earlier.len() <= MAX_REDIRECTS
        && earlier.iter().all(|url| url.origin() == attempt.url().origin());
    if is_safe { attempt.follow() } else { attempt.stop() }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// What `read` makes of the response, its status, and how long it asks us to wait.
async fn exchange<T, Reading: Future<Output = reqwest::Result<T>>>(
    request: RequestBuilder,
    read: fn(Response) -> Reading,
) -> reqwest::Result<(T, StatusCode, Option<Duration>)> {
    let response = request.send().await?;
    let seconds = response.headers().get(RETRY_AFTER).and_then(|v| v.to_str().ok()?.parse().ok());
    let status = response.status();
    Ok((read(response).await?, status, seconds.map(Duration::from_secs)))
}

async fn read_unless_success(response: Response) -> reqwest::Result<Result<Response, Reply>> {
    if response.status().is_success() {
        return Ok(Ok(response));
    }
    Reply::read(response).await.map(Err)
}

/// The error for a request that got no whole reply.
pub fn lost(cause: reqwest::Error) -> Error {
    if cause.is_builder() {
        return error!(InvalidArgument, "a token holds a character that HTTP cannot carry");
    }
    let preamble = if cause.is_connect() { "" } else { "the connection was lost: " };
    error!(Connection, "{preamble}{}", describe(cause))
}

/// The innermost cause is the one that tells a user something.
fn describe(cause: reqwest::Error) -> String {
    let cause = cause.without_url();
    let innermost = std::iter::successors(cause.source(), |cause| (*cause).source()).last();
    innermost.map_or_else(|| cause.to_string(), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_from_the_server_cannot_name_another_host() {
        let mut address = Address::parse("x://host?endpoint=http://127.0.0.1:9/base/").unwrap();
        let http = Http::take_from(&mut address, "host").unwrap();
        assert_eq!(http.url("/a?b=c").as_str(), "http://127.0.0.1:9/base/a?b=c");
        for path in ["//other.invalid/a", "@other.invalid/a", "https://other.invalid/a"] {
            assert_eq!(http.url(path).origin(), http.base.origin());
        }
    }

    #[test]
    fn plain_http_is_for_this_machine_only() {
        assert!(secure_url("http://[::1]:9", "it").is_ok());
        assert!(secure_url("https://other.invalid", "it").is_ok());
        assert!(secure_url("http://other.invalid", "it").is_err());
        assert!(secure_url("file:///a", "it").is_err());
    }
}
