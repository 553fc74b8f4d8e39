//! Where files are: a path on disk, or a key in an object store.

mod azure;
mod bucket;
mod full_listing;
mod google;
mod listing;
mod markers;
mod object;
mod s3;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use concord_error::{Error, Result, error};
use concord_urls::{Address, Secrets, expand};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use self::bucket::Bucket;
pub use self::bucket::{SCHEMES, is_in_bucket};
pub use self::listing::{Found, Member};
pub use self::object::{Cursor, Object, Ranges};
use crate::{SOURCE_OPTIONS, TextOptions};

/// A file, a folder or a glob, with what its URL said about reading it.
#[derive(Debug, Clone)]
pub struct Location {
    /// `None` on disk.
    bucket: Option<Arc<Bucket>>,
    /// With no `/` at its end, unless it is the root of the disk.
    path: String,
    pub options: TextOptions,
    /// Of a Delta table.
    pub version: Option<u64>,
    secrets: Arc<Secrets>,
}

impl Location {
    /// Takes a path, `file://…` or a bucket's URL, each with any `?option=value&…`. Placeholders
    /// are filled in from this process's environment and files.
    pub fn parse(name: &str, options: &BTreeMap<String, String>) -> Result<Self> {
        let secrets = Arc::new(Secrets::read(options.values().map(String::as_str).chain([name])));
        let name = if name.starts_with("${") { expand(name)? } else { name.to_owned() };
        let mut address =
            if is_in_bucket(&name) { Address::parse(&name)? } else { on_disk(&name)? };
        for (option, value) in options {
            if SOURCE_OPTIONS.contains(&option.as_str()) {
                address.parameters.insert(option.clone(), expand(value)?);
            }
        }
        let options = TextOptions::new(|option| Vec::from_iter(address.take(&[option])));
        options.check()?;
        let mut version = address.take(&["version"]);
        let bucket = is_in_bucket(&name).then(|| Bucket::open(&mut address)).transpose()?;
        address.finish()?;
        let mut path = address.path.trim_end_matches('/');
        if let Some((table, number)) = path.rsplit_once("@v")
            && number.parse::<u64>().is_ok()
            && (bucket.is_some() || !Path::new(path).exists())
        {
            (path, version) = (table, Some(number.to_owned()));
        }
        let wrong = |_| error!(InvalidArgument, "version must be a whole number");
        let is_root = path.is_empty() && bucket.is_none() && !address.path.is_empty();
        Ok(Self {
            path: if is_root { "/" } else { path }.to_owned(),
            bucket: bucket.map(Arc::new),
            options,
            version: version.map(|text| text.parse().map_err(wrong)).transpose()?,
            secrets,
        })
    }

    /// For messages. It holds no secret.
    pub fn name(&self) -> String {
        match &self.bucket {
            Some(bucket) => format!("{}/{}", bucket.root, self.path),
            None => self.path.clone(),
        }
    }

    /// Of a folder that exists, within [`Self::object_store`].
    pub fn url(&self) -> Result<url::Url> {
        let wrong = || error!(InvalidArgument, "\"{}\" cannot be written as a URL", self.name());
        let Some(bucket) = &self.bucket else {
            let whole = std::fs::canonicalize(&self.path)?;
            return url::Url::from_directory_path(whole).map_err(|()| wrong());
        };
        let mut url = url::Url::parse(&format!("{}/", bucket.root)).map_err(|_| wrong())?;
        let parts = self.path.split('/').filter(|part| !part.is_empty());
        url.path_segments_mut().map_err(|()| wrong())?.pop_if_empty().extend(parts).push("");
        Ok(url)
    }

    /// The whole bucket, or the whole disk.
    pub fn object_store(&self) -> Arc<dyn ObjectStore> {
        match &self.bucket {
            Some(bucket) => bucket.store(),
            None => Arc::new(LocalFileSystem::new()),
        }
    }

    fn at(&self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self.clone() }
    }

    fn join(&self, below: &str) -> Self {
        self.at(&joined(&self.path, below))
    }

    fn last_part(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn add_context(&self, error: Error) -> Error {
        error.within(format_args!("\"{}\"", self.name()))
    }
}

fn joined(folder: &str, below: &str) -> String {
    let needs_slash = !(folder.is_empty() || below.is_empty() || folder.ends_with('/'));
    format!("{folder}{}{below}", if needs_slash { "/" } else { "" })
}

fn on_disk(name: &str) -> Result<Address> {
    let (path, query) = if Path::new(name).exists() { (name, "") } else { split_query(name) };
    let mut address = Address::parse(&format!("file://localhost/?{query}"))?;
    address.path = match path.split_once("://") {
        Some(("file", rest)) => {
            let rest =
                rest.strip_prefix("localhost").filter(|r| r.starts_with('/')).unwrap_or(rest);
            let decoded = percent_encoding::percent_decode_str(rest).decode_utf8_lossy();
            expand(if Path::new(rest).exists() { rest } else { &decoded })?
        }
        Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            return Err(error!(Unsupported, "files cannot be read from {scheme}://")
                .with_hint("Give a path, file://, s3://, az://, abfss:// or gs://. For a database, use CREATE SOURCE."));
        }
        _ => expand(path)?,
    };
    Ok(address)
}

/// A `?` starts the options only where `name=` follows it. Any other belongs to a glob.
pub fn split_query(name: &str) -> (&str, &str) {
    let starts_options = |at: &usize| {
        let option = name[at + 1..].split_once('=').map_or("", |(option, _)| option);
        !option.is_empty() && option.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
    };
    let at = name.match_indices('?').map(|(at, _)| at).find(starts_options);
    at.map_or((name, ""), |at| (&name[..at], &name[at + 1..]))
}

/// A side's name with any secret in it as `***`.
pub fn redact(name: &str) -> String {
    if name.contains("://") && !name.starts_with("file://") {
        return concord_urls::redact(name);
    }
    name.to_owned()
}
