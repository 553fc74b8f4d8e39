//! Channels: where messages go.
//!
//! Invariant: a channel's URL and secret are saved as they were written, filled in only to be
//! used, and appear in no error.

mod email;
mod webhook;

use std::fmt::Display;
use std::time::Duration;

use chrono::TimeDelta;
use concord_error::{Result, error};
use concord_store::SavedObject;
use concord_urls::{HIDDEN, Secrets, expand, redact, redact_option};
use serde::{Deserialize, Serialize};

use crate::message::Message;
use crate::options::{Options, read, refuse_unknown};
use email::Mailer;
use webhook::Webhook;

/// For one attempt, from connecting to the answer.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel {
    url: String,
    /// `kind` is always among them.
    options: Options,
}

impl SavedObject for Channel {
    const KIND: &'static str = "channel";
}

pub(crate) enum Sender {
    Email(Box<Mailer>),
    Webhook(Webhook),
}

/// Why a message was not delivered.
pub(crate) struct Refusal {
    pub reason: String,
    /// Trying again would not help.
    pub is_final: bool,
    pub retry_after: Option<TimeDelta>,
}

impl Refusal {
    pub fn for_now(reason: impl Display) -> Self {
        Self { reason: reason.to_string(), is_final: false, retry_after: None }
    }

    pub fn for_good(reason: impl Display) -> Self {
        Self { is_final: true, ..Self::for_now(reason) }
    }
}

impl Channel {
    /// Without a `kind` among the options, the URL tells it.
    pub fn new(url: &str, mut options: Options) -> Result<Self> {
        let given = read(&options, "kind", "'webhook', 'slack' or 'email'", |text| {
            ["webhook", "slack", "email"].into_iter().find(|kind| kind.eq_ignore_ascii_case(text))
        })?;
        let kind = match (given, expand(url)?.to_lowercase()) {
            (Some(kind), _) => kind,
            (None, url) if url.starts_with("smtp") => "email",
            (None, url) if url.starts_with("https://hooks.slack.com/") => "slack",
            (None, _) => "webhook",
        };
        options.insert("kind".into(), kind.into());
        Ok(Self { url: url.into(), options })
    }

    /// The URL for an admin who edits the channel. A webhook's is its password, so all of it is
    /// hidden unless it is a placeholder.
    pub fn redacted_url(&self) -> String {
        let is_placeholder = self.url.starts_with("${");
        match self.url.starts_with("smtp") {
            true => redact(&self.url),
            false if is_placeholder => redact_option("secret", &self.url),
            false => HIDDEN.into(),
        }
    }

    /// The URL and the options as they were written, secrets and all.
    pub fn into_definition(self) -> (String, Options) {
        (self.url, self.options)
    }

    /// Any option but the secret.
    pub fn public_option(&self, name: &str) -> Option<&str> {
        self.options.get(name).filter(|_| name != "secret").map(String::as_str)
    }

    pub fn is_signed(&self) -> bool {
        self.options.contains_key("secret")
    }

    /// Checks the definition. No I/O but for reading the files that it names.
    pub(crate) fn open(&self) -> Result<Sender> {
        self.sender().map_err(|error| self.secrets().conceal(error))
    }

    fn secrets(&self) -> Secrets {
        Secrets::read(self.options.values().chain([&self.url]).map(String::as_str))
    }

    fn sender(&self) -> Result<Sender> {
        let kind = self.public_option("kind").unwrap_or_default();
        let own: &[&str] = match kind {
            "email" => &["sender", "recipients"],
            "slack" => &[],
            _ => &["secret"],
        };
        let known = [&["kind", "ca_file", "description"], own].concat();
        refuse_unknown(&self.options, &format!("a channel of kind '{kind}'"), &known)?;
        let option = |name: &str| self.options.get(name).map(|text| expand(text)).transpose();
        let authorities = option("ca_file")?.map(|path| read_authorities(&path)).transpose()?;
        Ok(if kind == "email" {
            let required = |name| {
                option(name)?.ok_or_else(|| {
                    error!(InvalidArgument, "an email channel needs the option \"{name}\"")
                })
            };
            let (sender, recipients) = (required("sender")?, required("recipients")?);
            Sender::Email(Box::new(Mailer::new(&self.url, &sender, &recipients, authorities)?))
        } else {
            let url = expand(&self.url)?;
            Sender::Webhook(Webhook::new(&url, kind == "slack", option("secret")?, authorities)?)
        })
    }

    /// On success, tells of the recipients who were refused while others were not.
    pub(crate) async fn send(&self, message: &Message) -> Result<Option<String>, Refusal> {
        let secrets = self.secrets();
        let sender = self.open().map_err(Refusal::for_now)?;
        let sending = async {
            match sender {
                Sender::Email(mailer) => mailer.send(message).await,
                Sender::Webhook(webhook) => webhook.send(message).await.map(|()| None),
            }
        };
        let late = |_| Err(Refusal::for_now(format!("no answer in {} s", SEND_TIMEOUT.as_secs())));
        match tokio::time::timeout(SEND_TIMEOUT, sending).await.unwrap_or_else(late) {
            Ok(refused) => Ok(refused.map(|text| secrets.conceal_text(&text))),
            Err(refusal) => {
                Err(Refusal { reason: secrets.conceal_text(&refusal.reason), ..refusal })
            }
        }
    }
}

fn read_authorities(path: &str) -> Result<Vec<u8>> {
    let pem = std::fs::read(path).map_err(|cause| error!(Io, "cannot read \"{path}\": {cause}"))?;
    if !String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----") {
        return Err(error!(InvalidArgument, "\"{path}\" holds no certificate in PEM form"));
    }
    Ok(pem)
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    address.map_or(host == "localhost", |address| address.is_loopback())
}
