//! A bucket or a container of an object store. Its methods block.
//!
//! Invariant: no host but the endpoint is asked for anything, unless the user or the environment
//! names one for credentials.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use concord_error::{Error, ErrorKind, Result, error};
use concord_urls::Address;
use futures::TryStreamExt;
use object_store::path::{Error as PathError, Path};
use object_store::{GetOptions, ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::object::changed;
use super::s3::{self, RegionFinder, is_misdirected};
use super::{azure, google};

/// The schemes of the URLs that name files. A path has none.
pub const SCHEMES: &[&str] =
    &["", "file", "s3", "s3a", "az", "abfs", "abfss", "wasbs", "gs", "gcs"];

pub const REQUEST_TIMEOUT: &str = "120s";
const RETRIES: usize = 4;
const RETRY_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Bucket {
    /// What the names of its objects start with, such as `s3://bucket`. It holds no secret.
    pub root: String,
    pub region_finder: Option<RegionFinder>,
    service: Service,
    /// Replaced when the bucket turns out to be in another region.
    store: Mutex<Arc<dyn ObjectStore>>,
    runtime: Handle,
}

/// How errors speak of a storage service.
#[derive(Clone, Copy)]
pub struct Service {
    pub name: &'static str,
    pub denial_hint: &'static str,
}

/// Whether a name is the URL of something in an object store.
pub fn is_in_bucket(name: &str) -> bool {
    let scheme = name.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
    scheme.is_some_and(|scheme| {
        !matches!(scheme.as_str(), "" | "file") && SCHEMES.contains(&scheme.as_str())
    })
}

impl Bucket {
    /// Takes its parameters out of an address for which [`is_in_bucket`] holds. It does not connect.
    pub fn open(address: &mut Address) -> Result<Self> {
        match address.scheme.as_str() {
            "s3" | "s3a" => s3::open(address),
            "gs" | "gcs" => google::open(address),
            _ => azure::open(address),
        }
    }

    pub fn new(service: Service, root: String, store: Arc<dyn ObjectStore>) -> Self {
        let store = Mutex::new(store);
        Self { root, region_finder: None, service, store, runtime: Handle::current() }
    }

    /// Its objects, in the region where it was last found.
    pub fn store(&self) -> Arc<dyn ObjectStore> {
        Arc::clone(&self.store.lock())
    }

    /// Makes a request, and makes it again in the bucket's own region if it was sent to another.
    fn call<T>(
        &self,
        request: impl AsyncFn(&dyn ObjectStore) -> object_store::Result<T>,
    ) -> object_store::Result<T> {
        self.runtime.block_on(async {
            let outcome = request(&*self.store()).await;
            if outcome.as_ref().is_err_and(is_misdirected)
                && let Some(finder) = &self.region_finder
                && let Some(store) = finder.store_in_its_region().await
            {
                *self.store.lock() = store;
                return request(&*self.store()).await;
            }
            outcome
        })
    }

    pub fn head(&self, key: &str) -> Result<Option<ObjectMeta>> {
        let path = path(key)?;
        match self.call(async |store| store.head(&path).await) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            answer => answer.map(Some).map_err(|cause| self.failed(&cause)),
        }
    }

    /// What is right below a prefix or, with `is_flat`, every object under it.
    pub fn list(&self, prefix: &str, is_flat: bool) -> Result<ListResult> {
        let prefix = path(prefix)?;
        let listed = self.call(async |store| {
            if !is_flat {
                return store.list_with_delimiter(Some(&prefix)).await;
            }
            let objects = store.list(Some(&prefix)).try_collect().await?;
            Ok(ListResult { common_prefixes: Vec::new(), objects })
        });
        listed.map_err(|cause| self.failed(&cause))
    }

    /// Fails unless the object still has this tag.
    pub fn range(&self, key: &str, tag: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        let (path, options) = (path(key)?, GetOptions::new().with_range(Some(range)));
        let fetched = self.call(async |store| {
            store.get_opts(&path, options.clone().with_if_match(tag)).await?.bytes().await
        });
        fetched.map_err(|cause| match cause {
            object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. } => {
                changed()
            }
            other => self.failed(&other),
        })
    }

    /// A refusal may quote the request with its token, so only its code and message are passed on.
    fn failed(&self, cause: &object_store::Error) -> Error {
        if let object_store::Error::InvalidPath {
            source: PathError::EmptySegment { path } | PathError::BadSegment { path, .. },
        } = cause
        {
            return error!(Unsupported, "the listing has the key {path:?}, which cannot be read").with_hint(
            "A key may not hold //, a part that is . or .., or a control character. Rename that \
             object, or name a folder that it is not in.",
        );
        }
        let Service { name: service, denial_hint } = self.service;
        let text = cause.to_string();
        let element = |name: &str| {
            let (_, rest) = text.split_once(&format!("<{name}>"))?;
            Some(rest.split_once('<')?.0)
        };
        let is_denied = text.contains("403 Forbidden") || text.contains("401 Unauthorized");
        let kind = if is_denied { ErrorKind::Authentication } else { ErrorKind::Source };
        if let Some(code) = element("Code") {
            let refusal = Error::new(kind, format!("{service} refused the request: {code}"));
            let hint = "Temporary keys are not renewed. Get new ones, as with \
            `aws configure export-credentials --format env`.";
            let hint =
                (code == "ExpiredToken" && self.root.starts_with("s3:")).then(|| hint.into());
            return Error { detail: element("Message").map(Into::into), hint, ..refusal };
        }
        if is_denied {
            return error!(Authentication, "{service} denied access").with_hint(denial_hint);
        }
        if is_misdirected(cause) {
            return error!(Source, "the bucket is in another region").with_hint("Give region.");
        }
        let first: &dyn std::error::Error = cause;
        let root =
            std::iter::successors(Some(first), |cause| cause.source()).last().unwrap_or(first);
        let root = root.to_string();
        error!(
            Connection,
            "the request to {service} failed: {}",
            root.split('<').next().unwrap_or_default()
        )
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)
    }
}

pub fn retries() -> RetryConfig {
    RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() }
}

/// Whether a name can stand in a URL as that of a bucket, a container or a host.
pub fn is_bucket_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
}

/// The first of these environment variables that has a value.
pub fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// Refuses a token that a header cannot carry.
pub fn bearer_token(token: String) -> Result<String> {
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(error!(InvalidArgument, "token must be ASCII, with no spaces"));
    }
    Ok(token)
}

pub fn endpoint_url(endpoint: &str) -> Result<url::Url> {
    let scheme = if endpoint.contains("://") { "" } else { "https://" };
    let is_plain = |url: &url::Url| {
        ["http", "https"].contains(&url.scheme())
            && url
                .as_str()
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-._:/[]".contains(&byte))
    };
    let url = url::Url::parse(&format!("{scheme}{endpoint}")).ok().filter(is_plain);
    url.ok_or_else(|| error!(InvalidArgument, "endpoint must be a URL such as https://host:9000"))
}

fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|cause| error!(InvalidArgument, "{cause}"))
}
