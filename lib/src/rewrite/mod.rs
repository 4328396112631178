//! Shift, merge and convert records.
