//! The C++ type of an object, from the vtable that its first word points at.

use std::ffi::CStr;
use std::sync::Arc;

use foldhash::HashMap;

use crate::address::RuntimeAddress;
use crate::image::names::demangle;
use crate::process::{Modules, Process, Variable};

/// The longest mangled name of a type that is read.
const MAX_TYPE_NAME: usize = 16 << 10;
// The prefixes of the symbols of a vtable and of a type's name, from the Itanium C++ ABI.
const VTABLE_PREFIX: &str = "_ZTV";
const TYPE_NAME_PREFIX: &str = "_ZTS";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub name: Arc<str>,
    /// The path of the binary that has the class's vtable.
    pub module: Arc<str>,
}

pub(super) struct ClassFinder<'a> {
    process: &'a Process,
    modules: &'a Modules<'a>,
    /// The answers so far, by the address of the vtable.
    known: HashMap<u64, Option<Class>>,
    /// The vtables' symbols in the order of their addresses, by the path of their module.
    vtable_symbols: HashMap<&'a str, Vec<Variable<'a>>>,
}

impl<'a> ClassFinder<'a> {
    pub(super) fn new(process: &'a Process, modules: &'a Modules<'a>) -> Self {
        Self {
            process,
            modules,
            known: HashMap::default(),
            vtable_symbols: HashMap::default(),
        }
    }

    /// The name and the module of the class whose objects start with the word `vtable`, if that is
    /// the address of a vtable in a mapped file. The answer is cached.
    pub(super) fn class_of(&mut self, vtable: u64) -> Option<Class> {
        if let Some(known) = self.known.get(&vtable) {
            return known.clone();
        }
        let module = self.process.files.path_at(vtable)?;
        let class = self
            .class_name(module, RuntimeAddress(vtable))
            .map(|name| Class {
                name: name.into(),
                module: module.into(),
            });
        self.known.insert(vtable, class.clone());
        class
    }

    /// The name of the class whose `vtable` is in `module`: from its `type_info`, from the vtable's
    /// symbol or, without the binary, from the vtable's offset.
    fn class_name(&mut self, module: &'a str, vtable: RuntimeAddress) -> Option<String> {
        let name_address = self.address_of_type_name(vtable.0);
        let mangled = name_address
            .and_then(|address| self.read_type_name(address))
            .or_else(|| self.type_in_vtable_symbol(module, vtable));
        if let Some(name) = mangled.and_then(demangle_type) {
            return Some(name);
        }
        // Without the binary, memory still shows that this is a vtable.
        let lacks_binary = self.modules.binary_at(vtable).is_none();
        (lacks_binary && name_address.is_some()).then(|| {
            format!(
                "class with vtable {}",
                self.modules.offset_name(vtable, vtable)
            )
        })
    }

    /// Follows `vtable` to the name in its `type_info`.
    ///
    /// Before the functions of an object's first vtable come a zero and the address of its
    /// `type_info`. That has a vtable of its own, and then the address of the name.
    fn address_of_type_name(&self, vtable: u64) -> Option<u64> {
        let word_size = self.process.memory.word_size();
        if self.read_word(vtable.checked_sub(2 * word_size)?)? != 0 {
            return None;
        }
        let type_info = self.read_pointer_into_binary(vtable - word_size)?;
        self.read_pointer_into_binary(type_info)?;
        self.read_pointer_into_binary(type_info + word_size)
    }

    /// The word at `address`, from memory or else from the binary that is mapped there.
    fn read_word(&self, address: u64) -> Option<u64> {
        let bytes = self.modules.bytes_from(RuntimeAddress(address))?;
        self.process.memory.machine.word().read(bytes)
    }

    /// The word at `address`, if it points into an executable or a library.
    fn read_pointer_into_binary(&self, address: u64) -> Option<u64> {
        self.read_word(address)
            .filter(|&target| self.process.files.is_in_binary(target))
    }

    /// The mangled type name in the C string at `address`, without a leading star.
    fn read_type_name(&self, address: u64) -> Option<&'a str> {
        let bytes = self.modules.bytes_from(RuntimeAddress(address))?;
        let name = CStr::from_bytes_until_nul(&bytes[..bytes.len().min(MAX_TYPE_NAME)]).ok()?;
        // GCC puts a star before the name of a type that is local to its file.
        Some(name.to_str().ok()?.trim_start_matches('*'))
    }

    /// The mangled type in the `_ZTV` symbol that covers `vtable`, among those of `module`, which
    /// are listed on first use and cached. A class compiled with `-fno-rtti` has no other name.
    fn type_in_vtable_symbol(
        &mut self,
        module: &'a str,
        vtable: RuntimeAddress,
    ) -> Option<&'a str> {
        let symbols = self.vtable_symbols.entry(module).or_insert_with(|| {
            let binary = self.modules.binary_at(vtable);
            let mut variables = binary.map(|binary| binary.variables()).unwrap_or_default();
            variables.retain(|variable| variable.symbol.name().starts_with(VTABLE_PREFIX));
            variables
        });
        // An object points past the start of the symbol, and at its end if the vtable has no functions.
        let variable =
            symbols[..symbols.partition_point(|variable| variable.range.start < vtable)].last()?;
        if vtable > variable.range.end {
            return None;
        }
        variable.symbol.undecorated().strip_prefix(VTABLE_PREFIX)
    }
}

/// Demangles a type's name as `type_info` holds it, such as `3Foo`. `None` if it is not one.
fn demangle_type(mangled: &str) -> Option<String> {
    let symbol = format!("{TYPE_NAME_PREFIX}{mangled}");
    Some(
        demangle(&symbol)
            .strip_prefix("typeinfo name for ")?
            .to_owned(),
    )
}
