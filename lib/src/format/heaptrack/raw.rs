//! What `heaptrack_interpret` would have kept track of, for a raw file that it has not been through.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::traces::Traces;
use crate::Result;
use crate::address::CodeAddress;
use crate::format::frame::{RawFrame, RawModule};
use crate::format::limit::check_limit;
use crate::format::maps::MAX_MAPPINGS;

/// The modules of the process, as far as its file has been read.
#[derive(Default)]
pub(super) struct RawState {
    pub executable: Option<Arc<str>>,
    /// The end and the module of each loaded segment, by its start.
    segments: BTreeMap<u64, (u64, Arc<RawModule>)>,
    /// The number of the instruction at each address, since the modules were last listed.
    instructions: HashMap<u64, u64>,
}

impl RawState {
    /// Starts a new list of modules. An address may now be in another module than before.
    pub(super) fn forget_modules(&mut self) {
        self.segments = BTreeMap::new();
        self.instructions = HashMap::default();
    }

    /// Records that `module` has a segment at `range`, in place of any with the same start. Fails past
    /// `MAX_MAPPINGS` segments.
    pub(super) fn add_segment(&mut self, range: Range<u64>, module: &Arc<RawModule>) -> Result<()> {
        self.segments
            .insert(range.start, (range.end, module.clone()));
        check_limit(self.segments.len(), MAX_MAPPINGS, "segments")
    }

    /// The number of the instruction of `code`. A new one is added to `traces`, as one nameless frame in the
    /// module that is now at its address.
    pub(super) fn instruction_at(&mut self, code: CodeAddress, traces: &mut Traces) -> Result<u64> {
        let address = code.instruction().0;
        if let Some(&known) = self.instructions.get(&address) {
            return Ok(known);
        }
        let instruction = traces.add_instruction(vec![RawFrame {
            code: Some(code),
            module: self.module_at(address).cloned(),
            ..RawFrame::default()
        }])?;
        self.instructions.insert(address, instruction);
        Ok(instruction)
    }

    fn module_at(&self, address: u64) -> Option<&Arc<RawModule>> {
        let (_, (end, module)) = self.segments.range(..=address).next_back()?;
        (address < *end).then_some(module)
    }
}
