//! Roots, marking and verdicts.
