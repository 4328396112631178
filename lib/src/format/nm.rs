//! Listings that `nm` printed.
