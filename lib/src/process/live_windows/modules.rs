//! The modules and the generated code of another process, as mappings.

use std::ffi::c_void;
use std::path::Path;
use std::ptr;

use windows_sys::Win32::Foundation::{HANDLE, HMODULE};
use windows_sys::Win32::System::ProcessStatus::{
    K32EnumProcessModulesEx, K32GetMappedFileNameW, K32GetModuleFileNameExW,
    K32GetModuleInformation, LIST_MODULES_32BIT, LIST_MODULES_64BIT, MODULEINFO,
};

use super::handle::ProcessHandle;
use crate::address::{RuntimeAddress, Width};
use crate::format::elf_core::Machine;
use crate::format::maps::Mapping;

const MOST_MODULES: usize = 4096;
const LONGEST_PATH: usize = 32768;

/// A mapping for each module of `process`, and for each stretch of other code, in the order of their
/// addresses.
pub(crate) fn code_of(process: &ProcessHandle) -> Vec<Mapping> {
    let regions = process.regions_from(0);
    let generated = regions.filter(|region| region.is_executable() && !region.is_in_module());
    let mut mappings = modules_of(process);
    mappings.extend(generated.map(|region| {
        let range = region.range();
        Mapping::new(
            RuntimeAddress(range.start)..RuntimeAddress(range.end),
            "r-xp",
            0,
            "",
        )
    }));
    mappings.sort_by_key(|mapping| mapping.range.start);
    mappings
}

/// A mapping for each module of `process` that has its program's width. The executable is first.
pub(super) fn modules_of(process: &ProcessHandle) -> Vec<Mapping> {
    let (machine, process) = (process.machine(), process.raw());
    let mut handles: Vec<HMODULE> = vec![ptr::null_mut(); MOST_MODULES];
    let kind = if machine == Machine::I386 {
        LIST_MODULES_32BIT
    } else {
        LIST_MODULES_64BIT
    };
    let (room, mut size) = (size_of_val(&handles[..]) as u32, 0);
    // SAFETY: the call writes at most `room` bytes to `handles`, and their number to `size`.
    unsafe { K32EnumProcessModulesEx(process, handles.as_mut_ptr(), room, &mut size, kind) };
    handles.truncate(size as usize / size_of::<HMODULE>());
    let handles = handles.into_iter();
    Vec::from_iter(handles.filter_map(|it| mapping_of_module(process, it, machine)))
}

/// The path of `module` in `process`.
fn path_of_module(process: HANDLE, module: HMODULE) -> Option<String> {
    // SAFETY: the call writes at most `length` characters to `path`.
    read_path(|path, length| unsafe { K32GetModuleFileNameExW(process, module, path, length) })
}

/// The path of the file that is mapped at `address`. It starts with a device, and not with a drive.
pub(crate) fn file_mapped_at(process: HANDLE, address: RuntimeAddress) -> Option<String> {
    let address = address.0 as *const c_void;
    // SAFETY: the call writes at most `length` characters to `path`.
    read_path(|path, length| unsafe { K32GetMappedFileNameW(process, address, path, length) })
}

/// The text that `read` writes, given a buffer and its length. It returns the length of the text.
pub(crate) fn read_path(read: impl FnOnce(*mut u16, u32) -> u32) -> Option<String> {
    let mut path = vec![0; LONGEST_PATH];
    let length = read(path.as_mut_ptr(), LONGEST_PATH as u32) as usize;
    let path = path.get(..length)?.split(|&unit| unit == 0).next()?;
    (!path.is_empty()).then(|| String::from_utf16_lossy(path))
}

fn mapping_of_module(process: HANDLE, module: HMODULE, machine: Machine) -> Option<Mapping> {
    let (mut info, size) = (MODULEINFO::default(), size_of::<MODULEINFO>() as u32);
    // SAFETY: the call writes at most `size` bytes to `info`.
    if unsafe { K32GetModuleInformation(process, module, &mut info, size) } == 0 {
        return None;
    }
    let path = path_as_mapped(path_of_module(process, module)?, machine.word().width);
    let start = module as u64;
    let range = RuntimeAddress(start)..RuntimeAddress(start + u64::from(info.SizeOfImage));
    Some(Mapping::new(range, "r-xp", 0, &path))
}

/// The path by which we know the file that a program of this `width` calls `path`. A 32-bit program's
/// `System32` is really `SysWOW64`.
pub(crate) fn path_as_mapped(path: String, width: Width) -> String {
    const SYSTEM: &str = r"\system32\";
    let Some(start) = path
        .to_ascii_lowercase()
        .find(SYSTEM)
        .filter(|_| width == Width::Bits32)
    else {
        return path;
    };
    let real = format!(
        r"{}\SysWOW64\{}",
        &path[..start],
        &path[start + SYSTEM.len()..]
    );
    if Path::new(&real).is_file() {
        real
    } else {
        path
    }
}
