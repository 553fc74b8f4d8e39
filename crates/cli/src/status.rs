//! A status as the terminal shows it, and as the program's exit status.

use anstyle::Style;
use concord_report::Status;

use crate::output::text::{BAD, DIM, GOOD, WARNING, paint};

/// The exit status, as `diff(1)` has it. Where all was skipped, nothing is known.
pub fn exit_code(status: Status) -> u8 {
    match status {
        Status::Pass => 0,
        Status::Fail => 1,
        Status::Error | Status::Skipped => 2,
    }
}

pub fn style(status: Status) -> Style {
    match status {
        Status::Skipped => DIM,
        Status::Pass => GOOD,
        Status::Fail => BAD,
        Status::Error => WARNING,
    }
}

/// The status as it opens a line, such as `✓ PASS`.
pub fn badge(status: Status) -> String {
    let badge = match status {
        Status::Skipped => "- SKIP",
        Status::Pass => "✓ PASS",
        Status::Fail => "✗ FAIL",
        Status::Error => "! ERROR",
    };
    paint(style(status).bold(), badge)
}
