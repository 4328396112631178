//! One pointer, reduced to what a search needs.

/// The id of the block that a pointer leads to, and whether the pointer is ambiguous.
///
/// A pointer is ambiguous if it is disguised, or if it is an interior pointer of no known kind. Any
/// other is exact, and a block is reachable only through exact pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::leak) struct Edge(u32);

impl Edge {
    #[inline]
    pub(in crate::leak) fn new(target: usize, is_ambiguous: bool) -> Self {
        Self((target as u32) << 1 | u32::from(is_ambiguous))
    }

    #[inline]
    pub(in crate::leak) fn target(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline]
    pub(in crate::leak) fn is_ambiguous(self) -> bool {
        self.0 & 1 != 0
    }
}
