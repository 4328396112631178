//! What a file says about one frame of a stack, whichever tool wrote it.

use std::ops::Range;
use std::sync::Arc;

use crate::address::{AddressKind, CodeAddress, RuntimeAddress};

/// What Valgrind calls an inlined function whose name it cannot find.
pub(crate) const UNKNOWN_INLINED: &str = "UnknownInlinedFun";

/// A frame as a file has it. It has an address, a function or both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RawFrame {
    pub code: Option<CodeAddress>,
    pub module: Option<Arc<RawModule>>,
    pub function: Option<Arc<RawFunction>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Whether the function was inlined into that of the next frame.
    pub inlined: bool,
    /// Whether the tool knew where all the code of the process was, and found none at this caller.
    pub is_outside_code: bool,
}

/// The function that a file names for a frame.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct RawFunction {
    /// The name to show, which may still be mangled.
    pub name: Arc<str>,
    /// The name that the linker had for it.
    pub symbol: Option<Arc<str>>,
    /// The source file that defines it, where a format tells that from the file of a frame's line.
    pub file: Option<Arc<str>>,
}

/// The module that a file names for a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RawModule {
    pub path: Arc<str>,
    pub build_id: Option<Vec<u8>>,
    pub position: ModulePosition,
    /// Whether the file says that this is the executable.
    pub is_main: bool,
}

/// What a file says about where a module was.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ModulePosition {
    /// The addresses are the process's, and nothing says where the module was.
    Unknown,
    /// The addresses are offsets in the module or the process's own, as the tool's version has it.
    Unsure,
    /// This was added to the module's offsets or to its static addresses. It is 0 in a file that
    /// gives those themselves.
    Base(RuntimeAddress),
    /// The symbol with this name was at this address.
    Symbol(Arc<str>, RuntimeAddress),
    /// The bytes of the module's file from `offset` on were mapped at `range`.
    #[cfg_attr(not(feature = "pprof"), expect(dead_code))]
    Mapped {
        range: Range<RuntimeAddress>,
        offset: u64,
    },
}

impl RawFrame {
    /// A frame that is only an address.
    pub(crate) fn at(address: u64, kind: AddressKind) -> Self {
        Self {
            code: Some(CodeAddress::new(address, kind)),
            ..Self::default()
        }
    }

    /// A frame that is only an address of a sample. All but the innermost are return addresses.
    pub(crate) fn of_sample(address: u64, is_innermost: bool) -> Self {
        if is_innermost {
            Self::at(address, AddressKind::Instruction)
        } else {
            Self::at(address, AddressKind::Return)
        }
    }

    /// A frame that is only a name.
    pub(crate) fn named(function: &str) -> Self {
        Self {
            function: Some(RawFunction::named(function)),
            ..Self::default()
        }
    }

    /// The address as the file has it.
    pub(crate) fn address(&self) -> Option<RuntimeAddress> {
        Some(self.code?.address)
    }

    pub(crate) fn function_name(&self) -> Option<&str> {
        Some(&self.function.as_ref()?.name)
    }
}

impl RawFunction {
    /// A function of which the file gives only one name, which serves as its symbol too.
    pub(crate) fn named(name: impl Into<Arc<str>>) -> Arc<Self> {
        let name = name.into();
        Arc::new(Self {
            symbol: Some(Arc::clone(&name)),
            name,
            file: None,
        })
    }
}

impl RawModule {
    /// A module whose build ID is unknown.
    pub(crate) fn new(path: impl Into<Arc<str>>, position: ModulePosition) -> Self {
        Self {
            path: path.into(),
            build_id: None,
            position,
            is_main: false,
        }
    }
}
