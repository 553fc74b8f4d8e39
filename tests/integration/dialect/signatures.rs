//! Lists what there is to test: each function that Concord registers and PostgreSQL also has, and
//! each of PostgreSQL's operators and casts, for the types in `tests/cases/sql/values.toml`.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::execution::SessionStateBuilder;
use serde::Deserialize;
use tokio_postgres::Client;

use super::ask;
use crate::support::repository_path;

const NUMBERS: [&str; 7] = ["int2", "int4", "int8", "numeric", "numeric(12,2)", "float4", "float8"];
const MOMENTS: [&str; 5] = ["date", "time", "timestamp", "timestamptz", "interval"];

/// The contents of `values.toml`.
#[derive(Deserialize)]
pub struct Values {
    /// The ordinary values of each type, and then its edge values.
    pub types: BTreeMap<String, Vec<String>>,
    /// The values for the arguments of a name such as `date_trunc(text, timestamp)`, where those of
    /// the type would only give errors. Each row lists the calls, and then the values.
    arguments: Vec<ArgumentValues>,
    /// Types with a modifier, which are only cast to.
    limited_types: Vec<String>,
}

#[derive(Deserialize)]
struct ArgumentValues {
    functions: Vec<String>,
    position: usize,
    /// The type of the first argument, if that matters.
    first_types: Option<Vec<String>>,
    values: Vec<String>,
}

/// What PostgreSQL makes of a name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Scalar,
    Aggregate,
    OrderedSet,
    Window,
}

/// An expression over arguments of given types. They stand in its template as `$1`, `$2` and so on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature {
    pub name: String,
    pub form: Form,
    pub template: String,
    pub types: Vec<String>,
}

impl Signature {
    pub fn call(&self, arguments: &[String]) -> String {
        let mut parts = self.template.split('$');
        let mut call = parts.next().unwrap().to_owned();
        for part in parts {
            call += &arguments[part[..1].parse::<usize>().unwrap() - 1];
            call += &part[1..];
        }
        call
    }
}

impl Values {
    pub fn load() -> Self {
        let text = std::fs::read_to_string(repository_path("tests/cases/sql/values.toml"));
        toml::from_str(&text.unwrap()).unwrap()
    }

    pub fn for_argument(&self, signature: &Signature, position: usize) -> &[String] {
        let special = self.arguments.iter().find(|special| {
            special.functions.contains(&signature.name)
                && special.position == position + 1
                && signature.types[position] == "text"
                && special
                    .first_types
                    .as_ref()
                    .is_none_or(|types| types.contains(&signature.types[0]))
        });
        special.map_or(&self.types[&signature.types[position]], |special| &special.values)
    }

    /// The lists of our types that a list of PostgreSQL's parameter types stands for.
    fn instances(&self, declared: &[&str]) -> Vec<Vec<String>> {
        let is_general = declared.iter().any(|name| name.starts_with("any"));
        let elements = self.types.keys().filter(|_| is_general).map(|name| (name.as_str(), "", ""));
        // Beside the declared types, those that are converted to them.
        let converted = [
            ("", "", ""),
            ("", "numeric", "numeric(12,2)"),
            ("", "float8", "int4"),
            ("", "timestamptz", "date"),
        ];
        let instance = |(element, from, to): (&str, &str, &str)| {
            let types = declared.iter().map(|name| match *name {
                "anyarray" | "anycompatiblearray" => format!("{element}[]"),
                "anyenum" => "enum".into(),
                general if general.starts_with("any") && !general.contains("range") => {
                    element.into()
                }
                exact if exact == from => to.into(),
                exact => {
                    exact.strip_prefix('_').map_or(exact.into(), |element| format!("{element}[]"))
                }
            });
            Some(types.collect::<Vec<String>>())
                .filter(|types| types.iter().all(|name| self.types.contains_key(name)))
        };
        elements.chain(converted).filter_map(instance).collect()
    }
}

/// The names of all the functions that a query can call.
fn registered_names() -> BTreeSet<String> {
    let state = concord_sql_compat::build_state(SessionStateBuilder::new());
    let names = state.scalar_functions().keys().chain(state.aggregate_functions().keys());
    names.chain(state.window_functions().keys()).cloned().collect()
}

pub async fn list(postgres: &Client, values: &Values) -> BTreeSet<Signature> {
    let mut signatures = BTreeSet::new();
    let mut add = |name: &str, form, template: String, types: Vec<String>| {
        signatures.insert(Signature { name: name.into(), form, template, types });
    };
    let registered = registered_names();
    let functions =
        "SELECT proname, coalesce(aggkind, prokind), provariadic <> 0, array_to_string(ARRAY(
          SELECT typname FROM unnest(proargtypes::oid[]) WITH ORDINALITY a(id, n)
          JOIN pg_type t ON t.oid = id ORDER BY n), ' ')
        FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid
        WHERE pronargs > 0 AND NOT proretset AND provolatile <> 'v' AND proname <> 'pg_typeof'";
    for row in ask(postgres, functions).await.unwrap() {
        let [name, kind, is_variadic, declared] =
            [0, 1, 2, 3].map(|at| row[at].as_deref().unwrap());
        let mut declared: Vec<_> = declared.split(' ').collect();
        if is_variadic == "t" {
            let repeated = declared.pop().unwrap().trim_start_matches('_');
            declared.extend([repeated, "text"]);
        }
        let marks = |count| (1..=count).map(|at| format!("${at}")).collect::<Vec<_>>().join(", ");
        let plain = format!("\"{name}\"({})", marks(declared.len()));
        let (form, template) = match kind {
            _ if !registered.contains(name) => continue,
            "f" => (Form::Scalar, plain),
            "n" => (Form::Aggregate, plain),
            "w" => (Form::Window, plain),
            "o" => {
                let count = declared.len();
                (
                    Form::OrderedSet,
                    format!("{name}({}) WITHIN GROUP (ORDER BY ${count})", marks(count - 1)),
                )
            }
            _ => continue,
        };
        for types in values.instances(&declared) {
            add(name, form, template.clone(), types);
        }
    }
    for name in ["row_number", "rank", "dense_rank", "percent_rank", "cume_dist"] {
        add(name, Form::Window, format!("{name}()"), Vec::new());
    }

    let operators = "SELECT oprname, concat_ws(' ', l.typname, r.typname) FROM pg_operator
        LEFT JOIN pg_type l ON l.oid = oprleft JOIN pg_type r ON r.oid = oprright
        WHERE oprname NOT IN ('<=', '>', '<>')";
    for row in ask(postgres, operators).await.unwrap() {
        let [name, declared] = [0, 1].map(|at| row[at].as_deref().unwrap());
        let declared: Vec<_> = declared.split(' ').collect();
        let template =
            if declared.len() == 1 { format!("{name} $1") } else { format!("$1 {name} $2") };
        for types in values.instances(&declared) {
            add(name, Form::Scalar, template.clone(), types);
        }
    }
    let unlike = [&NUMBERS[..], &MOMENTS].into_iter().flat_map(|family| {
        family.iter().flat_map(move |left| {
            family.iter().map(move |right| vec![left.to_string(), right.to_string()])
        })
    });
    let alike = values.types.keys().map(|name| vec![name.clone(); 2]);
    for types in unlike.chain(alike) {
        for name in ["+", "-", "*", "/", "%", "=", "<"] {
            add(name, Form::Scalar, format!("$1 {name} $2"), types.clone());
        }
        for name in ["coalesce", "nullif", "greatest"] {
            add(name, Form::Scalar, format!("{name}($1, $2)"), types.clone());
        }
    }
    for from in values.types.keys() {
        for to in values.types.keys().chain(&values.limited_types) {
            add("cast", Form::Scalar, format!("CAST($1 AS {to})"), vec![from.clone()]);
        }
    }
    signatures
}
