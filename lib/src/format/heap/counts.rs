//! The four numbers of a row: `OBJECTS: BYTES [OBJECTS: BYTES]`.

use crate::format::scan::Scanner;

/// What one stack, one thread or a whole process has allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// What had not been freed when the dump was taken.
    pub live: Amount,
    /// All since the start, freed or not. jemalloc counts this only with `prof_accum`.
    pub allocated: Amount,
}

/// A number of blocks, and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// The number of blocks.
    pub objects: u64,
    /// The bytes in all of them.
    pub bytes: u64,
}

impl Amount {
    /// Adds `other`, and stops at the largest number rather than wrap.
    pub(crate) fn add(&mut self, other: Self) {
        self.objects = self.objects.saturating_add(other.objects);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl Counts {
    /// Takes `OBJECTS: BYTES [OBJECTS: BYTES]` from the start of `line`.
    pub(super) fn scan(line: &mut Scanner<'_>) -> Option<Self> {
        let live = scan_amount(line)?;
        let allocated = scan_amount(line.keyword("[")?)?;
        line.keyword("]")?;
        Some(Self { live, allocated })
    }
}

/// Takes `OBJECTS: BYTES` from the start of `line`. A negative count of objects is read as one that
/// overflowed 32 bits.
fn scan_amount(line: &mut Scanner<'_>) -> Option<Amount> {
    // Older versions of gperftools count objects in an `int`, which a busy server overflows.
    let objects = if line.has("-") {
        u32::try_from(line.decimal()?).ok()?.wrapping_neg().into()
    } else {
        line.decimal()?
    };
    let bytes = line.keyword(":")?.decimal()?;
    Some(Amount { objects, bytes })
}
