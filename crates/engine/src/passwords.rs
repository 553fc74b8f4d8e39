//! Checks passwords. Only SCRAM-SHA-256 verifiers are kept, never the passwords themselves.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use concord_error::{Error, error};

const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// What a server needs to check a password (RFC 5802).
pub struct Verifier {
    pub iterations: NonZeroU32,
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Verifier {
    pub(crate) fn new(password: &str) -> Self {
        Self::derive(password, rand::random::<[u8; 16]>().into(), ITERATIONS)
    }

    fn derive(password: &str, salt: Vec<u8>, iterations: NonZeroU32) -> Self {
        // Like PostgreSQL, take a password that SASLprep refuses as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut salted = [0; 32];
        let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
        pbkdf2::derive(algorithm, iterations, &salt, password.as_bytes(), &mut salted);
        let stored_key = sha256(&sign(&salted, b"Client Key"));
        Self { iterations, salt, stored_key, server_key: sign(&salted, b"Server Key") }
    }

    /// Reads `SCRAM-SHA-256$iterations:salt$stored_key:server_key`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let parts: Vec<&str> = text.strip_prefix("SCRAM-SHA-256$")?.split([':', '$']).collect();
        let [iterations, salt, stored_key, server_key] = parts[..] else { return None };
        let key = |text| STANDARD.decode(text).ok().filter(|key| key.len() == 32);
        Some(Self {
            iterations: iterations.parse().ok()?,
            salt: STANDARD.decode(salt).ok()?,
            stored_key: key(stored_key)?,
            server_key: key(server_key)?,
        })
    }

    pub(crate) fn to_text(&self) -> String {
        let [salt, stored_key, server_key] =
            [&self.salt, &self.stored_key, &self.server_key].map(|bytes| STANDARD.encode(bytes));
        format!("SCRAM-SHA-256${}:{salt}${stored_key}:{server_key}", self.iterations)
    }

    /// Stands in for an unknown user, so that a login does not tell which names exist.
    pub(crate) fn decoy(user: &str) -> Self {
        static SECRET: LazyLock<[u8; 32]> = LazyLock::new(rand::random);
        let salt = sign(&*SECRET, user.as_bytes())[..16].to_vec();
        Self { iterations: ITERATIONS, salt, stored_key: vec![0; 32], server_key: vec![0; 32] }
    }

    pub(crate) fn accepts_password(&self, password: &str) -> bool {
        let given = Self::derive(password, self.salt.clone(), self.iterations);
        constant_time::verify_slices_are_equal(&given.stored_key, &self.stored_key).is_ok()
    }

    /// The error for a wrong password or an unknown user.
    pub fn refusal(user: &str) -> Error {
        error!(Authentication, "password authentication failed for user \"{user}\"")
    }
}

fn sign(key: &[u8], message: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().to_vec()
}

fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, bytes).as_ref().to_vec()
}
