//! Reads some fields of one metadata file, fetching as little of it as its layout allows.

use bytes::Bytes;
use datafusion::execution::memory_pool::MemoryReservation;

use super::Metrics;
use super::engine::Context;
use super::names::suggests_compression;
use super::offload::{INLINE_BYTES, off_runtime};
use super::reach::{MAX_TAIL, Reach};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Checking, Fault, Fields, FileParser, Metadata, parse_tail};
use crate::storage::{Body, Object, Part, Stamp};

/// A streamed read checks the syntax of this much that it does not want, and skims the rest.
const CHECKED_BYTES: usize = 128 << 10;
const GROWTH: u64 = 4;
const SMALLEST_STEP: u64 = 64 << 10;
const ATTEMPTS: usize = 3;

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::new(
            if fault.is_limit() { ErrorKind::Limit } else { ErrorKind::Invalid },
            fault.to_string(),
        )
    }
}

#[derive(Debug)]
pub(super) struct File {
    pub(super) metadata: Metadata,
    /// `None` for metadata that came in a catalog's reply.
    pub(super) stamp: Option<Stamp>,
    /// The stored size, where offsets in `metadata` are offsets in the stored file.
    pub(super) plain_size: Option<u64>,
    /// The first requests were not enough.
    pub(super) fell_short: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) context: &'a Context,
    pub(super) metrics: &'a Metrics,
    pub(super) wanted: Fields,
    /// Show that the file is not truncated, even if its head has every field.
    pub(super) prove_end: bool,
    /// About how many bytes the read may cost before it gives up with [`ErrorKind::Limit`].
    pub(super) allowance: usize,
}

impl Reader<'_> {
    /// Errors give the cause only.
    pub(super) async fn read(self, object: &Object, reach: Reach) -> Result<File> {
        let reach = match reach {
            Reach::Ends { .. } if self.context.options.verify => {
                Reach::Whole { absence_expected: false }
            }
            Reach::Ends { .. }
                if self.prove_end && suggests_compression(object.location.name()) =>
            {
                Reach::Whole { absence_expected: false }
            }
            _ if suggests_compression(object.location.name()) => reach.without_tail(self.wanted),
            Reach::Ends { head, tail: 0 } if self.prove_end => {
                Reach::Ends { head, tail: SMALLEST_STEP }
            }
            _ => reach,
        };
        let mut attempt = 1;
        loop {
            match self.attempt(object, reach).await {
                Err(error) if error.kind() == ErrorKind::Interrupted && attempt < ATTEMPTS => {
                    attempt += 1
                }
                outcome => return outcome,
            }
        }
    }

    /// Parses metadata that is already in memory.
    pub(super) async fn parse(self, json: Bytes) -> Result<File> {
        let mut progress = self.start(Checking::Syntax);
        progress.feed(json, false).await?;
        Ok(File { plain_size: None, ..progress.finish()? })
    }

    fn start(&self, checking: Checking) -> Progress<'_> {
        let options = &self.context.options;
        let checking = if options.verify { Checking::Everything } else { checking };
        let parser = FileParser::new(self.wanted, checking, options.max_file_bytes);
        Progress {
            reader: self,
            parser: Some(Box::new(parser.within(self.allowance))),
            stamp: None,
            position: 0,
            rounds: 0,
            memory: self.context.reservation(),
        }
    }

    async fn compute<T: Send + 'static>(
        &self,
        is_heavy: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let core = if is_heavy { self.context.engine.stores.gate().core().await } else { None };
        // The permit goes with the work, which runs to its end even if the read is cancelled.
        off_runtime(is_heavy, move || (work(), core).0).await
    }

    async fn attempt(&self, object: &Object, reach: Reach) -> Result<File> {
        let first = match reach {
            Reach::Ends { head, tail } => {
                self.start(Checking::Syntax).ends(object, head, tail).await?
            }
            Reach::Whole { absence_expected: false } => {
                self.start(Checking::BracketsAfter(CHECKED_BYTES)).rest(object, Part::All).await?
            }
            Reach::Whole { absence_expected: true } => None,
        };
        if let Some(file) = first {
            return Ok(file);
        }
        let file = self.start(Checking::Syntax).rest(object, Part::All).await?;
        let file = file
            .ok_or_else(|| Error::unavailable("the store answered with only a part of the file"))?;
        Ok(File { fell_short: true, ..file })
    }
}

/// One pass over a file from its start. Its methods return `None` where they cannot give a sure
/// answer, and a checked read of the whole file must.
struct Progress<'a> {
    reader: &'a Reader<'a>,
    /// Absent only while a blocking thread has it.
    parser: Option<Box<FileParser>>,
    stamp: Option<Stamp>,
    position: u64,
    rounds: u32,
    memory: MemoryReservation,
}

impl Progress<'_> {
    async fn ends(mut self, object: &Object, mut head: u64, mut tail: u64) -> Result<Option<File>> {
        let Reader { prove_end, metrics, .. } = *self.reader;
        loop {
            self.rounds += 1;
            let buffered = (head - self.position).min(Body::CHUNK) + tail;
            let permit = object.access.gate.buffer(buffered).await;
            let buffer = self.reserve(buffered)?;
            let fetch_tail = async {
                if tail == 0 {
                    return Ok(None);
                }
                let Some(body) = object.get(Part::Last(tail)).await? else { return Ok(None) };
                let (stamp, start) = (body.stamp.clone(), body.range.start);
                let bytes = body.collect().await?;
                metrics.bytes_fetched.add(bytes.len());
                Ok(Some((stamp, start, bytes)))
            };
            let fetch_head = async {
                if head == self.position {
                    return Ok(true);
                }
                let Some(body) = object.get(Part::Range(self.position..head)).await? else {
                    return Ok(false);
                };
                // A file that is here whole is checked whole: gzip's checksum is at its end.
                let stop_early = !prove_end && body.range.end < body.stamp.size;
                self.consume(body, stop_early).await.map(|()| true)
            };
            let (served, last) = futures::try_join!(fetch_head, fetch_tail)?;
            if !served || (tail > 0 && last.is_none()) {
                return Ok(None);
            }
            if let Some((stamp, ..)) = &last {
                self.expect(stamp)?;
            }
            let size = self.stamp.as_ref().map_or(0, |stamp| stamp.size);
            if self.position == size {
                return self.finish().map(Some);
            }
            if !prove_end && self.parser()?.satisfied() {
                return self.into_file().map(Some);
            }
            let encoded = self.parser()?.is_encoded();
            match last {
                // The two ends meet, so the whole file is here.
                Some((_, start, bytes))
                    if start <= self.position && size - self.position <= CHECKED_BYTES as u64 =>
                {
                    self.feed(bytes.slice((self.position - start) as usize..), false).await?;
                    return self.finish().map(Some);
                }
                Some((_, start, bytes)) if !encoded => {
                    let lacking = self.parser()?.lacking();
                    // Only what the head lacks, with the options that go with it.
                    let wanted = self.reader.wanted - (self.reader.wanted.awaited() - lacking);
                    let is_heavy = bytes.len() > INLINE_BYTES;
                    let parse = move || parse_tail(&bytes, start, wanted);
                    let found = self.reader.compute(is_heavy, parse).await?;
                    if let Some(found) = found.filter(|found| found.found.contains(lacking)) {
                        let mut file = self.into_file()?;
                        file.metadata.absorb(found);
                        return Ok(Some(file));
                    }
                }
                _ => {}
            }
            drop((permit, buffer));

            head = (head * GROWTH).max(SMALLEST_STEP);
            tail = if encoded { 0 } else { (tail * GROWTH).max(SMALLEST_STEP) };
            if head + tail >= size / 2 || head.max(tail) > MAX_TAIL || (encoded && prove_end) {
                self.parser()?.set_checking(Checking::BracketsAfter(CHECKED_BYTES));
                let part = Part::Range(self.position..size);
                return self.rest(object, part).await;
            }
        }
    }

    /// Streams through to the file's end.
    async fn rest(mut self, object: &Object, part: Part) -> Result<Option<File>> {
        self.rounds += 1;
        let _permit = object.access.gate.buffer(Body::CHUNK).await;
        let Some(body) = object.get(part).await? else { return Ok(None) };
        let _buffer = self.reserve((body.range.end - body.range.start).min(Body::CHUNK))?;
        self.consume(body, false).await?;
        self.parser()?.finish()?;
        if self.parser()?.doubts_absence() { Ok(None) } else { self.into_file().map(Some) }
    }

    async fn consume(&mut self, mut body: Body<'_>, stop_early: bool) -> Result<()> {
        self.expect(&body.stamp)?;
        while let Some(chunk) = body.next().await? {
            self.reader.metrics.bytes_fetched.add(chunk.len());
            // The answer is read to its end all the same, so that its connection can be used again.
            if !(stop_early && self.parser()?.satisfied()) {
                self.feed(chunk, stop_early).await?;
            }
        }
        Ok(())
    }

    /// Checks that every answer is about the same content.
    fn expect(&mut self, stamp: &Stamp) -> Result<()> {
        let limit = self.reader.context.options.max_file_bytes;
        if stamp.size > limit {
            return Err(Fault::TooLarge(limit).into());
        }
        if self.stamp.get_or_insert_with(|| stamp.clone()) != stamp {
            return Err(changed());
        }
        Ok(())
    }

    async fn feed(&mut self, chunk: Bytes, stop_early: bool) -> Result<()> {
        let is_heavy = chunk.len() > INLINE_BYTES
            || matches!(chunk[..], [0x1f, 0x8b, ..] | [0x28, 0xb5, ..])
            || self.parser()?.is_encoded();
        self.position += chunk.len() as u64;
        let mut parser = self.parser.take();
        let work = move || {
            (parser.as_mut().map_or(Ok(()), |parser| parser.feed(&chunk, stop_early)), parser)
        };
        let outcome;
        (outcome, self.parser) = self.reader.compute(is_heavy, work).await?;
        outcome?;
        let retained = self.parser()?.retained_bytes();
        Ok(self.memory.try_resize(retained)?)
    }

    fn reserve(&self, bytes: u64) -> Result<MemoryReservation> {
        let buffer = self.memory.new_empty();
        buffer.try_grow(bytes as usize)?;
        Ok(buffer)
    }

    fn parser(&mut self) -> Result<&mut FileParser> {
        self.parser.as_deref_mut().ok_or_else(cancelled)
    }

    fn finish(mut self) -> Result<File> {
        self.parser()?.finish()?;
        self.into_file()
    }

    fn into_file(self) -> Result<File> {
        let parser = self.parser.ok_or_else(cancelled)?;
        let plain_size =
            self.stamp.as_ref().map(|stamp| stamp.size).filter(|_| !parser.is_encoded());
        Ok(File {
            metadata: parser.into_metadata(),
            stamp: self.stamp,
            plain_size,
            fell_short: self.rounds > 1,
        })
    }
}

pub(super) fn changed() -> Error {
    Error::new(
        ErrorKind::Interrupted,
        "the file was replaced while it was being read; something is rewriting the table's metadata in place",
    )
}

fn cancelled() -> Error {
    Error::unavailable("the read was cancelled")
}
