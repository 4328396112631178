//! The four things that can have become of a live block.

use std::fmt;

use serde::Serialize;

/// What became of a block, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// A chain of pointers to the starts of blocks leads from a root to the block.
    Reachable,
    /// Every chain to the block has an interior or a [disguised](super::Disguise) pointer in it, or
    /// memory that is missing may hold a pointer to it.
    Possible,
    /// Only lost blocks point to the block.
    Indirect,
    /// Nothing points to the block, or it stands for a lost cycle.
    Definite,
}

impl Verdict {
    /// All four verdicts, from best to worst.
    pub const ALL: [Self; 4] = [
        Self::Reachable,
        Self::Possible,
        Self::Indirect,
        Self::Definite,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Reachable => "reachable",
            Self::Possible => "possible",
            Self::Indirect => "indirect",
            Self::Definite => "definite",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
