//! The report as one JSON object.

use serde_json::{Value, json};

use super::cutover::Conclusion;
use super::overview::Overview;
use super::scope::Scope;
use super::{CheckRow, Comparison};

const SUMMED: [&str; 11] = [
    "differences",
    "source_rows",
    "target_rows",
    "missing",
    "extra",
    "changed",
    "accepted",
    "in_flight",
    "tolerated",
    "unsettled",
    "values_read",
];

/// The columns of `reconcile_content`, then `scope`, `schema`, `findings` and `rows`.
pub fn render_tables(comparison: &Comparison) -> String {
    let evidence = &comparison.evidence;
    let mut object =
        comparison.ungrouped().map_or_else(|| sum_groups(comparison), |row| json!(row));
    object["scope"] = json!(Scope::new(std::slice::from_ref(evidence)));
    object["schema"] = json!(comparison.schema);
    object["findings"] = json!(evidence.findings);
    object["rows"] = json!(evidence.differences);
    object["more_rows"] = evidence.more_differences.into();
    format!("{object}\n")
}

fn sum_groups(comparison: &Comparison) -> Value {
    let mut object = json!({
        "check_name": comparison.evidence.check_name,
        "source_table": comparison.evidence.source_table,
        "target_table": comparison.evidence.target_table,
        "status": comparison.status.name(),
        "summary": comparison.headline(),
    });
    for column in SUMMED {
        object[column] = comparison.total(column).into();
    }
    object["groups"] = json!(comparison.content);
    object
}

/// The counts of tables, then the rows of `reconcile_all` as `results`, and their findings.
pub fn render_databases(
    overview: &Overview<'_>,
    results: &[CheckRow],
    cutover: Option<&Conclusion>,
) -> String {
    let mut object = databases(overview, results);
    if let Some(conclusion) = cutover {
        object["cutover"] = json!(conclusion);
    }
    format!("{object}\n")
}

pub fn databases(overview: &Overview<'_>, results: &[CheckRow]) -> Value {
    let mut object = json!({ "status": overview.status.name(), "total": overview.total() });
    for (label, _, count) in overview.counts() {
        object[label] = count.into();
    }
    object["scope"] = json!(overview.scope);
    object["results"] = json!(results);
    let mut findings = Vec::new();
    for ([source_table, target_table], of_table) in &overview.findings {
        findings.extend(of_table.iter().map(|finding| {
            let mut finding = json!(finding);
            finding["source_table"] = json!(source_table);
            finding["target_table"] = json!(target_table);
            finding
        }));
    }
    object["findings"] = findings.into();
    object["views_left_out"] = json!(overview.views_left_out);
    object
}
