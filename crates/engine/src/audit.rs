//! Gathers what the record of a run says of its servers and its checks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use concord_error::Result;
use concord_federation::{Lease, Source};
use concord_report::{Audit, CheckTerms, Judgment, Server};

use crate::Session;

/// A record does not wait longer than this for a server's version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

impl Session {
    /// Adds the checks of one statement, and asks each source that is new to the record for its version.
    pub async fn add_to_audit(&self, audit: &mut Audit, judgment: &Judgment) {
        let checks = &judgment.evidence;
        audit.views_left_out.extend_from_slice(&judgment.views_left_out);
        audit.checks.extend(checks.iter().map(CheckTerms::from));
        let names: BTreeSet<_> = checks.iter().flat_map(|check| check.sources.concat()).collect();
        for name in names {
            let Some(source) = self.engine.sources.get(&name) else { continue };
            let location = source.location();
            if audit.servers.iter().any(|known| known.name == name && known.location == location) {
                continue;
            }
            // The verdicts stand without it, and the record says that it is not known.
            let version = tokio::time::timeout(VERSION_TIMEOUT, version(&source)).await;
            let version = version.ok().and_then(Result::ok).flatten();
            audit.servers.push(Server {
                name,
                location,
                engine: source.engine_name().into(),
                version,
            });
        }
    }
}

async fn version(source: &Arc<Source>) -> Result<Option<String>> {
    if !source.speaks_sql() {
        return Ok(None);
    }
    let mut lease = Lease::take(source).await?;
    let version = lease.call(|connection| connection.server_version()).await?;
    lease.release().await;
    Ok(version)
}
