//! Which module an address is in.
