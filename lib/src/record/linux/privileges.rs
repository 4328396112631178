//! Programs that have rights which we lack: why they cannot be sampled, and how they keep those rights.

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use nix::libc::{self, AT_EXECFN, S_ISGID, S_ISUID};
use nix::unistd::{geteuid, getgid, getuid};

use super::proc_file::Stat;
use super::system_call::{Call, StoppedCall, convention_of};
use crate::diagnostic::WhyNotSampled;
use crate::process::live::procfs::ProcFolder;
use crate::{Error, ErrorKind, Result};

/// Refuses a `program` that would gain rights, unless we are root.
pub(super) fn check_program(program: &Path) -> Result<()> {
    match gained_right(program).filter(|_| !geteuid().is_root()) {
        Some(right) => {
            let cause = format!(
                "it cannot be recorded: it {right}, so only root may sample it; \
                 record as root, or record a copy of it"
            );
            Err(Error::new(ErrorKind::Unsupported, cause))
        }
        None => Ok(()),
    }
}

/// Whether the thread of `folder` has ended, or has already given up its memory.
pub(super) fn is_ending(folder: &ProcFolder) -> bool {
    folder
        .status_field(folder.living_thread, "VmSize")
        .is_none()
}

/// Why the thread of `folder` cannot be traced.
pub(super) fn why_refused(folder: &ProcFolder) -> WhyNotSampled {
    let tracer = folder.status_field(folder.living_thread, "TracerPid");
    if let Some(tracer) = tracer.and_then(|id| Stat::of(id.parse().ok()?)) {
        return WhyNotSampled::Traced(tracer.name);
    }
    // Reading this link takes the rights of the process, but not the permission to trace it.
    match fs::read_link(folder.path("exe")) {
        Ok(_) => WhyNotSampled::Forbidden,
        Err(_) => WhyNotSampled::Privileged,
    }
}

/// Has the thread of `call` repeat an `exec` that has not given it its rights.
///
/// Linux withholds them from a process that is being traced, and a sample can begin just as an `exec`
/// does. The new program has not run yet, and its stack holds all that the call needs.
pub(super) fn repeat_if_lost(call: &mut StoppedCall) -> Option<()> {
    if call.finished()? != (Call::Exec, 0) {
        return None;
    }
    let folder = ProcFolder::of_thread(call.process, call.thread.0);
    if !lacks_its_rights(&folder)? {
        return None;
    }
    let (registers, word) = (call.registers()?, call.word_size());
    let arguments = registers.stack_pointer() + word;
    let environment = arguments + (call.pointer_at(registers.stack_pointer())? + 1) * word;
    let vector = folder.read("auxv").ok()?;
    let mut entries = vector.chunks_exact(2 * word as usize);
    let read = |bytes| call.machine.word().read(bytes);
    let path = read(&entries.find(|entry| read(entry) == Some(AT_EXECFN))?[word as usize..])?;
    if !names_its_program(call, &folder, path)? {
        return None;
    }

    let convention = convention_of(call.machine)?;
    let memory = File::options().write(true).open(folder.path("mem")).ok()?;
    memory
        .write_all_at(&convention.instruction, registers.program_counter)
        .ok()?;
    let values = convention
        .arguments
        .into_iter()
        .zip([path, arguments, environment]);
    call.set_words(values.chain([(convention.result, convention.execve)]));
    Some(())
}

/// Whether the process of `folder` lacks a right that the file of its program gives.
fn lacks_its_rights(folder: &ProcFolder) -> Option<bool> {
    let executable = folder.path("exe");
    let file = executable.metadata().ok()?;
    let field = |name| folder.status_field(folder.living_thread, name);
    let effective = |name| field(name)?.split_whitespace().nth(1)?.parse::<u32>().ok();
    let is_lacking = file.mode() & S_ISUID != 0 && effective("Uid")? != file.uid()
        || file.mode() & S_ISGID != 0 && effective("Gid")? != file.gid()
        || has_capability(&executable) && field("CapPrm")?.bytes().all(|digit| digit == b'0');
    Some(is_lacking && field("NoNewPrivs").as_deref() != Some("1"))
}

/// Whether the path at `address` still leads to the program that `call` has started. One that was started
/// by a descriptor has no such path.
fn names_its_program(call: &StoppedCall, folder: &ProcFolder, address: u64) -> Option<bool> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    call.thread.read_memory(address, &mut bytes);
    let path = Path::new(OsStr::from_bytes(
        CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes(),
    ));
    let from_outside = match path.strip_prefix("/") {
        Ok(relative) => folder.path("root").join(relative),
        Err(_) => folder.path("cwd").join(path),
    };
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    Some(identity(&from_outside)? == identity(&folder.path("exe"))?)
}

/// What gives `program` a right that this user lacks, if anything does.
fn gained_right(program: &Path) -> Option<&'static str> {
    let metadata = program.metadata().ok()?;
    if metadata.mode() & S_ISUID != 0 && metadata.uid() != getuid().as_raw() {
        Some("is setuid")
    } else if metadata.mode() & S_ISGID != 0 && metadata.gid() != getgid().as_raw() {
        Some("is setgid")
    } else {
        has_capability(program).then_some("has a file capability")
    }
}

#[expect(unsafe_code)]
fn has_capability(program: &Path) -> bool {
    CString::new(program.as_os_str().as_bytes()).is_ok_and(|path| {
        let name = c"security.capability";
        // SAFETY: both strings end in a zero, and with a size of 0 the call only returns a length.
        unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0) > 0 }
    })
}
