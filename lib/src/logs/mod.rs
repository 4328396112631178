//! Copies a text log, and gives its nameless frames their functions, files and lines.
//!
//! It finds a module and an offset, or a bare address, anywhere in a line. The frames of the sanitizers,
//! Valgrind, Dr. Memory and glibc's `backtrace_symbols` are rewritten in those tools' own styles.
//! A frame of a library that was unloaded gets a name if one of the binaries proves to be its own.
//!
//! ```
//! use gmonfix::image::{Binaries, Search};
//! use gmonfix::locate::Locator;
//! use gmonfix::logs::LogSymbolizer;
//!
//! let mut search = Search::default();
//! search.search_dirs.push("../samples/plugins/plugins".into());
//! let locator = Locator::new(Binaries::open(search)?);
//!
//! let path = "../samples/plugins/lsan.log";
//! let mut symbolizer = LogSymbolizer::new(&locator, path)?;
//! let named = symbolizer.symbolize(&std::fs::read(path)?);
//! assert!(String::from_utf8(named)?.contains("in copy_token"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batches;
mod description;
mod lines;
mod naming;
mod numbers;
mod symbolizer;

pub use symbolizer::{LogSummary, LogSymbolizer};
