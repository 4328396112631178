//! heaptrack's tree of call stacks, and the stacks that allocated.

use std::ops::Range;

use crate::format::frame::RawFrame;
use crate::format::limit::check_limit;
use crate::format::stacks::{RawStacks, check_depth};
use crate::{Error, Result};

const MAX_NODES: usize = 1 << 26;
/// The name of a frame for which the unwinder gave the address 0.
const NO_ADDRESS: &str = "(no address)";

/// One call in the tree. Nodes are numbered from 1, and 0 is the empty stack.
struct TraceNode {
    /// The number of its instruction, from 1; or 0 if the unwinder gave no address.
    instruction: u32,
    /// The number of its caller's node.
    parent: u32,
    /// Its position among the stacks, once it has allocated.
    stack: Option<u32>,
}

/// The tree, and the stacks that have been taken from it.
pub(super) struct Traces {
    pub stacks: RawStacks,
    nodes: Vec<TraceNode>,
    /// Where in `instruction_frames` the frames of each instruction are.
    instructions: Vec<Range<usize>>,
    instruction_frames: Vec<u32>,
}

impl Traces {
    /// A tree with only its root. Trace 0 and instruction 0 stand for none.
    pub(super) fn new() -> Self {
        let root = TraceNode {
            instruction: 0,
            parent: 0,
            stack: None,
        };
        Self {
            stacks: RawStacks::default(),
            nodes: vec![root],
            instructions: vec![Range::default()],
            instruction_frames: Vec::new(),
        }
    }

    /// Adds an instruction with these frames, innermost first, and returns its number.
    pub(super) fn add_instruction(&mut self, frames: Vec<RawFrame>) -> Result<u64> {
        let start = self.instruction_frames.len();
        for frame in frames {
            let position = self.stacks.intern(frame)?;
            self.instruction_frames.push(position);
        }
        check_node_count(self.instruction_frames.len())?;
        self.instructions.push(start..self.instruction_frames.len());
        Ok(self.instructions.len() as u64 - 1)
    }

    /// Adds a call at `instruction` under the node `parent`. Fails unless both are defined already, so
    /// the tree has no loop.
    pub(super) fn add_node(&mut self, instruction: u64, parent: u64) -> Result<()> {
        if instruction >= self.instructions.len() as u64 {
            return Err(undefined("instruction", instruction));
        }
        if parent >= self.nodes.len() as u64 {
            return Err(undefined("trace", parent));
        }
        self.nodes.push(TraceNode {
            instruction: instruction as u32,
            parent: parent as u32,
            stack: None,
        });
        check_node_count(self.nodes.len())
    }

    /// The position among the stacks of the one that ends at `node`. A new one is built by walking to the
    /// root, with `(no address)` for a call that has no frame. Fails if `node` is undefined, or past a limit.
    pub(super) fn stack_of(&mut self, node: u64) -> Result<u32> {
        if node >= self.nodes.len() as u64 {
            return Err(undefined("trace", node));
        }
        if let Some(known) = self.nodes[node as usize].stack {
            return Ok(known);
        }
        let (mut stack, mut next) = (Vec::new(), node as usize);
        while next != 0 {
            let TraceNode {
                instruction,
                parent,
                ..
            } = self.nodes[next];
            match self.instructions[instruction as usize].clone() {
                frames if frames.is_empty() => {
                    stack.push(self.stacks.intern(RawFrame::named(NO_ADDRESS))?);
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

/// The error for a reference to a record that no earlier line defines.
pub(super) fn undefined(kind: &str, number: u64) -> Error {
    Error::malformed(format!(
        "it uses the {kind} {number:#x}, which no line before it defines"
    ))
}

fn check_node_count(count: usize) -> Result<()> {
    check_limit(count, MAX_NODES, "frames in its tree of stacks")
}
