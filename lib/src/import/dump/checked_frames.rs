//! Tests the nameless frames of a file against the binaries of the modules that it names for them.

use foldhash::{HashMap, HashSet};

use super::recorded_addresses::{ModulePositions, address_of, code_address, modules_of};
use crate::Result;
use crate::format::recorded::{RecordedFrame, RecordedStacks};
use crate::import::job::Job;
use crate::locate::{AddressKind, AddressSpace, Callee};

/// What the binaries say of the frames that have a module and no name.
#[derive(Default)]
pub(super) struct CheckedFrames<'a> {
    /// The frames that cannot be in the module which the file names. A sanitizer names what is at
    /// an address when it reports, which may have come after an unloaded library.
    pub misattributed: HashSet<&'a RecordedFrame>,
    /// The function of each of the others, as the callee of the next frame outward.
    callees: HashMap<&'a RecordedFrame, Callee>,
    /// The paths of the modules for which every binary of their name was ruled out.
    pub refuted_modules: Vec<&'a str>,
}

impl<'a> CheckedFrames<'a> {
    /// Tests each nameless call whose runtime address is known.
    pub(super) fn new(job: Job<'_>, stacks: &'a RecordedStacks) -> Result<Self> {
        let mut checked = Self::default();
        if !job.locator.binaries.has_candidates() || !stacks.has_nameless_in_modules() {
            return Ok(checked);
        }
        let modules = modules_of(stacks);
        let space = AddressSpace::of_named_modules(modules, job.locator, job.file.path())?;
        let positions = ModulePositions::new(&space);
        for frame in &stacks.frames {
            if frame.function.is_some() || frame.is_interrupted {
                continue;
            }
            let Some(module) = &frame.module else {
                continue;
            };
            // A base of 0 means that the file gives offsets, and no runtime addresses.
            if matches!(module.base, None | Some(0)) {
                continue;
            }
            let position = positions.of(module);
            let is_forced = job.locator.force && space.is_given(position);
            match space.place(position) {
                Ok(placed) => {
                    let address = placed.to_static(address_of(frame));
                    if !is_forced && AddressKind::InCall.is_impossible_at(address, &placed.image) {
                        checked.misattributed.insert(frame);
                    } else if let Some(code) = code_address(frame) {
                        checked.callees.insert(frame, Callee::at(code, placed));
                    }
                }
                Err(missing) if !missing.rejected.is_empty() && module.build_id.is_none() => {
                    checked.misattributed.insert(frame);
                    checked.refuted_modules.push(&module.path);
                }
                Err(_) => {}
            }
        }
        checked.refuted_modules.sort_unstable();
        checked.refuted_modules.dedup();
        checked.add_neighbours(stacks);
        Ok(checked)
    }

    /// The function of `frame`, as the callee of the next frame outward.
    pub(super) fn callee(&self, frame: &RecordedFrame) -> Callee {
        match &frame.function {
            Some(function) => Callee::named(function),
            None => self.callees.get(frame).cloned().unwrap_or(Callee::Unknown),
        }
    }

    /// Adds the nameless frames that share a stack and a module with a misattributed one. They fit that
    /// module only by chance.
    fn add_neighbours(&mut self, stacks: &'a RecordedStacks) {
        if self.misattributed.is_empty() {
            return;
        }
        let mut neighbours = HashSet::default();
        for index in 0..stacks.len() {
            let frames = stacks.frames_of(index);
            let misattributed = frames.clone().filter(|it| self.misattributed.contains(it));
            let modules = HashSet::from_iter(misattributed.map(|frame| &frame.module));
            neighbours
                .extend(frames.filter(|it| it.function.is_none() && modules.contains(&it.module)));
        }
        self.misattributed.extend(neighbours);
    }
}
