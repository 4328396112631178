//! A function, and the names that it goes by.

use std::sync::Arc;

use super::ModuleId;
use crate::address::StaticAddress;

/// A function, or a place that stands for one where no symbol covers it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Function {
    /// The demangled name, or `module+0xoffset`.
    pub name: Arc<str>,
    /// The name as `nm` prints it; `None` where no symbol covers the place.
    pub symbol: Option<Arc<str>>,
    /// The module that holds it.
    pub module: Option<ModuleId>,
    /// Where it starts; `None` for an inlined copy.
    pub address: Option<StaticAddress>,
    /// The source file that defines it.
    pub file: Option<Arc<str>>,
    pub(crate) other_names: Option<Arc<OtherNames>>,
}

/// The names of a function beside the one that is shown. Few functions have any,
/// so a [`Function`] keeps them behind one pointer.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct OtherNames {
    /// The other functions at its address, demangled.
    pub aliases: Vec<Arc<str>>,
    /// The linker's name, for one of Ada, Fortran or Microsoft's C++. gprof and most other tools
    /// show those mangled, so users have patterns that are written for them.
    pub mangled: Option<Arc<str>>,
}

impl OtherNames {
    /// Puts the names behind a shared pointer, or gives `None` if there are none.
    pub(crate) fn shared(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| Arc::new(self))
    }
}

impl Function {
    /// A function that is only a name, such as `(no function)` or a C++ type.
    pub(crate) fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// The other names at its address, demangled: aliases, and functions with the same code that
    /// the linker folded into this one.
    pub fn aliases(&self) -> &[Arc<str>] {
        self.other_names
            .as_ref()
            .map_or(&[], |names| &names.aliases)
    }

    /// Whether only an address or an offset stands for it. Other tools' files do not mark such a
    /// function, so its name has to tell.
    pub(crate) fn is_nameless(&self) -> bool {
        let has_symbol = self.symbol.as_ref().is_some_and(|it| *it != self.name);
        !has_symbol && (self.name.starts_with("0x") || self.name.contains("+0x"))
    }

    /// Those of its aliases that a reader would take for another function, unlike `__libc_malloc`
    /// beside `malloc`.
    pub(crate) fn folded_names(&self) -> impl Iterator<Item = &str> {
        let aliases = self.aliases().iter().map(|alias| &**alias);
        aliases.filter(|alias| {
            !is_internal_name(alias, &self.name) && !is_internal_name(&self.name, alias)
        })
    }

    /// The name that patterns may have been written for, where that is not the one that is shown.
    pub(crate) fn mangled_name(&self) -> Option<&str> {
        self.other_names.as_ref()?.mangled.as_deref()
    }

    /// Every name by which a pattern can pick this function.
    pub(crate) fn all_names(&self) -> impl Iterator<Item = &str> {
        let aliases = self.aliases().iter().map(|alias| &**alias);
        [&*self.name]
            .into_iter()
            .chain(self.mangled_name())
            .chain(aliases)
    }
}

/// Guesses whether `name` is a library's reserved name for the function `public`: it starts with an
/// underscore and contains that name.
fn is_internal_name(name: &str, public: &str) -> bool {
    name.starts_with('_') && name.contains(public.trim_start_matches('_'))
}
