//! The code of a run that has no names, and why.

use std::path::Path;

use foldhash::HashSet;

use crate::diagnostic::GapCause;
use crate::files::is_windows_module;
use crate::format::recording::GENERATED_CODE;
use crate::gmon::Run;
use crate::profile::{FrameId, Gap, GapKind};
use crate::symbolize::libraries::is_part_of_windows;

/// Every process spends some time in system libraries. Below this share nobody needs their names.
const NEGLIGIBLE: GapKind = GapKind::NamelessAbove { tolerated: 0.05 };

/// The frames without a name in one module, or outside all of them.
#[derive(Clone, Default)]
struct NamelessFrames {
    frames: HashSet<FrameId>,
    /// Whether a function that was compiled with `-pg` is among them, so that it is the user's own.
    has_callee: bool,
}

pub(super) struct NamelessCode {
    /// By the module's position in the address space.
    modules: Vec<NamelessFrames>,
    outside: NamelessFrames,
}

impl NamelessCode {
    pub(super) fn new(modules: usize) -> Self {
        Self {
            modules: vec![NamelessFrames::default(); modules],
            outside: NamelessFrames::default(),
        }
    }

    /// The nameless frames of `module` or, for `None`, those outside every module.
    fn frames_in(&mut self, module: Option<usize>) -> &mut NamelessFrames {
        match module {
            Some(module) => &mut self.modules[module],
            None => &mut self.outside,
        }
    }

    /// Notes a nameless `frame` that has samples, in `module` or outside every module.
    pub(super) fn add_sampled(&mut self, module: Option<usize>, frame: FrameId) {
        self.frames_in(module).frames.insert(frame);
    }

    /// Notes a nameless `frame` that an arc leads to, which shows that its place has the user's own
    /// code.
    pub(super) fn add_callee(&mut self, module: Option<usize>, frame: FrameId) {
        let nameless = self.frames_in(module);
        nameless.frames.insert(frame);
        nameless.has_callee = true;
    }

    /// Returns a gap for each module with nameless frames, and one for those outside all modules. Left
    /// out are modules with no cause to give, and Windows's own unless an arc leads there. The shares
    /// are weighed later, over all the files that are added up.
    pub(super) fn gaps(&self, run: &Run<'_, '_>) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for (module, nameless) in self.modules.iter().enumerate() {
            if !nameless.frames.is_empty()
                && (nameless.has_callee || !is_left_to_windows(run, module))
                && let Some(cause) = why_nameless(run, module)
            {
                gaps.push(nameless.gap(run.space.modules()[module].path(), cause));
            }
        }
        if !self.outside.frames.is_empty() {
            gaps.push(self.gap_outside_modules(run));
        }
        gaps
    }

    /// The gap for the frames that are in no module. In a recording of a whole process they are
    /// taken for generated code, and otherwise for code outside the located binaries.
    fn gap_outside_modules(&self, run: &Run<'_, '_>) -> Gap {
        const SUBJECT: &str = "outside every module";
        if run.maps.is_some() {
            let may_be_wine = is_windows_recording(run);
            return self
                .outside
                .gap(SUBJECT, GapCause::GeneratedCode { may_be_wine });
        }
        Gap {
            kind: GapKind::Nameless,
            ..self.outside.gap(SUBJECT, GapCause::OutsideBinaries)
        }
    }
}

impl NamelessFrames {
    /// The gap that these frames make. If none is a function compiled with `-pg`, a small share is
    /// tolerated.
    fn gap(&self, subject: &str, cause: GapCause) -> Gap {
        Gap {
            kind: if self.has_callee {
                GapKind::NamelessCallees
            } else {
                NEGLIGIBLE
            },
            subject: subject.to_owned(),
            frames: self.frames.iter().copied().collect(),
            cause,
        }
    }
}

/// The name of the row for the code of a whole process that is in no module.
pub(super) fn row_outside_modules(run: &Run<'_, '_>) -> &'static str {
    // Wine does part of its work in Unix libraries, which a Windows process cannot list.
    if is_windows_recording(run) {
        "(generated code, or Wine itself)"
    } else {
        GENERATED_CODE
    }
}

/// Whether the module that recorded the run is known, and is a Windows one.
fn is_windows_recording(run: &Run<'_, '_>) -> bool {
    let recorder = run
        .recorder
        .map(|module| run.space.modules()[module].path());
    recorder.is_some_and(|path| is_windows_module(Path::new(path)))
}

/// Whether a module is in one of Windows's own folders, and the user gave no binary for it. Any
/// program that reads files spends time there, and its row says as much as most people can use.
fn is_left_to_windows(run: &Run<'_, '_>, module: usize) -> bool {
    is_part_of_windows(run.space.modules()[module].path()) && !run.space.is_given(module)
}

/// Why a module has no names, unless there is no cure or another warning gives it: a binary
/// that evidence located is said to be stripped when it is located.
fn why_nameless(run: &Run<'_, '_>, module: usize) -> Option<GapCause> {
    if run.space.modules()[module].is_kernels() || run.recorder == Some(module) {
        return None;
    }
    match run.space.placed_binary(module) {
        Err(missing) => Some(GapCause::MissingBinary(missing.clone())),
        Ok(placed) if run.maps.is_some() && placed.image.is_stripped() => {
            Some(GapCause::StrippedInRecording {
                debug_file: placed.image.debug_file_hint(),
            })
        }
        Ok(_) => None,
    }
}
