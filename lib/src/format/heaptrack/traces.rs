//! heaptrack's tree of call stacks, and the stacks that allocated.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::format::recorded::{RecordedFrame, RecordedModule, RecordedStacks};
use crate::format::stacks::check_depth;
use crate::{Error, ErrorKind, Result};

const MAX_NODES: usize = 1 << 26;

/// One call in the tree. Nodes are numbered from 1, and 0 is the empty stack.
struct Node {
    /// The number of its instruction, from 1; or 0 if the unwinder gave no address.
    instruction: u32,
    /// The number of its caller's node.
    parent: u32,
    /// Its position among the stacks, once it has allocated.
    stack: Option<u32>,
}

pub(super) struct Traces {
    pub stacks: RecordedStacks,
    nodes: Vec<Node>,
    /// Where in `instruction_frames` the frames of each instruction are.
    instructions: Vec<Range<usize>>,
    instruction_frames: Vec<u32>,
}

impl Traces {
    pub(super) fn new() -> Self {
        let root = Node {
            instruction: 0,
            parent: 0,
            stack: None,
        };
        Self {
            stacks: RecordedStacks::default(),
            nodes: vec![root],
            instructions: vec![Range::default()],
            instruction_frames: Vec::new(),
        }
    }

    /// Adds an instruction with these frames, innermost first, and returns its number.
    pub(super) fn add_instruction(&mut self, frames: Vec<RecordedFrame>) -> Result<u64> {
        let start = self.instruction_frames.len();
        for frame in frames {
            let position = self.stacks.intern(frame)?;
            self.instruction_frames.push(position);
        }
        check_node_count(self.instruction_frames.len())?;
        self.instructions.push(start..self.instruction_frames.len());
        Ok(self.instructions.len() as u64 - 1)
    }

    /// Adds a node. It can name only an earlier one as its parent, so the tree has no loop.
    pub(super) fn add_node(&mut self, instruction: u64, parent: u64) -> Result<()> {
        if instruction >= self.instructions.len() as u64 {
            return Err(undefined("instruction", instruction));
        }
        if parent >= self.nodes.len() as u64 {
            return Err(undefined("trace", parent));
        }
        self.nodes.push(Node {
            instruction: instruction as u32,
            parent: parent as u32,
            stack: None,
        });
        check_node_count(self.nodes.len())
    }

    /// The position in [`stacks`](Self::stacks) of the stack that ends at `node`. It is added if
    /// it is new.
    pub(super) fn stack_of(&mut self, node: u64) -> Result<u32> {
        if node >= self.nodes.len() as u64 {
            return Err(undefined("trace", node));
        }
        if let Some(known) = self.nodes[node as usize].stack {
            return Ok(known);
        }
        let (mut stack, mut next) = (Vec::new(), node as usize);
        while next != 0 {
            let Node {
                instruction,
                parent,
                ..
            } = self.nodes[next];
            match self.instructions[instruction as usize].clone() {
                frames if frames.is_empty() => {
                    stack.push(self.stacks.intern(RecordedFrame::named(NO_ADDRESS))?);
                }
                frames => stack.extend_from_slice(&self.instruction_frames[frames]),
            }
            check_depth(stack.len())?;
            next = parent as usize;
        }
        let position = self.stacks.len() as u32;
        self.stacks.push(&stack)?;
        self.nodes[node as usize].stack = Some(position);
        Ok(position)
    }
}

/// The name of a frame for which the unwinder gave the address 0.
const NO_ADDRESS: &str = "(no address)";

/// The error for a reference to a record that no earlier line is.
pub(super) fn undefined(kind: &str, number: u64) -> Error {
    Error::malformed(format!(
        "it uses the {kind} {number:#x}, which no line before it defines"
    ))
}

fn check_node_count(count: usize) -> Result<()> {
    if count > MAX_NODES {
        let cause = "its tree of stacks is larger than the limit of 67,108,864 frames";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

/// The segments that are loaded, as a raw file last listed them.
#[derive(Default)]
pub(super) struct LoadedSegments(BTreeMap<u64, (u64, RecordedModule)>);

impl LoadedSegments {
    pub(super) fn insert(&mut self, range: Range<u64>, module: &RecordedModule) -> Result<()> {
        self.0.insert(range.start, (range.end, module.clone()));
        if self.0.len() > crate::format::maps::MAX_MAPPINGS {
            let cause = "there are more segments than the limit of 1,048,576";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        Ok(())
    }

    pub(super) fn module_at(&self, address: u64) -> Option<&RecordedModule> {
        let (_, (end, module)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(module)
    }
}
