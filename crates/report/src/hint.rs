//! Options that would accept a difference.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Options that would accept a difference, such as `trim => ['name']`. It is saved as its text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Hint {
    text: String,
    #[serde(skip)]
    options: Vec<(&'static str, String)>,
}

impl Hint {
    /// `text` is `options` as they are written in a call.
    pub fn new(text: String, options: Vec<(&'static str, String)>) -> Self {
        Self { text, options }
    }

    /// Each option's name with its value. A hint that was read from the history has only its text.
    pub fn options(&self) -> &[(&'static str, String)] {
        &self.options
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
