//! A login that each request carries: a password or a bearer token.

use concord_error::{Result, error};
use concord_urls::Address;
use reqwest::RequestBuilder;

use super::oauth::Token;
use super::{Http, secure_url};

pub enum Login {
    /// A user and a password.
    Password(String, String),
    Bearer(Token),
    /// The server takes a user's name on trust.
    NoSecret,
}

/// A [`Login`] that is ready for one request.
pub enum Authorization<'a> {
    Basic(&'a str, &'a str),
    Bearer(String),
    None,
}

impl Login {
    /// Takes the parameters that give a token. `user` goes with a password, if the URL has one.
    pub fn take_from(address: &mut Address, user: Option<&str>) -> Result<Self> {
        let token = address.take(&["token", "access_token", "accesstoken"]).map(Token::Fixed);
        let file = address.take(&["token_file"]).map(Token::File);
        let url = address.take(&["oauth_token_url"]);
        let (id, secret) = (address.take(&["client_id"]), address.take(&["client_secret"]));
        let scope = address.take(&["oauth_scope"]);
        let granted = match (url, id, secret) {
            (Some(url), Some(id), Some(secret)) => {
                Some(Token::granted(secure_url(&url, "oauth_token_url")?, id, secret, scope))
            }
            (None, None, None) => None,
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "oauth_token_url, client_id and client_secret go together"
                ));
            }
        };
        let mut tokens = [token, file, granted].into_iter().flatten();
        match (tokens.next(), tokens.next(), &address.password, user) {
            (Some(token), None, None, _) => Ok(Self::Bearer(token)),
            (None, _, None, _) => Ok(Self::NoSecret),
            (None, _, Some(password), Some(user)) => {
                Ok(Self::Password(user.to_owned(), password.clone()))
            }
            (None, ..) => Err(error!(InvalidArgument, "the URL has a password and no user")),
            _ => Err(error!(InvalidArgument, "the URL has more than one password or token")),
        }
    }

    pub async fn authorization(&self, http: &Http) -> Result<Authorization<'_>> {
        Ok(match self {
            Self::Password(user, password) => Authorization::Basic(user, password),
            Self::Bearer(token) => Authorization::Bearer(token.get(http, None).await?),
            Self::NoSecret => Authorization::None,
        })
    }
}

impl Authorization<'_> {
    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Basic(user, password) => request.basic_auth(user, Some(password)),
            Self::Bearer(token) => request.bearer_auth(token),
            Self::None => request,
        }
    }
}
