//! Finds the profiles among the files of a command, which may come as gprof takes them:
//! `gprof app.exe gmon.out`.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::bail;

use crate::Usage;
use crate::arguments::BinaryFlags;
use crate::wildcards;

const USUAL_PROFILE: &str = "gmon.out";

/// Moves the binaries among `files` to `binaries`, and returns the profiles: gmon.out if there is
/// no other.
pub(crate) fn profiles_among(
    files: Vec<PathBuf>,
    binaries: &mut BinaryFlags,
) -> anyhow::Result<Vec<PathBuf>> {
    let mut profiles = with_recordings(binaries.take_binaries(files))?;
    if profiles.is_empty() {
        profiles.push(USUAL_PROFILE.into());
    }
    let is_absent = |path: &&PathBuf| path.ends_with(USUAL_PROFILE) && !path.exists();
    match profiles.iter().find(is_absent) {
        // Somebody who types nothing but our name may not know what we are for.
        Some(_) if std::env::args_os().len() == 1 => bail!(Usage(format!(
            "there is no gmon.out here; `gmonfix --help` shows what gmonfix reads. {}",
            why_absent(Path::new(USUAL_PROFILE))
        ))),
        Some(path) => bail!(
            "{}: there is no such file. {}",
            path.display(),
            why_absent(path)
        ),
        None => Ok(profiles),
    }
}

/// Replaces each folder among `files` by the recording in it, and drops the other files of a recording's profiles.
pub(crate) fn with_recordings(files: Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
    let mut profiles = Vec::new();
    for file in files {
        if file.is_dir()
            && let Some(dumps) = heap_dumps_in(&file)
        {
            if recorded_in(&file).is_some() {
                bail!(
                    "{}: this folder has recordings both of time and of the heap; name the files of one",
                    file.display()
                );
            }
            profiles.extend(dumps.into_values().filter_map(|mut series| series.pop()));
        } else if file.is_dir() {
            let Some(recorded) = recorded_in(&file) else {
                bail!(
                    "{}: this is a folder with no recording (gmon.*.out or *.heap.pb.gz) in it; name a file",
                    file.display()
                );
            };
            check_nothing_is_missing(&file)?;
            profiles.extend(recorded);
        } else {
            profiles.push(file);
        }
    }
    drop_siblings(&mut profiles);
    Ok(profiles)
}

/// Refuses a recording in which a process has its maps and its stacks, but not its profile.
fn check_nothing_is_missing(folder: &Path) -> anyhow::Result<()> {
    for maps in wildcards::matches(&folder.join("gmon.*.maps")).unwrap_or_default() {
        let profile = maps.with_extension("out");
        if maps.with_extension("pb.gz").exists() && !profile.exists() {
            bail!(
                "{}: it is not there, so the recording lacks a process; to read the others, name their files",
                profile.display()
            );
        }
    }
    Ok(())
}

/// Replaces each folder among `files` that has a recording of the heap by all dumps of its one process.
/// Other processes are no obstacle if they were too short for a second dump.
pub(crate) fn with_heap_series(files: Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
    let mut profiles = Vec::new();
    for file in files {
        let Some(mut dumps) = file.is_dir().then(|| heap_dumps_in(&file)).flatten() else {
            profiles.push(file);
            continue;
        };
        if dumps.values().any(|series| series.len() > 1) {
            dumps.retain(|_, series| series.len() > 1);
        }
        if let Some(stem) = dumps.keys().nth(1) {
            bail!(
                "{}: a series is of one process, and this folder has {}; name the files of one, such as {}.*",
                file.display(),
                dumps.len(),
                stem.display()
            );
        }
        profiles.extend(dumps.into_values().flatten());
    }
    Ok(profiles)
}

/// The dumps that `record --heap` left in `folder`, in order, by their paths up to their numbers.
fn heap_dumps_in(folder: &Path) -> Option<BTreeMap<PathBuf, Vec<PathBuf>>> {
    let mut dumps = BTreeMap::<_, Vec<_>>::new();
    for path in wildcards::matches(&folder.join("*.*.????.heap.pb.gz"))? {
        let stem = (0..4).fold(path.clone(), |path, _| path.with_extension(""));
        dumps.entry(stem).or_default().push(path);
    }
    Some(dumps)
}

/// Whether `record` has left any profile in `folder`.
#[cfg(any(target_os = "linux", windows))]
pub(crate) fn has_recording(folder: &Path) -> bool {
    recorded_in(folder).is_some() || heap_dumps_in(folder).is_some()
}

/// The profiles of time that `record` left in `folder`, if there are any.
fn recorded_in(folder: &Path) -> Option<Vec<PathBuf>> {
    wildcards::matches(&folder.join("gmon.*.out"))
}

/// `prof/*` also matches each profile's maps and stacks, which are read with that profile.
fn drop_siblings(files: &mut Vec<PathBuf>) {
    let is_recorded = |it: &&PathBuf| {
        it.extension() == Some("out".as_ref()) && it.with_extension("maps").is_file()
    };
    let siblings: HashSet<_> = (files.iter().filter(is_recorded))
        .flat_map(|profile| ["maps", "pb.gz"].map(|kind| profile.with_extension(kind)))
        .collect();
    files.retain(|file| !siblings.contains(file));
}

/// Says what may have become of a `profile` that is not there.
fn why_absent(profile: &Path) -> String {
    if let Some(others) = wildcards::matches(&profile.with_file_name("gmon*.out*")) {
        return format!(
            "Other profiles are here, such as {}; name those",
            others[0].display()
        );
    }
    "A program writes gmon.out only if it was linked with -pg and ends by `exit` or by returning \
     from `main`, and then in its current folder. A signal, `_exit`, `exec` or a full table of arcs \
     leaves none. `gmonfix record -- COMMAND` leaves a profile in \
     all of those cases"
        .to_owned()
}
