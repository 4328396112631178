//! One pointer, reduced to what a search needs.

/// The id of the block that a pointer leads to, and whether the pointer is weak.
///
/// A pointer is weak if it is disguised, or if it is an interior pointer of no known kind. A block
/// is reachable only through pointers that are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::leak) struct Edge(u32);

impl Edge {
    #[inline]
    pub(in crate::leak) fn new(target: usize, is_weak: bool) -> Self {
        Self((target as u32) << 1 | u32::from(is_weak))
    }

    #[inline]
    pub(in crate::leak) fn target(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline]
    pub(in crate::leak) fn is_weak(self) -> bool {
        self.0 & 1 != 0
    }
}
