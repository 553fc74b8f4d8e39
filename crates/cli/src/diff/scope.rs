//! What a report is about: where each side is, and the options that were in force.

use std::collections::BTreeSet;

use concord_report::Evidence;
use serde_json::{Map, Value};

use crate::output::text::{DIM, escape, paint, wrap};

/// The window's note has these, with a mask where one is called for.
const WINDOW_BOUNDS: [&str; 2] = ["window_from", "window_to"];

#[derive(serde::Serialize)]
pub struct Scope {
    source: BTreeSet<String>,
    target: BTreeSet<String>,
    /// Those that hold for every table. A note names the saved pair that adds to them.
    options: Map<String, Value>,
}

impl Scope {
    pub fn new(checks: &[Evidence]) -> Self {
        let [source, target] = [0, 1]
            .map(|side| checks.iter().flat_map(|check| check.locations[side].clone()).collect());
        let each =
            checks.iter().map(|check| serde_json::from_str(&check.options).unwrap_or_default());
        let shared = each.reduce(|mut shared: Map<String, Value>, options| {
            shared.retain(|name, value| options.get(name) == Some(value));
            shared
        });
        let mut options = shared.unwrap_or_default();
        options.retain(|name, _| !WINDOW_BOUNDS.contains(&name.as_str()));
        Self { source, target, options }
    }

    pub fn render(&self, room: Option<usize>) -> String {
        let line = |title: &str, text: &str| {
            wrap(&format!("  {} ", paint(DIM, &format!("{title:6}"))), &escape(text), room)
        };
        let sources = self.source.iter().map(|place| line("source", place));
        let targets = self.target.iter().map(|place| line("target", place));
        let options = self.options.iter().map(|(name, value)| {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let values: Vec<_> = values.iter().filter_map(Value::as_str).collect();
            line("with", &format!("{name}: {}", values.join(", ")))
        });
        sources.chain(targets).chain(options).collect()
    }
}
