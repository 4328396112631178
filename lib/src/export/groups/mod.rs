//! The groups of a policy as text and CSV.
