//! Writes the line of a frame with its new names, in the style of its tool.

use std::io::{self, Write};
use std::ops::Range;

use super::lines::LogLine;
use crate::format::log::{FrameName, LogFrame, LogStyle, describe};

/// What is to be written for one frame. There are no names if the log says as much already.
pub(super) struct NewNames {
    pub names: Vec<FrameName>,
    /// Whether they have a function, and not only a module and an offset.
    pub is_named: bool,
}

/// How every line that has one frame is changed.
pub(super) struct Description {
    /// Whether the frame gains a function, and whether it is left with none.
    pub is_named: bool,
    pub is_nameless: bool,
    replaced: Range<usize>,
    /// The text for each function, innermost first.
    texts: Vec<String>,
}

impl Description {
    pub(super) fn new(frame: &LogFrame<'_>, new: &NewNames) -> Self {
        // A summary has room for one function.
        let room = match frame.style {
            LogStyle::SanitizerSummary => 1,
            _ => usize::MAX,
        };
        let names = new.names.iter().take(room);
        Self {
            is_named: new.is_named,
            is_nameless: !new.is_named && frame.function.is_none(),
            replaced: frame.description.clone(),
            texts: names.map(|name| describe(frame, name)).collect(),
        }
    }

    /// Writes `line` once for each function, or as it is if there are none.
    pub(super) fn write(&self, line: &LogLine<'_>, out: &mut dyn Write) -> io::Result<()> {
        if self.texts.is_empty() {
            out.write_all(line.bytes)?;
        }
        for (depth, text) in self.texts.iter().enumerate() {
            if depth > 0 {
                out.write_all(if line.ending.is_empty() {
                    b"\n"
                } else {
                    line.ending
                })?;
            }
            out.write_all(&line.bytes[..self.replaced.start])?;
            out.write_all(text.as_bytes())?;
            out.write_all(&line.bytes[self.replaced.end..])?;
        }
        out.write_all(line.ending)
    }
}
