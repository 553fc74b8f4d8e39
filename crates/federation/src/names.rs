//! How a name that a user wrote finds a table or a column.

use std::sync::LazyLock;

use concord_error::{Result, error};
use regex::Regex;

/// Whether a side of a check is a query, and not the name of a table or a file.
pub fn is_query(side: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let start = r#"(?is)^(\s|\(|--[^\n]*\n|/\*.*?\*/)*(select|with|values)[\s(*'"]"#;
        let clause = r"(?i)\bfrom\b|\)\s*$";
        [start, clause].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [start, clause] = &*PATTERNS;
    // A file may be called `with tax.csv`.
    start.is_match(side) && (clause.is_match(side) || !concord_files::is_path(side))
}

/// The candidate that matches exactly, else ignoring case, else also ignoring underscores (and the
/// spaces that stand for them in files). `what` is "table" or "column".
pub fn find<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str> + Clone,
    what: &str,
) -> Result<Option<usize>> {
    for fold in FOLDS {
        let wanted = fold(name);
        let matches = candidates.clone().into_iter().enumerate();
        match &matches.filter(|(_, other)| fold(other) == wanted).collect::<Vec<_>>()[..] {
            [] => {}
            [(index, _)] => return Ok(Some(*index)),
            several => return Err(ambiguous(name, several.iter().map(|(_, other)| *other), what)),
        }
    }
    Ok(None)
}

pub type Picker = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// A test for the names that a user's name or pattern picks out among all of `known`, in order to
/// check them or to leave them out. It goes no further than the closest match, and `_id` never
/// means `id`: loaders name their own columns and tables that way.
pub fn picker<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<Picker> {
    if name.contains('*') {
        let pattern = Pattern::new(name)?;
        return Ok(Box::new(move |other| pattern.fits(other)));
    }
    let bare = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(name);
    let by_fold = FOLDS.map(|fold| {
        let (wanted, is_marked) = (fold(bare), bare.starts_with('_'));
        move |other: &str| other.starts_with('_') == is_marked && fold(other) == wanted
    });
    let closest = by_fold.into_iter().find(|fits| known.clone().any(fits));
    Ok(Box::new(move |other| closest.as_ref().is_some_and(|fits| fits(other))))
}

const FOLDS: [fn(&str) -> String; 3] =
    [str::to_owned, str::to_lowercase, |name| name.to_lowercase().replace(['_', ' '], "")];

fn ambiguous<'a>(
    name: &str,
    matches: impl Iterator<Item = &'a str>,
    what: &str,
) -> concord_error::Error {
    let listed = matches.map(|other| format!("\"{other}\"")).collect::<Vec<_>>().join(" and ");
    error!(Ambiguous, "{what} name \"{name}\" is ambiguous: it matches {listed}")
}

/// For each name on the left, its partner on the right. Closer matches are made first, and no name
/// is taken twice.
pub fn pair_up(left: &[&str], right: &[&str], what: &str) -> Vec<Result<Option<usize>>> {
    let mut partners: Vec<Result<Option<usize>>> = vec![Ok(None); left.len()];
    let mut taken = vec![false; right.len()];
    for fold in FOLDS {
        let mut groups = std::collections::HashMap::<String, [Vec<usize>; 2]>::new();
        for (index, name) in left.iter().enumerate().filter(|(at, _)| partners[*at] == Ok(None)) {
            groups.entry(fold(name)).or_default()[0].push(index);
        }
        for (index, name) in right.iter().enumerate().filter(|(at, _)| !taken[*at]) {
            groups.entry(fold(name)).or_default()[1].push(index);
        }
        for [lefts, rights] in groups.into_values().filter(|[_, rights]| !rights.is_empty()) {
            for index in &lefts {
                partners[*index] = match (&lefts[..], &rights[..]) {
                    ([_], [only]) => Ok(Some(*only)),
                    (_, [only]) => {
                        Err(ambiguous(right[*only], lefts.iter().map(|at| left[*at]), what))
                    }
                    _ => Err(ambiguous(left[*index], rights.iter().map(|at| right[*at]), what)),
                };
                rights.iter().for_each(|at| taken[*at] = true);
            }
        }
    }
    partners
}

/// Splits `a."b.c".d` at its dots. A part in double quotes is taken as it stands.
pub fn split(name: &str) -> Vec<String> {
    let (mut parts, mut part, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => quoted = !quoted,
            '.' if !quoted => parts.push(std::mem::take(&mut part)),
            other => part.push(other),
        }
    }
    parts.push(part);
    parts
}

/// The inverse of [`split`].
pub fn join(parts: &[&str]) -> String {
    let quoted = |part: &&str| match part.contains(['.', '"', '*', '/']) {
        true => concord_dialects::quote_with('"', part),
        false => (*part).to_owned(),
    };
    parts.iter().map(quoted).collect::<Vec<_>>().join(".")
}

/// A name in which `*` stands for any text. It ignores case.
#[derive(Debug, Clone)]
pub struct Pattern(regex::Regex);

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let parts: Vec<_> = pattern.split('*').map(regex::escape).collect();
        let compiled = regex::Regex::new(&format!("(?is)^{}$", parts.join("(.*)")));
        compiled.map(Self).map_err(|_| error!(LimitExceeded, "a name pattern is too long"))
    }

    pub fn fits(&self, name: &str) -> bool {
        self.0.is_match(name)
    }

    /// What each `*` stands for in a name that fits.
    pub fn captures<'a>(&self, name: &'a str) -> Option<Vec<&'a str>> {
        Some(self.0.captures(name)?.iter().skip(1).flatten().map(|part| part.as_str()).collect())
    }
}
