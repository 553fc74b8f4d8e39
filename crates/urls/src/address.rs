//! Splits a URL into its parts. That comes before `${env:…}` and `${file:…}` are filled in, so that
//! a secret may hold any character.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use concord_error::{Result, error};
use percent_encoding::percent_decode_str;

use crate::placeholders::{decode, expand, substitute};
use crate::{conninfo, jdbc};

/// `scheme://user:password@host:port/path?name=value`, decoded and filled in.
#[derive(Clone, Default)]
pub struct Address {
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// Without the brackets of an IPv6 address. A list of hosts is as it was written, up to the port
    /// of its last one.
    pub host: String,
    pub port: Option<u16>,
    /// Without its first `/`.
    pub path: String,
    /// By name in lower case. A driver takes out those it knows, then calls [`Address::finish`].
    pub parameters: BTreeMap<String, String>,
    asked_for: Vec<&'static str>,
    /// The whole URL came from a placeholder, so even the names of its parameters are not shown.
    is_secret: bool,
}

/// The parts of a URL as they were written.
pub(crate) struct Parts<'a> {
    pub scheme: &'a str,
    pub user: Option<&'a str>,
    pub password: Option<&'a str>,
    pub host: &'a str,
    /// With its first `/`.
    pub path: &'a str,
    pub query: Option<&'a str>,
}

impl Address {
    pub fn parse(written: &str) -> Result<Self> {
        let url = expand_whole(written)?;
        conninfo::check(&url)?;
        let url = respell(&url);
        let malformed = |what: &str| {
            error!(InvalidArgument, "URL \"{}\" has {what}", redact(written))
                .with_hint("In a password, write ? as %3F, or use ${env:NAME}.")
        };
        let parts = split(&url).ok_or_else(|| malformed("no scheme"))?;
        let host = expand(parts.host)?;
        let (host, port) = match host
            .rsplit_once(':')
            .filter(|(_, port)| !port.contains([']', ',']))
        {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| malformed("a bad port"))?)),
            None => (host.as_str(), None),
        };
        let host = if host.contains(',') { host } else { host.trim_matches(['[', ']']) };
        let mut parameters = BTreeMap::new();
        for pair in parts.query.unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(|| malformed("a bad parameter"))?;
            parameters.insert(name.to_lowercase(), decode(value)?);
        }
        let mut address = Self {
            scheme: scheme(&url).unwrap_or_default(),
            user: parts.user.filter(|user| !user.is_empty()).map(decode).transpose()?,
            password: parts.password.map(decode).transpose()?,
            host: percent_decode_str(host).decode_utf8_lossy().into(),
            port,
            path: decode(parts.path.strip_prefix('/').unwrap_or(parts.path))?,
            parameters,
            asked_for: Vec::new(),
            is_secret: written.starts_with("${"),
        };
        address.user = address.take(&["user", "username"]).or(address.user.take());
        address.password = address.take(&["password", "pwd"]).or(address.password.take());
        Ok(address)
    }

    /// Takes out a parameter that goes by any of these names.
    pub fn take(&mut self, names: &[&'static str]) -> Option<String> {
        let name = names.first().filter(|name| !self.asked_for.contains(name));
        self.asked_for.extend(name);
        names.iter().filter_map(|name| self.parameters.remove(*name)).last()
    }

    /// Refuses the parameters that nobody took.
    pub fn finish(&self) -> Result<()> {
        let Some(name) = self.parameters.keys().next() else { return Ok(()) };
        // What looks like a name may be the tail of a password with a `?` in it.
        let shown = if self.is_secret || name.contains('@') { "***" } else { name };
        Err(error!(InvalidArgument, "URL parameter \"{shown}\" is not known for {}", self.scheme)
            .with_detail(format!("The parameters are {}.", self.asked_for.join(", ")))
            .suggesting(shown, self.asked_for.iter().copied()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/{}", self.scheme, self.host, self.path)
    }
}

/// In lower case, without a leading `jdbc:` or a suffix such as `+psycopg2`.
pub fn scheme(url: &str) -> Option<String> {
    let url = expand_whole(url).ok()?;
    let scheme = split(&respell(&url))?.scheme.to_lowercase();
    Some(scheme.trim_start_matches("jdbc:").split('+').next()?.to_owned())
}

/// A whole URL may come from the environment.
fn expand_whole(url: &str) -> Result<String> {
    if url.starts_with("${") { expand(url) } else { Ok(url.to_owned()) }
}

/// Writes the connection strings that are not shaped like URLs as URLs.
pub(crate) fn respell(url: &str) -> Cow<'_, str> {
    conninfo::respell(url).map_or_else(|| jdbc::respell(url), Cow::Owned)
}

pub(crate) fn split(url: &str) -> Option<Parts<'_>> {
    let (scheme, rest) = url.split_once("://").or_else(|| url.split_once(':'))?;
    if scheme.is_empty() || !scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+:".contains(c)) {
        return None;
    }
    let masked = mask_placeholders(rest);
    // A password may hold `@`, `/` and `?` as they are, unless `=` follows the `?`.
    let is_query = |at: &usize| masked[*at..].split('@').next().is_some_and(|q| q.contains('='));
    let query_at = masked.match_indices('?').map(|(at, _)| at).find(is_query);
    let before_query = &masked[..query_at.unwrap_or(masked.len())];
    let before_slash = before_query.split('/').next().unwrap_or_default();
    let may_have_password = before_slash.contains(':');
    let login_end = if may_have_password { before_query } else { before_slash }.rfind('@');
    let (user, password) = match login_end.map(|at| (&rest[..at], masked[..at].find(':'))) {
        Some((login, Some(colon))) => (Some(&login[..colon]), Some(&login[colon + 1..])),
        Some((login, None)) => (Some(login), None),
        None => (None, None),
    };
    let host_at = login_end.map_or(0, |at| at + 1);
    let end = masked[host_at..].find('?').map_or(rest.len(), |at| host_at + at);
    let path_at = masked[host_at..end].find('/').map_or(end, |at| host_at + at);
    let (host, path, query) = (&rest[host_at..path_at], &rest[path_at..end], rest.get(end + 1..));
    Some(Parts { scheme, user, password, host, path, query })
}

/// The same text with each `${…}` blanked, so that the marks inside it do not split the URL.
fn mask_placeholders(text: &str) -> String {
    let blank = |placeholder: &str| Ok("_".repeat(placeholder.len() + 3));
    substitute(text, |plain| plain.to_owned(), blank).unwrap_or_else(|_| text.to_owned())
}

/// The URL with its password and its secret parameters as `***`. Placeholders stay as they are.
pub fn redact(url: &str) -> String {
    let url = &*respell(url);
    let Some(parts) = split(url) else { return hide(url) };
    let login = match (parts.user, parts.password) {
        (Some(user), Some(password)) => format!("{user}:{}@", hide(password)),
        (Some(user), None) => format!("{user}@"),
        _ => String::new(),
    };
    let list = |text: &str, mark: &str| {
        text.split(mark).map(redact_parameter).collect::<Vec<_>>().join(mark)
    };
    // With no `@` in sight, whatever is not a port may be a password.
    let host = match parts.host.split_once(':').filter(|_| parts.user.is_none()) {
        Some((host, _)) if !parts.host.contains(['[', '$', ';']) && !has_only_ports(parts.host) => {
            format!("{host}:***")
        }
        _ => list(parts.host, ";"),
    };
    let query = parts.query.map(|query| format!("?{}", list(query, "&"))).unwrap_or_default();
    // Databricks' JDBC URLs have their parameters after the path.
    let path = match parts.path.split_once(';') {
        Some((path, pairs)) => format!("{path};{}", list(pairs, ";")),
        None => parts.path.to_owned(),
    };
    format!("{}://{login}{host}{path}{query}", parts.scheme)
}

/// The value of an option of `WITH (…)`, as `***` if it is a secret, and redacted if it is a URL.
pub fn redact_option(name: &str, value: &str) -> String {
    match names_a_secret(name) && !name.ends_with("_format") {
        true => hide(value),
        false if value.contains("://") => redact(value),
        false => value.to_owned(),
    }
}

/// `name=value`, with a secret value as `***`.
pub(crate) fn redact_parameter(pair: &str) -> String {
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    match names_a_secret(name) {
        _ if pair.contains('@') && !name.to_lowercase().starts_with("user") => "***".to_owned(),
        true => format!("{name}={}", hide(value)),
        false => pair.to_owned(),
    }
}

fn names_a_secret(name: &str) -> bool {
    let lower = name.to_lowercase();
    let marks = ["pass", "pwd", "secret", "token", "key", "sig"];
    marks.iter().any(|mark| lower.contains(mark)) && !lower.ends_with("file")
}

/// A secret as `***`, unless it is just a placeholder.
fn hide(secret: &str) -> String {
    let is_placeholder = secret.starts_with("${") && secret.find('}') == Some(secret.len() - 1);
    if is_placeholder { secret.to_owned() } else { "***".to_owned() }
}

/// Whether each of a list of hosts is `name:port`.
fn has_only_ports(hosts: &str) -> bool {
    let is_port = |(_, port): (&str, &str)| port.parse::<u16>().is_ok();
    hosts.split(',').all(|host| host.split_once(':').is_some_and(is_port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_the_marks_of_a_url() {
        for password in ["s3cr3t", "s3@cr3t", "s3/cr3t", "s3?cr3t", "s3#cr:3t", "12/s3cr3t"] {
            let url =
                format!("postgresql+psycopg://app:{password}@[::1]:5433/shop?sslmode=require");
            let address = Address::parse(&url).unwrap();
            assert_eq!(address.password.as_deref(), Some(password));
            assert_eq!((address.host.as_str(), address.port), ("::1", Some(5433)));
            assert_eq!((address.scheme.as_str(), address.path.as_str()), ("postgresql", "shop"));
            assert_eq!(
                redact(&url),
                "postgresql+psycopg://app:***@[::1]:5433/shop?sslmode=require"
            );
        }
    }

    #[test]
    fn secrets_are_hidden_in_urls_that_do_not_parse() {
        for url in [
            "postgres://app:s3cr3t",
            "postgres://app:s3?x=cr3t@db/shop",
            "postgres://db/shop?password=s3cr3t",
            "sqlserver://db:1433;user=a;password=s3cr3t",
            "host=db password=s3cr3t",
        ] {
            let shown =
                Address::parse(url).err().map(|e| e.message).unwrap_or_default() + &redact(url);
            assert!(!shown.contains("s3") && !shown.contains("cr3t"), "{shown}");
        }
    }

    #[test]
    fn a_list_of_hosts_is_kept_whole() {
        for (hosts, host, port) in [
            ("a:1,b:2", "a:1,b", Some(2)),
            ("a:1,b", "a:1,b", None),
            ("[::1]:1,[::2]", "[::1]:1,[::2]", None),
        ] {
            let url = format!("postgres://app@{hosts}/shop");
            let address = Address::parse(&url).unwrap();
            assert_eq!((address.host.as_str(), address.port), (host, port));
            assert_eq!(redact(&url), url);
        }
    }

    #[test]
    fn placeholders_are_filled_in_after_the_split() {
        let path = std::env::temp_dir().join(format!("concord-secret-{}", std::process::id()));
        std::fs::write(&path, "p@ss/%41?\n").unwrap();
        let url = format!("mysql://app:${{file:{}}}@db/shop", path.display());
        let address = Address::parse(&url);
        std::fs::remove_file(path).unwrap();
        assert_eq!(address.unwrap().password.as_deref(), Some("p@ss/%41?"));
        assert_eq!(redact(&url), url);
    }
}
