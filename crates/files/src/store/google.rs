//! Opens a bucket of Google Cloud Storage, through its XML API.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_urls::Address;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use object_store::{ClientConfigKey, StaticCredentialProvider};

use super::bucket::{
    Bucket, REQUEST_TIMEOUT, Service, bearer_token, endpoint_url, is_bucket_name, retries, variable,
};

const GOOGLE: Service = Service {
    name: "Google Cloud Storage",
    denial_hint: "The login needs the role Storage Object Viewer. A token is not renewed.",
};

/// Takes its parameters out of the address. The `GOOGLE_*` variables fill in what is not said.
pub fn open(address: &mut Address) -> Result<Bucket> {
    let name = address.host.clone();
    if !is_bucket_name(&name) || address.user.is_some() || address.port.is_some() {
        return Err(error!(InvalidArgument, "a Google storage URL must start with gs://bucket"));
    }
    let endpoint = address.take(&["endpoint"]).map(|text| endpoint_url(&text)).transpose()?;
    let mut builder = with_credentials(address)?
        .with_bucket_name(&name)
        .with_config(Key::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT)
        .with_retry(retries());
    if let Some(url) = endpoint {
        let is_plain = url.scheme() == "http";
        builder = builder
            .with_base_url(url.as_str().trim_end_matches('/'))
            .with_config(Key::Client(ClientConfigKey::AllowHttp), is_plain.to_string());
    }
    // Its own message may quote a part of the key.
    let store = builder.build().map_err(|_| {
        error!(InvalidArgument, "the credentials for Google Cloud Storage cannot be read")
            .with_hint(
                "They must be the JSON key of a service account, or in a file also what \
                 `gcloud auth application-default login` writes.",
            )
    })?;
    Ok(Bucket::new(GOOGLE, format!("gs://{name}"), Arc::new(store)))
}

/// A builder that is given no login would ask the machine's metadata service for one.
fn with_credentials(address: &mut Address) -> Result<GoogleCloudStorageBuilder> {
    let builder = GoogleCloudStorageBuilder::new();
    let with_token = |builder: GoogleCloudStorageBuilder, bearer: String| {
        builder.with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer })))
    };
    let key = address.take(&["service_account_key"]);
    let file = address.take(&["credentials_file", "service_account_file"]);
    let token = address.take(&["token", "bearer_token"]);
    match (address.take(&["credentials"]).as_deref(), key, file, token) {
        (None, Some(key), None, None) => Ok(builder.with_service_account_key(key)),
        (None, None, Some(file), None) => Ok(builder.with_application_credentials(file)),
        (None, None, None, Some(token)) => Ok(with_token(builder, bearer_token(token)?)),
        (None, None, None, None) => {
            if let Some(key) = variable(&["GOOGLE_SERVICE_ACCOUNT_KEY"]) {
                return Ok(builder.with_service_account_key(key));
            }
            let file = variable(&["GOOGLE_APPLICATION_CREDENTIALS"]).ok_or_else(|| {
                error!(Authentication, "there are no credentials for Google Cloud Storage")
                    .with_hint(
                        "Give credentials_file, service_account_key or token, or set \
                         GOOGLE_APPLICATION_CREDENTIALS. credentials=anonymous reads a public \
                         bucket, and credentials=instance uses the machine's service account.",
                    )
            })?;
            Ok(builder.with_application_credentials(file))
        }
        (Some("anonymous"), None, None, None) => {
            Ok(with_token(builder, String::new()).with_skip_signature(true))
        }
        (Some("instance"), None, None, None) => Ok(builder),
        _ => Err(error!(
            InvalidArgument,
            "give just one of credentials_file, service_account_key, token, credentials=anonymous \
             and credentials=instance"
        )),
    }
}
