//! Every kind of warning, as a variant that holds its facts. Each file has the variants of one topic,
//! with their codes, hints and words.
//!
//! A code is part of the JSON, and `docs/troubleshooting.md` explains each.

mod binaries;
mod dumps;
mod gmon;
mod leaks;
mod modules;
mod names;
mod profilers;
mod recordings;
mod reports;
mod rewrites;

pub(crate) use binaries::*;
pub(crate) use dumps::*;
pub(crate) use gmon::*;
pub(crate) use leaks::*;
pub(crate) use modules::*;
pub(crate) use names::*;
pub(crate) use profilers::*;
pub(crate) use recordings::*;
pub(crate) use reports::*;
pub(crate) use rewrites::*;

use super::{Hint, Warning};
use crate::text::counted;

/// What follows from the facts of a warning.
pub(super) trait Topic {
    /// The stable name of its kind.
    fn code(&self) -> &'static str;

    /// What would cure it.
    fn hint(&self) -> Option<Hint>;

    /// Its explanation for a person, which names no flag.
    fn words(&self) -> String;
}

/// Declares [`Facts`], and lets the enum of each topic stand for it.
macro_rules! facts {
    ($($variant:ident($topic:ty),)*) => {
        /// What a [`Warning`] says, by topic.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum Facts {
            $($variant($topic),)*
        }

        impl Facts {
            pub(super) fn topic(&self) -> &dyn Topic {
                match self {
                    $(Self::$variant(facts) => facts,)*
                }
            }
        }

        $(impl From<$topic> for Facts {
            fn from(facts: $topic) -> Self {
                Self::$variant(facts)
            }
        })*
    };
}

facts! {
    Binary(BinaryWarning),
    Module(ModuleWarning),
    Name(NameWarning),
    Dump(DumpWarning),
    Gmon(GmonWarning),
    Rewrite(RewriteWarning),
    Report(ReportWarning),
    Leak(LeakWarning),
    Record(RecordWarning),
    More(MoreOfAKind),
}

/// Stands for the warnings of one code that are too many to show.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MoreOfAKind {
    pub count: usize,
    pub first: Warning,
}

impl Topic for MoreOfAKind {
    fn code(&self) -> &'static str {
        self.first.code()
    }

    fn hint(&self) -> Option<Hint> {
        None
    }

    fn words(&self) -> String {
        let more = counted(self.count as u64, "more warning");
        format!("and {more} like this: {}", self.first)
    }
}
