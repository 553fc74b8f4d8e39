//! `concord doctor`: tries on one source all that a check needs, and says what is lacking.
//!
//! Invariant: the report holds no secret and no value of a row, so it can go into a bug report.

mod cancel;
mod report;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use concord_connectors::{Checkup, texts};
use concord_engine::EngineConfig;
use concord_error::{ErrorKind, Result};
use concord_federation::{Lease, ProbeResult, Source, SourceDefinition};
use concord_report::Status;

use self::report::{Finding, Grade};
use crate::diff::sides::as_url;
use crate::runner::{Signals, with_runner};
use crate::{assignment, output};

/// No step needs longer, and a report is of no use if it never comes.
const TIMEOUT: &str = "5 minutes";
const MAX_PROBES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The source, as CREATE SOURCE takes it, or the path of a SQLite file
    url: String,
    /// A table to try, as NAME or SCHEMA.NAME; may be repeated [default: the first 25]
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,
    /// An option of CREATE SOURCE; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    source_option: Vec<(String, String)>,
}

/// The source under examination.
struct Subject {
    source: Arc<Source>,
    /// `None` for a source that speaks no SQL.
    checkup: Option<&'static Checkup>,
}

pub async fn run(arguments: Arguments, config: EngineConfig) -> Result<Status> {
    let mut options = BTreeMap::from([("timeout".to_owned(), TIMEOUT.to_owned())]);
    options.extend(arguments.source_option);
    let url = as_url(&arguments.url).unwrap_or(arguments.url);
    let mut definition = SourceDefinition { name: "source".into(), url, options };
    let engines = Arc::new(concord_adapters::engines());
    // The options must be valid as given. But under `egress`, the doctor's own statements would be
    // refused, since nothing says what they disclose.
    Source::new(definition.clone(), &engines)?;
    definition.options.remove("egress");
    let source = Source::new(definition, &engines)?;
    let subject = Subject { checkup: Checkup::for_driver(source.engine_name()), source };

    let outcome = with_runner(config, Signals::InterruptAndTerminate, async |runner| {
        let run = Arc::new(runner.session.new_run());
        let examination = async { Ok(subject.examine(&arguments.table).await) };
        runner.watch(Arc::clone(&run), run.unless_canceled(examination)).await
    })
    .await;
    subject.source.close().await;
    let (findings, status) = outcome?;
    output::print(&report::render(subject.source.engine_name(), &findings))?;
    Ok(status)
}

impl Subject {
    /// Takes every step, whatever came of the others, unless the source cannot be reached.
    async fn examine(&self, tables: &[String]) -> (Vec<Finding>, Status) {
        if let Err(error) = self.source.verify().await {
            return (vec![Finding::from_error("connection", &error)], Status::Error);
        }
        let mut findings = vec![self.connection().await, self.selftest().await];
        findings.extend(tables::examine(self, tables).await);
        findings.extend(self.optional_grants().await);
        findings.push(cancel::examine(self).await);
        let has_failed = findings.iter().any(|finding| finding.grade == Grade::Fail);
        (findings, if has_failed { Status::Fail } else { Status::Pass })
    }

    async fn connection(&self) -> Finding {
        let version = self.server_version().await.ok().flatten();
        let first_line = version.as_deref().and_then(|version| version.lines().next());
        let summary = first_line.map_or("it answers".into(), |line| format!("version: {line}"));
        Finding::new("connection", Grade::Pass, summary)
    }

    /// It fails for a source that speaks no SQL.
    async fn server_version(&self) -> Result<Option<String>> {
        let mut lease = Lease::take(&self.source).await?;
        let version = lease.call(|connection| connection.server_version()).await;
        lease.release().await;
        version
    }

    async fn selftest(&self) -> Finding {
        const STEP: &str = "self-test";
        let results = match self.source.selftest().await {
            Ok(results) => results,
            Err(error) => return Finding::from_error(STEP, &error),
        };
        let failed: Vec<_> = results.iter().filter(|result| !result.passed()).collect();
        if results.is_empty() {
            return Finding::new(STEP, Grade::Skip, "its tables are always hashed locally");
        }
        if failed.is_empty() {
            let summary = format!("all {} probes hash as they do here", results.len());
            return Finding::new(STEP, Grade::Pass, summary);
        }
        let summary = format!(
            "{} of {} probes fail, so tables with their types are read whole and hashed locally",
            failed.len(),
            results.len()
        );
        // The probes are Concord's own constants.
        let line = |ProbeResult { probe, actual }: &&ProbeResult| {
            let actual = actual.as_deref().unwrap_or("NULL");
            let (ty, value, expected) = (&probe.type_name, &probe.value, &probe.expected);
            format!("{ty} \"{value}\": expected {expected}, got {actual}")
        };
        let mut lines: Vec<_> = failed.iter().take(MAX_PROBES_SHOWN).map(line).collect();
        let others = failed.iter().skip(MAX_PROBES_SHOWN).map(|result| &*result.probe.type_name);
        let others = Vec::from_iter(others.collect::<BTreeSet<_>>());
        if !others.is_empty() {
            lines.push(format!("and others of {}", others.join("; ")));
        }
        Finding::new(STEP, Grade::Fail, summary).with_details(lines)
    }

    async fn optional_grants(&self) -> Vec<Finding> {
        const STEP: &str = "grants";
        let mut findings = Vec::new();
        for optional in self.checkup.iter().flat_map(|checkup| checkup.optional_grants) {
            match self.first_cell(optional.probe).await {
                Ok(_) => {}
                Err(error) if matches!(error.kind, ErrorKind::Connection | ErrorKind::Timeout) => {
                    findings.push(Finding::from_error(STEP, &self.source.add_context(error)));
                }
                Err(_) => findings.push(
                    Finding::new(STEP, Grade::Warn, optional.consequence)
                        .with_remedy(Some(optional.grant.into())),
                ),
            }
        }
        findings
    }

    /// Runs a query of the server's own state. `None` for NULL, or for no row.
    async fn first_cell(&self, sql: &str) -> Result<Option<String>> {
        let mut lease = Lease::take(&self.source).await?;
        let rows = texts(lease.query(sql)).await;
        lease.release().await;
        Ok(rows?.into_iter().flatten().next().flatten())
    }
}
