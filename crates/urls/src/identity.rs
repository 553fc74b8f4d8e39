//! Reduces a URL to the data that it names, leaving out how to log in and connect.

use crate::{Address, expand, redact};

/// A parameter with one of these in its name is a secret, or is about the login or the connection.
/// Any other may choose other data.
const CONNECTION_WORDS: &[&str] = &[
    "app",
    "auth",
    "cert",
    "client",
    "credential",
    "encrypt",
    "key",
    "pass",
    "pwd",
    "sasl",
    "secret",
    "sig",
    "ssl",
    "tag",
    "timeout",
    "tls",
    "token",
    "uid",
    "user",
    "wallet",
    "warehouse",
];

/// Text that changes when a URL comes to name other data, and not when its login does. Its
/// placeholders are filled in, so it is for comparing and not for display.
pub fn identity(url: &str) -> String {
    let Ok(Address { scheme, user, mut host, port, path, mut parameters, .. }) =
        Address::parse(url)
    else {
        // A folder has no scheme.
        let filled = expand(url).unwrap_or_else(|_| url.into());
        return if filled.contains("://") { redact(&filled) } else { filled };
    };
    // Azure names the container where other URLs name the login.
    if let Some(container) = user.filter(|_| ["az", "abfs", "abfss", "wasbs"].contains(&&*scheme)) {
        host = format!("{container}@{host}");
    }
    parameters.retain(|name, _| !CONNECTION_WORDS.iter().any(|word| name.contains(word)));
    let port = port.map(|port| port.to_string()).unwrap_or_default();
    let pairs: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
    format!("{}:{port}/{path}?{}", host.to_lowercase(), pairs.join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_counts_and_the_login_does_not() {
        let first = identity("postgres://app:s3cr3t@db:5432/shop");
        assert_eq!(first, "db:5432/shop?");
        assert_eq!(identity("postgresql://ana@DB:5432/shop?password=x&sslmode=require"), first);
        for other in ["db2:5432/shop", "db:5433/shop", "db:5432/dw", "db:5432/shop?dbname=dw"] {
            assert_ne!(identity(&format!("postgres://app:s3cr3t@{other}")), first);
        }
        assert_ne!(identity("exports/a"), identity("exports/b"));
        assert_ne!(identity("abfss://raw@lake/orders"), identity("abfss://gold@lake/orders"));
    }
}
