//! Every pointer from one block to another, as a table of block ids.
//!
//! Following pointers through the heap itself misses the cache several times for each block, and
//! along a list no two of those misses can overlap. So the heap is read just once, in the order of
//! its addresses and on all threads. Every later search runs on this table, which takes four bytes
//! for each block and four for each pointer.

mod edge;
mod reader;
mod shortcuts;
mod table;

pub(super) use edge::Edge;
pub(super) use reader::edges_in_memory;
pub(super) use shortcuts::Shortcut;
pub(super) use table::EdgeTable;
