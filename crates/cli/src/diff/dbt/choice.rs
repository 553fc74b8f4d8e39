//! Applies `--tables` and `--ignore-tables` to the models of a project.

use std::collections::BTreeSet;

use concord_error::{Result, error};
use concord_federation::names;

use super::Project;
use super::manifest::Node;
use crate::diff::flags::CheckOptions;

/// The models that `--tables` and `--ignore-tables` name, by their names or their aliases.
pub struct Choice {
    only: Vec<names::Picker>,
    ignored: Vec<names::Picker>,
}

impl Choice {
    /// Takes those two out of `flags`.
    pub fn new(project: &Project, flags: &mut CheckOptions) -> Result<Self> {
        let manifests = [&project.manifest].into_iter().chain(&project.state);
        let nodes = manifests.flat_map(|manifest| manifest.relations());
        let known: BTreeSet<_> =
            nodes.flat_map(|(_, node)| [node.name(), node.table().into()]).collect();
        let known = || known.iter().map(String::as_str);
        let mut only = Vec::new();
        for name in flags.remove("tables").join(",").split_terminator(',').map(str::trim) {
            let fits = names::picker(name, known())?;
            if !known().any(&fits) {
                return Err(error!(UndefinedTable, "tables: the project has no model \"{name}\"")
                    .suggesting(name, known()));
            }
            only.push(fits);
        }
        let ignored = flags.remove("ignore_tables").join(",");
        let ignored = ignored.split_terminator(',').map(|name| names::picker(name.trim(), known()));
        Ok(Self { only, ignored: ignored.collect::<Result<_>>()? })
    }

    pub fn includes(&self, node: &Node) -> bool {
        self.only.is_empty() || is_picked(node, &self.only)
    }

    pub fn ignores(&self, node: &Node) -> bool {
        is_picked(node, &self.ignored)
    }
}

fn is_picked(node: &Node, pickers: &[names::Picker]) -> bool {
    pickers.iter().any(|fits| fits(&node.name()) || fits(node.table()))
}
