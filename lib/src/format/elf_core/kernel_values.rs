//! Values that a process has handed to the kernel, and that may be its only pointers to some blocks.

use binrw::{BinRead, BinWrite};

/// Where the kernel keeps values for a process. The numbers are those in a saved core.
#[derive(BinRead, BinWrite, Clone, Copy, Debug, PartialEq, Eq)]
#[brw(repr = u32)]
pub(crate) enum KernelStore {
    Epoll = 1,
    IoUring = 2,
    Aio = 3,
    Timers = 4,
    Signals = 5,
    Pipes = 6,
    EventCounters = 7,
}

impl KernelStore {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Epoll => "the kernel's epoll sets",
            Self::IoUring => "the kernel's io_uring requests",
            Self::Aio => "the kernel's aio requests",
            Self::Timers => "the kernel's timers",
            Self::Signals => "the kernel's queued signals",
            Self::Pipes => "the kernel's pipes",
            Self::EventCounters => "the kernel's eventfd counters",
        }
    }
}

/// What one descriptor, or one list of the kernel, holds. It is laid out as its note in a saved core is.
#[derive(BinRead, BinWrite, Clone, Debug, PartialEq, Eq)]
pub(crate) struct KernelValues {
    pub store: KernelStore,
    /// Whether the kernel holds further values there, which it does not show.
    #[br(map = |flag: u32| flag != 0)]
    #[bw(map = |&flag| u32::from(flag))]
    pub is_partial: bool,
    /// The values, one after the other. Each starts at a whole word.
    #[br(parse_with = binrw::helpers::until_eof)]
    pub bytes: Vec<u8>,
}
