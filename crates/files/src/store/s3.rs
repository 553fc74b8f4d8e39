//! Opens a bucket on S3, or on a server that imitates it.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_urls::Address;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::{ClientConfigKey, ClientOptions, ObjectStore};

use super::bucket::{Bucket, REQUEST_TIMEOUT, Service, endpoint_url, is_bucket_name, retries};

const S3: Service = Service { name: "S3", denial_hint: "Check the keys and the region." };

/// Finds the region of a bucket for which the user has named none.
pub struct RegionFinder {
    builder: AmazonS3Builder,
    bucket_url: String,
}

/// Takes its parameters out of the address. The `AWS_*` variables fill in what is not said.
pub fn open(address: &mut Address) -> Result<Bucket> {
    let name = address.host.clone();
    if !is_bucket_name(&name) {
        return Err(error!(InvalidArgument, "an S3 URL must start with s3://bucket"));
    }
    let environment = AmazonS3Builder::from_env();
    let from_environment = |keys: &[Key]| keys.iter().find_map(|k| environment.get_config_value(k));
    let endpoint = address.take(&["endpoint", "endpoint_url", "aws_endpoint_url"]);
    let endpoint = endpoint.or_else(|| from_environment(&[Key::S3Endpoint, Key::Endpoint]));
    let region = address.take(&["region", "aws_region"]);
    let region = region.or_else(|| from_environment(&[Key::Region, Key::DefaultRegion]));
    let mut builder = with_credentials(address, environment)?
        .with_bucket_name(&name)
        .with_config(Key::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT)
        .with_retry(retries());
    if let Some(region) = &region {
        if !is_region(region) {
            return Err(error!(InvalidArgument, "region must be a name such as 'eu-west-1'"));
        }
        builder = builder.with_region(region);
    }
    let mut server = "https://s3.amazonaws.com/".to_owned();
    if let Some(endpoint) = endpoint {
        let url = endpoint_url(&endpoint)?;
        server = url.to_string();
        let is_plain = url.scheme() == "http";
        builder = builder.with_config(Key::S3Endpoint, url).with_allow_http(is_plain);
    }
    let bucket_url = format!("{}/{name}", server.trim_end_matches('/'));
    let finder = region.is_none().then(|| RegionFinder { builder: builder.clone(), bucket_url });
    let store = builder.build().map_err(|cause| error!(InvalidArgument, "{cause}"))?;
    let mut bucket = Bucket::new(S3, format!("s3://{name}"), Arc::new(store));
    bucket.region_finder = finder;
    Ok(bucket)
}

impl RegionFinder {
    /// S3 names a bucket's region in its answer to any `HEAD` of it, even one that it refuses.
    pub async fn store_in_its_region(&self) -> Option<Arc<dyn ObjectStore>> {
        let Self { builder, bucket_url: url } = self;
        let options = ClientOptions::new().with_allow_http(url.starts_with("http:"));
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = "HEAD".parse().ok()?;
        *request.uri_mut() = url.parse().ok()?;
        let reply =
            ReqwestConnector::default().connect(&options).ok()?.execute(request).await.ok()?;
        let region = reply.headers().get("x-amz-bucket-region")?.to_str().ok()?;
        let store =
            builder.clone().with_region(Some(region).filter(|name| is_region(name))?).build();
        Some(Arc::new(store.ok()?))
    }
}

fn with_credentials(
    address: &mut Address,
    environment: AmazonS3Builder,
) -> Result<AmazonS3Builder> {
    let id = address.take(&["access_key_id", "aws_access_key_id", "access_key"]);
    let secret = address.take(&["secret_access_key", "aws_secret_access_key", "secret_key"]);
    let token = address.take(&["session_token", "aws_session_token"]);
    let keys = (id.or(address.user.take()), secret.or(address.password.take()));
    let has = |key: Key| environment.get_config_value(&key).is_some();
    let has_login = has(Key::AccessKeyId)
        || has(Key::ContainerCredentialsRelativeUri)
        || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile));
    match (address.take(&["credentials"]).as_deref(), keys) {
        (None, (Some(id), Some(secret))) => {
            // They go into a header.
            if !id.chars().chain(token.iter().flat_map(|t| t.chars())).all(|c| c.is_ascii_graphic())
            {
                return Err(error!(
                    InvalidArgument,
                    "access_key_id and session_token must be ASCII, with no spaces"
                ));
            }
            let keyed =
                AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret);
            Ok(token.into_iter().fold(keyed, |keyed, token| keyed.with_token(token)))
        }
        (None, (None, None)) if has_login => Ok(environment),
        (None, (None, None)) => Err(error!(Authentication, "there are no credentials for S3")
            .with_hint(
                "Give access_key_id and secret_access_key, or set the AWS_* variables: \
                 `aws configure export-credentials --format env` prints those of a profile. \
                 credentials = 'anonymous' reads a public bucket, and 'instance' uses EC2's role.",
            )),
        (None, _) => {
            Err(error!(InvalidArgument, "access_key_id and secret_access_key go together"))
        }
        (Some("anonymous"), (None, None)) => Ok(AmazonS3Builder::new().with_skip_signature(true)),
        (Some("instance"), (None, None)) => Ok(AmazonS3Builder::new()),
        _ => Err(error!(
            InvalidArgument,
            "credentials must be 'anonymous' or 'instance', and takes the place of keys"
        )),
    }
}

fn is_region(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Whether S3 has said that the bucket is in another region. object_store gives that only as text.
pub fn is_misdirected(cause: &object_store::Error) -> bool {
    let text = cause.to_string();
    text.contains("Received redirect") || text.contains("<Code>AuthorizationHeaderMalformed")
}
