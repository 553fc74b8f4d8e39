//! Which rows a result is about, and whether a later run has looked at the rows that failed.

use std::collections::BTreeSet;

use concord_report::Status;
use concord_report::list_items;
use concord_store::history::CheckResult;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The options that leave rows out of a check.
const FILTER_OPTIONS: [&str; 5] =
    ["filter", "source_filter", "target_filter", "window_from", "window_to"];

/// One value of an option that was in force.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Setting {
    pub option: String,
    pub value: String,
}

/// The rows of a pair of tables in which a check has found a failure.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailedRows {
    monitor_check: String,
    check_name: String,
    tables: Option<String>,
    /// What that check left out.
    filters: BTreeSet<Setting>,
    /// Where its source and its target were, if that is known.
    #[serde(default)]
    locations: [Option<String>; 2],
}

impl FailedRows {
    /// `None` unless the result is a failure of a `reconcile_*` call.
    pub fn from_result(result: &CheckResult) -> Option<Self> {
        (result.status == Status::Fail && result.options.is_some()).then(|| Self {
            monitor_check: result.monitor_check.clone(),
            check_name: result.check_name.clone(),
            tables: result.tables(),
            filters: left_out(result),
            locations: [result.source_location.clone(), result.target_location.clone()],
        })
    }

    /// Whether a later failure takes its place: one of the same check that has moved, or has dropped any
    /// of its filters. Otherwise a filter that is computed for each run would hold up every recovery.
    pub fn is_replaced_by(&self, later: &Self) -> bool {
        self.monitor_check == later.monitor_check
            && self.check_name == later.check_name
            && self.tables == later.tables
            && (self.locations != later.locations || !self.filters.is_subset(&later.filters))
    }

    /// Whether a run has compared these tables, in the same places and with nothing more left out, or
    /// no longer has the check.
    pub fn is_covered_by(&self, results: &[&CheckResult]) -> bool {
        let mut candidates = results.to_vec();
        candidates.retain(|result| result.monitor_check == self.monitor_check);
        if candidates.is_empty() {
            return true;
        }
        candidates.retain(|result| {
            let tables = result.tables();
            tables.is_none() || self.tables.is_none() || tables == self.tables
        });
        if candidates.iter().any(|result| result.check_name == self.check_name) {
            candidates.retain(|result| result.check_name == self.check_name);
        }
        candidates.retain(|result| !self.is_elsewhere_than(result));
        candidates.iter().any(|result| left_out(result).is_subset(&self.filters))
    }

    /// Whether a source has come to stand for another database or folder.
    fn is_elsewhere_than(&self, result: &CheckResult) -> bool {
        let mut sides =
            self.locations.iter().zip([&result.source_location, &result.target_location]);
        sides.any(|(then, now)| then.is_some() && now.is_some() && then != now)
    }
}

/// The options that kept rows or columns from being looked at.
fn left_out(result: &CheckResult) -> BTreeSet<Setting> {
    let calls = calls(result);
    let mut all = settings(&calls, FILTER_OPTIONS.into_iter().chain(["ignore_columns"]));
    // It names what is kept, so any other list may leave out more.
    let columns = Vec::from_iter(option_values(&calls, "columns")).join(", ");
    all.extend((!columns.is_empty()).then(|| Setting { option: "columns".into(), value: columns }));
    all
}

/// The filters that were in force for a result, those of a saved pair included.
pub fn filters(result: &CheckResult) -> BTreeSet<Setting> {
    settings(&calls(result), FILTER_OPTIONS.into_iter())
}

/// The other options that were in force for a result, such as its tolerances and ignored columns.
pub fn rules(result: &CheckResult) -> BTreeSet<Setting> {
    let calls = calls(result);
    let names = calls.iter().filter_map(Value::as_object).flat_map(|options| options.keys());
    let is_rule = |name: &&str| *name != "pair" && !FILTER_OPTIONS.contains(name);
    settings(&calls, names.map(String::as_str).filter(is_rule))
}

fn settings<'a>(calls: &[Value], options: impl Iterator<Item = &'a str>) -> BTreeSet<Setting> {
    let mut settings = BTreeSet::new();
    for option in options {
        let values = option_values(calls, option).into_iter();
        settings.extend(values.map(|value| Setting { option: option.into(), value }));
    }
    settings
}

/// The saved pair that was in force for a result, if there was just one.
pub fn pair(result: &CheckResult) -> Option<String> {
    let mut names = option_values(&calls(result), "pair");
    names.pop_first().filter(|_| names.is_empty())
}

/// The options of each call behind a result.
fn calls(result: &CheckResult) -> Vec<Value> {
    let options = result.options.as_deref().and_then(|json| serde_json::from_str(json).ok());
    options.as_ref().map(list_items).unwrap_or_default().to_vec()
}

fn option_values(calls: &[Value], option: &str) -> BTreeSet<String> {
    let values = calls.iter().flat_map(|options| list_items(&options[option]));
    values.filter_map(Value::as_str).map(Into::into).collect()
}
