//! Writes a program's three files: `gmon.PID.out` for gprof, its modules in `gmon.PID.maps`, and its
//! stacks, threads and build IDs in `gmon.PID.pb.gz`, which pprof reads too.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::Options;
use super::program::{NamedThread, Program};
use super::stack_tree::Frame;
use crate::address::{Endian, RuntimeAddress, Word};
use crate::files::Output;
use crate::format::gmon::Gmon;
use crate::format::maps::Mapping;
use crate::format::pprof::{self, Comment, StringTable};
use crate::format::recording;
use crate::text::hex;
use crate::{Result, Warning};

/// The addresses of the made-up mapping for time that was not sampled. No system maps code this low.
const NOT_SAMPLED_RANGE: Range<RuntimeAddress> = RuntimeAddress(0x1000)..RuntimeAddress(0x2000);
/// The function that stands for time without a processor and without a sample.
const WAITING: &str = "(waiting)";
/// The function that stands for the outer frames of a stack that could not be unwound to its end.
const UNKNOWN_CALLERS: &str = "(unknown callers)";

/// A bin covers two bytes of code. Only stretches that have samples get a histogram, so each is short.
const BIN_WIDTH: u64 = 2;
const HISTOGRAM_BINS: usize = 64;
const HISTOGRAM_WIDTH: u64 = BIN_WIDTH * HISTOGRAM_BINS as u64;

/// Writes the files of `program`, which is one of the recording with this `number`, and returns the
/// path of its gmon.out. `gaps` say what the recording lacks. A later call replaces the files.
pub(super) fn save(
    program: &mut Program,
    number: u64,
    options: &Options,
    gaps: &[Warning],
) -> Result<PathBuf> {
    let unused = || unused_profile_path(&options.folder, program.process);
    let profile = program.profile.get_or_insert_with(unused).clone();
    let mappings = program.layout.mappings(program.executable.as_deref());
    let gmon = gmon_of(program, options.rate)?;
    let mut comments = vec![Comment::Recording(number.to_string())];
    comments.extend(gaps.iter().map(|gap| Comment::Unrecorded(gap.to_string())));
    let output = |path| Output::new(path, None::<&Path>);
    // The profile comes last, so that whoever finds it can read it.
    output(recording::maps_beside(&profile))?.write(|out| write_maps(&mappings, number, out))?;
    output(recording::stacks_beside(&profile))?
        .write(|out| write_stacks(program, &mappings, &comments, options, out))?;
    gmon.save(&profile)?;
    Ok(profile)
}

/// `gmon.PID.out`, or `gmon.PID.2.out` and so on if an earlier program or process has that name.
fn unused_profile_path(folder: &Path, process: u32) -> PathBuf {
    let later = (2..).map(|number| format!("gmon.{process}.{number}.out"));
    let mut paths =
        (std::iter::once(format!("gmon.{process}.out")).chain(later)).map(|name| folder.join(name));
    let unused = paths.find(|path| !path.exists());
    unused.expect("the numbers have no end")
}

/// The made-up mapping has the `number` of the recording in the place of an inode.
fn write_maps(mappings: &[Mapping], number: u64, out: &mut dyn Write) -> io::Result<()> {
    let not_sampled = Mapping {
        inode: number,
        ..Mapping::new(NOT_SAMPLED_RANGE, "r-xp", 0, recording::NOT_SAMPLED_PATH)
    };
    let mut all = std::iter::once(&not_sampled).chain(mappings);
    all.try_for_each(|mapping| writeln!(out, "{mapping}"))
}

/// The processor time of each innermost frame, as samples at `rate`, and the calls.
fn gmon_of(program: &Program, rate: u32) -> Result<Gmon<'static>> {
    let width = program.layout.width();
    // Only a histogram can state the rate, so there is always one.
    let mut times = BTreeMap::from([(NOT_SAMPLED_RANGE.start.0, Duration::ZERO)]);
    for (&(_, stack), cost) in &program.costs {
        let address = match program.stacks.frames(stack).next() {
            Some(Frame::Code(address)) if address.0 < width.max() / 0x1000 * 0x1000 => address,
            _ => NOT_SAMPLED_RANGE.start,
        };
        *times.entry(address.0).or_default() += cost.cpu_time;
    }

    // Time that is short of a whole sample goes to the next bin, so that the sum stays true.
    let (mut time, mut samples) = (Duration::ZERO, 0);
    let mut histograms: BTreeMap<u64, [u64; HISTOGRAM_BINS]> = BTreeMap::new();
    for (address, own_time) in times {
        time += own_time;
        let own_samples = (time.as_secs_f64() * f64::from(rate)).round() as u64 - samples;
        samples += own_samples;
        let offset = address % HISTOGRAM_WIDTH;
        let bins = (histograms.entry(address - offset)).or_insert([0; HISTOGRAM_BINS]);
        bins[(offset / BIN_WIDTH) as usize] += own_samples;
    }

    let endian = Endian::Little;
    let mut gmon = Gmon::new(Word { width, endian });
    for (low, bins) in histograms {
        gmon.push_histogram(
            RuntimeAddress(low)..RuntimeAddress(low + HISTOGRAM_WIDTH),
            rate,
            &bins,
        )?;
    }
    for (&(from, to), &calls) in &program.calls {
        gmon.add_arc(from, to, calls)?;
    }
    Ok(gmon)
}

/// Writes the stacks as a pprof profile with addresses and no names.
fn write_stacks(
    program: &Program,
    mappings: &[Mapping],
    comments: &[Comment],
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut strings = StringTable::default();
    let mut frames = IndexSet::<Frame, RandomState>::default();
    let mut encoded = Vec::new();
    for (&(thread, stack), cost) in &program.costs {
        let location_of = |frame| frames.insert_full(frame).0 as u64 + 1;
        let wall_time = cost.cpu_time + cost.waiting_time;
        let mut sample = pprof::Sample {
            location_id: program.stacks.frames(stack).map(location_of).collect(),
            value: vec![
                cost.effective_samples() as i64,
                nanoseconds(cost.cpu_time),
                nanoseconds(wall_time),
            ],
            label: Vec::new(),
        };
        if let Some(NamedThread { id, name }) = thread.map(|position| &program.threads[position]) {
            sample.label = vec![
                strings.label(recording::THREAD_NAME, name),
                strings.label(recording::THREAD_ID, &id.to_string()),
            ];
        }
        pprof::encode_sample(&mut sample, &mut encoded);
    }

    let header = header_of(program, options, &mut strings);
    write_pprof(header, strings, comments, mappings, frames, &encoded, out)
}

/// Writes the profile that starts with `message` and has the `encoded` samples. A location's ID in
/// those is its position among `frames`, counted from 1.
pub(super) fn write_pprof(
    mut message: pprof::Profile,
    mut strings: StringTable,
    comments: &[Comment],
    mappings: &[Mapping],
    frames: IndexSet<Frame, RandomState>,
    encoded: &[u8],
    out: &mut dyn Write,
) -> io::Result<()> {
    message.comment = (comments.iter().map(|it| strings.position(&it.to_string()))).collect();
    for (id, mapping) in (1..).zip(mappings) {
        message.mapping.push(pprof::Mapping {
            id,
            memory_start: mapping.range.start.0,
            memory_limit: mapping.range.end.0,
            file_offset: mapping.offset,
            filename: strings.position(&mapping.path),
            build_id: strings.position(&hex(mapping.build_id.as_deref().unwrap_or_default())),
            ..pprof::Mapping::default()
        });
    }
    for (id, frame) in (1..).zip(frames) {
        add_location(id, frame, mappings, &mut message, &mut strings);
    }
    message.string_table = strings.into_bytes();

    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&message.encode_to_vec())?;
    packed.write_all(encoded)?;
    packed.try_finish()
}

/// A profile's metrics and times.
fn header_of(program: &Program, options: &Options, strings: &mut StringTable) -> pprof::Profile {
    let samples = strings.value_type("samples", "count");
    let cpu = strings.value_type("cpu", "nanoseconds");
    let wall = strings.value_type(recording::WALL, "nanoseconds");
    let shown = if options.samples_waiting { wall } else { cpu };
    let since = |start, end: SystemTime| nanoseconds(end.duration_since(start).unwrap_or_default());
    pprof::Profile {
        sample_type: vec![samples, cpu, wall],
        default_sample_type: shown.r#type,
        period_type: Some(shown),
        period: nanoseconds(Duration::from_secs(1) / options.rate.max(1)),
        time_nanos: since(SystemTime::UNIX_EPOCH, program.started),
        duration_nanos: since(program.started, program.ended),
        ..pprof::Profile::default()
    }
}

/// Adds the location with this `id`: an address, or a function that stands for what is not known.
fn add_location(
    id: u64,
    frame: Frame,
    mappings: &[Mapping],
    message: &mut pprof::Profile,
    strings: &mut StringTable,
) {
    let mut location = pprof::Location {
        id,
        ..pprof::Location::default()
    };
    let name = match frame {
        Frame::Code(address) => {
            let position = mappings.iter().position(|it| it.range.contains(&address));
            location.mapping_id = position.map_or(0, |position| position as u64 + 1);
            location.address = address.0;
            // The counter's library is gone by the time of a report.
            if !position.is_some_and(|it| recording::is_counter(&mappings[it].path)) {
                return message.location.push(location);
            }
            recording::RECORDER
        }
        Frame::UnknownCallers => UNKNOWN_CALLERS,
        Frame::NotSampled => recording::NOT_SAMPLED,
        Frame::Waiting => WAITING,
    };
    message.function.push(pprof::Function {
        id,
        name: strings.position(name),
        ..pprof::Function::default()
    });
    location.line.push(pprof::Line {
        function_id: id,
        line: 0,
    });
    message.location.push(location);
}

pub(super) fn nanoseconds(time: Duration) -> i64 {
    i64::try_from(time.as_nanos()).unwrap_or(i64::MAX)
}
