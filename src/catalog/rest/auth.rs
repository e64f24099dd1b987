//! The `Authorization` header of a REST catalog: a fixed token, basic, OAuth2, Google's or Entra's.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{HeaderMap, HeaderValue};
use tokio::sync::Mutex;

use super::entra::Entra;
use super::oauth::OAuth;
use crate::catalog::http::Http;
use crate::error::{Error, Result};
use crate::storage::Properties;
use crate::storage::google::GoogleAccount;

pub(super) struct Auth {
    /// Where new tokens come from.
    issuer: Option<Issuer>,
    /// The header in use, and when to renew it.
    held: Mutex<Option<(HeaderValue, Option<Instant>)>>,
}

enum Issuer {
    OAuth(OAuth),
    Google(GoogleAccount),
    Entra(Entra),
}

pub(super) fn is_google(properties: &Properties) -> bool {
    match properties.first(&["auth.type", "rest.auth.type"]) {
        Some(kind) => kind.eq_ignore_ascii_case("google"),
        // Unless asked, Google's credentials go to Google only.
        None => properties
            .get("uri")
            .is_some_and(|uri| uri.starts_with("https://biglake.googleapis.com/")),
    }
}

pub(super) fn base_uri(properties: &Properties) -> Result<&str> {
    properties
        .get("uri")
        .map(|uri| uri.trim_end_matches('/'))
        .ok_or_else(|| Error::config("a REST catalog needs a uri"))
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
        Error::config("the token holds a character that an HTTP header cannot have")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// An error reply without the token, which some servers echo.
pub(super) fn without_token(body: &[u8], authorization: Option<&HeaderValue>) -> Vec<u8> {
    let token = authorization
        .and_then(|value| value.to_str().ok()?.split(' ').nth(1))
        .filter(|token| token.len() > 5);
    token.map_or_else(
        || body.to_vec(),
        |token| String::from_utf8_lossy(body).replace(token, "***").into_bytes(),
    )
}

impl Auth {
    /// `headers` go with a request for a token.
    pub(super) fn new(properties: &Properties, headers: HeaderMap) -> Result<Self> {
        let get = |key: &str| properties.get(key);
        let mut fixed = get("token").map(bearer).transpose()?;
        let issuer = match properties
            .first(&["auth.type", "rest.auth.type"])
            .map(str::to_ascii_lowercase)
            .as_deref()
        {
            Some("noop" | "none") => None,
            Some("basic") => {
                let pair = ["auth.basic.username", "auth.basic.password"]
                    .map(|key| get(key).unwrap_or_default());
                let header = HeaderValue::try_from(format!(
                    "Basic {}",
                    BASE64_STANDARD.encode(pair.join(":"))
                ));
                fixed = fixed.or(header.ok());
                fixed.iter_mut().for_each(|header| header.set_sensitive(true));
                None
            }
            Some("entra") => Some(Issuer::Entra(Entra::new(properties))),
            _ if is_google(properties) && fixed.is_none() && get("credential").is_none() => {
                Some(Issuer::Google(GoogleAccount::new(
                    get("auth.google.credentials_path"),
                    get("auth.google.scopes"),
                )?))
            }
            None | Some("oauth2" | "legacyoauth2" | "google" | "sigv4") => {
                OAuth::of(properties, base_uri(properties)?, headers).map(Issuer::OAuth)
            }
            Some(other) => {
                return Err(Error::config(format!(
                    "auth.type {other} is not supported; use oauth2, google, entra, basic or noop"
                )));
            }
        };
        Ok(Self { issuer, held: Mutex::new(fixed.map(|header| (header, None))) })
    }

    pub(super) fn can_renew(&self) -> bool {
        self.issuer.is_some()
    }

    /// The header to send. It is renewed when it is about to expire, or is the one `rejected`.
    pub(super) async fn header(
        &self,
        http: &Http,
        rejected: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>> {
        let mut held = self.held.lock().await;
        let serves = held.as_ref().is_some_and(|(value, due)| {
            rejected != Some(value) && due.is_none_or(|due| Instant::now() < due)
        });
        if let Some(issuer) = self.issuer.as_ref().filter(|_| !serves) {
            let (token, due) = match issuer {
                Issuer::OAuth(oauth) => oauth.token(http).await?,
                Issuer::Entra(entra) => Box::pin(entra.token(http)).await?,
                // The account knows when to renew, so it is asked every time.
                Issuer::Google(account) => {
                    let rejected =
                        rejected.and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
                    (account.token(rejected).await?, Some(Instant::now()))
                }
            };
            *held = Some((bearer(&token)?, due));
        }
        Ok(held.as_ref().map(|(value, _)| value.clone()))
    }
}
