//! The error for a file that has more of something than is read.

use crate::text::grouped;
use crate::{Error, ErrorKind, Result};

/// Refuses a `count` that is above `limit`. `what` is the plural of the thing that is counted.
pub(crate) fn check_limit(count: usize, limit: usize, what: &str) -> Result<()> {
    if count > limit {
        let limit = grouped(limit as u64);
        let cause = format!("it has more {what} than the limit of {limit}");
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}
