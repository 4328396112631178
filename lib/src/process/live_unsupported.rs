//! Stands for `live` on the systems that cannot take a snapshot of a running process.

use super::snapshot::Snapshot;
use crate::{Error, ErrorKind, Result};

/// Always fails, since only a Linux or Windows process can be scanned while it runs.
pub(super) fn take_snapshot(_pid: u32) -> Result<Snapshot> {
    Err(Error::new(
        ErrorKind::Unsupported,
        "a running process can be scanned only on Linux and Windows; a core file can be scanned anywhere",
    ))
}
