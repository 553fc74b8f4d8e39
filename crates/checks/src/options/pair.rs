//! A saved pair: two sides, and the options that all their checks share.

use std::collections::BTreeMap;

use concord_error::Result;
use concord_federation::files;
use serde::{Deserialize, Serialize};

use super::{ACCEPT, Options};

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

    pub(crate) fn checked_options(&self) -> Result<Options> {
        let mut options = Options::default();
        for (name, values) in &self.options {
            options.set(name, values.clone(), None)?;
        }
        Ok(options)
    }
}
