//! Rules, and the group of a sample.
