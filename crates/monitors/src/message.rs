//! What an alert says, as JSON, plain text and HTML.
//!
//! Invariant: names and values stay text. None can add a line to the plain form, a header to a
//! mail, or markup to HTML.

use concord_report::{Difference, Status};
use concord_store::history::{CheckResult, Notification, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::selection::{self, Setting};

/// How many results a message shows, and how many differences of each.
pub const MAX_RESULTS: usize = 20;
pub const MAX_DIFFERENCES: u32 = 3;
const MAX_NOTES: usize = 10;
const MAX_TEXT_CHARS: usize = 500;
const MAX_SUBJECT_CHARS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Alert,
    Recovery,
    Test,
}

/// The body of a webhook, and the source of the other forms.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    /// The same in every attempt, so that a receiver can tell a repeat.
    pub id: String,
    pub kind: Event,
    pub created_at: Time,
    pub alert: Option<String>,
    pub monitor: Option<String>,
    pub description: Option<String>,
    pub condition: Option<String>,
    pub condition_error: Option<String>,
    pub run_id: Option<i64>,
    /// The run's page in the console, if a server ran it.
    pub url: Option<String>,
    pub status: Status,
    pub summary: String,
    pub started_at: Time,
    pub duration_ms: Option<i64>,
    pub held_back: u64,
    pub results: Vec<Reported>,
    pub more_results: usize,
}

/// A result in a message.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reported {
    monitor_check: String,
    check_name: String,
    source_table: Option<String>,
    target_table: Option<String>,
    column_name: Option<String>,
    group_key: Option<String>,
    status: Status,
    differences: Option<i64>,
    summary: Option<String>,
    first_differences: Vec<Difference>,
    // A message that an earlier version left undelivered lacks these.
    #[serde(default)]
    pair: Option<String>,
    #[serde(default)]
    filters: Vec<Setting>,
    #[serde(default)]
    rules: Vec<Setting>,
    source_location: Option<String>,
    target_location: Option<String>,
    #[serde(default)]
    notes: Vec<String>,
}

/// A heading and the lines under it.
type Section = (String, Vec<String>);

impl Message {
    pub fn new(kind: Event, now: Time) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            kind,
            created_at: now,
            alert: None,
            monitor: None,
            description: None,
            condition: None,
            condition_error: None,
            run_id: None,
            url: None,
            status: Status::Pass,
            summary: String::new(),
            started_at: now,
            duration_ms: None,
            held_back: 0,
            results: Vec::new(),
            more_results: 0,
        }
    }

    /// What `TEST CHANNEL` sends: the shape of an alert, with made-up tables.
    pub fn sample(now: Time) -> Self {
        let result = CheckResult {
            source_table: Some("example.orders".into()),
            target_table: Some("example_copy.orders".into()),
            differences: Some(0),
            ..CheckResult::new("sample", Status::Pass, "Nothing was checked.")
        };
        Self {
            summary: "this channel works".into(),
            results: vec![Reported::new(&result, Vec::new())],
            ..Self::new(Event::Test, now)
        }
    }

    pub fn notification(&self, channel: &str) -> Notification {
        Notification {
            channel: channel.into(),
            kind: match self.kind {
                Event::Alert => "alert",
                Event::Recovery => "recovery",
                Event::Test => "test",
            },
            alert: self.alert.clone(),
            monitor: self.monitor.clone(),
            run_id: self.run_id,
            subject: self.subject(),
            message: json!(self).to_string(),
            created_at: self.created_at,
        }
    }

    pub fn subject(&self) -> String {
        let label = match self.kind {
            Event::Alert => self.status.name().to_uppercase(),
            Event::Recovery => "RECOVERED".into(),
            Event::Test => "TEST".into(),
        };
        let monitor = self.monitor.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        let tables = self.results.first().and_then(Reported::tables).filter(|tables| {
            let is_same = |result: &Reported| result.tables().as_ref() == Some(tables);
            self.kind == Event::Alert && self.more_results == 0 && self.results.iter().all(is_same)
        });
        let tables = tables.map(|tables| format!(" ({tables})")).unwrap_or_default();
        line(&format!("[Concord] {label}{monitor}{tables}: {}", self.summary), MAX_SUBJECT_CHARS)
    }

    pub fn text(&self) -> String {
        let section = |(heading, lines): Section| {
            lines.iter().fold(heading, |text, line| format!("{text}\n    {line}"))
        };
        self.sections().into_iter().map(section).collect::<Vec<_>>().join("\n\n") + "\n"
    }

    pub fn html(&self) -> String {
        let html_line = |line: &String| match escape(line) {
            text if self.url.as_ref() == Some(line) => {
                format!("<br><a href=\"{}\">{text}</a>", text.replace('"', "&quot;"))
            }
            text => format!("<br>{text}"),
        };
        let section = |(heading, lines): Section| {
            let lines: String = lines.iter().map(html_line).collect();
            format!("<p><b>{}</b>{lines}</p>\n", escape(&heading))
        };
        let body: String = self.sections().into_iter().map(section).collect();
        format!(
            "<!DOCTYPE html>\n<html><body style=\"font-family: sans-serif\">\n{body}</body></html>\n"
        )
    }

    fn sections(&self) -> Vec<Section> {
        let mut sections = vec![(self.subject(), self.facts())];
        sections.extend(self.results.iter().map(Reported::section));
        if self.more_results > 0 {
            sections.push((format!("And {} more results.", self.more_results), Vec::new()));
        }
        if let Some(run_id) = self.run_id {
            let has_differences = self.results.iter().any(|r| !r.first_differences.is_empty());
            let tables = ["results"].into_iter().chain(has_differences.then_some("differences"));
            let query = |table| format!("SELECT * FROM concord.{table} WHERE run_id = {run_id};");
            sections.push(("Where to look".into(), tables.map(query).collect()));
        }
        let tame = |text: &String| line(text, 3 * MAX_TEXT_CHARS);
        sections
            .iter()
            .map(|(head, lines)| (tame(head), lines.iter().map(tame).collect()))
            .collect()
    }

    fn facts(&self) -> Vec<String> {
        let mut facts = Vec::from_iter(self.description.clone());
        if let Some(run_id) = self.run_id {
            let started = self.started_at.format("%Y-%m-%d %H:%M:%S UTC");
            let took = self.duration_ms.map(|ms| format!(" and took {:.1} s", ms as f64 / 1000.0));
            facts.push(format!("Run {run_id} started at {started}{}.", took.unwrap_or_default()));
        }
        facts.extend(self.url.clone());
        if let (Some(alert), Some(condition)) = (&self.alert, &self.condition) {
            facts.push(match (&self.condition_error, self.kind) {
                (Some(error), _) => format!("Alert {alert} could not be evaluated: {error}"),
                (None, Event::Recovery) => format!("Alert {alert} no longer holds: {condition}"),
                (None, _) => format!("Alert {alert} holds: {condition}"),
            });
        }
        if self.held_back > 0 {
            facts.push(format!("Alerts held back since the last message: {}.", self.held_back));
        }
        facts
    }
}

impl Reported {
    pub fn new(result: &CheckResult, mut first_differences: Vec<Difference>) -> Self {
        let short = |text: &Option<String>| text.as_deref().map(|text| cut(text, MAX_TEXT_CHARS));
        for each in &mut first_differences {
            // Values go to a channel only if the monitor's query asks for them.
            if !result.lists_query_rows {
                each.source_value = None;
                each.target_value = None;
                each.hint = None;
            }
            each.row_values = None;
            for text in [&mut each.row_key, &mut each.source_value, &mut each.target_value] {
                *text = short(text);
            }
        }
        let shorten =
            |setting: Setting| Setting { value: cut(&setting.value, MAX_TEXT_CHARS), ..setting };
        let all_notes = result.notes.as_deref().unwrap_or_default().lines();
        let mut notes: Vec<_> = all_notes.map(|note| cut(note, MAX_TEXT_CHARS)).collect();
        if notes.len() > MAX_NOTES {
            let left_out = notes.split_off(MAX_NOTES - 1).len();
            notes.push(format!("{left_out} more notes are in concord.results"));
        }
        Self {
            monitor_check: result.monitor_check.clone(),
            check_name: result.check_name.clone(),
            source_table: result.source_table.clone(),
            target_table: result.target_table.clone(),
            column_name: result.column_name.clone(),
            group_key: short(&result.group_key),
            status: result.status,
            differences: result.differences,
            summary: short(&result.summary.clone().or(result.details.clone())),
            first_differences,
            pair: selection::pair(result),
            filters: selection::filters(result).into_iter().map(shorten).collect(),
            rules: selection::rules(result).into_iter().map(shorten).collect(),
            source_location: short(&result.source_location),
            target_location: short(&result.target_location),
            notes,
        }
    }

    fn tables(&self) -> Option<String> {
        let names: Vec<_> = self.source_table.iter().chain(&self.target_table).cloned().collect();
        (!names.is_empty()).then(|| names.join(" → "))
    }

    fn section(&self) -> Section {
        let mut words = vec![self.monitor_check.clone(), self.check_name.clone()];
        words.dedup();
        words.extend(
            [self.tables(), self.column_name.clone(), self.group_key.clone()].into_iter().flatten(),
        );
        let heading = format!("{} {}", self.status.name().to_uppercase(), words.join(", "));
        let count = self.differences.map(|count| format!("Differences: {count}."));
        let mut lines = Vec::from_iter(self.summary.clone().or(count));
        lines.extend(self.first_differences.iter().map(sentence));
        lines.extend(self.source_location.iter().map(|place| format!("source: {place}")));
        lines.extend(self.target_location.iter().map(|place| format!("target: {place}")));
        lines.extend(self.pair.iter().map(|name| format!("pair: {name}")));
        let settings = self.filters.iter().chain(&self.rules);
        lines.extend(settings.map(|Setting { option, value }| format!("{option}: {value}")));
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        (heading, lines)
    }
}

/// Such as `changed {"id":7} amount: 10.00 → 10.50 (other)`.
fn sentence(difference: &Difference) -> String {
    let Difference { kind, row_key, column_name, source_value, target_value, cause, .. } =
        difference;
    let words: Vec<_> = [kind, row_key, column_name].into_iter().flatten().cloned().collect();
    let mut text = words.join(" ");
    if source_value.is_some() || target_value.is_some() {
        let [source, target] = [source_value, target_value].map(|v| v.as_deref().unwrap_or("NULL"));
        text += &format!(": {source} → {target}");
    }
    text + &cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
}

fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// Text on one line, with what would break it or turn it round as spaces.
fn line(text: &str, limit: usize) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    cut(text, limit).replace(is_unsafe, " ")
}

/// For the text of an HTML element, and for Slack, which knows these three entities alone.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
