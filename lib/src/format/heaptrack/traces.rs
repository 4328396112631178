//! heaptrack's tree of call stacks, and the stacks that allocated.

use std::ops::Range;

use crate::format::frame::RawFrame;
use crate::format::limit::check_limit;
use crate::format::stacks::{RawStacks, check_depth};
use crate::{Error, Result};

const MAX_NODES: usize = 1 << 26;
/// The name of a frame for which the unwinder gave the address 0.
const NO_ADDRESS: &str = "(no address)";

/// One call in the tree. Nodes are numbered from 1, and 0 is the root.
#[derive(Clone, Copy)]
enum TraceNode {
    /// The empty stack, as long as that has not allocated.
    Root,
    /// A call that is in no stack yet. Its instruction is numbered from 1, or is 0 if the unwinder gave no address.
    Unused { instruction: u32, parent: u32 },
    /// Its frames and its callers' are the outermost `depth` of the stack at this position.
    Within { stack: u32, depth: u32 },
    /// It has allocated, and its stack is at this position.
    Innermost { stack: u32 },
}

/// The tree, and the stacks that have been taken from it.
pub(super) struct Traces {
    pub stacks: RawStacks,
    nodes: Vec<TraceNode>,
    /// Where in `instruction_frames` the frames of each instruction are.
    instructions: Vec<Range<usize>>,
    instruction_frames: Vec<u32>,
    /// The frames of the stack that is being built.
    frames: Vec<u32>,
    /// The unused nodes of that stack, each with the number of frames inside it.
    path: Vec<(usize, usize)>,
}

impl Traces {
    /// A tree with only its root. Trace 0 and instruction 0 stand for none.
    pub(super) fn new() -> Self {
        Self {
            stacks: RawStacks::default(),
            nodes: vec![TraceNode::Root],
            instructions: vec![Range::default()],
            instruction_frames: Vec::new(),
            frames: Vec::new(),
            path: Vec::new(),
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
        self.nodes.push(TraceNode::Unused {
            instruction: instruction as u32,
            parent: parent as u32,
        });
        check_node_count(self.nodes.len())
    }

    /// The position among the stacks of the one that ends at `node`, which is added if it is new. Fails if
    /// `node` is undefined, or past a limit.
    pub(super) fn stack_of(&mut self, node: u64) -> Result<u32> {
        let known = usize::try_from(node).ok().and_then(|it| self.nodes.get(it));
        match known.ok_or_else(|| undefined("trace", node))? {
            TraceNode::Innermost { stack } => Ok(*stack),
            _ => self.add_stack(node as usize),
        }
    }

    /// Adds the stack that ends at `node`, with `(no address)` for a call that has no frame. It walks towards the
    /// root only up to a call that is in an earlier stack, and copies the rest from there.
    fn add_stack(&mut self, node: usize) -> Result<u32> {
        self.frames.clear();
        self.path.clear();
        let mut next = node;
        while let TraceNode::Unused {
            instruction,
            parent,
        } = self.nodes[next]
        {
            self.path.push((next, self.frames.len()));
            match &self.instruction_frames[self.instructions[instruction as usize].clone()] {
                [] => self
                    .frames
                    .push(self.stacks.intern(RawFrame::named(NO_ADDRESS))?),
                &[only] => self.frames.push(only),
                several => self.frames.extend_from_slice(several),
            }
            check_depth(self.frames.len())?;
            next = parent as usize;
        }
        self.frames.extend_from_slice(match self.nodes[next] {
            TraceNode::Root | TraceNode::Unused { .. } => &[],
            TraceNode::Innermost { stack } => self.stacks.list.get(stack as usize),
            TraceNode::Within { stack, depth } => {
                let frames = self.stacks.list.get(stack as usize);
                &frames[frames.len() - depth as usize..]
            }
        });
        let stack = self.stacks.len() as u32;
        self.stacks.push(&self.frames)?;
        for &(caller, inside) in &self.path {
            let depth = (self.frames.len() - inside) as u32;
            self.nodes[caller] = TraceNode::Within { stack, depth };
        }
        self.nodes[node] = TraceNode::Innermost { stack };
        Ok(stack)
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
