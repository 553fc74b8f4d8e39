//! The outcome of a check, in one word.

use concord_error::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

/// Ordered so that the greatest of several decides for all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Skipped,
    Pass,
    Fail,
    /// The check could not tell.
    #[default]
    Error,
}

impl Status {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Skipped, Self::Pass, Self::Fail, Self::Error].into_iter().find(|s| s.name() == name)
    }

    /// An assertion that does not hold is an answer. Any other error is the lack of one.
    pub fn from_error(error: &Error) -> Self {
        if error.kind == ErrorKind::AssertionFailed { Self::Fail } else { Self::Error }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Error => "error",
        }
    }
}
