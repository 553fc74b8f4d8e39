//! The options of a call. Code reads one by its constant, as in `options.get(MIN_ROWS)`, and gets
//! a value of its own type.

mod kinds;
mod pair;
mod table;

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use concord_canon::number;
use concord_dialects::quote_with;
use concord_error::{Result, error};

pub use self::kinds::*;
pub use self::pair::Pair;
pub use self::table::*;

/// An option whose values are of kind `K`.
pub struct Opt<K> {
    pub name: OptionName,
    kind: PhantomData<K>,
}

/// The name of an option that exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OptionName(&'static str);

/// An option as the parser, the command line and the manual see it.
#[derive(Debug)]
pub struct OptionSpec {
    pub name: &'static str,
    pub kind: OptionKind,
    scope: Scope,
    pub help: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OptionKind {
    Text,
    /// SQL. Several are joined with `AND`.
    Condition,
    /// Names of columns or tables. One string may hold several, with commas between.
    Names,
    /// `true` or `false`.
    Flag,
    /// `true`, `false`, or names.
    FlagOrNames,
    /// Items such as `left = right`.
    List,
    /// A whole number within these bounds.
    Count(u64, u64),
    Number,
    Duration,
    Choice(&'static [&'static str]),
}

/// The functions that take an option.
#[derive(Debug, Clone, Copy)]
enum Scope {
    /// Every function that has two sides.
    Sides,
    /// Those that take one pair of tables.
    OnePair,
    Only(&'static [FunctionName]),
}

impl<K> Opt<K> {
    /// Whether a function takes it.
    pub fn is_for(&self, function: FunctionName) -> bool {
        OptionSpec::find(self.name.0, Some(function)).is_ok()
    }
}

impl OptionName {
    pub fn as_str(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for OptionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl OptionSpec {
    /// `function` is a full name, such as `reconcile_content`.
    pub fn accepted_by(&self, function: &str) -> bool {
        FunctionName::named(function).is_some_and(|function| self.is_for(function))
    }

    fn is_for(&self, function: FunctionName) -> bool {
        use FunctionName::{All, Pairs, Selftest};
        match self.scope {
            Scope::Sides => function != Selftest,
            Scope::OnePair => ![Selftest, All, Pairs].contains(&function),
            Scope::Only(functions) => functions.contains(&function),
        }
    }

    /// The option of that name for a function, or with `None` for a saved pair.
    pub(crate) fn find(name: &str, function: Option<FunctionName>) -> Result<&'static Self> {
        let is_accepted = |spec: &&Self| match function {
            Some(function) => spec.is_for(function),
            None => spec.name != PAIR.name.0,
        };
        let known = || OPTIONS.iter().filter(is_accepted);
        known().find(|spec| spec.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let owner = function.map_or("a pair", FunctionName::word);
            error!(InvalidArgument, "{owner} has no option \"{name}\"")
                .suggesting(name, known().map(|spec| spec.name))
        })
    }

    /// The values in the form that [`Kind::read`] relies on.
    fn check(&self, values: Vec<String>) -> Result<Vec<String>> {
        use OptionKind::{Choice, Condition, Count, FlagOrNames, List, Names, Number, Text};
        let wrong = |wanted: &str| {
            error!(InvalidArgument, "{} must be {wanted}, not \"{}\"", self.name, values.join(", "))
        };
        let checked = match (self.kind, &values[..]) {
            // With none, a check would pass on its keys alone.
            (Names, names)
                if self.name == COLUMNS.name.0 && split_names(&names.concat()).is_empty() =>
            {
                return Err(wrong("at least one column"));
            }
            (Names | FlagOrNames, [names]) => return Ok(split_names(names)),
            (Names | FlagOrNames | List | Condition, _) => return Ok(values),
            (Text, [text]) => text.clone(),
            (Count(least, most), [text]) => {
                let text = match text.trim_end_matches('s') {
                    _ if self.name != TIME_PRECISION.name.0 => text,
                    "second" => "0",
                    "millisecond" => "3",
                    "microsecond" => "6",
                    _ => text,
                };
                let count = text.trim().parse().ok().filter(|count| (least..=most).contains(count));
                let upper = if most == u64::MAX { "up".into() } else { format!("to {most}") };
                count
                    .ok_or_else(|| wrong(&format!("a whole number from {least} {upper}")))?
                    .to_string()
            }
            (OptionKind::Flag, [text]) => {
                let flag = text.trim().to_lowercase().parse::<bool>();
                flag.map_err(|_| wrong("true or false"))?.to_string()
            }
            (Number, [text]) => {
                let number = number::parse(text.trim()).filter(|n| number::to_big(n).is_some());
                number
                    .filter(|n| !n.starts_with('-'))
                    .ok_or_else(|| wrong("a number from 0 up"))?
                    .into()
            }
            (OptionKind::Duration, [text]) => {
                duration(text).ok_or_else(|| wrong("a duration such as '30 seconds'"))?;
                text.clone()
            }
            (Choice(choices), [text]) if choices.contains(&text.to_lowercase().as_str()) => {
                text.to_lowercase()
            }
            (Choice(choices), _) => return Err(wrong(&format!("one of {}", choices.join(", ")))),
            _ => return Err(wrong("one value")),
        };
        Ok(vec![checked])
    }
}

/// A name with a comma in it goes in double quotes.
fn split_names(text: &str) -> Vec<String> {
    let mut quoted = false;
    let names = text.split(|character| {
        quoted ^= character == '"';
        character == ',' && !quoted
    });
    names.map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()
}

/// Up to a century, so that adding it to a time cannot overflow.
pub fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text.trim()).ok().filter(|length| length.as_secs() < 3_200_000_000)
}

/// The options of one call, each checked against its [`OptionSpec`].
#[derive(Debug, Clone, Default)]
pub struct Options(BTreeMap<&'static str, Vec<String>>);

impl Options {
    /// Adds an option as a user wrote it. Without a function, it is a saved pair's.
    pub fn set(
        &mut self,
        name: &str,
        values: Vec<String>,
        function: Option<FunctionName>,
    ) -> Result<()> {
        let spec = OptionSpec::find(name, function)?;
        match self.0.insert(spec.name, spec.check(values)?) {
            Some(_) => Err(error!(InvalidArgument, "option \"{name}\" is given twice")),
            None => Ok(()),
        }
    }

    pub fn get<K: Kind>(&self, option: Opt<K>) -> K::Value<'_> {
        K::read(option.name.0, self.written(option.name))
    }

    pub fn has<K>(&self, option: Opt<K>) -> bool {
        self.is_given(option.name)
    }

    pub fn is_given(&self, name: OptionName) -> bool {
        self.0.contains_key(name.0)
    }

    /// Whether either side has a filter.
    pub fn has_filter(&self) -> bool {
        [FILTER, SOURCE_FILTER, TARGET_FILTER].iter().any(|filter| self.is_given(filter.name))
    }

    /// An option's values as text, whatever its kind.
    pub fn written(&self, name: OptionName) -> &[String] {
        self.0.get(name.0).map_or(&[], Vec::as_slice)
    }

    /// These options with `others` over them. Filters, and columns to ignore or to mask, add up.
    pub fn overlaid(&self, others: &Self) -> Self {
        let adding_up = [
            FILTER.name,
            SOURCE_FILTER.name,
            TARGET_FILTER.name,
            IGNORE_COLUMNS.name,
            MASK_COLUMNS.name,
        ];
        let mut merged = self.clone();
        for (name, values) in &others.0 {
            let merged_values = merged.0.entry(name).or_default();
            if !adding_up.contains(&OptionName(name)) {
                merged_values.clear();
            }
            merged_values.extend(values.iter().cloned());
        }
        for (name, rival) in [(KEY.name, KEY_INDEX.name), (KEY_INDEX.name, KEY.name)] {
            if others.is_given(name) && !others.is_given(rival) {
                merged.0.remove(rival.0);
            }
        }
        merged
    }

    /// Drops what a function does not take, as a saved pair may hold.
    pub fn for_function(mut self, function: FunctionName) -> Self {
        self.0.retain(|name, _| OptionSpec::find(name, Some(function)).is_ok());
        self
    }

    /// These options, less the named ones.
    pub fn without(&self, names: &[OptionName]) -> Self {
        let mut rest = self.clone();
        rest.0.retain(|name, _| !names.contains(&OptionName(name)));
        rest
    }

    /// The options as a call would give them.
    pub fn to_sql(&self) -> String {
        let option = |(name, values): (&&str, &Vec<String>)| {
            let values: Vec<_> = values.iter().map(|value| quote_with('\'', value)).collect();
            match &values[..] {
                [only] => format!("{name} => {only}"),
                _ => format!("{name} => [{}]", values.join(", ")),
            }
        };
        self.0.iter().map(option).collect::<Vec<_>>().join(", ")
    }

    pub fn to_json(&self) -> String {
        let value = |values: &Vec<String>| match &values[..] {
            [only] => serde_json::json!(only),
            _ => serde_json::json!(values),
        };
        let members = self.0.iter().map(|(name, values)| ((*name).to_owned(), value(values)));
        serde_json::Value::Object(members.collect()).to_string()
    }
}
