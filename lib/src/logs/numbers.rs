//! Gathers the numbers of the lines that are in no tool's layout, and writes their names.

use std::path::Path;

use foldhash::HashMap;

use super::lines::MAX_STACK_DEPTH;
use crate::format::log::{FrameName, LineShapes, LogNumber, read_shapes};
use crate::image::{Binaries, Wanted};
use crate::locate::NumberLocator;

/// How many words are looked for among the binaries. Later ones are modules only by their extensions.
const MAX_LOOKED_UP: usize = 10_000;
/// For so many lines, an offset may be in a module that was named before it.
const MAX_LINES_FROM_MODULE: usize = 8;

/// The numbers among some lines. Those of neighbouring lines may be a stack.
#[derive(Default)]
pub(super) struct LogNumbers<'a> {
    pub stacks: Vec<Vec<LogNumber<'a>>>,
    /// For each number of all the stacks in turn, the position of its line.
    pub line_positions: Vec<usize>,
}

/// Which words of a log are the names of binaries at hand.
#[derive(Default)]
pub(super) struct ModuleNames(HashMap<String, bool>);

impl ModuleNames {
    pub(super) fn is_at_hand(&mut self, path: &str, binaries: &Binaries, log: &Path) -> bool {
        if let Some(&known) = self.0.get(path) {
            return known;
        }
        if self.0.len() >= MAX_LOOKED_UP {
            return binaries
                .given()
                .iter()
                .any(|it| it.is_named_for(path, None));
        }
        let wanted = Wanted {
            path,
            build_id: None,
            dump: log,
            mapped_file: None,
        };
        let is_found = binaries.find(&wanted, |_| Ok(())).is_ok();
        *self.0.entry(path.to_owned()).or_insert(is_found)
    }

    /// Reads `lines` of `log`, each after its position, and gives `locator` the rows of their tables.
    pub(super) fn find_numbers<'a>(
        &mut self,
        lines: impl Iterator<Item = (usize, &'a str)>,
        (binaries, log): (&Binaries, &Path),
        locator: &mut NumberLocator,
    ) -> LogNumbers<'a> {
        let (mut found, mut stack) = (LogNumbers::default(), StackLines::default());
        let mut module = None;
        for (position, line) in lines {
            module = module.filter(|(_, at)| position - at <= MAX_LINES_FROM_MODULE);
            let is_at_hand = &mut |name: &str| self.is_at_hand(name, binaries, log);
            let mut shapes = read_shapes(line, module.map(|it| it.0), is_at_hand);
            module = shapes.module.map(|it| (it, position)).or(module);
            if let Some(row) = shapes.row.take() {
                locator.add_row(row);
            }
            if shapes.numbers.is_empty() && !is_frame(&shapes) {
                continue;
            }
            if !stack.goes_on_with(position, &shapes) {
                std::mem::take(&mut stack).add_to(&mut found);
            }
            stack.push(position, shapes);
        }
        stack.add_to(&mut found);
        found
    }
}

/// Whether a line has a frame that may be the innermost, even if its address is null or unknown.
fn is_frame(line: &LineShapes<'_>) -> bool {
    line.frame_number == Some(0) || line.has_program_counter
}

/// The lines of one stack, each after its position.
#[derive(Default)]
struct StackLines<'a> {
    lines: Vec<(usize, LineShapes<'a>)>,
    last_frame_number: Option<u32>,
    /// Whether some frame's number is not one less than that of the frame before.
    is_innermost_first: bool,
}

impl<'a> StackLines<'a> {
    /// Whether `line` is part of this stack. That goes on past one line with no number, since some layouts
    /// take two lines for a frame. The report of a fault starts a stack, and so does frame 0 unless the
    /// frames count down to it.
    fn goes_on_with(&self, position: usize, line: &LineShapes<'_>) -> bool {
        let counts_down = !self.is_innermost_first && self.last_frame_number == Some(1);
        let starts_stack = match line.frame_number {
            Some(number) => number == 0 && !counts_down,
            None => line.has_fault && line.has_program_counter,
        };
        !starts_stack && self.lines.last().is_some_and(|last| position - last.0 <= 2)
    }

    fn push(&mut self, position: usize, line: LineShapes<'a>) {
        if let Some(number) = line.frame_number {
            let last = self.last_frame_number.replace(number);
            self.is_innermost_first |= last.map_or(number == 0, |last| last != number + 1);
        }
        self.lines.push((position, line));
    }

    /// Adds the numbers to `found`, innermost first.
    fn add_to(mut self, found: &mut LogNumbers<'a>) {
        if self.lines.iter().all(|(_, line)| line.numbers.is_empty()) {
            return;
        }
        if !self.is_innermost_first && self.last_frame_number == Some(0) {
            self.lines.reverse();
        }
        let (mut numbers, mut has_had_frame) = (Vec::new(), false);
        for (position, mut line) in self.lines {
            // A zero keeps the place of a frame that has no address.
            if line.numbers.is_empty() {
                line.numbers.push(LogNumber::default());
            }
            let follows_frame = has_had_frame;
            has_had_frame |= is_frame(&line);
            for mut number in line.numbers {
                number.may_be_innermost &= !follows_frame;
                numbers.push(number);
                found.line_positions.push(position);
            }
        }
        found
            .stacks
            .extend(numbers.chunks(MAX_STACK_DEPTH).map(<[_]>::to_vec));
    }
}

/// The text that follows a number that has `names`: ` <inner at a.c:3, inlined in outer at a.c:9>`.
pub(super) fn annotation(names: &[FrameName]) -> String {
    let parts = names.iter().map(|name| match &name.source {
        Some((file, line)) => format!("{} at {file}:{line}", name.function),
        None => name.function.clone(),
    });
    format!(" <{}>", Vec::from_iter(parts).join(", inlined in "))
}
