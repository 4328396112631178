//! The groups of one or two policies.
