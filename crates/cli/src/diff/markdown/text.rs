//! Puts users' text into Markdown.
//!
//! Invariant: such text stands only in a code span or a fenced block. Escapes would not do, since
//! GitHub finds `@name`, `#12` and URLs in text after it has taken the escapes out.

use anstream::adapter::strip_str;

use crate::output::text::{counted, escape};

const MAX_SPAN_CHARS: usize = 120;
const MAX_LINE_CHARS: usize = 400;
/// Room for the line that says how many lines are left out.
const ENDING_BYTES: usize = 50;

/// Text as a code span.
pub fn code(text: &str) -> String {
    let text = shortened(&escape(text), MAX_SPAN_CHARS);
    let ticks = "`".repeat(longest_run_of_ticks(&text) + 1);
    let needs_gap = text.is_empty() || text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']);
    let gap = if needs_gap { " " } else { "" };
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

/// A row of a table. Even in a code span, a bare `|` would end its cell.
pub fn row(cells: &[String]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}

/// A part of the text report as a fenced block of at most `room` bytes. It is empty if there is
/// nothing to say, or no room for a line. GitHub colours the lines that start with `-` and `+`.
pub fn block(report: &str, room: usize) -> String {
    let plain = strip_str(report).to_string();
    let lines = plain.trim_matches('\n').lines();
    let lines: Vec<_> = lines
        .map(|line| shortened(line.strip_prefix("  ").unwrap_or(line), MAX_LINE_CHARS))
        .collect();
    let ticks = lines.iter().map(|line| longest_run_of_ticks(line) + 1).fold(3, usize::max);
    let fence = "`".repeat(ticks);
    let (opening, closing) = (format!("\n{fence}diff\n"), format!("{fence}\n"));
    let mut used = opening.len() + ENDING_BYTES + closing.len();
    let fits = |line: &&String| {
        used += line.len() + 1;
        used <= room
    };
    let shown: Vec<_> = lines.iter().take_while(fits).map(|line| format!("{line}\n")).collect();
    let ending = match lines.len() - shown.len() {
        _ if shown.is_empty() => return String::new(),
        0 => String::new(),
        rest => format!("… and {} not shown\n", counted(rest as u64, "line")),
    };
    [opening, shown.concat(), ending, closing].concat()
}

/// A [`block`] that is folded under a title, which must be fixed text.
pub fn folded(title: &'static str, report: &str, room: usize) -> String {
    let opening = format!("\n<details><summary>{title}</summary>\n");
    let closing = "\n</details>\n";
    let block = block(report, room.saturating_sub(opening.len() + closing.len()));
    if block.is_empty() { block } else { format!("{opening}{block}{closing}") }
}

fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn longest_run_of_ticks(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}
