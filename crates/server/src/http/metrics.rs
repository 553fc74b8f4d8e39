//! `/metrics` and `/healthz`. The metrics count every run since the start, a monitor's too.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use concord_engine::Engine;
use concord_error::error;
use concord_report::Status;
use concord_store::history::{RunEntry, RunState};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use serde::Serialize;
use utoipa::ToSchema;

use super::Api;
use super::failure::Reply;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    active: Gauge,
}

#[derive(Clone)]
struct OfRuns {
    runs: Family<Labels, Counter>,
    differences: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    last_differences: Family<Labels, Gauge>,
    last_passed: Family<Labels, Gauge>,
}

impl Metrics {
    pub fn of(engine: &Engine) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0625, 4.0, 9));
        let of_runs = OfRuns {
            runs: Family::default(),
            differences: Family::default(),
            durations: Family::new_with_constructor(histogram),
            last_differences: Family::default(),
            last_passed: Family::default(),
        };
        let OfRuns { runs, differences, durations, last_differences, last_passed } =
            of_runs.clone();
        let (mut registry, active) = (Registry::with_prefix("concord"), <Gauge>::default());
        registry.register("runs", "Runs that have ended", runs);
        registry.register("runs_active", "Runs that are under way or queued", active.clone());
        registry.register("differences", "Differences that runs have found", differences);
        registry.register_with_unit("run_duration", "How long runs took", Unit::Seconds, durations);
        registry.register("monitor_differences", "Of each monitor's last run", last_differences);
        registry.register("monitor_passed", "1 if a monitor's last run passed", last_passed);
        engine.observe_runs(Box::new(move |run| of_runs.count(run)));
        Self { registry, active }
    }
}

impl OfRuns {
    fn count(&self, run: &RunEntry) {
        let monitor = ("monitor", run.monitor.clone().unwrap_or_default());
        let mut labels = vec![("mode", run.mode.clone()), monitor.clone()];
        let differences = run.differences.unwrap_or(0);
        self.differences.get_or_create(&labels).inc_by(differences.max(0).unsigned_abs());
        self.durations.get_or_create(&labels).observe(run.duration_ms.unwrap_or(0) as f64 / 1e3);
        labels.push(("status", run.state.name().into()));
        self.runs.get_or_create(&labels).inc();
        if run.monitor.is_some() {
            let labels = vec![monitor];
            self.last_passed
                .get_or_create(&labels)
                .set((run.state == RunState::Ended(Status::Pass)).into());
            // A run that could not count must not read as one that found nothing.
            match run.differences {
                Some(count) => drop(self.last_differences.get_or_create(&labels).set(count)),
                None => drop(self.last_differences.remove(&labels)),
            }
        }
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "Operating", responses((status = 200,
    description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
pub async fn scrape(State(api): State<Arc<Api>>) -> Reply<Response> {
    let mut text = String::new();
    api.metrics.active.set(api.shared.engine.active_runs() as i64);
    prometheus_client::encoding::text::encode(&mut text, &api.metrics.registry)
        .map_err(|cause| error!(Internal, "could not write the metrics: {cause}"))?;
    Ok(([("content-type", OPEN_METRICS)], text).into_response())
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: String,
}

/// Whether the server takes requests
#[utoipa::path(get, path = "/healthz", tag = "Operating",
    responses((status = 200, description = "It does", body = Health)))]
pub async fn health() -> Json<Health> {
    Json(Health { status: "ok".into() })
}
