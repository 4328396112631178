//! Writes the names into a log, and keeps count.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::bare;
use super::batches::LineBatches;
use super::lines::{LogLine, as_text, find_stacks, split_lines};
use super::naming::{names_of, placeholder};
use crate::diagnostic::{NameWarning, WhyNoFrames};
use crate::files::{Input, Output, open_stream};
use crate::format::Format;
use crate::format::log::{FrameName, LogFrame, LogStyle, describe};
use crate::locate::{LocatedFrame, Locator, LogLocator, Placement};
use crate::profile::libraries::is_standard_module;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Names the frames of one log.
pub struct LogSymbolizer<'a> {
    locator: &'a Locator,
    log: PathBuf,
    frames: LogLocator<'a>,
    /// How many frames and addresses were seen, were given a name, and were left without one.
    seen: u64,
    named: u64,
    unnamed: u64,
    /// How many frames no symbol covers, and what would name them, by the path of their binary.
    without_symbols: IndexMap<PathBuf, (u64, Hint)>,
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
        Ok(Self {
            locator,
            frames: LogLocator::new(locator, &log)?,
            log,
            seen: 0,
            named: 0,
            unnamed: 0,
            without_symbols: IndexMap::new(),
            has_null_bytes: false,
            format: None,
        })
    }

    /// Returns `text`, which is the log or some whole lines of it, with its frames named. Every other
    /// byte stays as it is.
    pub fn symbolize(&mut self, text: &[u8]) -> Vec<u8> {
        self.has_null_bytes |= text.contains(&0);
        let decoded = as_text(text);
        let found = find_stacks(split_lines(text, &decoded));
        let places = self.frames.locate(&found.stacks);
        let frames = found
            .stacks
            .iter()
            .flatten()
            .zip(places.into_iter().flatten());
        let mut frames = found.line_positions.iter().zip(frames).peekable();

        let mut named = Vec::with_capacity(text.len());
        for (position, line) in split_lines(text, &decoded).enumerate() {
            match frames.next_if(|&(&of_frame, _)| of_frame == position) {
                Some((_, (frame, place))) => {
                    let names = self.new_names(frame, place.as_ref());
                    write_frame(&line, frame, &names, &mut named);
                }
                None => self.write_other_line(&line, &mut named),
            }
        }
        named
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

    /// Reads the log, and writes it with its frames named to the file `output`, or to standard
    /// output for `-`. With no `output` it is only read, for its [`summary`](Self::summary).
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

    /// What has been done so far.
    pub fn summary(&self) -> LogSummary {
        let mut warnings = Vec::from_iter(self.locator.binaries.warnings());
        if self.seen == 0 {
            warnings.push(self.no_frames_warning().about(self.log.display()));
        }
        warnings.extend(self.frames.warnings());
        for (path, (frames, hint)) in &self.without_symbols {
            warnings.push(Warning::new(NameWarning::NoSymbol {
                frames: *frames,
                binary: path.clone(),
                debug_file: hint.clone(),
            }));
        }
        LogSummary {
            modules: self.frames.placements(),
            named: self.named,
            unnamed: self.unnamed,
            warnings,
        }
    }

    /// The place to write to, once it is known to be none of the files that have been read.
    fn output(&self, path: Option<&Path>) -> Result<Option<Output>> {
        let inputs = self.locator.inputs().into_iter().chain([self.log.clone()]);
        path.map(|path| Output::new(path, inputs)).transpose()
    }

    /// The names to write for `frame`. There are none if the log says as much already.
    fn new_names(&mut self, frame: &LogFrame<'_>, place: Option<&LocatedFrame>) -> Vec<FrameName> {
        self.seen += 1;
        let mut names = place.map(names_of).unwrap_or_default();
        if frame.style == LogStyle::SanitizerSummary {
            names.truncate(1);
        }
        let has_line = names.iter().any(|name| name.source.is_some());
        if frame.function.is_some() && !has_line {
            return Vec::new();
        }
        if !names.is_empty() {
            self.named += 1;
            return names;
        }
        self.unnamed += 1;
        let Some(place) = place else { return names };
        // Most C libraries are stripped, and a nameless caller of `main` bothers nobody.
        if !is_standard_module(&place.image.name()) {
            let module = self.without_symbols.entry(place.image.path().to_owned());
            let (frames, _) = module.or_insert_with(|| (0, place.image.debug_file_hint()));
            *frames += 1;
        }
        let adds_module = frame.module.is_none() || place.corrects_module;
        Vec::from_iter(adds_module.then(|| placeholder(place)))
    }

    /// Writes a line that is no frame, with a name after each address whose module the user has placed.
    fn write_other_line(&mut self, line: &LogLine<'_>, out: &mut Vec<u8>) {
        let mut written = 0;
        if self.frames.has_stated_modules() {
            for (end, address) in bare::find_addresses(line.text) {
                let Some(place) = self.frames.locate_bare(address) else {
                    continue;
                };
                out.extend(&line.bytes[written..end]);
                out.extend(bare::annotation(&names_of(&place)).bytes());
                written = end;
                self.seen += 1;
                self.named += 1;
            }
        }
        out.extend(&line.bytes[written..]);
        out.extend(line.ending);
    }

    fn no_frames_warning(&self) -> Warning {
        let why = if let Some(format) = self.format
            && !matches!(format, Format::LeakSanitizer | Format::Valgrind)
        {
            WhyNoFrames::OtherFormat(format.to_string())
        } else if self.has_null_bytes {
            WhyNoFrames::NotUtf8
        } else if self.frames.has_stated_modules() {
            WhyNoFrames::NoAddressInModules
        } else {
            WhyNoFrames::NoKnownSyntax
        };
        Warning::new(NameWarning::NoFramesInLog(why))
    }
}

/// Writes the line of `frame` once for each of `names`, or as it is if there are none.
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
