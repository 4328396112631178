//! Writes the names into a log, and keeps count.

use std::collections::hash_map::Entry;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde::Serialize;

use super::bare;
use super::batches::LineBatches;
use super::lines::{LogLine, LogStacks, as_text, find_stacks, split_lines};
use super::naming::{name_of_generated_code, names_in_binary, placeholder};
use crate::address::{AddressKind, RuntimeAddress};
use crate::diagnostic::{NameWarning, Warnings, WhyNoFrames};
use crate::files::{Input, Output, open_stream};
use crate::format::Format;
use crate::format::frame::RawFrame;
use crate::format::log::{FrameName, LogFrame, LogStyle, describe};
use crate::format::stacks::{BATCH_SIZE, RawStacks};
use crate::locate::{Locator, Placement, RecordedNames, Resolver};
use crate::profile::{Builder, GapKind};
use crate::symbolize::libraries::is_standard_module;
use crate::symbolize::{Detail, NamedStacks, StackStart, StackSymbolizer};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Names the frames of one log.
pub struct LogSymbolizer<'a> {
    locator: &'a Locator,
    log: PathBuf,
    symbolizer: StackSymbolizer,
    /// The frames that have been named so far, and the warnings about their binaries.
    builder: Builder,
    /// The positions of the modules whose binaries have some of those.
    modules_in_use: IndexSet<usize>,
    /// How many frames and addresses were seen, were given a name, and were left without one.
    seen: u64,
    named: u64,
    unnamed: u64,
    has_null_bytes: bool,
    /// What the log is, if it is a file in a format that has a reader of its own.
    format: Option<Format>,
}

/// What is to be written for one frame. There are no names if the log says as much already.
struct NewNames {
    names: Vec<FrameName>,
    /// Whether they have a function, and not only a module and an offset.
    is_named: bool,
}

/// What was done to a log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LogSummary {
    /// Which module was where, and the evidence.
    pub modules: Vec<Placement>,
    /// How many frames and addresses were given a name or a source line.
    pub named: u64,
    /// How many frames are left without a name.
    pub unnamed: u64,
    /// Why frames were left, and what is doubtful about the others.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

impl<'a> LogSymbolizer<'a> {
    /// For the log at the path `log`, or for standard input if that is `-`. Binaries are also
    /// looked for beside it.
    pub fn new(locator: &'a Locator, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        locator.check_paths(&[&log])?;
        let mut resolver = Resolver::new(Vec::new(), locator, &log)?;
        resolver.check_stated_locations()?;
        resolver.recorded_names = RecordedNames::Replaced;
        Ok(Self {
            locator,
            symbolizer: StackSymbolizer::new(resolver, Detail::Lines),
            builder: Builder::of_frames(),
            modules_in_use: IndexSet::new(),
            log,
            seen: 0,
            named: 0,
            unnamed: 0,
            has_null_bytes: false,
            format: None,
        })
    }

    /// Returns `text`, which is the log or some whole lines of it, with its frames named, and a
    /// name after each other address in a module whose location is known. Every other byte stays as
    /// it is. The names are counted for the summary.
    pub fn symbolize(&mut self, text: &[u8]) -> Vec<u8> {
        self.has_null_bytes |= text.contains(&0);
        let decoded = as_text(text);
        let mut lines = split_lines(text, &decoded);
        let mut named = Vec::with_capacity(text.len());
        loop {
            let found = find_stacks(lines.clone(), BATCH_SIZE);
            self.write_lines(lines.by_ref().take(found.line_count), &found, &mut named);
            if lines.clone().next().is_none() {
                return named;
            }
        }
    }

    /// Names the stacks that were `found` in `lines`, writes the lines with those names, and counts the
    /// frames that are named and left. Other lines get a name after each address that can be located.
    fn write_lines<'t>(
        &mut self,
        lines: impl Iterator<Item = LogLine<'t>>,
        found: &LogStacks<'_>,
        out: &mut Vec<u8>,
    ) {
        let raw = raw_stacks(&found.stacks).expect("a batch is within the limits of a file");
        let stacks = self
            .symbolizer
            .symbolize(raw, StackStart::Anywhere, &mut self.builder);
        let names = self.new_names(&stacks);
        let frames = found
            .stacks
            .iter()
            .flatten()
            .zip(stacks.resolved.list.all_frames());
        let mut frames = found.line_positions.iter().zip(frames).peekable();
        for (position, line) in lines.enumerate() {
            let Some((_, (frame, &resolved))) = frames.next_if(|it| *it.0 == position) else {
                self.write_other_line(&line, out);
                continue;
            };
            let NewNames { names, is_named } = &names[resolved as usize];
            self.seen += 1;
            self.named += u64::from(*is_named);
            self.unnamed += u64::from(!is_named && frame.function.is_none());
            // A summary has room for one function.
            let room = if frame.style == LogStyle::SanitizerSummary {
                1
            } else {
                usize::MAX
            };
            write_frame(&line, frame, &names[..names.len().min(room)], out);
        }
    }

    /// Copies `stream` to `output` as it arrives, with its frames named.
    fn copy(&mut self, stream: impl Read + Send + 'static, output: Option<Output>) -> Result<()> {
        let log = self.log.clone();
        let cannot_read = |error| Error::io("read it", error).in_file(&log);
        let mut batches = LineBatches::new(stream).map_err(cannot_read)?;
        let mut read_error = None;
        let written = write_to(output, |out| {
            loop {
                match batches.next_batch() {
                    Ok(Some(batch)) => out.write_all(&self.symbolize(&batch))?,
                    Ok(None) => return Ok(()),
                    Err(error) => {
                        // The write fails too, so that an earlier file stays as it was.
                        let kind = error.kind();
                        read_error = Some(cannot_read(error));
                        return Err(kind.into());
                    }
                }
                out.flush()?;
            }
        });
        read_error.map_or(written, Err)
    }

    /// Reads the log, and writes it with its frames named to the file `output`, or to standard output
    /// for `-`. With no `output` it is only read, for its [`summary`](Self::summary). A stream is named
    /// as it arrives, and a binary, a core or a gmon.out is refused.
    pub fn save(&mut self, output: Option<&Path>) -> Result<()> {
        let Some(stream) = open_stream(&self.log)? else {
            let file = Input::open(&self.log)?;
            self.format = Format::detect(file.bytes());
            refuse_other_formats(&file, self.format)?;
            let named = self.symbolize(file.bytes());
            return write_to(self.output(output)?, |out| out.write_all(&named));
        };
        self.copy(stream, self.output(output)?)
    }

    /// The counts of named and unnamed frames so far, where the modules were, and the warnings about
    /// binaries, nameless frames or a log with no frames.
    pub fn summary(&self) -> LogSummary {
        let mut warnings = Warnings::from_iter(self.locator.binaries.warnings());
        if self.seen == 0 {
            warnings.push(self.no_frames_warning().about(self.log.display()));
        }
        for gap in self.symbolizer.gaps() {
            // Most C libraries are stripped, and a nameless caller of `main` bothers nobody.
            if gap.kind == GapKind::Nameless || !is_standard_module(file_name(&gap.subject)) {
                warnings.push(gap.warning(None));
            }
        }
        warnings.extend(self.builder.warnings.iter().cloned());
        warnings.extend(self.symbolizer.resolver.warnings());
        LogSummary {
            modules: self.placements(),
            named: self.named,
            unnamed: self.unnamed,
            warnings: warnings.abridged(),
        }
    }

    /// Which module was where, and the evidence: those that the log's addresses were in, those that
    /// stacks located and those that were unloaded. A file name and a shift are listed only once.
    fn placements(&self) -> Vec<Placement> {
        let resolver = &self.symbolizer.resolver;
        let in_use = self.modules_in_use.iter();
        let mut placements = Vec::from_iter(in_use.filter_map(|&it| resolver.space.placement(it)));
        placements.extend(resolver.placements_by_stacks());
        placements.extend(resolver.unloaded_placements());
        // The log and the user may have different paths to one file.
        let mut seen = HashSet::default();
        placements.retain(|placement| {
            let name = placement.path.as_deref().map(file_name);
            seen.insert((name.map(str::to_owned), placement.shift))
        });
        placements
    }

    /// The place to write to, once it is known to be none of the files that have been read.
    fn output(&self, path: Option<&Path>) -> Result<Option<Output>> {
        let inputs = self.locator.inputs().into_iter().chain([self.log.clone()]);
        path.map(|path| Output::new(path, inputs)).transpose()
    }

    /// What is to be written for each of the distinct frames of `stacks`: nothing if the log says as
    /// much already, and a module and offset if a frame's binary was found but has no symbol for it. It
    /// notes the modules that are in use.
    fn new_names(&mut self, stacks: &NamedStacks) -> Vec<NewNames> {
        let mut all = Vec::new();
        for (position, frame) in (0..).zip(&stacks.resolved.frames) {
            let (raw, named) = (stacks.resolved.raw(frame), stacks.frames_of(position));
            let Some(address) = frame.place.in_binary() else {
                let names = Vec::from_iter(name_of_generated_code(raw, named, &self.builder));
                let is_named = !names.is_empty();
                all.push(NewNames { names, is_named });
                continue;
            };
            self.modules_in_use.extend(frame.module);
            let mut names = names_in_binary(address, named, &self.builder);
            if raw.function.is_some() && names.iter().all(|name| name.source.is_none()) {
                names.clear();
            }
            let is_named = !names.is_empty();
            let has_right_module = raw.module.is_some() && frame.module.is_some();
            if !is_named && raw.function.is_none() && !has_right_module {
                names.push(placeholder(address));
            }
            all.push(NewNames { names, is_named });
        }
        all
    }

    /// The names of a number in a line, if it is in a function of a module whose location is known.
    /// That module is noted as in use.
    fn names_of_bare(&mut self, address: RuntimeAddress) -> Option<Vec<FrameName>> {
        let raw = RawFrame::at(address.0, AddressKind::ReturnOrInstruction);
        let resolver = &self.symbolizer.resolver;
        let module = resolver.module_of(&raw)?;
        let place = resolver.place_in(Some(module), &raw);
        let address = place.in_binary().filter(|it| it.symbol().is_some())?;
        self.modules_in_use.insert(module);
        let frames = self.symbolizer.symbolize_alone(&raw, &mut self.builder);
        Some(names_in_binary(address, &frames, &self.builder))
    }

    /// Writes a line that is no frame, with a name after each address that is in a function of a
    /// module whose location is known. Those addresses are counted as seen and named.
    fn write_other_line(&mut self, line: &LogLine<'_>, out: &mut Vec<u8>) {
        let mut written = 0;
        if self.symbolizer.resolver.space.has_located_modules() {
            for (end, address) in bare::find_addresses(line.text) {
                let Some(names) = self.names_of_bare(address) else {
                    continue;
                };
                out.extend(&line.bytes[written..end]);
                out.extend(bare::annotation(&names).bytes());
                written = end;
                self.seen += 1;
                self.named += 1;
            }
        }
        out.extend(&line.bytes[written..]);
        out.extend(line.ending);
    }

    /// The warning that the log has no frame, with the first reason that applies: it is in another
    /// format, it has null bytes, none of its addresses is in a located module, or its syntax is
    /// unknown.
    fn no_frames_warning(&self) -> Warning {
        let why = if let Some(format) = self.format
            && !matches!(
                format,
                Format::LeakSanitizer | Format::Valgrind | Format::DrMemory
            ) {
            WhyNoFrames::OtherFormat(format.to_string())
        } else if self.has_null_bytes {
            WhyNoFrames::NotUtf8
        } else if self.symbolizer.resolver.space.has_located_modules() {
            WhyNoFrames::NoAddressInModules
        } else {
            WhyNoFrames::NoKnownSyntax
        };
        Warning::new(NameWarning::NoFramesInLog(why))
    }
}

/// The `stacks` of a log in the form that all formats share.
fn raw_stacks(stacks: &[Vec<LogFrame<'_>>]) -> Result<RawStacks> {
    let (mut raw, mut stack) = (RawStacks::default(), Vec::new());
    // Most frames of a long log are repeats, which this spares being copied.
    let mut positions = HashMap::<(&LogFrame<'_>, AddressKind), u32>::default();
    for frames in stacks {
        stack.clear();
        for (depth, frame) in frames.iter().enumerate() {
            let kind = frame.address_kind(frames[..depth].last());
            stack.push(match positions.entry((frame, kind)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(raw.intern(frame.to_raw(kind))?),
            });
        }
        raw.push(&stack)?;
    }
    Ok(raw)
}

/// Writes the line of `frame` once for each of `names`, with that name in place of the frame's
/// description, or as it is if there are none.
fn write_frame(line: &LogLine<'_>, frame: &LogFrame<'_>, names: &[FrameName], out: &mut Vec<u8>) {
    if names.is_empty() {
        out.extend(line.bytes);
    }
    for name in names {
        if name.continues_frame {
            out.extend(if line.ending.is_empty() {
                b"\n"
            } else {
                line.ending
            });
        }
        out.extend(&line.bytes[..frame.description.start]);
        out.extend(describe(frame, name).bytes());
        out.extend(&line.bytes[frame.description.end..]);
    }
    out.extend(line.ending);
}

/// Writes `contents` to `output`, or to nowhere if there is none.
fn write_to(
    output: Option<Output>,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    match output {
        Some(output) => output.write(contents),
        None => contents(&mut io::sink()).map_err(|error| Error::io("copy the log", error)),
    }
}

/// Refuses a binary, a core or a gmon.out, which would come out unchanged.
fn refuse_other_formats(file: &Input, format: Option<Format>) -> Result<()> {
    match format {
        Some(format @ (Format::Binary | Format::Core | Format::Gmon)) => {
            let error = Error::new(
                ErrorKind::Unsupported,
                format!("this is {format}, not a text log"),
            );
            Err(error.with_hint(Hint::Describe).in_file(file.path()))
        }
        _ => Ok(()),
    }
}
