//! The options of the checks as flags, made from the list that declares them.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches};
use concord_checks::{ON_FAIL, OPTIONS, OptionKind, OptionSpec};
use concord_error::{Result, error};
use concord_report::Hint;

use super::sides::is_side;
use crate::literal;
use crate::output::text::shell_word;

/// The options that were given, each with its values.
#[derive(Clone)]
pub struct CheckOptions(Vec<(&'static OptionSpec, Vec<String>)>);

impl CheckOptions {
    /// The query that calls `function` with those of the options that it takes.
    pub fn call(&self, function: &str, sides: &[String]) -> String {
        // The schemas are only reported on.
        let is_left_out = |spec: &OptionSpec| {
            function == "reconcile_schema" && spec.name == ON_FAIL.name.as_str()
        };
        let options =
            self.0.iter().filter(|(spec, _)| spec.accepted_by(function) && !is_left_out(spec));
        let options = options.map(|(spec, values)| {
            let value = match (spec.kind, values.as_slice()) {
                // The check splits one string at its commas, and knows which are inside quotes.
                (OptionKind::Names | OptionKind::FlagOrNames, _) => literal(&values.join(",")),
                (_, [value]) => literal(value),
                _ => format!(
                    "[{}]",
                    values.iter().map(|v| literal(v)).collect::<Vec<_>>().join(", ")
                ),
            };
            format!("{} => {value}", spec.name)
        });
        let arguments: Vec<_> = sides.iter().cloned().chain(options).collect();
        format!("SELECT * FROM {function}({})", arguments.join(", "))
    }

    /// The same with more values for one option.
    pub fn adding(mut self, name: &str, values: &[&str]) -> Self {
        let values = values.iter().map(|value| (*value).to_owned());
        match self.0.iter_mut().find(|(spec, _)| spec.name == name) {
            Some((_, given)) => given.extend(values),
            None => self.0.extend(
                specs().find(|spec| spec.name == name).map(|spec| (spec, values.collect())),
            ),
        }
        self
    }

    /// The same with a value for one option, unless it has one.
    pub fn with_default(self, name: &str, value: &str) -> Self {
        if self.has(name) { self } else { self.adding(name, &[value]) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(spec, _)| spec.name == name)
    }

    /// Takes an option out, and gives its values.
    pub fn remove(&mut self, name: &str) -> Vec<String> {
        self.0
            .extract_if(.., |(spec, _)| spec.name == name)
            .flat_map(|(_, values)| values)
            .collect()
    }

    /// Whether one was given that only a comparison of many tables has.
    pub fn need_many_tables(&self) -> bool {
        self.0.iter().any(|(spec, _)| !is_for_one_pair(spec))
    }

    /// The name of the first flag that `function` does not take.
    pub fn first_not_of(&self, function: &str) -> Option<String> {
        let (spec, _) = self.0.iter().find(|(spec, _)| !spec.accepted_by(function))?;
        Some(flag_name(spec.name))
    }

    /// Keeps an option from being ignored.
    pub fn refuse_all_but_those_of(&self, function: &str) -> Result<()> {
        match self.first_not_of(function) {
            Some(flag) => Err(error!(InvalidArgument, "--{flag} is for one pair of tables")
                .with_hint("Name a table after each URL.")),
            None => Ok(()),
        }
    }
}

impl clap::Args for CheckOptions {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(specs().map(flag))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for CheckOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |spec: &'static OptionSpec| {
            Some((spec, matches.get_many::<String>(spec.name)?.cloned().collect()))
        };
        Ok(Self(specs().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|options| *self = options)
    }
}

fn specs() -> impl Iterator<Item = &'static OptionSpec> {
    OPTIONS.iter().filter(|spec| is_for_one_pair(spec) || spec.accepted_by("reconcile_all"))
}

fn is_for_one_pair(spec: &OptionSpec) -> bool {
    spec.accepted_by("reconcile_content") || spec.accepted_by("reconcile_schema")
}

fn flag_name(option: &str) -> String {
    option.replace('_', "-")
}

fn flag(spec: &'static OptionSpec) -> Arg {
    let heading = if is_for_one_pair(spec) { "Comparison" } else { "Whole databases" };
    let mut flag =
        Arg::new(spec.name).long(flag_name(spec.name)).help(spec.help).help_heading(heading);
    if spec.name.contains('_') {
        flag = flag.alias(spec.name);
    }
    match spec.kind {
        OptionKind::Names => flag.value_name("A,B").action(ArgAction::Append),
        OptionKind::FlagOrNames => {
            let flag = flag.value_name("A,B").action(ArgAction::Append);
            flag.num_args(0..=1).default_missing_value("true")
        }
        OptionKind::Flag => flag.value_name("BOOL").num_args(0..=1).default_missing_value("true"),
        OptionKind::List => flag.value_name("ITEM").action(ArgAction::Append),
        OptionKind::Condition => flag.value_name("SQL").action(ArgAction::Append),
        OptionKind::Count(..) | OptionKind::Number => {
            flag.value_name("N").allow_negative_numbers(true)
        }
        OptionKind::Duration => flag.value_name("DURATION"),
        OptionKind::Text | OptionKind::Choice(_) => {
            flag.value_name("VALUE").allow_negative_numbers(true)
        }
    }
}

/// Keeps a flag that needs no value, such as `--trim`, from taking the side after it for one.
pub fn settle_bare_flags(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_bare = |word: &str| {
        let named = |spec: &OptionSpec| flag_name(word) == format!("--{}", flag_name(spec.name));
        let is_flag = |kind| matches!(kind, OptionKind::Flag | OptionKind::FlagOrNames);
        specs().any(|spec| is_flag(spec.kind) && named(spec))
    };
    for index in 1..words.len() {
        let (word, next) = (words[index - 1].to_str(), words[index].to_str());
        if word.is_some_and(is_bare) && next.is_some_and(is_side) {
            words[index - 1].push("=true");
        }
    }
    words
}

/// A hint as it is typed here: `trim => ['a']` is `--trim a`.
pub fn as_flags(hint: &Hint) -> String {
    let flag = |(option, value): &(&str, String)| {
        let gap = if value.starts_with('-') { '=' } else { ' ' };
        format!("--{}{gap}{}", flag_name(option), shell_word(value))
    };
    hint.options().iter().map(flag).collect::<Vec<_>>().join(" ")
}
