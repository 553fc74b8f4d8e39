//! Finds the nodes that have changed since an earlier manifest, and those downstream of them, as
//! dbt's selector `state:modified+` does.

use std::collections::{BTreeMap, BTreeSet};

use super::manifest::{Manifest, Node, ResourceType};

/// The settings that cannot change a row.
const INERT_SETTINGS: [&str; 3] = ["tags", "group", "docs"];

/// Why a node is selected.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// It is new, or has other code, settings or macros.
    Modified,
    Downstream,
}

/// The selected nodes, by `unique_id`.
pub fn since<'a>(state: &Manifest, manifest: &'a Manifest) -> BTreeMap<&'a str, Change> {
    let macros = changed_macros(state, manifest);
    let is_modified = |id: &str, node: &Node| {
        let Some(old) = state.nodes.get(id).or(state.functions.get(id)) else { return true };
        !is_same(old, node) || node.depends_on.macros.iter().any(|id| macros.contains(id.as_str()))
    };
    let has_moved = |id: &str, source: &Node| {
        state.sources.get(id).is_none_or(|old| {
            (&old.database, &old.schema, old.table())
                != (&source.database, &source.schema, source.table())
        })
    };
    let nodes = || manifest.nodes.iter().chain(&manifest.functions);
    let sources = manifest.sources.iter().filter(|(id, source)| has_moved(id, source));
    let modified = nodes().filter(|(id, node)| is_modified(id, node)).chain(sources);
    let modified: BTreeSet<_> = modified.map(|(id, _)| id.as_str()).collect();
    let parents = nodes().map(|(id, node)| (id, &node.depends_on.nodes));
    let change = |id| if modified.contains(id) { Change::Modified } else { Change::Downstream };
    with_dependents(modified.clone(), parents).into_iter().map(|id| (id, change(id))).collect()
}

/// The macros that are new or have other code, and those that call them.
fn changed_macros<'a>(state: &Manifest, manifest: &'a Manifest) -> BTreeSet<&'a str> {
    let changed = manifest
        .macros
        .iter()
        .filter(|(id, new)| state.macros.get(*id).is_none_or(|old| old.macro_sql != new.macro_sql));
    let callees = manifest.macros.iter().map(|(id, new)| (id, &new.depends_on.macros));
    with_dependents(changed.map(|(id, _)| id.as_str()).collect(), callees)
}

/// `found` and all that depend on one of them, given what each depends on.
fn with_dependents<'a>(
    mut found: BTreeSet<&'a str>,
    dependencies: impl Iterator<Item = (&'a String, &'a Vec<String>)>,
) -> BTreeSet<&'a str> {
    let mut dependents = BTreeMap::<&str, Vec<&str>>::new();
    for (id, dependencies) in dependencies {
        for dependency in dependencies {
            dependents.entry(dependency).or_default().push(id);
        }
    }
    let mut waiting: Vec<_> = found.iter().copied().collect();
    while let Some(id) = waiting.pop() {
        waiting.extend(dependents.remove(id).into_iter().flatten().filter(|id| found.insert(id)));
    }
    found
}

fn is_same(old: &Node, new: &Node) -> bool {
    let has_same_setting = |name: &String| {
        INERT_SETTINGS.contains(&name.as_str())
            || old.unrendered_config.get(name) == new.unrendered_config.get(name)
    };
    // A snapshot's checksum is of its whole file, which may hold others.
    let has_same_file = new.resource_type == ResourceType::Snapshot || old.checksum == new.checksum;
    // A `ref` without a version follows the latest, with no change to the code.
    let [old_parents, new_parents] =
        [old, new].map(|node| BTreeSet::from_iter(&node.depends_on.nodes));
    old.raw_code == new.raw_code
        && has_same_file
        && old.unrendered_config.keys().chain(new.unrendered_config.keys()).all(has_same_setting)
        && old.contract == new.contract
        && old_parents == new_parents
}
