//! What a check must know of how a table's text files were read, to settle it with the other side.

use super::{FileTable, Part};
use crate::text::{Grammar, HeaderOrigin, Leftover, Quoting, TextFile};

impl FileTable {
    fn text_files(&self) -> impl Iterator<Item = &TextFile> + Clone {
        self.files.parts.iter().filter_map(Part::text).filter(|file| !file.names.is_empty())
    }

    /// Whether its files are text or workbooks, and so declare no types.
    pub fn is_text(&self) -> bool {
        self.text_files().next().is_some()
    }

    /// Whether all its files are JSON, which tells a string from any other value.
    pub fn is_json(&self) -> bool {
        let is_json = |file: &TextFile| matches!(file.grammar(), Some(Grammar::Json(_)));
        self.is_text() && self.text_files().all(is_json)
    }

    /// Whether a column of JSON files has a string that looks like another value, such as `"5"`.
    pub fn has_lookalikes(&self, column: usize) -> bool {
        self.files.survey.totals[column].lookalikes > 0
    }

    /// Whether such a column has a number, a boolean or a document.
    pub fn has_more_than_strings(&self, column: usize) -> bool {
        let total = &self.files.survey.totals[column];
        total.cells > total.strings
    }

    /// What its files hold besides the table.
    pub fn leftovers(&self) -> Vec<Leftover> {
        let mut all = Vec::new();
        for part in &self.files.parts {
            for Leftover { digest, refusal } in part.text().into_iter().flat_map(|f| &f.leftovers) {
                let refusal = part.member.object.add_context(refusal.clone());
                all.push(Leftover { digest: *digest, refusal });
            }
        }
        all
    }

    /// Whether the header of any of its files was found by its looks alone.
    pub fn has_guessed_header(&self) -> bool {
        self.text_files().any(|file| file.header == HeaderOrigin::Guessed)
    }

    /// Whether its files have no header, so that its columns have only their positions.
    pub fn is_headerless(&self) -> bool {
        self.is_text() && self.text_files().all(|file| file.header == HeaderOrigin::Absent)
    }

    /// The cells of the headers as they are written, if all of those could as well be data.
    pub fn unproven_header(&self) -> Option<Vec<&str>> {
        let headers = self.text_files().map(|file| file.unproven_header.as_ref());
        let cells = headers.collect::<Option<Vec<_>>>()?.into_iter().flatten();
        self.is_text().then(|| cells.map(String::as_str).collect())
    }

    /// Whether the option `quoting` bears on it.
    pub fn has_quoting(&self) -> bool {
        self.text_files().any(|file| file.has_quoting)
    }

    /// Where no quoting was given, another that the files' writer may have meant.
    pub fn other_quoting(&self) -> Option<Quoting> {
        let quotings = self.text_files().filter_map(|file| file.other_quoting);
        quotings.max_by_key(|quoting| *quoting == Quoting::Copy)
    }
}
