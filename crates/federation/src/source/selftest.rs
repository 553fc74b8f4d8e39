//! Asks a server to hash known values before its hashes are trusted.

use std::sync::Arc;

use concord_connectors::texts;
use concord_dialects::selftest::{Probe, probes, statement};
use concord_error::{Error, ErrorKind, Result};

use super::{Lease, Source};

#[derive(Debug, Clone)]
pub struct ProbeResult {
    pub probe: Probe,
    /// What the server answered, or its error.
    pub actual: Option<String>,
}

impl ProbeResult {
    pub fn passed(&self) -> bool {
        self.actual.as_ref() == Some(&self.probe.expected)
    }
}

impl Source {
    /// Why this source's tables must be hashed locally, if they must. The test runs once.
    pub async fn hashing_problem(self: &Arc<Self>) -> Result<Option<&str>> {
        if !self.speaks_sql() {
            return Ok(Some("its engine cannot hash"));
        }
        let test = || async {
            let dialect = self.dialect().await?;
            let Some(hashing) = dialect.hashing() else {
                return Ok(Some("its engine cannot hash".to_owned()));
            };
            Ok::<_, Error>(match self.ask(&probes(&*dialect, hashing)).await? {
                Ok(results) => results.iter().find(|result| !result.passed()).map(|failed| {
                    let Probe { type_name, value, .. } = &failed.probe;
                    format!("it failed the self-test on {type_name} \"{value}\"")
                }),
                Err(refusal) => Some(format!("it failed the self-test: {refusal}")),
            })
        };
        Ok(self.hashing_problem.get_or_try_init(test).await?.as_deref())
    }

    /// Whether the engine has a hash of its own, and this server works it out as all others do.
    pub async fn has_native_hash(self: &Arc<Self>) -> Result<bool> {
        let test = || async {
            let dialect = self.dialect().await?;
            let Some(hash) = dialect.hashing().and_then(|sql| sql.native()) else {
                return Ok(false);
            };
            let answers = self.ask(&hash.probes()).await?;
            Ok::<_, Error>(answers.is_ok_and(|results| results.iter().all(ProbeResult::passed)))
        };
        self.has_native_hash.get_or_try_init(test).await.copied()
    }

    /// Every probe's answer. Empty for an engine that never hashes.
    pub async fn selftest(self: &Arc<Self>) -> Result<Vec<ProbeResult>> {
        if !self.speaks_sql() {
            return self.verify().await.map(|()| Vec::new());
        }
        let dialect = self.dialect().await?;
        let Some(hashing) = dialect.hashing() else { return Ok(Vec::new()) };
        let probes = probes(&*dialect, hashing);
        if let Ok(results) = self.ask(&probes).await? {
            return Ok(results);
        }
        let mut results = Vec::new();
        for probe in probes {
            match self.ask(std::slice::from_ref(&probe)).await? {
                Ok(answer) => results.extend(answer),
                Err(refusal) => {
                    results.push(ProbeResult { probe, actual: Some(format!("error: {refusal}")) })
                }
            }
        }
        Ok(results)
    }

    /// The inner error is the server's refusal of the SQL, which will not pass with time.
    async fn ask(self: &Arc<Self>, probes: &[Probe]) -> Result<Result<Vec<ProbeResult>>> {
        let mut lease = Lease::take(self).await.map_err(|error| self.add_context(error))?;
        let sql = statement(&*lease.dialect, probes);
        let answer = texts(lease.query_constants(&sql)).await;
        lease.release().await;
        let mut answers = match answer {
            Ok(mut rows) => rows.pop().unwrap_or_default().into_iter(),
            Err(error) => {
                use ErrorKind::{Authentication, Canceled, Connection, Timeout};
                let may_pass =
                    matches!(error.kind, Authentication | Canceled | Connection | Timeout);
                return if may_pass { Err(self.add_context(error)) } else { Ok(Err(error)) };
            }
        };
        let result =
            |probe: &Probe| ProbeResult { probe: probe.clone(), actual: answers.next().flatten() };
        Ok(Ok(probes.iter().map(result).collect()))
    }
}
