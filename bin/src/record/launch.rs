//! Starts a program with the recorder preloaded.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow, bail};
use gmonfix::files::Output;

use super::{Arguments, obstacles};
use crate::Outcome;
use crate::console::{self, quoted};
use crate::profiles::recorded_in;

const RECORDER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgmonfix_rt.so"));
const RECORDER_NAME: &str = "libgmonfix_rt.so";

/// This process becomes the program, which so keeps its process ID, its signals and its exit status.
pub(crate) fn run(
    Arguments {
        output,
        rate,
        command,
    }: Arguments,
) -> anyhow::Result<Outcome> {
    let name = Path::new(&command[0]);
    let program = which::which(name).map_err(|_| {
        anyhow!(
            "{}: there is no such program, or it may not be run",
            name.display()
        )
    })?;
    if let Some(obstacle) = obstacles::find(&program) {
        bail!("{}: it cannot be recorded: {obstacle}", name.display());
    }
    let folder = fs::create_dir_all(&output)
        .and_then(|()| output.canonicalize())
        .with_context(|| format!("{}: cannot make the folder", output.display()))?;
    let recorder = install_recorder(&folder)?;

    if recorded_in(&output).is_some() {
        console::warn(&format!(
            "{} has the profiles of an earlier run, which a report of them all would add to this one",
            output.display()
        ));
    }
    console::note(&format!(
        "recording; afterwards: gmonfix report {}/gmon.*.out",
        quoted(&output)
    ));
    let error = Command::new(&program)
        .arg0(name)
        .args(&command[1..])
        .env("GMONFIX_DIR", &folder)
        .env("GMONFIX_RATE", rate.to_string())
        .env("LD_PRELOAD", libraries_to_preload(&recorder))
        // AddressSanitizer otherwise refuses to run after any preloaded library.
        .env(
            "ASAN_OPTIONS",
            prepended("verify_asan_link_order=0".as_ref(), "ASAN_OPTIONS"),
        )
        .exec();
    Err(error).with_context(|| format!("{}: cannot run it", name.display()))
}

/// Writes the library where it outlives this process, since a daemon may start programs for days.
fn install_recorder(output: &Path) -> anyhow::Result<PathBuf> {
    let mut folder = output.join(".gmonfix-recorder");
    // These characters separate the paths in `LD_PRELOAD`, and nothing can quote them.
    if folder.to_string_lossy().contains([' ', ':']) {
        folder = tempfile::Builder::new()
            .prefix("gmonfix-recorder")
            .permissions(Permissions::from_mode(0o755))
            .tempdir()
            .context("cannot make a temporary folder for the recorder")?
            .keep();
    }
    fs::create_dir_all(&folder)
        .with_context(|| format!("{}: cannot write there", output.display()))?;
    let library = folder.join(RECORDER_NAME);
    Output::new(&library, None::<&str>)?.write(|out| out.write_all(RECORDER))?;
    if !obstacles::allows_code(&library) {
        bail!(
            "{}: its file system is mounted noexec, so the recorder cannot be loaded from it; choose another folder with -o",
            folder.display()
        );
    }
    Ok(library)
}

/// `recorder`, followed by the libraries that are preloaded already. The recorder of an outer `record`
/// is left out, since two of them would each write a profile of the same time.
fn libraries_to_preload(recorder: &Path) -> OsString {
    let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = preloaded
        .as_bytes()
        .split(|byte| b": ".contains(byte))
        .map(OsStr::from_bytes)
        .filter(|library| !library.is_empty() && !Path::new(library).ends_with(RECORDER_NAME));
    let mut libraries = vec![recorder.as_os_str()];
    libraries.extend(others);
    libraries.join(":".as_ref())
}

/// `first`, followed by what the environment has in the colon-separated list `variable`.
fn prepended(first: &OsStr, variable: &str) -> OsString {
    match std::env::var_os(variable) {
        Some(rest) if !rest.is_empty() => [first, &rest].join(":".as_ref()),
        _ => first.to_owned(),
    }
}
