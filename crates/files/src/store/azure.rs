//! Opens a container of Azure Blob Storage or of Data Lake Storage, through the Blob API.

use std::sync::Arc;

use concord_error::{Error, Result, error};
use concord_urls::Address;
use object_store::ClientConfigKey;
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::bucket::{
    Bucket, REQUEST_TIMEOUT, Service, bearer_token, endpoint_url, is_bucket_name, retries, variable,
};
use super::full_listing::FullListing;

const AZURE: Service = Service {
    name: "Azure",
    denial_hint: "Check the account and its key or token. A principal needs the role Storage Blob \
        Data Reader, and a SAS token the rights to read and to list.",
};

/// The ways to log in that a URL or the environment states.
#[derive(Default, PartialEq)]
struct Login {
    account_key: Option<String>,
    sas_token: Option<String>,
    token: Option<String>,
    client_secret: Option<String>,
    federated_token_file: Option<String>,
}

/// Takes its parameters out of the address. The `AZURE_*` variables fill in what is not said.
pub fn open(address: &mut Address) -> Result<Bucket> {
    let (container, host) = match address.user.take() {
        Some(container) => (container, Some(address.host.to_lowercase())),
        None => (address.host.clone(), None),
    };
    if !is_bucket_name(container.trim_start_matches('$'))
        || !host.as_deref().is_none_or(is_bucket_name)
        || address.password.is_some()
        || address.port.is_some()
    {
        return Err(invalid("the URL names no container"));
    }
    let in_url = host.as_deref().and_then(|host| host.split('.').next()).map(str::to_owned);
    let named = address.take(&["account_name", "account", "azure_storage_account_name"]);
    if in_url.as_ref().zip(named.as_ref()).is_some_and(|(a, b)| !a.eq_ignore_ascii_case(b)) {
        return Err(invalid("the URL names two storage accounts"));
    }
    let account = in_url
        .or(named)
        .or_else(|| variable(&["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]))
        .filter(|account| is_bucket_name(account))
        .ok_or_else(|| invalid("the URL names no storage account"))?;
    let endpoint = address.take(&["endpoint"]).or_else(|| variable(&["AZURE_STORAGE_ENDPOINT"]));
    let endpoint = endpoint_url(&endpoint.unwrap_or_else(|| match &host {
        Some(host) if host.contains('.') => host.replacen(".dfs.", ".blob.", 1),
        _ => format!("{account}.blob.core.windows.net"),
    }))?;
    let store = with_credentials(address)?
        .with_account(account)
        .with_container_name(&container)
        .with_allow_http(endpoint.scheme() == "http")
        .with_endpoint(endpoint.into())
        .with_config(Key::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT)
        .with_retry(retries())
        .build()
        // Its own message may quote a part of the secret.
        .map_err(|_| error!(InvalidArgument, "account_key or sas_token is malformed"))?;
    let at_host = host.map(|host| format!("@{host}")).unwrap_or_default();
    Ok(Bucket::new(
        AZURE,
        format!("{}://{container}{at_host}", address.scheme),
        Arc::new(FullListing(store)),
    ))
}

fn invalid(message: &str) -> Error {
    error!(InvalidArgument, "{message}").with_hint(
        "Write abfss://container@account.dfs.core.windows.net/path, or \
         az://container/path?account_name=account.",
    )
}

/// A builder that is given no login would ask the machine's metadata service for one.
fn with_credentials(address: &mut Address) -> Result<MicrosoftAzureBuilder> {
    if address.parameters.contains_key("sig") {
        return Err(error!(InvalidArgument, "the URL has the parts of a SAS token as parameters")
            .with_hint("Give the whole token as sas_token=${env:NAME}, or as an option."));
    }
    let stated = Login::take_from(address);
    let client = address.take(&["client_id"]).or_else(|| variable(&["AZURE_CLIENT_ID"]));
    let tenant = address.take(&["tenant_id"]).or_else(|| variable(&["AZURE_TENANT_ID"]));
    let authority = address.take(&["authority_host"]);
    let authority = authority.or_else(|| variable(&["AZURE_AUTHORITY_HOST"]));
    let builder = MicrosoftAzureBuilder::new();
    let login = match (address.take(&["credentials"]).as_deref(), stated == Login::default()) {
        (None, false) => stated,
        (None, true) => Login::from_environment(),
        (Some("anonymous"), true) => return Ok(builder.with_skip_signature(true)),
        (Some("instance"), true) => {
            let builder = client.into_iter().fold(builder, MicrosoftAzureBuilder::with_client_id);
            let service = variable(&["IDENTITY_ENDPOINT"]);
            return Ok(service.into_iter().fold(builder, MicrosoftAzureBuilder::with_msi_endpoint));
        }
        _ => {
            return Err(error!(
                InvalidArgument,
                "credentials must be 'anonymous' or 'instance', and takes the place of keys"
            ));
        }
    };
    let as_principal = |builder: MicrosoftAzureBuilder| -> Result<MicrosoftAzureBuilder> {
        let lacking = || error!(InvalidArgument, "a principal needs client_id and tenant_id");
        let tenant = tenant.filter(|tenant| is_bucket_name(tenant)).ok_or_else(lacking)?;
        let builder = builder.with_client_id(client.ok_or_else(lacking)?).with_tenant_id(tenant);
        let Some(authority) = authority else { return Ok(builder) };
        Ok(builder.with_authority_host(endpoint_url(&authority)?.as_str().trim_end_matches('/')))
    };
    match login {
        Login { account_key: Some(key), .. } => Ok(builder.with_access_key(key)),
        Login { sas_token: Some(sas), .. } => Ok(builder.with_config(Key::SasKey, sas)),
        Login { token: Some(token), .. } => {
            Ok(builder.with_bearer_token_authorization(bearer_token(token)?))
        }
        Login { client_secret: Some(secret), .. } => {
            as_principal(builder.with_client_secret(secret))
        }
        Login { federated_token_file: Some(file), .. } => {
            as_principal(builder.with_federated_token_file(file))
        }
        _ => Err(error!(Authentication, "there are no credentials for Azure").with_hint(
            "Give account_key, sas_token, token, or client_id with client_secret and tenant_id, or \
             set the AZURE_* variables. credentials=anonymous reads a public container, and \
             credentials=instance uses the machine's managed identity.",
        )),
    }
}

impl Login {
    fn take_from(address: &mut Address) -> Self {
        Self {
            account_key: address.take(&["account_key", "azure_storage_account_key"]),
            sas_token: address.take(&["sas_token", "azure_storage_sas_token"]),
            token: address.take(&["token", "bearer_token"]),
            client_secret: address.take(&["client_secret"]),
            federated_token_file: address.take(&["federated_token_file"]),
        }
    }

    fn from_environment() -> Self {
        Self {
            account_key: variable(&["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"]),
            sas_token: variable(&["AZURE_STORAGE_SAS_TOKEN"]),
            token: variable(&["AZURE_STORAGE_TOKEN"]),
            client_secret: variable(&["AZURE_CLIENT_SECRET"]),
            federated_token_file: variable(&["AZURE_FEDERATED_TOKEN_FILE"]),
        }
    }
}
