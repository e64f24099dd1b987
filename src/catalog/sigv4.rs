//! Requests to a catalog that AWS runs.

use reqwest::Request;
use reqwest::header::AUTHORIZATION;

use super::http::{Http, Reply};
use crate::error::{Error, Result, with_sources};
use crate::runtime::Lease;
use crate::storage::aws::{Account, sign_request};

pub(super) struct Signer {
    pub(super) account: Account,
    pub(super) region: String,
    pub(super) service: String,
}

impl Signer {
    /// If the keys are rejected and others can be had, it tries those.
    pub(super) async fn send(
        &self,
        http: &Http,
        request: reqwest::Result<Request>,
        lease: Option<&Lease>,
    ) -> Result<Reply> {
        let mut request = request.map_err(|error| {
            Error::config(format!("cannot make the request: {}", with_sources(&error)))
        })?;
        // The signature needs that header, so Iceberg's clients send a token under another.
        if let Some(token) = request.headers_mut().remove(AUTHORIZATION) {
            request.headers_mut().insert("original-authorization", token);
        }
        let (mut keys, mut may_renew) = (self.account.credentials(None).await?, true);
        loop {
            let mut signed =
                request.try_clone().ok_or_else(|| Error::config("cannot repeat the request"))?;
            sign_request(&mut signed, &keys, &self.region, &self.service)?;
            let mut reply = http.send_counted(Ok(signed), lease).await?;
            if reply.status.is_success() {
                return Ok(reply);
            }
            let complaint = reply.complaint();
            if std::mem::take(&mut may_renew)
                && (complaint.contains("ExpiredToken") || complaint.contains("security token"))
            {
                let renewed = self.account.credentials(Some(&keys)).await?;
                if std::mem::replace(&mut keys, renewed) != keys {
                    continue;
                }
            }
            // A complaint about the signature quotes the request.
            if let Some(token) = keys.session_token() {
                reply.body =
                    String::from_utf8_lossy(&reply.body).replace(token, "***").into_bytes();
            }
            return Ok(reply);
        }
    }
}
