//! Stacks as a tool recorded them, with whatever names it found for their frames.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::limit::check_limit;
use super::log::LogFrame;
use super::stacks::{check_depth, check_totals};
use crate::Result;

const MAX_DISTINCT_FRAMES: usize = 1 << 21;

/// What a file says about one frame. It has a function, an address or both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RecordedFrame {
    /// An address inside the instruction: for a call, the return address less one.
    pub address: Option<u64>,
    /// Whether a sample interrupted the instruction. Any other frame is at a call.
    pub is_interrupted: bool,
    pub module: Option<RecordedModule>,
    /// The name of the function, which may be mangled.
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Whether the function was inlined into that of the next frame.
    pub inlined: bool,
}

/// The module that a file names for a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RecordedModule {
    pub path: Arc<str>,
    /// What was added to the module's own addresses, which is 0 in a file that gives offsets.
    /// It is `None` if the addresses are the process's and the file does not say.
    pub base: Option<u64>,
    pub build_id: Option<Vec<u8>>,
}

impl RecordedModule {
    /// A module whose build ID is unknown.
    pub(crate) fn new(path: impl Into<Arc<str>>, base: Option<u64>) -> Self {
        Self {
            path: path.into(),
            base,
            build_id: None,
        }
    }
}

impl RecordedFrame {
    /// A frame that is only a name.
    pub(crate) fn named(function: &str) -> Self {
        Self {
            function: Some(function.into()),
            ..Self::default()
        }
    }

    /// Whether the file gives the frame neither a function nor a module.
    pub(crate) fn is_bare_address(&self) -> bool {
        self.function.is_none() && self.module.is_none()
    }

    /// Whether the file gives the frame a module, and no function.
    pub(crate) fn is_nameless_in_module(&self) -> bool {
        self.function.is_none() && self.module.is_some()
    }

    /// A frame that is only an address of a sample. All but the innermost are return addresses.
    pub(super) fn of_sample(address: u64, is_innermost: bool) -> Self {
        Self {
            address: Some(address.saturating_sub(u64::from(!is_innermost))),
            is_interrupted: is_innermost,
            ..Self::default()
        }
    }

    /// A frame of a sanitizer's log or of Valgrind's, whose addresses are inside their calls.
    pub(super) fn of_log(frame: &LogFrame<'_>) -> Self {
        Self {
            address: frame.address.map(|address| address.0),
            module: frame.module.map(|path| RecordedModule {
                build_id: frame.build_id.clone(),
                ..RecordedModule::new(path, frame.module_base())
            }),
            function: frame.function.map(Arc::from),
            file: frame.file.map(Arc::from),
            line: frame.line,
            ..Self::default()
        }
    }
}

/// A list of stacks, innermost frame first. A frame is a position in [`frames`](Self::frames).
#[derive(Debug, Default)]
pub(crate) struct RecordedStacks {
    pub frames: IndexSet<RecordedFrame, RandomState>,
    positions: Vec<u32>,
    ends: Vec<usize>,
}

impl RecordedStacks {
    /// The position of `frame`, which is added if it is new.
    pub(crate) fn intern(&mut self, frame: RecordedFrame) -> Result<u32> {
        let (position, _) = self.frames.insert_full(frame);
        check_limit(self.frames.len(), MAX_DISTINCT_FRAMES, "distinct frames")?;
        Ok(position as u32)
    }

    /// Adds a stack of frames that have been [interned](Self::intern).
    pub(crate) fn push(&mut self, stack: &[u32]) -> Result<()> {
        check_depth(stack.len())?;
        self.positions.extend_from_slice(stack);
        self.ends.push(self.positions.len());
        check_totals(self.ends.len(), self.positions.len())
    }

    /// As [`push`](Self::push), for a tool that shows an inlined function only by giving it the
    /// address of the next frame.
    pub(crate) fn push_marking_inlined(&mut self, stack: &[u32]) -> Result<()> {
        let mut marked = stack.to_vec();
        for (depth, pair) in stack.windows(2).enumerate() {
            let inner = &self.frames[pair[0] as usize];
            let outer = &self.frames[pair[1] as usize];
            // A function that calls itself repeats its address too, but under one name.
            if inner.address.is_some()
                && inner.address == outer.address
                && inner.function != outer.function
            {
                marked[depth] = self.intern(RecordedFrame {
                    inlined: true,
                    ..inner.clone()
                })?;
            }
        }
        self.push(&marked)
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether the file names the function of some frame.
    pub(crate) fn has_names(&self) -> bool {
        self.frames.iter().any(|frame| frame.function.is_some())
    }

    /// Whether some frame has neither a function nor a module.
    pub(crate) fn has_bare_addresses(&self) -> bool {
        self.frames.iter().any(RecordedFrame::is_bare_address)
    }

    /// Whether some frame has a module, and no function.
    pub(crate) fn has_nameless_in_modules(&self) -> bool {
        self.frames.iter().any(RecordedFrame::is_nameless_in_module)
    }

    /// The number of frames in all stacks.
    pub(crate) fn total_frames(&self) -> usize {
        self.positions.len()
    }

    /// The frames of the stack at `index`, innermost first.
    pub(crate) fn frames_of(&self, index: usize) -> impl Iterator<Item = &RecordedFrame> + Clone {
        let positions = self.get(index).iter();
        positions.map(|&position| &self.frames[position as usize])
    }

    /// The stack at `index`, as positions in [`frames`](Self::frames).
    pub(crate) fn get(&self, index: usize) -> &[u32] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.positions[start..self.ends[index]]
    }
}
