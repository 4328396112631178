//! dmprof's dumps, with the buckets, mappings and symbols that lie beside them.

mod run;
mod symmap;

use run::Run;

use crate::Result;
use crate::diagnostic::{Cut, DumpWarning};
use crate::files::text;
use crate::format::dmprof::{Bucket, Buckets, Dump};
use crate::format::maps::DELETED_SUFFIX;
use crate::format::stacks::RawStacks;
use crate::import::job::Job;
use crate::profile::{Builder, Labels, Metric, Profile, StackId, Unit};
use crate::symbolize::StackStart;

/// Makes one profile of a dmprof dump's regions and rows, with the stacks, mappings and symbols in the other
/// files of its run. Its global statistics become figures. Warns of unknown buckets and of a cut.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut run = Run::of(job.file.path());
    let dump = text::parse(job.file, &mut run.warnings, Dump::parse)?;
    let mut buckets = run.buckets()?;
    let mappings = run.mappings(&dump)?;
    let mut stacks = std::mem::take(&mut buckets.stacks);
    let mut resolver = job.resolver(mappings)?;
    resolver.add_frames(stacks.frames());
    run.supply_symbols(&mut resolver.space)?;
    empty_unused_stacks(&mut stacks, &buckets, &dump);

    let metrics = vec![
        Metric::new("inuse_space", Unit::Bytes),
        Metric::new("inuse_objects", Unit::Count),
        Metric::new("alloc_objects", Unit::Count),
        Metric::new("virtual_space", Unit::Bytes),
    ];
    let mut builder = job.builder(metrics, 0);
    let mut samples = DumpSamples {
        stacks: job.name_stacks(&mut builder, resolver, stacks, StackStart::AtAllocation)?,
        builder,
        buckets: &buckets,
        lost: (0, 0),
    };
    let are_mappings_counted = samples.add_region_samples(&dump);
    samples.add_row_samples(&dump, are_mappings_counted);

    let DumpSamples {
        mut builder,
        lost: (rows, bytes),
        ..
    } = samples;
    if rows > 0 {
        builder.warn(DumpWarning::UnknownBuckets { rows, bytes });
    }
    if dump.is_cut {
        builder.warn(DumpWarning::CutShort(Cut::InDmprofDump));
    }
    for statistic in &dump.statistics {
        for (suffix, bytes) in [("", statistic.committed), ("-vm", statistic.reserved)] {
            builder.figure(&format!("{}{suffix}", statistic.name), bytes);
        }
    }
    builder.note(format!(
        "sizes are committed bytes (DUMP_DEEP_{})",
        dump.version
    ));
    builder.time = dump.time;
    builder.inputs.append(&mut run.inputs);
    builder.warnings.extend(run.warnings);
    Ok(vec![job.finish(builder)])
}

/// Empties the stacks of the buckets that only other dumps of the run have, so that they need no names.
fn empty_unused_stacks(stacks: &mut RawStacks, buckets: &Buckets, dump: &Dump) {
    let of_regions = dump.regions.iter().filter_map(|region| region.bucket);
    let numbers = of_regions.chain(dump.rows.iter().map(|row| row.bucket));
    let mut is_used = vec![false; stacks.len()];
    for bucket in numbers.filter_map(|number| buckets.by_number.get(&number)) {
        is_used[bucket.stack] = true;
    }
    let mut is_used = is_used.into_iter();
    stacks.list.remove_from_each(|stack| match is_used.next() {
        Some(true) => 0..0,
        _ => 0..stack.len(),
    });
}

struct DumpSamples<'a> {
    builder: Builder,
    stacks: Vec<StackId>,
    buckets: &'a Buckets,
    /// The rows whose bucket is unknown, and their bytes.
    lost: (u64, u64),
}

impl DumpSamples<'_> {
    /// Adds a sample for each mapped region, labelled with its path and permissions. Returns whether
    /// those account for what was mapped: older dumps list hooked regions without sizes, and then only
    /// the unhooked ones are added.
    fn add_region_samples(&mut self, dump: &Dump) -> bool {
        let has_sizes = dump.regions.iter().all(|region| region.committed.is_some());
        for region in dump
            .regions
            .iter()
            .filter(|region| has_sizes || region.bucket.is_none())
        {
            let mapping = &dump.mappings[region.mapping];
            let mark = if region.is_deleted {
                DELETED_SUFFIX
            } else {
                ""
            };
            let labels = Labels::default()
                .with(Labels::MAPPED_PATH, format!("{}{mark}", mapping.path))
                .with(Labels::MAPPED_PERMISSIONS, &*mapping.permissions);
            let values = [region.committed.unwrap_or(0), 1, 1, region.reserved];
            match region.bucket {
                Some(number) => self.add_bucket_sample(number, "mmap", values, labels),
                None => {
                    let name = if mapping.path.is_empty() {
                        "anonymous"
                    } else {
                        &mapping.path
                    };
                    let stack = [self.builder.named_frame(&format!("(unhooked) {name}"))];
                    let labels = self.builder.labels(labels.with(Labels::REGION, "unhooked"));
                    self.builder
                        .sample(&stack, &values.map(|value| value as f64), labels);
                }
            }
        }
        has_sizes && !dump.regions.is_empty()
    }

    /// Adds a sample for each row of a bucket's totals, but for the `mmap` rows that the regions have
    /// already counted.
    fn add_row_samples(&mut self, dump: &Dump, are_mappings_counted: bool) {
        for row in &dump.rows {
            let bucket = self.buckets.by_number.get(&row.bucket);
            let is_mmap = bucket.is_some_and(|bucket| bucket.is_mmap);
            if !(is_mmap && are_mappings_counted) {
                let live = row.allocations.saturating_sub(row.frees);
                let values = [row.committed, live, row.allocations, row.reserved];
                self.add_bucket_sample(
                    row.bucket,
                    if is_mmap { "mmap" } else { "malloc" },
                    values,
                    Labels::default(),
                );
            }
        }
    }

    /// Adds a sample with the stack of `bucket`, labelled with `region` and the bucket's type. If the
    /// bucket is unknown, the sample has no frame, is labelled as such, and is counted in `lost`.
    fn add_bucket_sample(
        &mut self,
        bucket: u64,
        region: &str,
        values: [u64; 4],
        mut labels: Labels,
    ) {
        let stack = if let Some(Bucket {
            stack,
            mangled_type,
            ..
        }) = self.buckets.by_number.get(&bucket)
        {
            labels = labels.with(Labels::REGION, region);
            if let Some(name) = mangled_type {
                labels = labels.with(Labels::TYPE, type_name(name));
            }
            self.stacks[*stack]
        } else {
            self.lost = (self.lost.0 + 1, self.lost.1.saturating_add(values[0]));
            labels = labels.with(Labels::REGION, Labels::NO_BUCKET);
            self.builder.stack(&[])
        };
        let labels = self.builder.labels(labels);
        self.builder
            .add_sample_of(stack, &values.map(|value| value as f64), labels);
    }
}

/// Demangles a type's name, which is the tail of the symbol of its `type_info`. One that cannot be
/// read stays as it is.
fn type_name(mangled: &str) -> String {
    let symbol = format!("_ZTI{mangled}");
    let demangled = crate::image::names::demangle(&symbol);
    demangled
        .strip_prefix("typeinfo for ")
        .unwrap_or(mangled)
        .to_owned()
}
