//! The report on one pair of tables. It is read from the top: the verdict, what is wrong, and only
//! then the evidence. A part that has nothing to say is left out.

use std::collections::HashMap;
use std::time::Duration;

use concord_report::{Difference, Evidence, Finding, Status};
use serde_json::value::RawValue;

use super::flags::as_flags;
use super::scope::Scope;
use super::{CheckRow, Comparison};
use crate::output::record::Record;
use crate::output::table::grid;
use crate::output::text::{self, BAD, BOLD, CODE, DIM, GOOD, WARNING};
use crate::output::text::{counted, cut, escape, escape_lines, grouped, paint, wrap};
use crate::status;

const MAX_FINDINGS: usize = 12;
/// The room for each value of a missing or extra row, and for all of them.
const MAX_VALUE_WIDTH: usize = 60;
const MAX_VALUE_LINES: usize = 3;
const MAX_GROUPS: usize = 20;
/// The width that values are fitted to when the output is not a terminal.
const DEFAULT_WIDTH: usize = 140;

pub fn render(comparison: &Comparison, drilldown: bool, room: Option<usize>) -> String {
    let evidence = &comparison.evidence;
    let listed = if evidence.more_differences { "First differences" } else { "Differences" };
    [
        verdict(comparison, room),
        heading("Findings", findings(&evidence.findings, room)),
        heading("Schema differences", schema(&comparison.schema)),
        heading("Rows", counts(comparison)),
        heading("Groups that did not pass", groups(comparison)),
        heading("Compared", Scope::new(std::slice::from_ref(evidence)).render(room)),
        heading("Notes", notes(comparison.records(), room)),
        heading(listed, differences(evidence, room.unwrap_or(DEFAULT_WIDTH))),
        if drilldown { drilldown_sql(comparison) } else { String::new() },
        heading("Next", next(comparison, drilldown)),
    ]
    .concat()
}

pub fn heading(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("\n{}\n{body}", paint(BOLD, title)) }
}

pub fn seconds(duration: Duration) -> String {
    paint(DIM, &format!("({:.1} s)", duration.as_secs_f64()))
}

fn verdict(comparison: &Comparison, room: Option<usize>) -> String {
    let evidence = &comparison.evidence;
    let names = escape(&format!("{} → {}", evidence.source_table, evidence.target_table));
    let (badge, duration) = (status::badge(comparison.status), seconds(comparison.duration));
    let mut text = format!("{badge}  {}  {duration}\n", paint(BOLD, &names));
    text += &wrap("", &escape(&comparison.headline()), room);
    let unmatched = comparison.schema.iter().filter(|column| is_unmatched(column)).count();
    if unmatched > 0 && comparison.status == Status::Pass {
        let columns = counted(unmatched as u64, "column");
        let warning = format!("The verdict is on the rows: the schemas differ in {columns}.");
        text += &wrap("", &paint(WARNING, &warning), room);
    }
    text
}

pub fn findings(findings: &[Finding], room: Option<usize>) -> String {
    let mut text = String::new();
    for finding in findings.iter().take(MAX_FINDINGS) {
        text += &self::finding("  ", finding, "", room);
        if let Some(hint) = &finding.hint {
            let flags = paint(CODE, &escape(&as_flags(hint)));
            text += &format!("    {} {flags}\n", paint(DIM, "if that is expected:"));
        }
    }
    if findings.len() > MAX_FINDINGS {
        let rest = format!("and {} more, in --format json", findings.len() - MAX_FINDINGS);
        text += &format!("  {}\n", paint(DIM, &rest));
    }
    text
}

/// A finding's summary with `remark` after it, and under it where its rows lie and what its changes come to.
pub fn finding(indent: &str, finding: &Finding, remark: &str, room: Option<usize>) -> String {
    let summary = escape(&finding.summary) + &paint(DIM, remark);
    let mut text = wrap(&format!("{indent}{} ", mark(&finding.kind)), &summary, room);
    let details = finding.details();
    if !details.is_empty() {
        text += &wrap(&format!("{indent}  "), &escape(&details.join("; ")), room);
    }
    text
}

/// The sign of a kind of difference, as in a patch.
fn mark(kind: &str) -> String {
    match kind {
        "missing" => paint(BAD, "-"),
        "extra" => paint(GOOD, "+"),
        _ => paint(WARNING, "~"),
    }
}

fn is_unmatched(column: &Record) -> bool {
    column.text("category").is_some_and(|category| category != "matched")
}

pub fn schema(columns: &[Record]) -> String {
    let row = |column: &Record| {
        let cell = |name| escape(&column.text(name).unwrap_or_default());
        let name = column.text("source_column").or(column.text("target_column"));
        let problem = paint(WARNING, &cell("category").replace('_', " "));
        let name = escape(&name.unwrap_or_default());
        vec![name, problem, cell("source_type"), cell("target_type"), cell("compared_as")]
    };
    let rows: Vec<_> = columns.iter().filter(|column| is_unmatched(column)).map(row).collect();
    grid(&["column", "difference", "source", "target", "compared as"], &rows)
}

fn counts(comparison: &Comparison) -> String {
    let total = |column| comparison.total(column);
    let plain = |column| total(column).map(grouped).unwrap_or_default();
    let flagged = |column, style: anstyle::Style| {
        paint(if total(column) == Some(0) { DIM } else { style.bold() }, &plain(column))
    };
    let if_any = |column| if total(column) == Some(0) { String::new() } else { plain(column) };
    let cell = |column| comparison.records().next().and_then(|record| record.text(column));
    let key = cell("key_columns").filter(|key| !key.is_empty());
    let mut key = key.map_or(paint(DIM, "none"), |key| escape(&key));
    if cell("key_origin").as_deref() == Some("inferred") {
        key += &paint(DIM, " (inferred)");
    }
    grid(
        &[
            ">source",
            ">target",
            ">missing",
            ">extra",
            ">changed",
            ">tolerated",
            ">accepted",
            ">in flight",
            ">unsettled",
            "key",
        ],
        &[vec![
            plain("source_rows"),
            plain("target_rows"),
            flagged("missing", BAD),
            flagged("extra", GOOD),
            flagged("changed", WARNING),
            if_any("tolerated"),
            if_any("accepted"),
            if_any("in_flight"),
            if_any("unsettled"),
            key,
        ]],
    )
}

pub fn groups(comparison: &Comparison) -> String {
    if comparison.ungrouped().is_some() {
        return String::new();
    }
    let row = |CheckRow { record: group, .. }: &CheckRow| {
        let counts = ["source_rows", "target_rows", "missing", "extra", "changed"];
        let counts = counts.map(|column| group.count(column).map(grouped).unwrap_or_default());
        let name = group
            .text("group_key")
            .map_or("NULL".into(), |key| show_key(&comparison.evidence, &key));
        [name].into_iter().chain(counts).collect()
    };
    let failed = comparison.content.iter().filter(|group| group.status != Status::Pass);
    let rows: Vec<_> = failed.clone().take(MAX_GROUPS).map(row).collect();
    let text = grid(&["group", ">source", ">target", ">missing", ">extra", ">changed"], &rows);
    match failed.count() - rows.len() {
        0 => text,
        rest => format!("{text}  {}\n", paint(DIM, &format!("and {rest} more, in --format json"))),
    }
}

/// Each note of these rows once.
pub fn notes<'a>(records: impl Iterator<Item = &'a Record>, room: Option<usize>) -> String {
    let mut notes = Vec::new();
    for note in records.flat_map(Record::notes) {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes.iter().map(|note| wrap(&format!("  {} ", paint(DIM, "·")), &escape(note), room)).collect()
}

pub fn differences(evidence: &Evidence, room: usize) -> String {
    let differences = &evidence.differences;
    let widest = |cell: &dyn Fn(&Difference) -> String| {
        differences.iter().map(|difference| text::width(&cell(difference))).max().unwrap_or(0)
    };
    let key = |difference: &Difference| {
        cut(&show_key(evidence, difference.row_key.as_deref().unwrap_or_default()), room / 2)
    };
    let column = |difference: &Difference| {
        escape(&evidence.title_of(difference.column_name.as_deref().unwrap_or_default()))
    };
    let cause = |difference: &Difference| match difference.cause.as_deref() {
        None | Some("other") => String::new(),
        Some(cause) => paint(DIM, &cause.replace('_', " ")),
    };
    // The rest is the kind, the gaps between columns, and each value's quotes and ellipsis.
    let used = widest(&key) + widest(&column) + widest(&cause) + 23;
    let for_a_value = (room.saturating_sub(used) / 2).max(20);
    let row = |difference: &Difference| {
        let values = [difference.source_value.as_deref(), difference.target_value.as_deref()];
        let [source, target] = match difference.column_name {
            Some(_) => text::contrast(values, for_a_value),
            None => [String::new(), String::new()],
        };
        let kind = difference.kind.as_deref().unwrap_or_default();
        let kind = format!("{} {kind}", mark(kind));
        vec![kind, key(difference), column(difference), source, target, cause(difference)]
    };
    let rows: Vec<_> = differences.iter().map(row).collect();
    let grid = grid(&["", "key", "column", "source", "target", "cause"], &rows);
    let under_rows = differences.iter().map(|difference| other_values(evidence, difference, room));
    let under_lines = [String::new()].into_iter().chain(under_rows);
    grid.split_inclusive('\n')
        .zip(under_lines)
        .map(|(line, under)| format!("{line}{under}"))
        .collect()
}

/// The values of a missing or extra row that its key does not show, to go under it.
fn other_values(evidence: &Evidence, difference: &Difference, room: usize) -> String {
    let key = difference.row_key.as_deref().unwrap_or_default();
    let shown = cut(&show_key(evidence, key), room / 2) + " ";
    let key = members(evidence, key).unwrap_or_default();
    let values = difference.row_values.as_deref().and_then(|json| members(evidence, json));
    let mut values = values.unwrap_or_default();
    values.retain(|member| {
        !(key.contains(member) && shown.contains(&format!("{} ", escape(member))))
    });
    if values.is_empty() {
        return String::new();
    }
    let values: Vec<_> =
        values.iter().map(|member| escape(&cut(member, MAX_VALUE_WIDTH))).collect();
    wrap("    ", &paint(DIM, &cut(&values.join(" "), MAX_VALUE_LINES * room)), Some(room))
}

/// `{"id":7,"code":"a"}` as `id=7 code="a"`. Numbers keep every digit.
fn show_key(evidence: &Evidence, json: &str) -> String {
    escape(&members(evidence, json).map_or(json.into(), |members| members.join(" ")))
}

/// Each member of a JSON object as `name=value`, or as `(expression)=value` if it is mapped.
fn members(evidence: &Evidence, json: &str) -> Option<Vec<String>> {
    let members = serde_json::from_str::<HashMap<String, &RawValue>>(json).ok()?;
    // The values are slices of the text, so their addresses give the object's order.
    let mut members: Vec<_> = members.into_iter().collect();
    members.sort_by_key(|(_, value)| value.get().as_ptr());
    let show = |(name, value): (String, &RawValue)| match evidence.title_of(&name) {
        title if title == name => format!("{name}={value}"),
        title => format!("({title})={value}"),
    };
    Some(members.into_iter().map(show).collect())
}

fn drilldown_sql(comparison: &Comparison) -> String {
    let of_side = |side: &str| {
        let column = format!("{side}_drilldown_sql");
        let mut queries: Vec<_> = comparison.records().filter_map(|r| r.text(&column)).collect();
        queries.dedup();
        let queries =
            queries.iter().map(|sql| format!("  {};\n", escape_lines(sql.trim_end_matches(';'))));
        heading(&format!("Suspect rows in the {side}"), queries.collect())
    };
    of_side("source") + &of_side("target")
}

fn next(comparison: &Comparison, drilldown: bool) -> String {
    let mut advice = Vec::new();
    // Under `egress = 'hashes'` none is listed, however many are asked for.
    if comparison.evidence.more_differences && !comparison.evidence.differences.is_empty() {
        advice.push(("--show N", "lists more differences"));
    }
    let has_sql = |record: &Record| {
        record.text("source_drilldown_sql").or(record.text("target_drilldown_sql")).is_some()
    };
    if !drilldown && comparison.records().any(has_sql) {
        advice.push(("--drilldown", "prints SQL that finds the suspect rows in each database"));
    }
    let line = |(flag, effect)| format!("  {}  {effect}\n", paint(CODE, &format!("{flag:11}")));
    advice.into_iter().map(line).collect()
}
