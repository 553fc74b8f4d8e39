//! How far a server's certificate is checked, in the terms of libpq's `sslmode`.

use std::sync::Arc;

use concord_error::{Error, Result, error};
use concord_urls::Address;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    /// Encrypt if the server can, with no check of who it is.
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug, Clone)]
pub struct Tls {
    pub mode: Mode,
    /// A PEM file of authorities to trust in place of the system's.
    pub root_file: Option<String>,
    /// The client's certificate and key files.
    pub identity: Option<(String, String)>,
}

impl Tls {
    /// Takes the TLS parameters of PostgreSQL's and MySQL's URLs.
    pub fn take_from(address: &mut Address) -> Result<Self> {
        let root_file = address.take(&["sslrootcert", "ssl-ca", "ssl_ca", "sslca"]);
        let certificate = address.take(&["sslcert", "ssl-cert", "ssl_cert"]);
        let key = address.take(&["sslkey", "ssl-key", "ssl_key"]);
        let named = address.take(&[
            "sslmode",
            "ssl-mode",
            "ssl_mode",
            "ssl",
            "usessl",
            "require_ssl",
            "tls",
        ]);
        let mode = match named.map(|mode| mode.to_lowercase().replace('_', "-")).as_deref() {
            Some("disable" | "disabled" | "false") => Mode::Disable,
            None | Some("require" | "required" | "true") if root_file.is_some() => Mode::VerifyCa,
            None | Some("allow" | "prefer" | "preferred") => Mode::Prefer,
            Some("require" | "required" | "true" | "skip-verify") => Mode::Require,
            Some("verify-ca") => Mode::VerifyCa,
            Some("verify-full" | "verify-identity") => Mode::VerifyFull,
            Some(other) => {
                return Err(error!(InvalidArgument, "sslmode \"{other}\" is not known")
                    .with_hint("Choose disable, prefer, require, verify-ca or verify-full."));
            }
        };
        if certificate.is_some() != key.is_some() {
            return Err(error!(InvalidArgument, "sslcert and sslkey must be given together"));
        }
        let root_file = root_file.filter(|file| file != "system");
        Ok(Self { mode, root_file, identity: certificate.zip(key) })
    }

    /// The authorities to trust; none when the certificate is not checked.
    pub fn roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.root_file {
            _ if self.mode < Mode::VerifyCa => Ok(Vec::new()),
            Some(path) => certificates(path),
            None => Ok(rustls_native_certs::load_native_certs().certs),
        }
    }

    pub fn client_config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.roots()?);
        let algorithms = provider.signature_verification_algorithms;
        let invalid = |cause| error!(InvalidArgument, "the TLS settings cannot be used: {cause}");
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                mode: self.mode,
                roots,
                algorithms,
            }));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|cause| unreadable(key, cause))?;
        builder.with_client_auth_cert(certificates(certificate)?, key).map_err(invalid)
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| unreadable(path, cause))?;
    if found.is_empty() { Err(unreadable(path, "it holds no certificate")) } else { Ok(found) }
}

fn unreadable(path: &str, cause: impl std::fmt::Display) -> Error {
    error!(InvalidArgument, "cannot read PEM file \"{path}\": {cause}")
}

#[derive(Debug)]
struct Verifier {
    mode: Mode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= Mode::VerifyCa {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                chain,
                now,
                algorithms,
            )?;
            if self.mode == Mode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.judge(crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.algorithms,
        ))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.judge(crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.algorithms,
        ))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// Where any certificate will do, so will one that rustls cannot parse, such as X.509 v1.
    fn judge(
        &self,
        signature: Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.mode < Mode::VerifyCa {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            signature
        }
    }
}
