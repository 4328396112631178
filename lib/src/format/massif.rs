//! The output of Valgrind's massif: snapshots of the heap, some with a tree of who allocated it.

use foldhash::HashMap;

use super::frame::RawFrame;
use super::limit::check_limit;
use super::log;
use super::scan::{self, Scanner};
use super::skipped::SkippedLines;
use super::stacks::RawStacks;
use super::stacks::check_depth;
use crate::files::text::{FileLines, Line};
use crate::{Error, Result};

/// massif itself takes at most 1,000 for `--max-snapshots`.
const MAX_SNAPSHOTS: usize = 10_000;

/// The frame of the bytes that massif charges to no function.
const BELOW_THRESHOLD: &str = "(below massif's threshold)";

#[derive(Debug, Default)]
pub(crate) struct Massif<'a> {
    pub command: String,
    /// `i` for instructions, `ms`, or `B` for bytes allocated and freed.
    pub time_unit: String,
    /// Whether Valgrind's `--xtree-memory` wrote it. All its snapshots are then of one
    /// time, and each counts something else. The first counts the live bytes.
    pub is_execution_tree: bool,
    pub snapshots: Vec<Snapshot<'a>>,
    /// The number of a last snapshot that the file ends in. It is not among the others.
    pub cut_snapshot: Option<u64>,
    pub skipped: SkippedLines,
}

#[derive(Debug, Default)]
pub(crate) struct Snapshot<'a> {
    pub number: u64,
    pub time: u64,
    /// What the program asked for.
    pub heap_bytes: u64,
    /// What the allocator adds for its headers and alignment.
    pub extra_bytes: u64,
    pub stack_bytes: u64,
    /// The lines from the root of its tree on, if it is a detailed snapshot.
    tree: Option<FileLines<'a>>,
}

/// The stacks of one snapshot, or of several in turn.
#[derive(Debug, Default)]
pub(crate) struct SnapshotStacks {
    pub stacks: RawStacks,
    /// The bytes of each stack.
    pub bytes: Vec<u64>,
    /// The position of the frame that each description stands for.
    known_frames: HashMap<Box<str>, u32>,
}

/// A line of a tree: `nCHILDREN: BYTES DESCRIPTION`. Its children are its callers.
struct TreeLine<'a> {
    children: u64,
    bytes: u64,
    description: &'a str,
}

/// Whether `bytes` start with a `desc:` line, and a `time_unit:` line follows soon.
pub(super) fn is_massif(bytes: &[u8]) -> bool {
    let head = scan::head(bytes);
    let mut lines = scan::content(&head).flatten();
    let starts_with = |line: Line<'_>, keyword| Scanner(line.text).has(keyword);
    lines.next().is_some_and(|line| starts_with(line, "desc:"))
        && lines.any(|line| starts_with(line, "time_unit:"))
}

impl<'a> Massif<'a> {
    /// Reads the header and the figures of each snapshot; trees are only checked, and read later.
    /// Unknown lines are counted as skipped, and a snapshot that was cut short is noted and left
    /// out.
    pub(crate) fn parse(mut lines: FileLines<'a>) -> Result<Self> {
        let mut massif = Self::default();
        let mut open: Option<Snapshot<'a>> = None;
        // Whether the rule above a snapshot has been read, and not yet its end.
        let mut awaits_snapshot = false;
        while let Some(line) = lines.next_line()? {
            awaits_snapshot |= line.text.starts_with("#-") || line.text == "#" && !line.ended;
            if line.text.starts_with('#') || massif.read_header(line.text) {
                continue;
            }
            // A command goes on over several lines if it has a script as an argument.
            if !massif.command.is_empty() && massif.time_unit.is_empty() {
                continue;
            }
            let Some((key, value)) = line.text.split_once('=') else {
                if line.ended {
                    massif.skipped.add(line.number);
                }
                continue;
            };
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            match (&*key, &mut open) {
                ("heap_tree", Some(snapshot)) => {
                    let line_number = line.number;
                    if !value.eq_ignore_ascii_case("empty") {
                        snapshot.tree = Some(lines.clone());
                        if !skip_tree(&mut lines)? {
                            break;
                        }
                    }
                    massif.snapshots.extend(open.take());
                    awaits_snapshot = false;
                    check_limit(massif.snapshots.len(), MAX_SNAPSHOTS, "snapshots")
                        .map_err(|error| error.at_line(line_number))?;
                }
                _ if !line.ended => {}
                ("snapshot", None) => {
                    open.insert(Snapshot::default()).number = number(&line, value)?
                }
                ("snapshot", Some(_)) => return Err(line.expected("`heap_tree=`")),
                (_, None) => return Err(line.expected("`snapshot=NUMBER`")),
                ("time", Some(snapshot)) => snapshot.time = number(&line, value)?,
                ("mem_heap_b", Some(snapshot)) => snapshot.heap_bytes = number(&line, value)?,
                ("mem_heap_extra_b", Some(snapshot)) => {
                    snapshot.extra_bytes = number(&line, value)?
                }
                ("mem_stacks_b", Some(snapshot)) => snapshot.stack_bytes = number(&line, value)?,
                (_, Some(_)) => massif.skipped.add(line.number),
            }
        }
        massif.cut_snapshot = match open {
            Some(snapshot) => Some(snapshot.number),
            None if awaits_snapshot => Some(
                massif
                    .snapshots
                    .last()
                    .map_or(0, |last| last.number.saturating_add(1)),
            ),
            None => None,
        };
        Ok(massif)
    }

    /// Takes the line if it is one of the three that start a file, and says whether it was.
    fn read_header(&mut self, line: &str) -> bool {
        let mut line = Scanner(line);
        if line.has("cmd:") {
            self.command = line.rest().to_owned();
        } else if line.has("time_unit:") {
            self.time_unit = line.rest().to_owned();
        } else if line.has("desc:") {
            self.is_execution_tree |= line.rest().contains("xtree.produce_report");
        } else {
            return false;
        }
        true
    }
}

fn number(line: &Line<'_>, value: &str) -> Result<u64> {
    value
        .parse()
        .map_err(|_| line.expected("a whole number after `=`"))
}

/// Passes over the lines of one tree. Returns false if the file ends in it.
fn skip_tree(lines: &mut FileLines<'_>) -> Result<bool> {
    let mut lines_left = 1_u64;
    while lines_left > 0 {
        let Some(line) = lines.next_line()? else {
            return Ok(false);
        };
        match TreeLine::parse(&line) {
            // Every description ends in parentheses, but for a frame of which nothing is known and the root.
            Ok(_) if !line.ended && !line.text.ends_with([')', '?', '.']) => return Ok(false),
            Ok(node) => lines_left = (lines_left - 1).saturating_add(node.children),
            Err(_) if !line.ended => return Ok(false),
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

impl<'a> TreeLine<'a> {
    /// Reads `nCHILDREN: BYTES DESCRIPTION`.
    fn parse(line: &Line<'a>) -> Result<Self> {
        let mut rest = Scanner(line.text);
        let children = rest.keyword("n").and_then(Scanner::decimal);
        let bytes = rest.keyword(":").and_then(Scanner::decimal);
        let (children, bytes) = children
            .zip(bytes)
            .ok_or_else(|| line.expected("`nCHILDREN: BYTES FUNCTION`"))?;
        Ok(Self {
            children,
            bytes,
            description: rest.rest(),
        })
    }

    /// Whether the line is the sum of callers that are too small to be listed.
    fn is_remainder(&self) -> bool {
        Scanner(self.description).has("in ")
    }

    /// The frame of this line, read as one of Valgrind's logs or else named by its whole text.
    fn frame(&self) -> RawFrame {
        // A tree describes a frame as Valgrind's logs do, but for the first word.
        let as_in_log = format!("by {}", self.description);
        match log::parse_frame(&as_in_log) {
            Some(frame) => frame.to_raw(frame.style.kind_of_callers()),
            None => RawFrame::named(self.description),
        }
    }
}

/// A line of a tree whose children are being read.
struct OpenNode {
    children_left: u64,
    /// Its bytes that no child has accounted for so far.
    bytes_left: u64,
    /// How many frames the stack that ends at it has.
    depth: usize,
}

impl Snapshot<'_> {
    pub(crate) fn is_detailed(&self) -> bool {
        self.tree.is_some()
    }

    /// Adds the stacks of the snapshot, which add up to the bytes of its root. One that is not
    /// detailed has a single stack, with no frame.
    pub(crate) fn add_stacks_to(&self, stacks: &mut SnapshotStacks) -> Result<()> {
        let Some(mut lines) = self.tree.clone() else {
            return stacks.add(&[], self.heap_bytes);
        };
        let (mut open, mut stack) = (Vec::<OpenNode>::new(), Vec::new());
        while let Some(line) = lines.next_line()? {
            let added = stacks.add_line(&TreeLine::parse(&line)?, &mut open, &mut stack);
            added.map_err(|error| error.at_line(line.number))?;
            if open.is_empty() {
                break;
            }
        }
        Ok(())
    }
}

impl SnapshotStacks {
    /// Opens the tree's `node` under its parent, then closes every node that has no child left, adding
    /// a stack for the bytes that its children do not account for. `stack` has the frames of the `open`
    /// nodes. Fails if children have more bytes than their parent.
    fn add_line(
        &mut self,
        node: &TreeLine<'_>,
        open: &mut Vec<OpenNode>,
        stack: &mut Vec<u32>,
    ) -> Result<()> {
        // The root stands for the allocator, and is no frame.
        if let Some(parent) = open.last_mut() {
            parent.children_left -= 1;
            parent.bytes_left = parent.bytes_left.checked_sub(node.bytes).ok_or_else(|| {
                Error::malformed("the callers of a function have more bytes than it has")
            })?;
            stack.truncate(parent.depth);
            if !node.is_remainder() {
                stack.push(self.frame_of(node)?);
            } else if stack.is_empty() {
                stack.push(self.stacks.intern(RawFrame::named(BELOW_THRESHOLD))?);
            }
        }
        open.push(OpenNode {
            children_left: node.children,
            bytes_left: node.bytes,
            depth: stack.len(),
        });
        check_depth(open.len())?;
        while let Some(done) = open.pop_if(|node| node.children_left == 0) {
            self.add(&stack[..done.depth], done.bytes_left)?;
        }
        Ok(())
    }

    /// The position of the frame of `node`, whose description is parsed only the first time.
    fn frame_of(&mut self, node: &TreeLine<'_>) -> Result<u32> {
        if let Some(&known) = self.known_frames.get(node.description) {
            return Ok(known);
        }
        let position = self.stacks.intern(node.frame())?;
        self.known_frames.insert(node.description.into(), position);
        Ok(position)
    }

    /// Adds a stack with its bytes, unless it has no bytes. A frame at the address of its caller is
    /// marked as inlined.
    fn add(&mut self, stack: &[u32], bytes: u64) -> Result<()> {
        if bytes > 0 {
            self.stacks.push_marking_inlined(stack)?;
            self.bytes.push(bytes);
        }
        Ok(())
    }
}
