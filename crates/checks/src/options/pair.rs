//! A saved pair: two sides, and the options that all their checks share.

use std::collections::BTreeMap;

use concord_error::Result;
use concord_federation::files;
use serde::{Deserialize, Serialize};

use super::{
    ACCEPT, AUDIT_ROWS, BUCKETS, FunctionName, INCREMENTAL, INFER_KEY, MASK_COLUMNS, ON_FAIL,
    OptionName, OptionSpec, Options, PAIR, RANGE_ROWS, STRATEGY, TIMEOUT,
};

/// The options that say how a content check works, and not what passes.
const MEANS: &[OptionName] = &[
    AUDIT_ROWS.name,
    BUCKETS.name,
    INCREMENTAL.name,
    INFER_KEY.name,
    MASK_COLUMNS.name,
    ON_FAIL.name,
    PAIR.name,
    RANGE_ROWS.name,
    STRATEGY.name,
    TIMEOUT.name,
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub name: String,
    pub source: String,
    pub target: String,
    /// A single value is a list of one.
    pub options: BTreeMap<String, Vec<String>>,
    pub description: Option<String>,
    pub enabled: bool,
}

impl Pair {
    /// Checks the names and values of its options. It does not connect.
    pub fn validate(&self) -> Result<()> {
        let names = [&self.source, &self.target].into_iter();
        let mut names = names.chain(self.options.get(ACCEPT.name.as_str()).into_iter().flatten());
        names.try_for_each(|name| files::refuse_secrets(name))?;
        self.checked_options().map(|_| ())
    }

    /// Whether a content check with these options in force, as JSON, asks what the pair asks. One
    /// with another filter or threshold says nothing of the pair.
    pub fn has_terms_of(&self, in_force: &str) -> bool {
        let terms = |json: &str| {
            let mut options: BTreeMap<String, serde_json::Value> =
                serde_json::from_str(json).ok()?;
            options.retain(|name, _| {
                OptionSpec::find(name, Some(FunctionName::Content)).is_ok()
                    && MEANS.iter().all(|means| means.as_str() != name)
            });
            Some(options)
        };
        self.checked_options().is_ok_and(|options| terms(&options.to_json()) == terms(in_force))
    }

    pub(crate) fn checked_options(&self) -> Result<Options> {
        let mut options = Options::default();
        for (name, values) in &self.options {
            options.set(name, values.clone(), None)?;
        }
        Ok(options)
    }
}
