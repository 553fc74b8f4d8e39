//! Opens two sides so that each settles what the other's text files leave open: where the header
//! is, and whether what lies beside the table may be passed over.

use std::collections::HashSet;

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_error::{Context, Error, ErrorKind, Result, error};
use concord_federation::files::{FileTable, Leftover, Partner, Quoting};
use concord_federation::names;

use super::{Part, Side};
use crate::note::Note;
use crate::options::{KEY, MAPPING, Options};

impl Side {
    /// Opens both sides. A side of text files is opened again, with the column names of a typed
    /// partner, unless it was plain where its header is.
    pub async fn open_both<Opening: Future<Output = Result<Self>>>(
        options: &Options,
        open: impl Fn(Role, Partner) -> Opening,
    ) -> Result<PerSide<Self>> {
        let (source, target) =
            futures::join!(open(SOURCE, Partner::Pending), open(TARGET, Partner::Pending));
        let mut sides = [source, target];
        for role in Role::BOTH {
            let Ok(partner) = &sides[role.other()] else { continue };
            if partner.text_files().next().is_some() {
                continue;
            }
            let names = names_to_expect(partner, role, options)?;
            let is_in_doubt = match &sides[role] {
                Ok(side) => side.may_have_another_header(&names),
                Err(error) => is_about_a_files_content(error),
            };
            if is_in_doubt {
                sides[role] = open(role, Partner::Named(names)).await;
            }
        }
        let [source, target] = sides;
        let mut sides = [source?, target?];
        refuse_unlike_leftovers(&sides)?;
        if !options.has(KEY) && !options.has(MAPPING) {
            compare_first_lines(&mut sides)?;
        }
        Ok(sides)
    }

    fn text_files(&self) -> impl Iterator<Item = &FileTable> {
        self.parts.iter().filter_map(Part::files).filter(|files| files.is_text())
    }

    /// Whether it is text files that have no header.
    pub fn is_headerless(&self) -> bool {
        self.parts.iter().all(|part| part.files().is_some_and(FileTable::is_headerless))
    }

    /// The options that would read its first line as data, if only its looks made that the header.
    pub fn options_for_no_header(&self) -> Option<&'static str> {
        let files = self.text_files().find(|files| files.has_guessed_header())?;
        Some(match files.other_quoting() {
            Some(Quoting::Copy) => "header_row => 0, and for the text of COPY quoting => 'copy'",
            _ => "header_row => 0",
        })
    }

    fn leftovers(&self) -> Vec<Leftover> {
        self.text_files().flat_map(FileTable::leftovers).collect()
    }

    fn may_have_another_header(&self, expected: &[String]) -> bool {
        let found: Vec<_> = self.columns().map(|column| column.name.as_str()).collect();
        let expected: Vec<_> = expected.iter().map(String::as_str).collect();
        let pairs = names::pair_up(&found, &expected, "column");
        let shared = pairs.iter().filter(|partner| matches!(partner, Ok(Some(_)))).count();
        let is_named = shared * 2 > found.len().min(expected.len());
        self.text_files().any(FileTable::has_guessed_header)
            && !(is_named && self.leftovers().is_empty())
    }
}

/// The names that the side in `role` would have if it had all its partner's columns.
fn names_to_expect(partner: &Side, role: Role, options: &Options) -> Result<Vec<String>> {
    let mut names: Vec<_> = partner.columns().map(|column| column.name.clone()).collect();
    for (source, target) in options.get(MAPPING)? {
        let written = [source, target];
        if let Ok(Some(column)) = partner.find_column(written[role.other()]) {
            names[column] = written[role].trim_matches('"').into();
        }
    }
    Ok(names)
}

fn is_about_a_files_content(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::InvalidData | ErrorKind::Ambiguous)
        && error.contexts.iter().any(|context| matches!(context, Context::File(_)))
}

/// What lies beside a file's table is passed over only if the other side has the very same.
fn refuse_unlike_leftovers(sides: &PerSide<Side>) -> Result<()> {
    let leftovers = sides.each_ref().map(Side::leftovers);
    for role in Role::BOTH {
        let digest_at = |at: usize| leftovers[role.other()].get(at).map(|other| other.digest);
        let mut numbered = leftovers[role].iter().enumerate();
        if let Some((_, unlike)) = numbered.find(|(at, one)| digest_at(*at) != Some(one.digest)) {
            let detail = format!("The {} does not have the same.", role.other());
            return Err(sides[role].in_error(unlike.refusal.clone().with_detail(detail)));
        }
    }
    Ok(())
}

/// Names match in any case and with any spaces, but values do not. So two first lines that could as
/// well be data must not differ in just that. Where they differ in more, a note says so.
fn compare_first_lines(sides: &mut PerSide<Side>) -> Result<()> {
    let [Some(source), Some(target)] = sides.each_ref().map(unproven_header) else { return Ok(()) };
    let fold = |cell: &&str| {
        cell.to_lowercase()
            .replace(|character: char| character == '_' || character.is_whitespace(), "")
    };
    let only_in_source: HashSet<_> = source.difference(&target).map(fold).collect();
    if target.difference(&source).all(|cell| !only_in_source.contains(&fold(cell))) {
        if !only_in_source.is_empty() {
            sides[SOURCE].notes.push(Note::FirstLinesDiffer);
        }
        return Ok(());
    }
    Err(error!(
        Ambiguous,
        "the first lines of the two files differ in letter case, spaces or underscores, and \
         nothing shows whether they are headers or data"
    )
    .with_hint(
        "Give header_row => 0 if they are data. If they are headers, give key or header_row.",
    ))
}

fn unproven_header(side: &Side) -> Option<HashSet<&str>> {
    let headers = side.parts.iter().map(|part| part.files()?.unproven_header());
    Some(headers.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}
