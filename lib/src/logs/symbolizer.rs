//! Writes the names into a log, and keeps count.

use std::collections::hash_map::Entry;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde::Serialize;

use super::batches::LineBatches;
use super::description::{Description, NewNames};
use super::lines::{LogLine, LogStacks, as_text, find_stacks, split_lines};
use super::naming::{generated_code, name_of_generated_code, names_in_binary, placeholder};
use super::numbers::{ModuleNames, annotation};
use crate::address::{AddressKind, RuntimeAddress};
use crate::diagnostic::{GapCause, NameWarning, Warnings, WhyNoFrames};
use crate::files::{Input, Output, open_stream};
use crate::format::Format;
use crate::format::log::{FrameName, LogNumber, Meaning};
use crate::format::stacks::{BATCH_SIZE, RawStacks};
use crate::locate::{BinaryAddress, Locator, NumberLocator, Placement, RecordedNames, Resolver};
use crate::profile::Builder;
use crate::symbolize::libraries::is_standard_module;
use crate::symbolize::{Detail, NamedStacks, StackStart, StackSymbolizer};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Names the frames of one log.
pub struct LogSymbolizer<'a> {
    locator: &'a Locator,
    log: PathBuf,
    symbolizer: StackSymbolizer,
    module_names: ModuleNames,
    numbers: NumberLocator,
    /// The frames that have been named so far, and the warnings about their binaries.
    builder: Builder,
    /// The positions of the modules whose binaries have some of those.
    modules_in_use: IndexSet<usize>,
    /// How many frames and addresses were seen, were given a name, and were left without one.
    seen: u64,
    named: u64,
    unnamed: u64,
    /// Whether some number may have been an address.
    has_numbers: bool,
    has_null_bytes: bool,
    /// What the log is, if it is a file in a format that has a reader of its own.
    format: Option<Format>,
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
            module_names: ModuleNames::default(),
            numbers: NumberLocator::default(),
            builder: Builder::of_frames(),
            modules_in_use: IndexSet::new(),
            log,
            seen: 0,
            named: 0,
            unnamed: 0,
            has_numbers: false,
            has_null_bytes: false,
            format: None,
        })
    }

    /// Returns `text`, which is the log or some whole lines of it, with its frames named.
    /// Every other byte stays as it is. The names are counted for the summary.
    pub fn symbolize(&mut self, text: &[u8]) -> Vec<u8> {
        let mut named = Vec::with_capacity(text.len());
        (self.write_named(text, &mut named)).expect("a vector takes all bytes");
        named
    }

    /// Writes `text` with its frames named, a batch of frames at a time.
    fn write_named(&mut self, text: &[u8], out: &mut dyn Write) -> io::Result<()> {
        self.has_null_bytes |= text.contains(&0);
        let decoded = as_text(text);
        let mut lines = split_lines(text, &decoded).peekable();
        while lines.peek().is_some() {
            let (names, binaries) = (&mut self.module_names, &self.locator.binaries);
            let is_at_hand = &mut |name: &str| names.is_at_hand(name, binaries, &self.log);
            let found = find_stacks(lines.clone(), BATCH_SIZE, is_at_hand);
            self.write_lines(lines.by_ref().take(found.line_count), &found, out)?;
        }
        Ok(())
    }

    /// Names the stacks that were `found` in `lines`, writes the lines with those names, and counts the
    /// frames that are named and left. Other lines get a name after each address that can be located.
    fn write_lines<'t>(
        &mut self,
        lines: impl Iterator<Item = LogLine<'t>>,
        found: &LogStacks<'_>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let raw = raw_stacks(found).expect("a batch is within the limits of a file");
        let stacks = self
            .symbolizer
            .symbolize(raw, StackStart::Anywhere, &mut self.builder);
        let names = self.new_names(&stacks);
        let mut annotations = self.annotations(&found.other_lines).into_iter().peekable();
        let frames = (found.stacks.all_frames().iter()).zip(stacks.resolved.list.all_frames());
        let mut frames = found.line_positions.iter().zip(frames).peekable();
        let mut descriptions = HashMap::default();
        for (position, line) in lines.enumerate() {
            let Some((_, (&in_log, &resolved))) = frames.next_if(|it| *it.0 == position) else {
                let mut written = 0;
                while let Some((_, end, text)) = annotations.next_if(|it| it.0 == position) {
                    out.write_all(&line.bytes[written..end])?;
                    out.write_all(text.as_bytes())?;
                    written = end;
                }
                out.write_all(&line.bytes[written..])?;
                out.write_all(line.ending)?;
                continue;
            };
            let description = descriptions.entry((in_log, resolved)).or_insert_with(|| {
                Description::new(&found.frames[in_log as usize], &names[resolved as usize])
            });
            self.seen += 1;
            self.named += u64::from(description.is_named);
            self.unnamed += u64::from(description.is_nameless);
            description.write(&line, out)?;
        }
        Ok(())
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
                    Ok(Some(batch)) => self.write_named(&batch, out)?,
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

    /// Copies `file` to `output` with its frames named. Only then is it known which binaries are inputs
    /// too, none of which may be replaced.
    fn copy_file(&mut self, file: &Input, output: Option<&Path>) -> Result<()> {
        let mut refusal = None;
        let written = write_to(self.output(output)?, |out| {
            self.write_named(file.bytes(), out)?;
            refusal = self.output(output).err();
            refusal
                .as_ref()
                .map_or(Ok(()), |_| Err(io::ErrorKind::AlreadyExists.into()))
        });
        refusal.map_or(written, Err)
    }

    /// Reads the log, and writes it with its frames named to the file `output`, or to standard output
    /// for `-`. With no `output` it is only read, for its [`summary`](Self::summary). A stream is named
    /// as it arrives, and a binary, a core or a gmon.out is refused.
    pub fn save(&mut self, output: Option<&Path>) -> Result<()> {
        let Some(stream) = open_stream(&self.log)? else {
            let file = Input::open(&self.log)?;
            self.format = Format::detect(file.bytes());
            refuse_other_formats(&file, self.format)?;
            return self.copy_file(&file, output);
        };
        self.copy(stream, self.output(output)?)
    }

    /// The counts of named and unnamed frames so far, where the modules were, and the warnings about
    /// binaries, nameless frames or a log with no frames.
    pub fn summary(&self) -> LogSummary {
        let mut warnings = Warnings::from_iter(self.locator.binaries.warnings());
        let for_lines = (self.numbers.missing_for_lines.iter()).filter(|_| self.named == 0);
        let missing = Vec::from_iter(self.numbers.missing.iter().chain(for_lines));
        if self.seen == 0 && missing.is_empty() {
            warnings.push(self.no_frames_warning().about(self.log.display()));
        }
        warnings.extend(self.symbolizer.gap_warnings());
        for (path, (frames, missing)) in missing {
            if self.named == 0 || !is_standard_module(file_name(path)) {
                warnings.push(Warning::new(NameWarning::Gap {
                    place: path.clone(),
                    frames: *frames,
                    share: None,
                    cause: GapCause::MissingBinary(missing.clone()),
                }));
            }
        }
        warnings.extend(self.numbers.warnings());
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
        placements.extend(self.numbers.placements());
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

    /// Names the numbers in `lines`, which are in no tool's layout. Returns each text to insert, after the
    /// position of its line and its place in that, in order.
    fn annotations(&mut self, lines: &[(usize, &str)]) -> Vec<(usize, usize, String)> {
        if self.other_format().is_some() {
            return Vec::new();
        }
        let search = (&self.locator.binaries, &*self.log);
        let found =
            self.module_names
                .find_numbers(lines.iter().copied(), search, &mut self.numbers);
        self.has_numbers |= !found.stacks.is_empty();
        let places = self
            .numbers
            .locate(&found.stacks, &self.symbolizer.resolver);
        let numbers = found
            .stacks
            .iter()
            .flatten()
            .zip(places.into_iter().flatten());
        let mut annotations = Vec::new();
        for (&line, (number, place)) in found.line_positions.iter().zip(numbers) {
            let names = self.names_of_number(number, place.as_ref());
            let is_frame = place.is_some() || number.is_offset() && number.function.is_none();
            self.seen += u64::from(is_frame || !names.is_empty());
            if names.is_empty() {
                self.unnamed += u64::from(is_frame);
            } else {
                self.named += 1;
                let text = annotation(&names);
                // The log may have been named before.
                let (_, of_line) = lines[lines.partition_point(|it| it.0 < line)];
                if !of_line[number.end..].starts_with(&text) {
                    annotations.push((line, number.end, text));
                }
            }
        }
        annotations.sort_by_key(|&(line, end, _)| (line, end));
        annotations
    }

    /// The names of a number that has `place` in a binary, or else that of generated code at it.
    fn names_of_number(
        &mut self,
        number: &LogNumber<'_>,
        place: Option<&BinaryAddress>,
    ) -> Vec<FrameName> {
        let Some(address) = place else {
            let perf_map = self.symbolizer.resolver.perf_map();
            let name = perf_map.name_at(RuntimeAddress(number.value));
            let name = name.filter(|_| number.meaning == Meaning::Bare);
            return Vec::from_iter(name.map(|name| generated_code(name, number.value)));
        };
        let frames = self.symbolizer.symbolize_place(address, &mut self.builder);
        names_in_binary(address, &frames, &self.builder)
    }

    /// The format of the file, if it is a dump or a profile, whose addresses are not to be annotated.
    fn other_format(&self) -> Option<Format> {
        let logs = [Format::LeakSanitizer, Format::Valgrind, Format::DrMemory];
        // Lines that each end in a number pass for folded stacks.
        self.format
            .filter(|it| !logs.contains(it) && *it != Format::Folded)
    }

    /// The warning that the log has no frame, with the first reason that applies: it is in another
    /// format, it has null bytes, none of its addresses is in a located module, it has no
    /// addresses, or no binary fits them.
    fn no_frames_warning(&self) -> Warning {
        let why = if let Some(format) = self.other_format() {
            WhyNoFrames::OtherFormat(format.to_string())
        } else if self.has_null_bytes {
            WhyNoFrames::NotUtf8
        } else if self.symbolizer.resolver.space.has_located_modules() {
            WhyNoFrames::NoAddressInModules
        } else if !self.has_numbers {
            WhyNoFrames::NoAddresses
        } else if self.locator.binaries.has_candidates() {
            WhyNoFrames::NoBinaryProved
        } else {
            WhyNoFrames::NoBinaries
        };
        Warning::new(NameWarning::NoFramesInLog(why))
    }
}

/// The stacks of a log in the form that all formats share.
fn raw_stacks(found: &LogStacks<'_>) -> Result<RawStacks> {
    let (mut raw, mut stack, mut callees) = (RawStacks::default(), Vec::new(), Vec::new());
    let mut positions = HashMap::<(u32, AddressKind), u32>::default();
    for frames in found.stacks.iter() {
        stack.clear();
        callees.clear();
        for &in_log in frames {
            let frame = &found.frames[in_log as usize];
            let kind = frame.address_kind(&callees);
            callees.push(frame);
            stack.push(match positions.entry((in_log, kind)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(raw.intern(frame.to_raw(kind))?),
            });
        }
        raw.push(&stack)?;
    }
    Ok(raw)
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
        Some(format @ (Format::Binary | Format::Core | Format::Minidump | Format::Gmon)) => {
            let error = Error::new(
                ErrorKind::Unsupported,
                format!("this is {format}, not a text log"),
            );
            Err(error.with_hint(Hint::Describe).in_file(file.path()))
        }
        _ => Ok(()),
    }
}
