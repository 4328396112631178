//! Heap dumps, sampled profiles and policies.
