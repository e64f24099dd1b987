//! The `Authorization` header of a REST catalog: a fixed token, basic, OAuth2, or Google's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, HeaderValue};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::catalog::http::Http;
use crate::error::{Error, ErrorKind, Result, with_sources};
use crate::storage::Properties;

const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const GOOGLE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Auth {
    scheme: Scheme,
    /// The header in use, and when to renew it.
    held: Mutex<Option<(HeaderValue, Option<Instant>)>>,
}

enum Scheme {
    None,
    Basic { user: String, password: Option<String> },
    OAuth { url: String, form: Vec<(&'static str, String)> },
    Google { key_file: Option<String>, provider: Mutex<Option<Arc<dyn gcp_auth::TokenProvider>>> },
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: Option<serde_json::Value>,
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

fn bearer(token: &str) -> Result<HeaderValue> {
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
    pub(super) fn new(properties: &Properties) -> Result<Self> {
        let get = |key: &str| properties.get(key).map(str::to_owned);
        if properties
            .get("rest.sigv4-enabled")
            .is_some_and(|enabled| enabled.eq_ignore_ascii_case("true"))
        {
            return Err(Error::config(
                "rest.sigv4-enabled is not supported; attach AWS's catalog with type = glue",
            ));
        }
        let token = properties.get("token").map(bearer).transpose()?;
        let scheme = match properties
            .first(&["auth.type", "rest.auth.type"])
            .map(str::to_ascii_lowercase)
            .as_deref()
        {
            Some("noop" | "none") => Scheme::None,
            Some("basic") => Scheme::Basic {
                user: get("auth.basic.username").unwrap_or_default(),
                password: get("auth.basic.password"),
            },
            _ if is_google(properties)
                && token.is_none()
                && properties.get("credential").is_none() =>
            {
                Scheme::Google {
                    key_file: get("auth.google.credentials_path"),
                    provider: Mutex::default(),
                }
            }
            None | Some("oauth2" | "legacyoauth2" | "google") => oauth(properties)?,
            Some(other) => {
                return Err(Error::config(format!(
                    "auth.type {other} is not supported; use oauth2, google, basic or noop"
                )));
            }
        };
        Ok(Self { scheme, held: Mutex::new(token.map(|token| (token, None))) })
    }

    pub(super) fn can_renew(&self) -> bool {
        matches!(self.scheme, Scheme::OAuth { .. } | Scheme::Google { .. })
    }

    /// The header to send. It is renewed when it is about to expire, or is the one `rejected`.
    pub(super) async fn header(
        &self,
        http: &Http,
        rejected: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>> {
        let mut held = self.held.lock().await;
        if let Some((value, renew_at)) = &*held
            && rejected != Some(value)
            && renew_at.is_none_or(|at| Instant::now() < at)
        {
            return Ok(Some(value.clone()));
        }
        *held = match &self.scheme {
            Scheme::None => None,
            Scheme::Basic { user, password } => {
                let request =
                    http.client.get("http://localhost").basic_auth(user, password.as_ref()).build();
                request
                    .ok()
                    .and_then(|mut request| request.headers_mut().remove(AUTHORIZATION))
                    .map(|value| (value, None))
            }
            Scheme::OAuth { url, form } => Some(
                exchange(http, url, form)
                    .await
                    .map_err(|e| e.context("cannot get an OAuth2 token"))?,
            ),
            Scheme::Google { key_file, provider } => {
                let mut provider = provider.lock().await;
                if rejected.is_some() {
                    // A provider keeps its token until that expires by the clock.
                    *provider = None;
                }
                // The provider knows when to renew, so it is asked every time.
                Some((google(key_file.as_deref(), &mut provider).await?, Some(Instant::now())))
            }
        };
        Ok(held.as_ref().map(|(value, _)| value.clone()))
    }
}

fn oauth(properties: &Properties) -> Result<Scheme> {
    let (id, secret) = match properties.get("credential") {
        Some(credential) => {
            credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret))
        }
        None => match properties.get("auth.oauth2.client_secret") {
            Some(secret) => (properties.get("auth.oauth2.client_id"), secret),
            None => return Ok(Scheme::None),
        },
    };
    let url = match properties.first(&["oauth2-server-uri", "auth.oauth2.token_url"]) {
        Some(url) => url.to_owned(),
        None => format!("{}/v1/oauth/tokens", base_uri(properties)?),
    };
    let form = [
        ("grant_type", Some("client_credentials")),
        ("client_id", id),
        ("client_secret", Some(secret)),
        ("scope", properties.first(&["scope", "auth.oauth2.scope"]).or(Some("catalog"))),
        ("audience", properties.get("audience")),
        ("resource", properties.get("resource")),
    ];
    Ok(Scheme::OAuth {
        url,
        form: form.into_iter().filter_map(|(key, value)| Some((key, value?.to_owned()))).collect(),
    })
}

async fn exchange(
    http: &Http,
    url: &str,
    form: &[(&str, String)],
) -> Result<(HeaderValue, Option<Instant>)> {
    let asked_at = Instant::now();
    let grant: Grant = http.send(http.client.post(url).form(form).build()).await?.ok()?.json()?;
    let seconds =
        grant.expires_in.and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
    let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds * 0.9).ok());
    Ok((bearer(&grant.access_token)?, lifetime.and_then(|lifetime| asked_at.checked_add(lifetime))))
}

async fn google(
    key_file: Option<&str>,
    provider: &mut Option<Arc<dyn gcp_auth::TokenProvider>>,
) -> Result<HeaderValue> {
    let token = async {
        let provider = match (&*provider, key_file) {
            (Some(provider), _) => provider,
            (None, Some(path)) => {
                provider.insert(Arc::new(gcp_auth::CustomServiceAccount::from_file(path)?))
            }
            (None, None) => provider.insert(gcp_auth::provider().await?),
        };
        provider.token(&[GOOGLE_SCOPE]).await
    };
    let cause = match tokio::time::timeout(GOOGLE_TIMEOUT, token).await {
        Ok(Ok(token)) => return bearer(token.as_str()),
        Ok(Err(error)) => with_sources(&error),
        Err(_) => "timed out".into(),
    };
    let remedy =
        "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";
    Err(Error::new(
        ErrorKind::Denied,
        format!("no Google application default credentials ({cause}); {remedy}"),
    ))
}
