//! Reads the parts of dbt's `manifest.json` and `run_results.json` that a comparison needs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use concord_error::{Result, error};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

/// The format of dbt 1.3, which is the first that has `raw_code`.
const OLDEST_VERSION: u32 = 7;

/// A project as dbt parsed it for one target. Each map is by `unique_id`.
#[derive(Deserialize)]
pub struct Manifest {
    #[serde(default)]
    metadata: Metadata,
    /// The enabled models, seeds, snapshots and tests.
    pub nodes: BTreeMap<String, Node>,
    #[serde(default)]
    pub sources: BTreeMap<String, Node>,
    #[serde(default)]
    pub functions: BTreeMap<String, Node>,
    #[serde(default)]
    pub macros: BTreeMap<String, Macro>,
    pub disabled: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    dbt_schema_version: Option<String>,
    invocation_id: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResourceType {
    Model,
    Seed,
    Snapshot,
    Test,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub resource_type: ResourceType,
    name: String,
    version: Option<Value>,
    /// It is empty for a model of another project.
    original_file_path: Option<String>,
    pub database: Option<String>,
    pub schema: Option<String>,
    /// A source calls it `identifier`.
    alias: Option<String>,
    identifier: Option<String>,
    relation_name: Option<String>,
    pub raw_code: Option<String>,
    pub checksum: Option<Checksum>,
    pub config: Config,
    /// The configuration as it was written, which does not depend on the target.
    pub unrendered_config: Map<String, Value>,
    pub contract: Option<Contract>,
    pub depends_on: Dependencies,
    pub columns: BTreeMap<String, Column>,
    pub constraints: Vec<Constraint>,
    pub test_metadata: Option<TestMetadata>,
    /// For a test, the node in whose properties it is written.
    pub attached_node: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub enabled: Option<bool>,
    materialized: Option<String>,
    /// The custom database and schema, if it has them.
    pub database: Option<String>,
    pub schema: Option<String>,
    /// A snapshot's database and schema, whatever the target.
    pub target_database: Option<String>,
    pub target_schema: Option<String>,
    /// A column, an expression, or a list of them.
    pub unique_key: Value,
    /// The rows that a test is about.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    pub snapshot_meta_column_names: Option<BTreeMap<String, Option<String>>>,
    /// The expression that stands in `dbt_valid_to` of a snapshot's current rows, in place of NULL.
    pub dbt_valid_to_current: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Checksum {
    /// `sha256`, or `path` for a seed that is too large for dbt to hash.
    pub name: String,
    checksum: String,
}

#[derive(PartialEq, Deserialize)]
pub struct Contract {
    checksum: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Dependencies {
    pub nodes: Vec<String>,
    pub macros: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Column {
    pub constraints: Vec<Constraint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Constraint {
    #[serde(rename = "type")]
    pub kind: String,
    pub columns: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TestMetadata {
    pub name: String,
    pub kwargs: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Macro {
    pub macro_sql: String,
    pub depends_on: Dependencies,
}

impl Manifest {
    /// Reads the file, or the `manifest.json` of a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join("manifest.json") } else { path.into() };
        let manifest: Self = read_json(&path, "manifest")?;
        // As in https://schemas.getdbt.com/dbt/manifest/v12.json
        let Some(format) = &manifest.metadata.dbt_schema_version else { return Ok(manifest) };
        let version =
            format.split_once("/manifest/v").map(|(_, end)| end.trim_end_matches(".json"));
        match version.and_then(|version| version.parse::<u32>().ok()) {
            Some(OLDEST_VERSION..) => Ok(manifest),
            _ => Err(error!(
                InvalidData,
                "\"{}\" is not a manifest of dbt 1.3 or later",
                path.display()
            )
            .with_detail(format!("Its format is {format}."))),
        }
    }

    /// The nodes that dbt builds a table or a view for.
    pub fn relations(&self) -> impl Iterator<Item = (&String, &Node)> {
        self.nodes.iter().filter(|(_, node)| node.is_relation())
    }

    /// The schema of the target that it was made for. The manifest does not say, so this is the one
    /// that most nodes point to.
    pub fn target_schema(&self) -> Option<&str> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for schema in self.nodes.values().filter_map(Node::target_schema) {
            *votes.entry(schema).or_default() += 1;
        }
        let most = votes.into_iter().max_by_key(|(schema, count)| (*count, Reverse(schema.len())));
        most.map(|(schema, _)| schema)
    }
}

impl Node {
    pub fn is_relation(&self) -> bool {
        use ResourceType::{Model, Seed, Snapshot};
        matches!(self.resource_type, Model | Seed | Snapshot)
            && !self.is_ephemeral()
            && self.config.enabled != Some(false)
            && self.original_file_path.as_deref() != Some("")
    }

    pub fn is_ephemeral(&self) -> bool {
        self.config.materialized.as_deref() == Some("ephemeral")
    }

    /// Its name as dbt's selectors take it, such as `orders` or `orders.v2`.
    pub fn name(&self) -> String {
        match &self.version {
            Some(Value::String(version)) => format!("{}.v{version}", self.name),
            Some(version) => format!("{}.v{version}", self.name),
            None => self.name.clone(),
        }
    }

    /// Its name in the database.
    pub fn table(&self) -> &str {
        self.alias.as_deref().or(self.identifier.as_deref()).unwrap_or(&self.name)
    }

    /// By default, dbt names a custom schema `TARGET_CUSTOM`.
    fn target_schema(&self) -> Option<&str> {
        let schema = self.schema.as_deref()?;
        match &self.config.schema {
            _ if self.config.target_schema.is_some() => None,
            Some(custom) => schema.strip_suffix(custom.trim())?.strip_suffix('_'),
            None => Some(schema),
        }
    }
}

/// The `run_results.json` beside a manifest: what dbt's last command did with each node.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LastRun {
    metadata: Metadata,
    args: RunArguments,
    results: Vec<RunResult>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunArguments {
    /// The command, such as `build`.
    which: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunResult {
    unique_id: String,
    status: String,
    relation_name: Option<String>,
}

/// Whether a node's table was built from the code in the manifest.
#[derive(PartialEq)]
pub enum Build<'a> {
    Done,
    /// It has this status, such as `error` or `skipped`.
    Failed(&'a str),
    /// The command that wrote the manifest built other nodes of its kind, but not this one.
    NotSelected,
    Unknown,
}

impl LastRun {
    /// It is empty if there is no such file.
    pub fn read_beside(manifest: &Path) -> Result<Self> {
        const NAME: &str = "run_results.json";
        let path =
            if manifest.is_dir() { manifest.join(NAME) } else { manifest.with_file_name(NAME) };
        if path.exists() { read_json(&path, "run results") } else { Ok(Self::default()) }
    }

    pub fn build_of(&self, manifest: &Manifest, id: &str, node: &Node) -> Build<'_> {
        let builds_its_kind = match self.args.which.as_str() {
            "build" | "retry" => true,
            "run" => node.resource_type == ResourceType::Model,
            "seed" => node.resource_type == ResourceType::Seed,
            "snapshot" => node.resource_type == ResourceType::Snapshot,
            _ => false,
        };
        let invocation = &self.metadata.invocation_id;
        let wrote_manifest = invocation.is_some() && *invocation == manifest.metadata.invocation_id;
        // After `dbt parse` the manifest is newer, and may be for another target.
        let result = self.results.iter().find(|result| {
            result.unique_id == id && (wrote_manifest || result.relation_name == node.relation_name)
        });
        match result.map(|result| result.status.as_str()) {
            _ if !builds_its_kind => Build::Unknown,
            Some(status @ ("error" | "skipped" | "partial success")) => Build::Failed(status),
            Some(_) if wrote_manifest => Build::Done,
            // `dbt retry` lists only what the run before it left undone.
            None if wrote_manifest && self.args.which != "retry" => Build::NotSelected,
            _ => Build::Unknown,
        }
    }
}

fn read_json<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    let name = crate::secrets::hide_in_word(&path.to_string_lossy());
    let bytes = std::fs::read(path)
        .map_err(|cause| error!(Io, "cannot read dbt's {what} \"{name}\": {cause}"))?;
    // A byte-order mark overrides UTF-8, as in a file that PowerShell has copied.
    serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|cause| {
        error!(InvalidData, "\"{name}\" is not dbt's {what}: {cause}")
            .with_hint("dbt writes manifest.json and run_results.json to its folder target/.")
    })
}
