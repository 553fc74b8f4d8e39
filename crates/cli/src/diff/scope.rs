//! What a report is about: where each side is, and the options that were in force.

use std::collections::{BTreeMap, BTreeSet};

use concord_report::{Evidence, list_items};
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
        let [source, target] = [0, 1].map(|side| {
            let of_check = |check: &Evidence| match &check.locations[side][..] {
                // A file is named by its path.
                [] => vec![[&check.source_table, &check.target_table][side].clone()],
                places => places.to_vec(),
            };
            checks.iter().flat_map(of_check).collect()
        });
        let each: Vec<BTreeMap<String, Value>> = checks
            .iter()
            .map(|check| serde_json::from_str(&check.options).unwrap_or_default())
            .collect();
        // A pair adds its filters and columns to the run's, so lists are compared item by item.
        let holds_for_all = |name: &String, item: &Value| {
            each.iter()
                .all(|options| options.get(name).is_some_and(|all| list_items(all).contains(item)))
        };
        let mut options = Map::new();
        for (name, value) in each.first().into_iter().flatten() {
            let mut shared = list_items(value).to_vec();
            shared.retain(|item| holds_for_all(name, item));
            let is_lost = shared.is_empty() && !list_items(value).is_empty();
            if !is_lost && !WINDOW_BOUNDS.contains(&name.as_str()) {
                let value = if shared.len() == 1 { shared.remove(0) } else { shared.into() };
                options.insert(name.clone(), value);
            }
        }
        Self { source, target, options }
    }

    pub fn render(&self, room: Option<usize>) -> String {
        let line = |title: &str, text: &str| {
            wrap(&format!("  {} ", paint(DIM, &format!("{title:6}"))), &escape(text), room)
        };
        let sources = self.source.iter().map(|place| line("source", place));
        let targets = self.target.iter().map(|place| line("target", place));
        let options = self.options.iter().map(|(name, value)| {
            let values: Vec<_> = list_items(value).iter().filter_map(Value::as_str).collect();
            line("with", &format!("{name}: {}", values.join(", ")))
        });
        sources.chain(targets).chain(options).collect()
    }
}
