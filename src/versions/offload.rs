//! Keeps long computations off the async threads, without paying a thread switch for short ones.

use datafusion::common::runtime::SpawnedTask;

use crate::error::Result;

/// Work on more bytes than this is long. So is inflating any.
pub(super) const INLINE_BYTES: usize = 32 << 10;

pub(crate) async fn off_runtime<T: Send + 'static>(
    is_heavy: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if is_heavy { Ok(SpawnedTask::spawn_blocking(work).await?) } else { Ok(work()) }
}
