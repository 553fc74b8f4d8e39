//! The record of a run for an auditor: all that was compared, on what terms, and what was not. It is
//! plain HTML with nothing cut or paged, so that it prints in full and needs no script.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use concord_report::{Audit, CheckTerms, Status};
use serde_json::{Map, Value};

/// The counts of rows that a verdict may have.
const COUNTS: [(&str, &str); 9] = [
    ("source_rows", "in the source"),
    ("target_rows", "in the target"),
    ("missing", "missing"),
    ("extra", "extra"),
    ("changed", "changed"),
    ("tolerated", "tolerated"),
    ("accepted", "accepted"),
    ("in_flight", "in flight"),
    ("unsettled", "unsettled"),
];

/// What no check looks at.
const NEVER_COMPARED: &str =
    "Triggers, functions, grants, policies and the bounds of subpartitions.";

/// One run, or one script.
pub struct AuditRecord {
    pub status: Status,
    /// The sentence that sums it up.
    pub conclusion: String,
    pub started_at: DateTime<Utc>,
    pub ended_at: DateTime<Utc>,
    /// The rows of its verdicts, by column.
    pub verdicts: Vec<Map<String, Value>>,
    pub audit: Audit,
}

/// A verdict's row.
#[derive(Clone, Copy)]
struct Verdict<'a>(&'a Map<String, Value>);

impl AuditRecord {
    /// The record as a page of its own.
    pub fn to_page(&self) -> String {
        format!(
            include_str!("../../../../console/report/record.html"),
            status = self.status.name(),
            style = concat!(
                include_str!("../../../../console/ui/base.css"),
                include_str!("../../../../console/report/record.css")
            ),
            record = self.to_section(),
        )
    }

    /// The record as a part of a page.
    pub(super) fn to_section(&self) -> String {
        let time = |at: DateTime<Utc>| at.format("%F %T UTC").to_string();
        let run = vec![
            self.status.name().to_owned(),
            time(self.started_at),
            time(self.ended_at),
            env!("CARGO_PKG_VERSION").to_owned(),
        ];
        [
            "<section id=\"record\">\n<h2>Record</h2>\n".to_owned(),
            format!("<p>{}</p>\n", escape(&self.conclusion)),
            table("Run", &["Status", "Started", "Ended", "Concord"], vec![run]),
            table("Servers", &["Source", "Location", "Engine", "Version"], self.servers()),
            table(
                "Every check",
                &["Tables", "Check", "Status", "Rows", "Summary and notes"],
                self.checks(),
            ),
            table(
                "Snapshots and positions",
                &["Tables", "Read as of"],
                self.by_tables("snapshots"),
            ),
            table("Options", &["Tables", "Options"], self.by_tables("options")),
            table(
                "Accepted differences",
                &["Tables", "Kind", "Key", "Column", "Source", "Target", "Row"],
                self.accepted(),
            ),
            table("Not compared", &["Tables", "What"], self.not_compared()),
            "</section>".to_owned(),
        ]
        .concat()
    }

    fn verdicts(&self) -> impl Iterator<Item = Verdict<'_>> {
        self.verdicts.iter().map(Verdict)
    }

    /// A monitor's run has kept only where its servers are.
    fn servers(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        for server in &self.audit.servers {
            let version = server.version.as_deref().unwrap_or("not known");
            rows.push(
                [&server.name, &server.location, &server.engine, version].map(String::from).into(),
            );
        }
        if rows.is_empty() {
            let of_side = |side: &str| {
                let places =
                    self.verdicts().map(|verdict| verdict.text(&format!("{side}_location")));
                let places: BTreeSet<_> = places.filter(|place| !place.is_empty()).collect();
                let row = |place| vec![side.into(), place, String::new(), "not known".into()];
                places.into_iter().map(row).collect::<Vec<_>>()
            };
            rows = [of_side("source"), of_side("target")].concat();
        }
        rows
    }

    fn checks(&self) -> Vec<Vec<String>> {
        let row = |verdict: Verdict<'_>| {
            let counts = COUNTS.iter().filter_map(|(column, words)| {
                let count = verdict.0.get(*column)?.as_u64()?;
                (count > 0 || column.ends_with("_rows")).then(|| format!("{count} {words}"))
            });
            let parts = ["check_name", "column_name", "statistic", "rule", "group_key"];
            vec![
                verdict.tables(),
                lines(parts.map(|column| verdict.text(column))),
                verdict.text("status"),
                lines(counts),
                lines([verdict.text("summary"), verdict.text("notes")]),
            ]
        };
        let mut rows: Vec<_> = self.verdicts().map(row).collect();
        rows.sort_by(|a, b| a[0].cmp(&b[0]));
        rows
    }

    /// The `snapshots` or the `options` of each pair of tables that has any.
    fn by_tables(&self, column: &str) -> Vec<Vec<String>> {
        let of_terms = |terms: &CheckTerms| match column {
            "options" => option_lines(&serde_json::from_str(&terms.options).unwrap_or_default()),
            _ => terms.snapshots.clone(),
        };
        let of_verdict = |verdict: Verdict<'_>| match verdict.0.get(column) {
            Some(Value::String(text)) => text.lines().map(String::from).collect(),
            other => other.map(option_lines).unwrap_or_default(),
        };
        let found: Vec<_> = match self.audit.checks.is_empty() {
            true => {
                self.verdicts().map(|verdict| (verdict.tables(), of_verdict(verdict))).collect()
            }
            false => {
                self.audit.checks.iter().map(|terms| (tables(terms), of_terms(terms))).collect()
            }
        };
        grouped(
            found.into_iter().flat_map(|(tables, items)| {
                items.into_iter().map(move |item| (tables.clone(), item))
            }),
        )
    }

    fn accepted(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        for terms in &self.audit.checks {
            for each in &terms.accepted {
                let absent = if each.column_name.is_some() { "NULL" } else { "" };
                let text = |cell: &Option<String>| cell.clone().unwrap_or_default();
                let value = |cell: &Option<String>| {
                    cell.as_ref().map_or(absent.into(), |text| format!("'{text}'"))
                };
                rows.push(vec![
                    tables(terms),
                    text(&each.kind),
                    text(&each.row_key),
                    text(&each.column_name),
                    value(&each.source_value),
                    value(&each.target_value),
                    text(&each.row_values),
                ]);
            }
        }
        for verdict in self.verdicts() {
            let count = verdict.0.get("accepted").and_then(Value::as_u64).unwrap_or(0);
            if count > 0 && !rows.iter().any(|row| row[0] == verdict.tables()) {
                rows.push(vec![
                    verdict.tables(),
                    format!("{count} rows, which this run did not keep"),
                ]);
            }
        }
        rows
    }

    fn not_compared(&self) -> Vec<Vec<String>> {
        let mut found = Vec::new();
        for verdict in self.verdicts() {
            if ["skipped", "error"].contains(&verdict.text("status").as_str()) {
                let what = format!("{}: {}", verdict.text("check_name"), verdict.text("summary"));
                found.push((verdict.tables(), what));
            }
        }
        for view in &self.audit.views_left_out {
            found.push((view.clone(), "The rows of this view.".into()));
        }
        // A monitor's run does not keep their names.
        if self.audit.checks.is_empty() {
            found.push((String::new(), "The rows of any view that has no check above.".into()));
        }
        for terms in &self.audit.checks {
            for (side, columns) in ["source", "target"].iter().zip(&terms.columns_left_out) {
                if !columns.is_empty() {
                    let what = format!(
                        "{}: the {side}'s columns {}",
                        terms.check_name,
                        columns.join(", ")
                    );
                    found.push((tables(terms), what));
                }
            }
            let options: Map<_, _> = serde_json::from_str(&terms.options).unwrap_or_default();
            for name in
                options.keys().filter(|name| name.ends_with("filter") || *name == "window_column")
            {
                found.push((tables(terms), format!("The rows that {name} leaves out.")));
            }
            if options.contains_key("tables") {
                found.push((
                    String::new(),
                    "The tables that the option tables does not name.".into(),
                ));
            }
        }
        for (check, what) in [
            ("content", "The values of rows."),
            ("structure", "Structure: keys, indexes, constraints, defaults, sequences and views."),
        ] {
            let has_check = |tables: &String| {
                self.verdicts().any(|verdict| {
                    verdict.text("check_name") == check && verdict.tables() == *tables
                })
            };
            let all: BTreeSet<_> = self.audit.checks.iter().map(tables).collect();
            match self.verdicts().any(|verdict| verdict.text("check_name") == check) {
                true => found.extend(
                    all.into_iter()
                        .filter(|tables| !has_check(tables))
                        .map(|tables| (tables, what.into())),
                ),
                false => found.push((String::new(), what.into())),
            }
        }
        found.push((String::new(), NEVER_COMPARED.into()));
        grouped(found)
    }
}

impl Verdict<'_> {
    fn text(self, column: &str) -> String {
        match self.0.get(column) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }

    fn tables(self) -> String {
        let names = ["source_table", "target_table"].map(|column| self.text(column));
        names.into_iter().filter(|name| !name.is_empty()).collect::<Vec<_>>().join(" → ")
    }
}

fn tables(terms: &CheckTerms) -> String {
    format!("{} → {}", terms.source_table, terms.target_table)
}

fn option_lines(options: &Value) -> Vec<String> {
    let line = |(name, value): (&String, &Value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        format!("{name}: {}", items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "))
    };
    options.as_object().into_iter().flatten().map(line).collect()
}

/// A row for each pair of tables, with each of its items once. No name stands for all of them.
fn grouped(items: impl IntoIterator<Item = (String, String)>) -> Vec<Vec<String>> {
    let mut by_tables = BTreeMap::<String, Vec<String>>::new();
    for (tables, item) in items {
        let known = by_tables.entry(tables).or_default();
        if !known.contains(&item) {
            known.push(item);
        }
    }
    let row = |(tables, items): (String, Vec<String>)| {
        vec![if tables.is_empty() { "All".into() } else { tables }, lines(items)]
    };
    by_tables.into_iter().map(row).collect()
}

fn lines(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

fn table(title: &str, headings: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        return format!("<h3>{title}</h3>\n<p>None.</p>\n");
    }
    // On a narrow screen, the style sheet puts its heading beside each cell.
    let labels: String =
        headings.iter().zip(1..).map(|(heading, n)| format!("--label-{n}:'{heading}';")).collect();
    let headings: String = headings.iter().map(|heading| format!("<th>{heading}</th>")).collect();
    let mut html = format!(
        "<h3>{title}</h3>\n<table style=\"{labels}\">\n<thead><tr>{headings}</tr></thead>\n<tbody>\n"
    );
    for row in rows {
        let cells: String = row.iter().map(|cell| format!("<td>{}</td>", escape(cell))).collect();
        html += &format!("<tr>{cells}</tr>\n");
    }
    html + "</tbody>\n</table>\n"
}

/// Text as the content of an element.
pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\0', "\\0")
}
