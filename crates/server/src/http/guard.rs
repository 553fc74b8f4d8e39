//! What holds for every request and every reply.
//!
//! Invariant: a page of another site can do nothing here but link to the console. It is told by
//! `Origin` and `Sec-Fetch-Site`. One that points its own name at 127.0.0.1 passes for ours, but
//! has no password, and while none is needed it is told by `Host`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use concord_error::{Result, error};
use futures::TryStreamExt;

use super::failure::{Failure, Reply};
use super::{Api, CLIENT_TIMEOUT, CONSOLE_PATH};

const MAX_BODY_BYTES: usize = 1 << 20;
/// A body that is too large is still read this far, or its sender would not get to read the reply.
const MAX_DISCARDED_BYTES: usize = 32 << 20;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn around(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let asked = format!("{} {}", request.method(), request.uri().path());
    let mut response = match admit(&api, request).await {
        Ok(request) => in_json(next.run(request).await, &asked).await,
        Err(failure) => failure.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

async fn admit(api: &Api, request: Request) -> Reply<Request> {
    let (parts, body) = request.into_parts();
    let host = header_text(&parts.headers, "host").unwrap_or_default();
    if !api.shared.engine.has_users() && !names_this_machine(host) {
        return Err(error!(PermissionDenied, "host \"{host}\" is not this machine")
            .with_detail("While no user is defined, only localhost and loopback addresses are.")
            .into());
    }
    let path = parts.uri.path();
    let is_link = parts.method == Method::GET && (path == "/" || path.starts_with(CONSOLE_PATH));
    if !is_link {
        refuse_other_sites(&parts.headers, host)?;
    }
    let slow = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, error!(Timeout, "the body is late"));
    let body = tokio::time::timeout(CLIENT_TIMEOUT, read(body)).await.map_err(slow)??;
    Ok(Request::from_parts(parts, body.into()))
}

fn names_this_machine(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

fn refuse_other_sites(headers: &HeaderMap, host: &str) -> Result<()> {
    let is_ours = match (header_text(headers, "sec-fetch-site"), header_text(headers, "origin")) {
        // The browser's own word holds behind a proxy too, which may have changed `Host`.
        (Some("same-origin"), _) | (None | Some("none"), None) => true,
        (None | Some("none"), Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, site)| site.eq_ignore_ascii_case(host))
        }
        (Some(_), _) => false,
    };
    is_ours.then_some(()).ok_or_else(|| error!(PermissionDenied, "another site sent this request"))
}

async fn read(body: Body) -> Reply<Vec<u8>> {
    let (mut chunks, mut bytes, mut size) = (body.into_data_stream(), Vec::new(), 0);
    let broken = |cause: axum::Error| error!(InvalidArgument, "could not read the body: {cause}");
    while size <= MAX_DISCARDED_BYTES
        && let Some(chunk) = chunks.try_next().await.map_err(broken)?
    {
        size += chunk.len();
        if size <= MAX_BODY_BYTES {
            bytes.extend_from_slice(&chunk);
        }
    }
    if size > MAX_BODY_BYTES {
        let error = error!(LimitExceeded, "the body is larger than {MAX_BODY_BYTES} bytes");
        return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error));
    }
    Ok(bytes)
}

/// Gives the errors of axum's router and extractors the form of our own.
async fn in_json(response: Response, asked: &str) -> Response {
    let is_json = header_text(response.headers(), "content-type") == Some("application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (parts, body) = response.into_parts();
    let said = to_bytes(body, MAX_BODY_BYTES).await.unwrap_or_default();
    let error = match parts.status {
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            error!(UndefinedObject, "there is no route {asked}")
                .with_hint("/openapi.json lists the routes.")
        }
        StatusCode::UNSUPPORTED_MEDIA_TYPE => error!(InvalidArgument, "the body is not JSON")
            .with_hint("Send it with Content-Type: application/json."),
        _ => error!(InvalidArgument, "could not read the request")
            .with_detail(String::from_utf8_lossy(&said)),
    };
    let status = match parts.status {
        StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
        other => other,
    };
    let mut response = Failure::new(status, error).into_response();
    if let Some(allowed) = parts.headers.get(header::ALLOW) {
        response.headers_mut().insert(header::ALLOW, allowed.clone());
    }
    response
}
