//! The calls that the canary tests make: each function, in each setup, wherever its rows are hashed.

use concord_checks::{FUNCTIONS, OPTIONS};
use serde_json::{Map, Value};

use super::Guard;
use super::tables::{GUARDED_COLUMNS, KEYED, KEYLESS};
use crate::support::literal;

/// A part that a guarded column plays in a check.
pub struct Setup {
    pub name: &'static str,
    table: &'static str,
    /// A function is called only if it accepts the first. It gets those of the others that it accepts.
    options: &'static [(&'static str, &'static str)],
    /// The source fails on the first row that it reads, and quotes a canary.
    pub raises_an_error: bool,
}

const WINDOW: &[(&str, &str)] =
    &[("window_column", "salary"), ("window_lag", "0"), ("window_advance", "always")];

pub const SETUPS: &[Setup] = &[
    Setup::new("values", &[]),
    Setup::new("a number as key", &[("key", "salary")]),
    Setup::new("a text and a date as key", &[("key", "secret,born")]),
    Setup { table: KEYLESS, ..Setup::new("no key", &[]) },
    Setup { table: KEYLESS, ..Setup::new("an inferred key", &[("infer_key", "true")]) },
    Setup::new("a window", WINDOW),
    Setup { table: KEYLESS, ..Setup::new("a window and no key", WINDOW) },
    Setup::new("groups", &[("group_by", "secret")]),
    Setup::new("groups of two columns", &[("group_by", "salary,born")]),
    Setup::new("an audit", &[("audit_rows", "100"), ("key", "salary")]),
    Setup::new("min", &[("metric", "min"), ("column_name", "salary")]),
    Setup::new("max", &[("metric", "max"), ("column_name", "secret")]),
    Setup::new("sum", &[("metric", "sum"), ("column_name", "salary")]),
    Setup::new("avg", &[("metric", "avg"), ("column_name", "salary")]),
    Setup::new(
        "a custom metric",
        &[("metric", "custom"), ("source_sql", "max(salary)"), ("target_sql", "max(salary)")],
    ),
    Setup {
        raises_an_error: true,
        ..Setup::new("a source's error", &[("source_filter", "CAST(secret AS int) > 0")])
    },
];

impl Setup {
    const fn new(name: &'static str, options: &'static [(&'static str, &'static str)]) -> Self {
        Self { name, table: KEYED, options, raises_an_error: false }
    }

    /// Whether a monitor's second run starts at a watermark.
    pub fn has_window(&self) -> bool {
        self.options == WINDOW
    }
}

/// Where the rows are hashed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Placement {
    PushedDown,
    Streamed,
    /// One side is a CSV file.
    File,
}

pub const PLACEMENTS: [Placement; 3] =
    [Placement::PushedDown, Placement::Streamed, Placement::File];

/// One function with its arguments, which can be written as SQL, as flags or as a request.
pub struct Call {
    pub function: &'static str,
    /// Names the call in a test's report.
    pub origin: String,
    sides: Vec<String>,
    options: Vec<(&'static str, &'static str)>,
}

fn accepts(function: &str, option: &str) -> bool {
    let spec = OPTIONS.iter().find(|spec| spec.name == option);
    spec.unwrap_or_else(|| panic!("there is no option {option}")).accepted_by(function)
}

impl Call {
    /// A call of each function to which the setup applies.
    pub fn all(setup: &Setup, placement: Placement, guard: Guard) -> Vec<Self> {
        let applies =
            |name: &&str| setup.options.first().is_none_or(|(option, _)| accepts(name, option));
        let names = FUNCTIONS.iter().map(|function| function.name).filter(applies);
        names.map(|function| Self::new(function, setup, placement, guard)).collect()
    }

    fn new(function: &'static str, setup: &Setup, placement: Placement, guard: Guard) -> Self {
        let (sources, strategy) = match (placement, guard) {
            (Placement::PushedDown, _) => (["pg", "my"], "pushdown"),
            (Placement::Streamed, _) => (["pg", "my"], "stream"),
            // A file has no egress to limit, so it must hold no canary.
            (Placement::File, Guard::Egress) => (["pg", "plain_files"], "auto"),
            (Placement::File, _) => (["files", "my"], "auto"),
        };
        let sides = if accepts(function, "pair") {
            sources.map(|source| format!("{source}.{}", setup.table)).into()
        } else if accepts(function, "tables") {
            sources.map(String::from).into()
        } else {
            vec!["pg".into()]
        };
        let mut options = vec![
            ("strategy", strategy),
            ("tables", setup.table),
            ("rules", "salary > salary"),
            ("checks", "schema,row_count,content,columns,profile"),
        ];
        options.extend(setup.options);
        if guard == Guard::Mask {
            options.push(("mask_columns", GUARDED_COLUMNS));
        }
        options.retain(|(option, _)| accepts(function, option));
        if accepts(function, "pair") {
            // Its sides are tables already.
            options.retain(|(option, _)| *option != "tables");
        }
        Self { function, origin: format!("{function}, {placement:?}"), sides, options }
    }

    pub fn sql(&self) -> String {
        let sides = self.sides.iter().map(|side| literal(side));
        let options =
            self.options.iter().map(|(name, value)| format!("{name} => {}", literal(value)));
        let arguments: Vec<_> = sides.chain(options).collect();
        format!("SELECT * FROM {}({})", self.function, arguments.join(", "))
    }

    /// The arguments of `concord diff`.
    pub fn flags(&self) -> Vec<String> {
        let flags = self.options.iter().map(|(name, value)| format!("--{name}={value}"));
        self.sides.iter().cloned().chain(flags).collect()
    }

    /// The body of a request to the REST API.
    pub fn request(&self) -> Value {
        let sides = ["source_fqn", "target_fqn"].into_iter().zip(self.sides.iter().map(|s| &**s));
        let fields = sides.chain(self.options.iter().copied());
        Value::Object(Map::from_iter(fields.map(|(name, value)| (name.into(), value.into()))))
    }
}
