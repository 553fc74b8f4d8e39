//! Finds the files of one table.
//!
//! Invariant: the files of a table that keeps a log are never read as if they were the table, since
//! they also hold the rows that it has deleted.

use std::io::ErrorKind::{NotADirectory, NotFound};

use concord_error::{Error, ErrorKind, Result, error};
use glob::Pattern;
use percent_encoding::percent_decode_str;

use super::markers::is_marker;
use super::{Location, Object, joined};
use crate::format::{Named, named};
use crate::{Stop, blocking};

const DELTA_LOG: &str = "_delta_log";
const ICEBERG_LOG: &str = "metadata";
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub enum Found {
    /// At least one, in the order of their names.
    Files(Vec<Member>),
    Delta,
}

/// A file, with the values that its folders give it: `year=2026/part-0.parquet`.
#[derive(Debug, Clone)]
pub struct Member {
    pub(crate) object: Object,
    pub(crate) partitions: Vec<(String, Option<String>)>,
}

impl Member {
    /// Has the file's readers count their large buffers against a memory limit.
    pub fn count_against(&mut self, memory: &concord_memory::MemoryBudget) {
        self.object.memory = memory.clone();
    }
}

pub(super) enum Entry {
    Folder,
    File(Object),
    Unreadable(Error),
}

/// The parts of a glob. `None` is `**`.
struct Glob(Vec<Option<Pattern>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    /// Something below it may fit.
    Deeper,
    /// It fits, and so does all below it.
    Yes,
}

impl Location {
    pub async fn find(&self) -> Result<Found> {
        let location = self.clone();
        let mut found = blocking(move |stop| location.find_now(stop)).await?;
        if let Found::Files(members) = &mut found {
            members.iter_mut().for_each(|member| member.object.secrets = self.secrets.clone());
        }
        if self.version.is_some() && !matches!(found, Found::Delta) {
            return Err(
                self.add_context(error!(InvalidArgument, "only a Delta table has versions"))
            );
        }
        Ok(found)
    }

    fn find_now(&self, stop: &Stop) -> Result<Found> {
        let (folder, glob) = match self.entry()? {
            Some(Entry::File(object)) => {
                return Ok(Found::Files(vec![Member { object, partitions: Vec::new() }]));
            }
            Some(Entry::Unreadable(error)) => return Err(self.add_context(error)),
            Some(Entry::Folder) if self.is_delta()? => return Ok(Found::Delta),
            Some(Entry::Folder) => (self.clone(), Glob(Vec::new())),
            None if self.path.contains(['*', '?', '[']) => self.split_glob()?,
            None => return Err(error!(UndefinedTable, "file \"{}\" does not exist", self.name())),
        };
        // A partition of a table is within that table.
        let mut table = folder.path.as_str();
        while is_partition(table.rsplit('/').next().unwrap_or_default()) {
            table = table.rsplit_once('/').map_or("", |(above, _)| above);
        }
        if table != folder.path && self.at(table).is_delta()? {
            return Err(self.keeps_a_log(table, "Delta"));
        }
        let (parent, name) = table.rsplit_once('/').unwrap_or(("", table));
        if name == "data" && self.at(parent).is_iceberg()? {
            return Err(self.keeps_a_log(parent, "Iceberg"));
        }
        let above = folder.path[table.len()..].to_owned();
        let member = |(relative, object): (String, Object)| {
            let folders = relative.rsplit_once('/').map_or("", |(folders, _)| folders);
            let parts = above.split('/').chain(folders.split('/'));
            Member { object, partitions: parts.filter_map(partition).collect() }
        };
        let members: Vec<_> = folder.walk(&glob, stop)?.into_iter().map(member).collect();
        match (members.is_empty(), glob.0.is_empty()) {
            (false, _) => Ok(Found::Files(members)),
            (true, true) => {
                Err(error!(UndefinedTable, "folder \"{}\" holds no files", self.name()))
            }
            (true, false) => Err(error!(UndefinedTable, "no file matches \"{}\"", self.name())),
        }
    }

    /// The folder above the first wildcard, and the rest.
    fn split_glob(&self) -> Result<(Self, Glob)> {
        let mut folder = self.at(if self.path.starts_with('/') { "/" } else { "" });
        let mut patterns = Vec::new();
        for part in self.path.split('/').filter(|part| !part.is_empty()) {
            let is_plain = !part.contains(['*', '?'])
                && (!part.contains('[')
                    || matches!(folder.join(part).entry()?, Some(Entry::Folder)));
            if patterns.is_empty() && is_plain {
                folder = folder.join(part);
                continue;
            }
            let wrong = |cause: glob::PatternError| {
                error!(InvalidArgument, "\"{}\" is not a glob: {}", self.name(), cause.msg)
            };
            patterns.push((part != "**").then(|| Pattern::new(part).map_err(wrong)).transpose()?);
        }
        Ok((folder, Glob(patterns)))
    }

    /// The files below this folder that fit, by their paths from here.
    fn walk(&self, glob: &Glob, stop: &Stop) -> Result<Vec<(String, Object)>> {
        let (mut files, mut logs, mut folders) = (Vec::new(), Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            stop.check()?;
            let is_flat = glob.0.contains(&None) || glob.fit(&folder) == Fit::Yes;
            for (name, entry) in self.join(&folder).entries(is_flat)? {
                let path = joined(&folder, &name);
                logs.extend(log_in(&path).filter(|log| !logs.contains(log)));
                if glob.hides(&path) {
                    continue;
                }
                match (entry, glob.fit(&path)) {
                    (Entry::Folder, Fit::Yes | Fit::Deeper) => folders.push(path),
                    (Entry::Folder, Fit::No)
                        if name == ICEBERG_LOG && self.join(&folder).is_iceberg()? =>
                    {
                        logs.push((path[..path.len() - name.len()].to_owned(), "Iceberg"));
                    }
                    (Entry::File(object), Fit::Yes) if is_data(&object) => {
                        files.push((path, object))
                    }
                    (Entry::Unreadable(error), Fit::Yes) => {
                        return Err(self.join(&path).add_context(error));
                    }
                    _ => {}
                }
            }
        }
        let is_read = |(table, _): &&(String, _)| files.iter().any(|(p, _)| p.starts_with(table));
        if let Some((table, kind)) = logs.iter().find(is_read) {
            return Err(self.keeps_a_log(&self.join(table.trim_end_matches('/')).path, kind));
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(files)
    }

    pub(super) fn keeps_a_log(&self, table: &str, kind: &str) -> Error {
        let table = self.at(table).name();
        let refusal =
            error!(Unsupported, "the files of {kind} table \"{table}\" cannot be read as they lie")
                .with_detail("They also hold rows that the table has deleted or replaced.");
        refusal.with_hint(match kind {
            "Delta" => "Name the table's own folder.",
            _ => {
                "Read it through an engine that has it in a catalog: CREATE SOURCE lake FROM \
                 'trino://user@host/catalog/schema', or Snowflake or Databricks. Or export it to \
                 Parquet."
            }
        })
    }

    /// Whether this folder has an Iceberg table's metadata, as far as the login may look.
    pub(super) fn is_iceberg(&self) -> Result<bool> {
        let log = self.join(ICEBERG_LOG);
        if self.bucket.is_none() && !matches!(log.entry()?, Some(Entry::Folder)) {
            return Ok(false);
        }
        match log.entries(false) {
            Err(refusal) if refusal.kind == ErrorKind::Authentication => Ok(false),
            entries => Ok(entries?.iter().any(|(name, _)| is_iceberg_metadata(name))),
        }
    }

    pub(super) fn is_delta(&self) -> Result<bool> {
        let log = self.join(DELTA_LOG);
        match self.bucket {
            Some(_) => Ok(!log.entries(false)?.is_empty()),
            None => Ok(matches!(log.entry()?, Some(Entry::Folder))),
        }
    }

    /// What is at this very path.
    pub(super) fn entry(&self) -> Result<Option<Entry>> {
        let Some(bucket) = &self.bucket else {
            return Ok(match std::fs::metadata(&self.path) {
                Err(cause) if [NotFound, NotADirectory].contains(&cause.kind()) => None,
                _ => Some(on_disk(&self.path)),
            });
        };
        if self.path.contains('*') {
            return Ok(None);
        }
        // A login may be allowed to read an object and not to list, or the other way round.
        let head = if self.path.is_empty() { Ok(None) } else { bucket.head(&self.path) };
        if let Ok(Some(meta)) = &head
            && meta.size > 0
        {
            return Ok(Some(Entry::File(Object::in_bucket(bucket, meta.clone()))));
        }
        if !self.entries(false)?.is_empty() || self.path.is_empty() {
            return Ok(Some(Entry::Folder));
        }
        let head = head.map_err(|error| self.add_context(error))?;
        Ok(head.map(|meta| Entry::File(Object::in_bucket(bucket, meta))))
    }

    /// What is in this folder. With `is_flat`, a bucket gives every file below it in one go.
    pub(super) fn entries(&self, is_flat: bool) -> Result<Vec<(String, Entry)>> {
        let Some(bucket) = &self.bucket else {
            let listed = std::fs::read_dir(if self.path.is_empty() { "." } else { &self.path });
            let entry = |entry: std::io::Result<std::fs::DirEntry>| {
                let name = entry?.file_name().to_string_lossy().into_owned();
                let found = on_disk(&joined(&self.path, &name));
                Ok((name, found))
            };
            return match listed.and_then(|listed| listed.map(entry).collect()) {
                Ok(entries) => Ok(entries),
                Err(cause) if cause.kind() == NotFound => Ok(Vec::new()),
                Err(cause) => Err(self.add_context(cause.into())),
            };
        };
        let listed = bucket.list(&self.path, is_flat).map_err(|error| self.add_context(error))?;
        let relative = |key: &object_store::path::Path| {
            let rest = key.as_ref().strip_prefix(self.path.as_str()).unwrap_or_default();
            rest.trim_start_matches('/').to_owned()
        };
        let folders = listed.common_prefixes.iter().map(|key| (relative(key), Entry::Folder));
        let files = listed.objects.into_iter();
        let files = files
            .map(|meta| (relative(&meta.location), Entry::File(Object::in_bucket(bucket, meta))));
        Ok(folders.chain(files).filter(|(name, _)| !name.is_empty()).collect())
    }
}

fn on_disk(path: &str) -> Entry {
    match std::fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => Entry::Folder,
        Ok(metadata) if metadata.is_file() => Entry::File(Object::on_disk(path, &metadata)),
        Ok(_) => Entry::Unreadable(
            error!(Unsupported, "it is not a regular file, and cannot be read twice")
                .with_hint("Save it to a file first."),
        ),
        Err(cause) => Entry::Unreadable(cause.into()),
    }
}

impl Glob {
    fn fit(&self, path: &str) -> Fit {
        fit(&self.0, &path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>())
    }

    /// A marker is found only by a part of the glob that starts as it does.
    fn hides(&self, path: &str) -> bool {
        let is_asked_for = |part: &str| {
            let is_explicit = |pattern: &&Pattern| pattern.as_str().starts_with(['.', '_', '~']);
            self.0.iter().flatten().filter(is_explicit).any(|pattern| pattern.matches(part))
        };
        path.split('/').any(|part| is_marker(part) && !is_asked_for(part))
    }
}

fn fit(glob: &[Option<Pattern>], parts: &[&str]) -> Fit {
    match (glob, parts) {
        ([], _) => Fit::Yes,
        (_, []) => Fit::Deeper,
        ([None, rest @ ..], [_, below @ ..]) => fit(rest, parts).max(fit(glob, below)),
        ([Some(pattern), rest @ ..], [part, below @ ..]) if pattern.matches(part) => {
            fit(rest, below)
        }
        _ => Fit::No,
    }
}

/// An empty object with no extension is how some tools make a folder on S3.
fn is_data(object: &Object) -> bool {
    match named(&object.name) {
        Named::Aside => false,
        Named::Bare => object.size > 0,
        _ => true,
    }
}

/// The table whose log this path is in, as the start of its files' paths, and its kind.
fn log_in(path: &str) -> Option<(String, &'static str)> {
    let mut start = 0;
    for part in path.split('/') {
        let kind = match part {
            DELTA_LOG => Some("Delta"),
            ".hoodie" => Some("Hudi"),
            ICEBERG_LOG if is_iceberg_metadata(path) => Some("Iceberg"),
            _ => None,
        };
        if let Some(kind) = kind {
            return Some((path[..start].to_owned(), kind));
        }
        start += part.len() + 1;
    }
    None
}

fn is_iceberg_metadata(name: &str) -> bool {
    name.trim_end_matches(".gz").ends_with(".metadata.json")
}

pub(super) fn is_partition(name: &str) -> bool {
    name.find('=').is_some_and(|at| at > 0)
}

fn partition(folder: &str) -> Option<(String, Option<String>)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (name, value) = folder.split_once('=').filter(|_| is_partition(folder))?;
    Some((decoded(name), (!value.is_empty() && value != NULL_PARTITION).then(|| decoded(value))))
}
