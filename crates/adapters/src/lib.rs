//! Sources that speak no SQL: MongoDB, Kafka and Delta tables.
//!
//! Invariant: a value that is in the source reaches its column, or the scan ends in an error that
//! says where it is. Nothing is dropped, rounded or made NULL.

mod delta;
mod documents;
mod kafka;
mod mongo;

use std::time::Duration;

use concord_error::{Result, error};
use concord_federation::Engines;
use concord_federation::adapter::Setup;

const APPLICATION_NAME: &str = "concord";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Every engine that Concord has: the default ones, and those of this crate.
pub fn engines() -> Engines {
    let mut engines = Engines { delta: Some(delta::open), ..Engines::default() };
    engines.adapters.extend([&mongo::DRIVER, &kafka::DRIVER]);
    engines
}

/// An option of `CREATE SOURCE` that is one of some words. The first is the default.
fn choice<T: Copy>(setup: &Setup, option: &str, choices: &[(&str, T)]) -> Result<T> {
    let given = setup.options.get(option).map_or(choices[0].0, String::as_str);
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given));
    found.map(|(_, meaning)| *meaning).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        error!(InvalidArgument, "{option} must be one of {}, not \"{given}\"", words.join(", "))
    })
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let task = tokio::task::spawn_blocking(work);
    task.await.map_err(|cause| error!(InvalidData, "the source cannot be decoded: {cause}"))?
}

/// The hosts of an address as a URL spells them. All but the last port are in `host`.
fn hosts(address: &concord_urls::Address) -> Result<String> {
    let host = &address.host;
    if host.is_empty() {
        return Err(error!(InvalidArgument, "the URL names no host"));
    }
    let port = address.port.map(|port| format!(":{port}")).unwrap_or_default();
    let is_ipv6 = host.parse::<std::net::Ipv6Addr>().is_ok();
    Ok(if is_ipv6 { format!("[{host}]{port}") } else { format!("{host}{port}") })
}
