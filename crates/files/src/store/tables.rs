//! The tables of a folder that is a source: each of its files, and each of its folders.

use concord_error::{Error, Result, error};

use super::Location;
use super::listing::{Entry, is_partition};
use super::markers::is_marker;
use crate::format::{self, Named, named, stem};
use crate::{Stop, TextOptions, blocking};

impl Location {
    /// By name. A folder that is itself one table has that one, and a workbook has its sheets.
    pub async fn tables(&self) -> Result<Vec<(String, Self)>> {
        let location = self.clone();
        blocking(move |stop| location.tables_now(stop)).await
    }

    fn tables_now(&self, stop: &Stop) -> Result<Vec<(String, Self)>> {
        match self.entry()? {
            None => return Err(self.absent()),
            Some(Entry::Unreadable(error)) => return Err(self.add_context(error)),
            Some(Entry::File(object)) => {
                let sheets =
                    format::sheets(&object, stop).map_err(|error| object.add_context(error))?;
                let table = |sheet: String| {
                    let values =
                        |option: &str| Vec::from_iter((option == "sheet").then(|| sheet.clone()));
                    let options = self.options.overlaid(&TextOptions::new(values));
                    (sheet, Self { options, ..self.clone() })
                };
                return Ok(match sheets {
                    Some(sheets) => sheets.into_iter().map(table).collect(),
                    None => vec![(stem(self.last_part()).to_owned(), self.clone())],
                });
            }
            Some(Entry::Folder) => {}
        }
        let mut entries = self.entries(false)?;
        let is_part = |(name, entry): &(String, Entry)| match entry {
            Entry::Folder => is_partition(name),
            _ => name == "_SUCCESS" || name.starts_with("part-0"),
        };
        if entries.iter().any(is_part) || self.is_delta()? {
            let url = self.url()?;
            let name = url.as_str().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
            return Ok(vec![(stem(&name).to_owned(), self.clone())]);
        }
        if entries.iter().any(|(name, _)| name == "metadata") && self.is_iceberg()? {
            return Err(self.keeps_a_log(&self.path, "Iceberg"));
        }
        entries.retain(|(name, entry)| {
            !is_marker(name)
                && (matches!(entry, Entry::Folder)
                    || matches!(named(name), Named::Data(_) | Named::OtherData))
        });
        let mut stems = std::collections::HashMap::<&str, usize>::new();
        entries.iter().for_each(|(name, _)| *stems.entry(stem(name)).or_default() += 1);
        let table = |(name, _): &(String, Entry)| {
            let is_alone = stems[stem(name)] == 1;
            (if is_alone { stem(name).to_owned() } else { name.replace('.', "_") }, self.join(name))
        };
        Ok(entries.iter().map(table).collect())
    }

    /// What has no scheme may be a connection string, with a password in it.
    fn absent(&self) -> Error {
        if self.bucket.is_none() && self.path.contains(['=', '@', ':', ';']) {
            return error!(
                InvalidArgument,
                "a source's URL must start with a scheme, or be a file or folder that exists"
            )
            .with_hint("A URL starts with its engine, as in postgres://user@host/database.");
        }
        error!(InvalidArgument, "file or folder \"{}\" does not exist", self.name()).with_hint(
            "A source is a file, a folder, or a URL that starts with a scheme such as postgres://.",
        )
    }
}
