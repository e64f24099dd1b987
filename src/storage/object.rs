//! Reads one file or folder of a store, checking every answer. Errors here give the cause only;
//! the caller says which file it was.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use datafusion::common::runtime::SpawnedTask;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    GetOptions, GetRange, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt,
};

use super::Location;
use super::access::Access;
use super::requests::Permit;
use crate::error::{Error, ErrorKind, Result, with_sources};

#[derive(Debug, Clone)]
pub(crate) struct Object {
    pub(crate) access: Arc<Access>,
    pub(crate) location: Location,
}

/// The part of a file to fetch.
#[derive(Debug, Clone)]
pub(crate) enum Part {
    All,
    Range(Range<u64>),
    Last(u64),
}

/// Tells one content of a file from another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ObjectVersion {
    pub(crate) size: u64,
    tag: Result<String, DateTime<Utc>>,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) files: Vec<(String, DateTime<Utc>)>,
    pub(crate) folders: Vec<String>,
}

/// An answer whose bytes are still arriving. It counts as a read in flight until it is dropped.
pub(crate) struct Body<'a> {
    pub(crate) object_version: ObjectVersion,
    /// The bytes that are yet to come.
    pub(crate) range: Range<u64>,
    source: Source,
    object: &'a Object,
    _request: Permit,
}

enum Source {
    File(Arc<std::fs::File>),
    Stream(BoxStream<'static, object_store::Result<Bytes>>),
}

impl Object {
    /// Another place in the same store.
    pub(crate) fn at(&self, location: Location) -> Self {
        Self { access: Arc::clone(&self.access), location }
    }

    pub(crate) fn join(&self, name: &str) -> Self {
        self.at(self.location.join(name))
    }

    /// Names this file in an error about it.
    pub(crate) fn with_path(&self, error: Error) -> Error {
        error.context(format_args!("cannot read {}", self.location))
    }

    fn path(&self) -> Option<Path> {
        let key = &self.location.key;
        Path::parse(key).ok().filter(|_| !key.starts_with('/'))
    }

    /// Whether some store serves this place, and its client can name the path.
    pub(crate) fn is_addressable(&self) -> bool {
        self.path().is_some() && self.access.has_store(&self.location)
    }

    async fn address(&self) -> Result<(&dyn ObjectStore, Path)> {
        let path = self.path().ok_or_else(|| {
            Error::config(
                "the path has a doubled slash, a `.` or `..` part, or a control character, which \
                 the object store client cannot address; copy the file to a plain path",
            )
        })?;
        Ok((self.access.store(&self.location).await?, path))
    }

    /// `None` says that the store cannot serve this part, and that the whole file must be fetched:
    /// it ignores ranges, or the file is empty.
    pub(crate) async fn get(&self, part: Part) -> Result<Option<Body<'_>>> {
        let (store, path) = self.address().await?;
        let request = self.access.requests.permit_for(&self.location).await;
        let range = match &part {
            Part::All => None,
            Part::Range(range) => Some(GetRange::Bounded(range.clone())),
            Part::Last(length) => Some(GetRange::Suffix(*length)),
        };
        let get = |range: Option<GetRange>| {
            self.access
                .requests
                .in_time(store.get_opts(&path, GetOptions { range, ..GetOptions::default() }))
        };
        let mut answer = get(range).await?;
        if let (Err(object_store::Error::NotSupported { .. }), Part::Last(length)) =
            (&answer, &part)
        {
            // Azure has no suffix ranges.
            let size = self
                .access
                .requests
                .in_time(store.head(&path))
                .await?
                .map_err(|e| self.describe(e))?
                .size;
            answer = get(Some(GetRange::Bounded(size.saturating_sub(*length)..size))).await?;
        }
        let answer = match answer.map_err(|error| self.describe(error)) {
            Ok(answer) => answer,
            Err(error) if error.kind() == ErrorKind::Unavailable && !matches!(part, Part::All) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let size = answer.meta.size;
        let expected = match part {
            Part::All => 0..size,
            Part::Range(range) => range.start..range.end.min(size),
            Part::Last(length) => size.saturating_sub(length)..size,
        };
        if answer.range != expected {
            return Ok(None);
        }
        let source = match answer.payload {
            GetResultPayload::File(file, _) => Source::File(Arc::new(file)),
            GetResultPayload::Stream(stream) => Source::Stream(stream),
        };
        Ok(Some(Body {
            object_version: ObjectVersion::of(answer.meta),
            range: expected,
            source,
            object: self,
            _request: request,
        }))
    }

    pub(crate) async fn get_all(&self) -> Result<Body<'_>> {
        self.get(Part::All)
            .await?
            .ok_or_else(|| Error::unavailable("the store answered with only a part of the file"))
    }

    /// The whole of a file that should be small, or `None` if it does not exist. `admit` gets its
    /// size first, and may refuse it.
    pub(crate) async fn read_small(
        &self,
        max_bytes: u64,
        admit: impl FnOnce(usize) -> Result<()>,
    ) -> Result<Option<Bytes>> {
        let read = async {
            let body = self.get_all().await?;
            if body.object_version.size > max_bytes {
                return Err(Error::new(
                    ErrorKind::Limit,
                    format!("it is larger than the {max_bytes} bytes that such a file may have"),
                ));
            }
            admit(body.object_version.size as usize)?;
            body.collect().await
        };
        self.unless_absent(read.await)
    }

    pub(crate) async fn exists(&self) -> Result<bool> {
        Ok(self.size().await?.is_some())
    }

    /// `None` if it does not exist.
    pub(crate) async fn size(&self) -> Result<Option<u64>> {
        let head = async {
            let (store, path) = self.address().await?;
            let _request = self.access.requests.permit_for(&self.location).await;
            self.access
                .requests
                .in_time(store.head(&path))
                .await?
                .map_err(|error| self.describe(error))
        };
        Ok(self.unless_absent(head.await)?.map(|file| file.size))
    }

    /// The files and folders directly in this folder.
    pub(crate) async fn list(&self) -> Result<Listing> {
        let list = async {
            let (store, path) = self.address().await?;
            let _request = self.access.requests.permit_for(&self.location).await;
            // A large folder takes many pages, and the client shows none until it has all.
            let pages = tokio::time::timeout(
                self.access.requests.timeout * 10,
                store.list_with_delimiter(Some(&path)),
            )
            .await;
            let pages = pages.map_err(|_| {
                Error::unavailable("timed out; check the endpoint, or raise iceberg.timeout_ms")
            })?;
            pages.map_err(|error| self.describe(error))
        };
        let found = match list.await {
            Err(error) if error.kind() == ErrorKind::FileNotFound => return Ok(Listing::default()),
            found => found
                .map_err(|error| error.context(format_args!("cannot list {}", self.location)))?,
        };
        let name = |path: &Path| path.filename().map(str::to_owned);
        Ok(Listing {
            files: found
                .objects
                .iter()
                .filter_map(|file| Some((name(&file.location)?, file.last_modified)))
                .collect(),
            folders: found.common_prefixes.iter().filter_map(name).collect(),
        })
    }

    /// The names of files directly in this folder that sort after `after`, and whether those are all
    /// of them. It stops after `most` keys, so that it can cost one request in a folder of any size.
    pub(crate) async fn list_some(&self, after: &str, most: usize) -> Result<(Vec<String>, bool)> {
        if self.location.is_local() {
            // Local files are listed in no order, so a part would say nothing.
            let names = self.list().await?.files.into_iter().map(|(name, _)| name);
            return Ok((names.filter(|name| name.as_str() > after).collect(), true));
        }
        let list = async {
            let (store, path) = self.address().await?;
            let _request = self.access.requests.permit_for(&self.location).await;
            let mut files = match after {
                "" => store.list(Some(&path)),
                _ => store.list_with_offset(Some(&path), &path.clone().join(after)),
            };
            let (mut names, depth) = (Vec::new(), path.parts().count() + 1);
            for _ in 0..most {
                let Some(file) = self.access.requests.in_time(files.next()).await? else {
                    return Ok((names, true));
                };
                let key = file.map_err(|error| self.describe(error))?.location;
                names.extend(
                    key.filename().filter(|_| key.parts().count() == depth).map(Into::into),
                );
            }
            Ok((names, false))
        };
        list.await
            .map_err(|error: Error| error.context(format_args!("cannot list {}", self.location)))
    }

    /// Shows `visit` every file below this folder, at any depth, until it returns false. Returns
    /// whether it has seen them all.
    pub(crate) async fn walk(
        &self,
        mut visit: impl FnMut(&ObjectMeta) -> Result<bool>,
    ) -> Result<bool> {
        let cannot_list =
            |error: Error| error.context(format_args!("cannot list {}", self.location));
        let (store, path) = self.address().await.map_err(cannot_list)?;
        let _request = self.access.requests.permit_for(&self.location).await;
        let mut files = store.list(Some(&path));
        while let Some(file) =
            self.access.requests.in_time(files.next()).await.map_err(cannot_list)?
        {
            if !visit(&file.map_err(|error| cannot_list(self.describe(error)))?)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn unless_absent<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.kind() == ErrorKind::FileNotFound => Ok(None),
            Err(error) => Err(self.with_path(error)),
        }
    }

    fn describe(&self, error: object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        use std::io::ErrorKind as Io;
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let io = causes
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
            .map(std::io::Error::kind)
            .next();
        let whole = with_sources(&error);
        let text = self.access.properties.scrub(&without_xml(&whole));
        let holds_no_secret = text == whole;
        let denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || io == Some(Io::PermissionDenied);
        let described = if denied || text.contains("ExpiredToken") {
            let remedy = match self.location.family() {
                "file" => "check the file's permissions",
                "s3" => {
                    "check the credentials. Without s3:ListBucket, S3 also answers so for a file that does not exist"
                }
                _ => "check the credentials",
            };
            Error::new(ErrorKind::Denied, format!("access denied ({text}); {remedy}"))
        } else if matches!(error, NotFound { .. }) || io == Some(Io::NotADirectory) {
            Error::new(ErrorKind::FileNotFound, "file not found")
        } else if text.contains("BadScheme") || text.contains("scheme is not allowed") {
            Error::config(
                "the store's endpoint is plain http; set AWS_ALLOW_HTTP=true (AZURE_ALLOW_HTTP for Azure) to allow that",
            )
        } else {
            Error::unavailable(text)
        };
        if holds_no_secret { described.caused_by(error) } else { described }
    }
}

/// Keeps only the code of an XML error body: the rest can quote the request's credentials.
fn without_xml(message: &str) -> String {
    let Some(start) = message.find("<?xml").or_else(|| message.find("<Error")) else {
        return message.chars().take(600).collect();
    };
    let code = message.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    format!("{}{}", &message[..start], code.map_or("", |(code, _)| code))
}

impl ObjectVersion {
    fn of(meta: ObjectMeta) -> Self {
        Self { size: meta.size, tag: meta.e_tag.ok_or(meta.last_modified) }
    }
}

impl Body<'_> {
    /// The size in which a local file is read, and what a streamed answer is assumed to buffer.
    pub(crate) const CHUNK: u64 = 512 << 10;

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>> {
        self.next_chunk(Self::CHUNK).await
    }

    /// `most` bounds a read of a local file. A stream chooses its own chunks.
    async fn next_chunk(&mut self, most: u64) -> Result<Option<Bytes>> {
        if self.range.is_empty() {
            // Reaching the stream's end hands its connection back for the next request.
            if let Source::Stream(stream) = &mut self.source {
                self.object.access.requests.in_time(stream.next()).await.ok();
                self.source = Source::Stream(futures::stream::empty().boxed());
            }
            return Ok(None);
        }
        let broke_off = |cause: String| {
            Error::new(ErrorKind::Interrupted, format!("the transfer broke off: {cause}"))
        };
        let left = self.range.end - self.range.start;
        let chunk = match &mut self.source {
            Source::File(file) => {
                // Allocated here: a buffer stays with its thread's heap, and blocking threads are many.
                let (file, start, buffer) =
                    (Arc::clone(file), self.range.start, vec![0; left.min(most) as usize]);
                let read = SpawnedTask::spawn_blocking(move || read_at(&file, start, buffer));
                self.object
                    .access
                    .requests
                    .in_time(read)
                    .await??
                    .map_err(|error| broke_off(error.to_string()))?
            }
            Source::Stream(stream) => {
                match self.object.access.requests.in_time(stream.next()).await? {
                    Some(chunk) => {
                        chunk.map_err(|error| broke_off(self.object.describe(error).to_string()))?
                    }
                    None => return Err(broke_off(format!("{left} bytes did not arrive"))),
                }
            }
        };
        if chunk.len() as u64 > left {
            return Err(broke_off("the store sent more bytes than it announced".into()));
        }
        self.range.start += chunk.len() as u64;
        Ok(Some(chunk))
    }

    pub(crate) async fn collect(mut self) -> Result<Bytes> {
        let first = self.next_chunk(u64::MAX).await?.unwrap_or_default();
        let Some(second) = self.next().await? else { return Ok(first) };
        let mut all = Vec::with_capacity(
            first.len() + second.len() + (self.range.end - self.range.start) as usize,
        );
        all.extend_from_slice(&first);
        all.extend_from_slice(&second);
        while let Some(chunk) = self.next().await? {
            all.extend_from_slice(&chunk);
        }
        Ok(all.into())
    }
}

fn read_at(mut file: &std::fs::File, start: u64, mut bytes: Vec<u8>) -> std::io::Result<Bytes> {
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes.into())
}
