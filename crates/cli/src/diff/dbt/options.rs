//! The options that a project gives to the check of one model: its key, and which rows and columns
//! of a snapshot count.

use std::collections::BTreeMap;

use concord_connectors::TableInfo;
use serde_json::Value;

use super::manifest::{Constraint, Manifest, Node, ResourceType};
use crate::diff::flags::CheckOptions;

/// The columns in which a snapshot notes when it saw a row, which differs between two builds.
const SNAPSHOT_COLUMNS: [&str; 4] =
    ["dbt_valid_to", "dbt_valid_from", "dbt_updated_at", "dbt_scd_id"];

/// The generic tests of each node, by its `unique_id`, that hold for all its rows.
pub fn tests_by_node(manifest: &Manifest) -> BTreeMap<&str, Vec<&Node>> {
    let mut tests = BTreeMap::<&str, Vec<&Node>>::new();
    for test in manifest.nodes.values().filter(|node| node.test_metadata.is_some()) {
        let tested = match (&test.attached_node, &test.depends_on.nodes[..]) {
            (Some(id), _) | (None, [id]) => id,
            _ => continue,
        };
        if test.config.condition.is_none() && test.config.enabled != Some(false) {
            tests.entry(tested).or_default().push(test);
        }
    }
    tests
}

/// The options of a model's pair. The user's `flags` win over them.
pub fn for_model(
    node: &Node,
    tests: &[&Node],
    tables: [&TableInfo; 2],
    flags: &CheckOptions,
) -> BTreeMap<String, Vec<String>> {
    let mut options = BTreeMap::new();
    let on_both_sides = |names: &Vec<String>| -> Option<Vec<String>> {
        names.iter().map(|name| shared_column(name, tables)).collect()
    };
    if !flags.has("key") && !flags.has("key_index") {
        let keys = declared_keys(node, tests);
        let key = keys.iter().filter(|key| !key.is_empty()).find_map(on_both_sides);
        options.extend(key.map(|key| ("key".into(), key)));
    }
    let names = SNAPSHOT_COLUMNS.map(|name| snapshot_column(node, name)).to_vec();
    if node.resource_type == ResourceType::Snapshot
        && let Some(columns) = on_both_sides(&names)
    {
        let valid_to = &names[0];
        let mut is_current = format!("{valid_to} IS NULL");
        if let Some(value) = &node.config.dbt_valid_to_current {
            is_current += &format!(" OR {valid_to} = {value}");
        }
        options.insert("filter".into(), vec![is_current]);
        options.insert("ignore_columns".into(), columns);
    }
    options
}

/// Every key that the project declares for a node, the surest first.
fn declared_keys(node: &Node, tests: &[&Node]) -> Vec<Vec<String>> {
    let of_model = |kind: &'static str| {
        let constraints = node.constraints.iter().filter(move |constraint| constraint.kind == kind);
        constraints.filter_map(|constraint| constraint.columns.clone())
    };
    let columns_with = |kind: &str| -> Vec<String> {
        let has_it =
            |constraints: &[Constraint]| constraints.iter().any(|found| found.kind == kind);
        let columns = node.columns.iter().filter(|(_, column)| has_it(&column.constraints));
        columns.map(|(name, _)| name.clone()).collect()
    };
    let tested = |test: &str, argument: &str| -> Vec<Vec<String>> {
        let tests = tests.iter().filter_map(|test| test.test_metadata.as_ref());
        let tests = tests.filter(|metadata| metadata.name == test);
        tests.map(|metadata| column_names(&metadata.kwargs[argument])).collect()
    };
    let unique_key = column_names(&node.config.unique_key);
    let not_null = tested("not_null", "column_name");
    let mut unique = tested("unique", "column_name");
    unique.sort_by_key(|key| !not_null.contains(key));

    let mut keys = Vec::new();
    if node.resource_type == ResourceType::Snapshot {
        keys.push(unique_key.clone());
    }
    keys.extend(of_model("primary_key"));
    keys.push(columns_with("primary_key"));
    keys.extend(unique);
    keys.extend(tested("unique_combination_of_columns", "combination_of_columns"));
    keys.extend(of_model("unique"));
    keys.extend(columns_with("unique").into_iter().map(|column| vec![column]));
    // It comes last, since `delete+insert` also takes a column that many rows share.
    keys.push(unique_key);
    keys
}

/// The items of a list, or of a text with commas.
fn column_names(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => text.split(',').map(Into::into).collect(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).map(Into::into).collect(),
        _ => Vec::new(),
    }
}

fn snapshot_column(node: &Node, usual_name: &str) -> String {
    let renamed = node.config.snapshot_meta_column_names.as_ref();
    renamed.and_then(|names| names.get(usual_name)?.clone()).unwrap_or(usual_name.into())
}

/// The source's name for a column that both tables have. dbt may have quoted it, and an expression
/// gives `None`.
fn shared_column(written: &str, tables: [&TableInfo; 2]) -> Option<String> {
    let name = written.trim().trim_matches(['"', '`', '[', ']']);
    let [source, target] =
        tables.map(|table| super::catalog::find(name, &table.columns, |column| &column.name));
    let name = &target.and(source)?.name;
    Some(if name.contains(',') { format!("\"{name}\"") } else { name.clone() })
}
