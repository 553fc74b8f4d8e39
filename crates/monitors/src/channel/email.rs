//! Sends a message as a mail with a plain and an HTML part.
//!
//! Invariant: mail leaves this machine unencrypted only if the URL allows it in so many words.

use concord_error::{Error, Result, error};
use concord_urls::Address;
use lettre::address::Envelope;
use lettre::message::{Mailbox, Mailboxes, MultiPart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::{self, AsyncSmtpTransport};
use lettre::{AsyncTransport, Tokio1Executor};

use super::{Refusal, is_loopback};
use crate::message::Message;

/// The replies that ask for a login or refuse one. Somebody may be about to mend the channel.
const LOGIN_REPLIES: [u16; 3] = [530, 534, 535];

pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    sender: Mailbox,
    recipients: Vec<Mailbox>,
}

impl Mailer {
    pub fn new(
        url: &str,
        sender: &str,
        recipients: &str,
        authorities: Option<Vec<u8>>,
    ) -> Result<Self> {
        let invalid = |name: &str, what: &str| {
            error!(InvalidArgument, "option \"{name}\" must be {what}")
                .with_hint("An address is written ana@example.com or Ana <ana@example.com>.")
        };
        let recipients = recipients.parse::<Mailboxes>().map(Vec::from).unwrap_or_default();
        if recipients.is_empty() {
            return Err(invalid("recipients", "a list of mail addresses"));
        }
        let sender = sender.parse().map_err(|_| invalid("sender", "a mail address"))?;
        Ok(Self { transport: transport(url, authorities)?, sender, recipients })
    }

    pub async fn send(&self, message: &Message) -> Result<Option<String>, Refusal> {
        let mail = lettre::Message::builder()
            .from(self.sender.clone())
            .subject(message.subject())
            .date(message.created_at.into())
            .message_id(Some(format!("<{}@{}>", message.id, self.sender.email.domain())));
        let mail = self.recipients.iter().cloned().fold(mail, |mail, to| mail.to(to));
        let mail =
            mail.multipart(MultiPart::alternative_plain_html(message.text(), message.html()));
        let mail = mail.map_err(Refusal::for_good)?.formatted();
        match self.send_to(&self.recipients, &mail).await {
            Err(refusal) if refusal.is_final && self.recipients.len() > 1 => {}
            outcome => return outcome.map(|()| None),
        }
        // One unknown address fails the whole transaction, and must not silence the others.
        let mut refused = Vec::new();
        for recipient in &self.recipients {
            match self.send_to(std::slice::from_ref(recipient), &mail).await {
                Err(refusal) if refusal.is_final => {
                    refused.push(format!("{}: {}", recipient.email, refusal.reason));
                }
                outcome => outcome?,
            }
        }
        if refused.len() == self.recipients.len() {
            return Err(Refusal::for_good(refused.join("; ")));
        }
        Ok((!refused.is_empty()).then(|| refused.join("; ")))
    }

    async fn send_to(&self, recipients: &[Mailbox], mail: &[u8]) -> Result<(), Refusal> {
        let recipients = recipients.iter().map(|each| each.email.clone()).collect();
        let envelope = Envelope::new(Some(self.sender.email.clone()), recipients);
        let outcome = self.transport.send_raw(&envelope.map_err(Refusal::for_good)?, mail).await;
        outcome.map(drop).map_err(|cause| {
            let is_login = cause.status().is_some_and(|code| LOGIN_REPLIES.contains(&code.into()));
            Refusal { is_final: cause.is_permanent() && !is_login, ..Refusal::for_now(cause) }
        })
    }
}

fn transport(
    url: &str,
    authorities: Option<Vec<u8>>,
) -> Result<AsyncSmtpTransport<Tokio1Executor>> {
    let address = Address::parse(url).ok().filter(|address| {
        ["smtp", "smtps"].contains(&address.scheme.as_str()) && !address.host.is_empty()
    });
    let mut address = address.ok_or_else(|| {
        error!(InvalidArgument, "the channel's URL is not a valid smtp:// or smtps:// URL")
    })?;
    let mode = address.take(&["tls"]);
    address.finish()?;
    let unusable = |cause: smtp::Error| -> Error {
        error!(InvalidArgument, "the TLS settings cannot be used: {cause}")
    };
    let mut parameters = TlsParameters::builder(address.host.clone());
    if let Some(pem) = authorities {
        parameters =
            parameters.add_root_certificate(Certificate::from_pem(&pem).map_err(unusable)?);
    }
    let parameters = parameters.build().map_err(unusable)?;
    let (tls, port) = match (address.scheme.as_str(), mode.as_deref()) {
        ("smtps", None | Some("required")) => (Tls::Wrapper(parameters), smtp::SUBMISSIONS_PORT),
        ("smtp", None) if is_loopback(&address.host) => {
            (Tls::Opportunistic(parameters), smtp::SMTP_PORT)
        }
        ("smtp", None | Some("required")) => (Tls::Required(parameters), smtp::SUBMISSION_PORT),
        ("smtp", Some("opportunistic")) => (Tls::Opportunistic(parameters), smtp::SMTP_PORT),
        ("smtp", Some("none")) => (Tls::None, smtp::SMTP_PORT),
        _ => {
            return Err(error!(InvalidArgument, "URL parameter \"tls\" is not valid")
                .with_hint("For smtp:// it is required, opportunistic or none."));
        }
    };
    let mut transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&address.host)
        .port(address.port.unwrap_or(port))
        .tls(tls);
    if let Some(user) = address.user {
        transport =
            transport.credentials(Credentials::new(user, address.password.unwrap_or_default()));
    }
    Ok(transport.build())
}
