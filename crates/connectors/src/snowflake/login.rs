//! The ways to log in to Snowflake, and the token that a key pair signs.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use concord_error::{Result, error};
use concord_urls::Address;
use serde_json::{Value, json};

use crate::http::oauth::Token;
use crate::http::{Http, read_file, secure_url};

/// Long enough for a login that is throttled, and far below Snowflake's limit of an hour.
const JWT_SECONDS: i64 = 300;

pub struct Login {
    account: String,
    user: Option<String>,
    proof: Proof,
}

enum Proof {
    Password { password: String, passcode: Option<String> },
    KeyPair(RsaKeyPair),
    Token { authenticator: &'static str, token: Token },
}

impl Login {
    pub fn take_from(address: &mut Address, account: &str) -> Result<Self> {
        let proof = Proof::take_from(address)?;
        let is_oauth = matches!(proof, Proof::Token { authenticator: "OAUTH", .. });
        if address.user.is_none() && !is_oauth {
            return Err(error!(InvalidArgument, "the URL names no user")
                .with_hint("Write snowflake://user@account/database."));
        }
        Ok(Self { account: account.to_uppercase(), user: address.user.clone(), proof })
    }

    /// The fields of a login request that say who we are.
    pub async fn fields(&self, http: &Http) -> Result<Value> {
        let mut fields = match &self.proof {
            Proof::Password { password, passcode: None } => json!({"PASSWORD": password}),
            Proof::Password { password, passcode: Some(passcode) } => {
                json!({"PASSWORD": password, "PASSCODE": passcode, "EXT_AUTHN_DUO_METHOD": "passcode"})
            }
            Proof::KeyPair(key) => {
                json!({"AUTHENTICATOR": "SNOWFLAKE_JWT", "TOKEN": self.jwt(key)?})
            }
            Proof::Token { authenticator, token } => {
                json!({"AUTHENTICATOR": authenticator, "TOKEN": token.get(http, None).await?})
            }
        };
        fields["ACCOUNT_NAME"] = self.account.as_str().into();
        if let Some(user) = &self.user {
            fields["LOGIN_NAME"] = user.as_str().into();
        }
        Ok(fields)
    }

    fn jwt(&self, key: &RsaKeyPair) -> Result<String> {
        let failed = |_| error!(InvalidArgument, "the private key cannot sign");
        let public = key.public_key().as_der().map_err(failed)?;
        let fingerprint = STANDARD.encode(digest(&SHA256, public.as_ref()));
        let user = self.user.as_deref().unwrap_or_default().to_uppercase();
        let (subject, now) = (format!("{}.{user}", self.account), chrono::Utc::now().timestamp());
        let issuer = format!("{subject}.SHA256:{fingerprint}");
        let claims = json!({"iss": issuer, "sub": subject, "iat": now, "exp": now + JWT_SECONDS});
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(failed)?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl Proof {
    fn take_from(address: &mut Address) -> Result<Self> {
        let named = address.take(&["authenticator"]).map(|name| name.to_lowercase());
        let key_file = address.take(&["private_key_file", "private_key_path", "privatekeyfile"]);
        let key = address.take(&["private_key", "privatekey", "private_key_base64"]);
        let passphrase =
            address.take(&["private_key_passphrase", "private_key_file_pwd", "private_key_pwd"]);
        let passcode = address.take(&["passcode"]);
        let token = take_token(address)?;
        let password = address.password.clone();
        let guessed = match &token {
            _ if key.is_some() || key_file.is_some() => "snowflake_jwt",
            Some(Token::Granted(_)) => "oauth",
            Some(_) if address.user.is_none() => "oauth",
            Some(_) => "programmatic_access_token",
            None => "snowflake",
        };
        let lacking = |what: &str| {
            error!(InvalidArgument, "the URL has no {what}").with_hint(
                "Log in with private_key_file=, token=, oauth_client_id= or user:password@.",
            )
        };
        let authenticator = match named.as_deref().unwrap_or(guessed) {
            "snowflake" | "username_password_mfa" => {
                let password = password.ok_or_else(|| lacking("password"))?;
                return Ok(Self::Password { password, passcode });
            }
            "snowflake_jwt" => {
                let key = key_file.as_deref().map(read_file).transpose()?.or(key);
                let key = key.ok_or_else(|| lacking("private key"))?;
                return private_key(&key, passphrase.as_deref()).map(Self::KeyPair);
            }
            "oauth" | "oauth_client_credentials" => "OAUTH",
            "programmatic_access_token" | "pat" => "PROGRAMMATIC_ACCESS_TOKEN",
            other => {
                return Err(error!(Unsupported, "authenticator \"{other}\" is not supported")
                    .with_hint(
                        "Choose snowflake_jwt, programmatic_access_token, oauth or snowflake.",
                    ));
            }
        };
        let token = token.or(password.map(Token::Fixed)).ok_or_else(|| lacking("token"))?;
        Ok(Self::Token { authenticator, token })
    }
}

fn take_token(address: &mut Address) -> Result<Option<Token>> {
    let given = address.take(&["token"]).map(Token::Fixed);
    let given = given.or(address.take(&["token_file", "token_file_path"]).map(Token::File));
    let id = address.take(&["oauth_client_id", "oauthclientid"]);
    let secret = address.take(&["oauth_client_secret", "oauthclientsecret"]);
    let url = address.take(&["oauth_token_request_url", "oauthtokenrequesturl"]);
    let scope = address.take(&["oauth_scope", "oauthscope"]);
    match (id, secret, url) {
        (None, None, None) => Ok(given),
        (Some(id), Some(secret), Some(url)) => {
            let url = secure_url(&url, "oauth_token_request_url")?;
            Ok(Some(Token::granted(url, id, secret, scope)))
        }
        _ => Err(error!(
            InvalidArgument,
            "oauth_client_id, oauth_client_secret and oauth_token_request_url go together"
        )),
    }
}

/// Reads PEM, or the base64 of PEM or of DER: PKCS #8, encrypted or not, or PKCS #1.
fn private_key(text: &str, passphrase: Option<&str>) -> Result<RsaKeyPair> {
    let invalid =
        || error!(InvalidArgument, "the private key is not an RSA key of 2048 bits or more");
    let body: String = text.lines().filter(|line| !line.starts_with("-----")).collect();
    let body = body.replace([' ', '\t'], "");
    let der = STANDARD.decode(&body).or_else(|_| URL_SAFE.decode(&body)).map_err(|_| invalid())?;
    if der.starts_with(b"-----") {
        return private_key(&String::from_utf8_lossy(&der), passphrase);
    }
    if let Ok(key) = RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)) {
        return Ok(key);
    }
    let encrypted = match pkcs8::EncryptedPrivateKeyInfo::try_from(&der[..]) {
        Ok(encrypted) => encrypted,
        Err(_) if text.contains("ENCRYPTED") => return Err(unknown_cipher()),
        Err(_) => return Err(invalid()),
    };
    let passphrase = passphrase.ok_or_else(|| {
        error!(InvalidArgument, "the private key is encrypted")
            .with_hint("Give its passphrase as private_key_passphrase.")
    })?;
    let wrong = || error!(InvalidArgument, "the passphrase does not open the private key");
    let plain = encrypted.decrypt(passphrase).map_err(|cause| match cause {
        pkcs8::Error::EncryptedPrivateKey(
            pkcs8::pkcs5::Error::UnsupportedAlgorithm { .. }
            | pkcs8::pkcs5::Error::NoPbes1CryptSupport,
        ) => unknown_cipher(),
        _ => wrong(),
    })?;
    RsaKeyPair::from_pkcs8(plain.as_bytes()).map_err(|_| invalid())
}

fn unknown_cipher() -> concord_error::Error {
    error!(Unsupported, "the private key is encrypted with a cipher that is not supported")
        .with_hint("Encrypt it anew: openssl pkcs8 -topk8 -v2 aes256 -in old.p8 -out new.p8")
}
