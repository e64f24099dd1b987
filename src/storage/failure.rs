//! A store's error as one of ours: its kind, its remedy, and no secret.

use std::io::ErrorKind as Io;

use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};

use super::access::Access;
use super::location::Location;
use crate::error::{Error, ErrorKind, with_sources};

/// How the HTTP client words a status that says nothing of the request itself.
const OVERLOADED: [&str; 5] = ["code: 429", "code: 500", "code: 502", "code: 503", "code: 504"];

/// Whether a store that failed like this on a range may still serve the whole file. If it is
/// overloaded, asking for more would make that worse.
pub(super) fn may_be_about_range(error: &Error) -> bool {
    let text = error.to_string();
    error.kind() == ErrorKind::Unavailable && !OVERLOADED.iter().any(|status| text.contains(status))
}

pub(super) fn describe(error: object_store::Error, location: &Location, access: &Access) -> Error {
    let causes =
        || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<Error>()) {
        return Error::new(ours.kind(), access.scrub(&ours.to_string()));
    }
    let io =
        causes().find_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind);
    let whole = with_sources(&error);
    // HDFS sends a Java stack trace.
    let text = access.scrub(&without_xml(whole.split("\n\tat ").next().unwrap_or_default()));
    let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let denied =
        |remedy: &str| Error::new(ErrorKind::Denied, format!("access denied ({text}); {remedy}"));
    // The client gives the refusal of a listing no kind.
    let is_denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
        || says(&["code: 401", "code: 403"])
        || io == Some(Io::PermissionDenied);
    let described = if location.is_in_hadoop() && says(&["SIMPLE authentication is not enabled"]) {
        denied(
            "point HADOOP_CONF_DIR at the cluster's configuration, which turns Kerberos on, and run kinit",
        )
    } else if location.is_in_hadoop() && says(&["GSSAPI error", "SASL mechanism", "libgssapi"]) {
        denied("run kinit for a Kerberos ticket, which needs the system's libgssapi_krb5")
    } else if location.is_in_hadoop() && says(&["RPC listener disconnected"]) {
        Error::unavailable(format!(
            "{text}; a name node hangs up like this if it needs Kerberos, so point HADOOP_CONF_DIR at the cluster's configuration, and run kinit"
        ))
    } else if is_denied || says(&["ExpiredToken", "InvalidToken", "AccessControlException"]) {
        denied(match location.family() {
            "file" | "hdfs" | "viewfs" => "check the file's permissions",
            "s3" => {
                "check the credentials. Without s3:ListBucket, S3 also answers so for a file that does not exist"
            }
            _ => "check the credentials",
        })
    } else if matches!(error, NotFound { .. }) || io == Some(Io::NotADirectory) {
        Error::new(ErrorKind::FileNotFound, "file not found")
    } else if says(&["BadScheme", "scheme is not allowed"]) {
        Error::config(
            "the store's endpoint is plain http; set AWS_ALLOW_HTTP=true (AZURE_ALLOW_HTTP for Azure) to allow that",
        )
    } else if says(&["code: 405"]) && location.authority.ends_with("--table-s3") {
        Error::config(
            "S3 Tables lets no one list a table's files; open the table by its catalog, and leave out orphan_files",
        )
    } else if says(&["code: 429", "code: 503"]) {
        Error::unavailable(format!(
            "{text}; the store went on refusing requests, so wait, or lower iceberg.concurrency"
        ))
    } else {
        Error::unavailable(text.clone())
    };
    if text == whole { described.caused_by(error) } else { described }
}

/// Keeps only the code of an XML error body: the rest can quote the request's credentials.
fn without_xml(message: &str) -> String {
    let Some(start) = message.find("<?xml").or_else(|| message.find("<Error")) else {
        return message.chars().take(600).collect();
    };
    let code = message.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    format!("{}{}", &message[..start], code.map_or("", |(code, _)| code))
}
