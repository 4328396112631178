//! dmalloc's log. A stack is one frame deep: the place that called the allocator.

use super::ledger::Ledger;
use super::totals::{warn_of_mismatch, warn_of_missing_rows};
use crate::diagnostic::{Cut, DumpWarning, StatedTotal, Tool, WhyRowsAreMissing};

use crate::Result;
use crate::address::AddressKind;
use crate::files::text;
use crate::format::dmalloc::{Log, Message, Site};
use crate::format::frame::RawFrame;
use crate::format::stacks::RawStacks;
use crate::import::job::Job;
use crate::locate::{Method, resolver_of_returns};
use crate::profile::{Builder, Frame, FrameId, Function, Profile};
use crate::symbolize::StackStart;

/// What a log has said so far, besides its blocks.
#[derive(Default)]
struct LogState<'a> {
    has_transactions: bool,
    listings: u64,
    is_listing_partial: bool,
    is_running: bool,
    /// dmalloc's own count of the live bytes, unless a transaction has followed it.
    in_use: Option<u64>,
    complaints: u64,
    first_complaint: Option<(usize, &'a str)>,
}

/// Replays a dmalloc log into one heap profile, with a sample for each place that allocated. Notes how
/// the given binaries were shifted, and warns of what the log lacks and of heap errors.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let log = Log::decode(job.file.bytes());
    let mut warnings = Vec::new();
    if !log.is_ebcdic {
        text::parse(job.file, &mut warnings, |_| Ok(()))?;
    }
    let (mut ledger, mut state) = (Ledger::new(), LogState::default());
    for message in log.messages() {
        let (line, message) = message?;
        state.follow(line, message, &mut ledger);
    }
    let sites = ledger.into_sites();
    let mut builder = job.heap_builder(state.has_transactions);
    builder.warnings.extend(warnings);
    let live = sites
        .iter()
        .fold(0, |sum, (_, counts)| counts.live.bytes.saturating_add(sum));
    state.warn(&mut builder, live);

    let returns = log.return_addresses();
    let (resolver, mask) =
        resolver_of_returns(&returns, log.is_ebcdic, job.locator, job.file.path())?;
    let space = &resolver.space;
    let placements = (0..space.modules().len()).filter(|&module| space.is_given(module));
    for placement in placements.filter_map(|module| space.placement(module)) {
        if placement.method != Method::Maps {
            builder.note(format!("shift {}: {}", placement.shift, placement.evidence));
        }
    }
    let mut stacks = RawStacks::default();
    for (site, _) in &sites {
        stacks.push_frames(match site {
            Site::ReturnAddress(address) => {
                Some(RawFrame::at(address.0 & mask, AddressKind::Return))
            }
            Site::Unknown | Site::Source(_) => None,
        })?;
    }
    let named = job.name_stacks(&mut builder, resolver, stacks, StackStart::AtAllocation)?;
    for ((site, counts), named) in sites.into_iter().zip(named) {
        let stand_in = match site {
            Site::Unknown => Some(builder.unknown_caller(Tool::Dmalloc)),
            Site::Source(place) => Some(source_frame(&mut builder, place)),
            Site::ReturnAddress(_) => None,
        };
        let stack = stand_in.map_or(named, |frame| builder.stack(&[frame]));
        builder.heap_sample(stack, counts);
    }
    Ok(vec![job.finish(builder)])
}

/// Adds a frame for a `place` such as `file.c:9`, with that file and line, in a function that is named
/// after the place.
fn source_frame(builder: &mut Builder, place: &str) -> FrameId {
    let (file, line) = place.rsplit_once(':').unwrap_or((place, ""));
    let function = builder.function(Function {
        name: place.into(),
        file: Some(file.into()),
        ..Function::default()
    });
    builder.frame(Frame {
        file: Some(file.into()),
        line: line.parse().ok(),
        ..Frame::of(function)
    })
}

impl<'a> LogState<'a> {
    /// Applies the `message` of one line to the blocks in `ledger`, and to what is known of the log. In
    /// a log with no transactions, a new list of blocks replaces the earlier one.
    fn follow(&mut self, line: usize, message: Message<'a>, ledger: &mut Ledger<Site<'a>>) {
        if let Message::Allocated(_) | Message::Freed(_) | Message::Reallocated { .. } = message {
            (self.has_transactions, self.in_use) = (true, None);
        }
        match message {
            Message::Allocated(block) => _ = ledger.allocate(block.address, block.size, block.site),
            Message::Freed(address) => _ = ledger.free(address),
            Message::Reallocated { from, to }
                if from == to.address || !ledger.is_live(to.address) =>
            {
                ledger.free(from);
                ledger.allocate(to.address, to.size, to.site);
            }
            Message::Reallocated { .. } => {}
            Message::Listing { is_complete } => {
                // Nothing else tells which blocks of an earlier list have been freed since.
                if !self.has_transactions {
                    *ledger = Ledger::new();
                }
                self.listings += 1;
                self.is_listing_partial = !is_complete;
            }
            Message::NotFreed(block) => {
                self.listings = self.listings.max(1);
                ledger.hold(block.address, block.size, block.site);
            }
            Message::InUse(bytes) => self.in_use = Some(bytes),
            Message::Complaint(text) => {
                self.complaints += 1;
                self.first_complaint.get_or_insert((line, text));
            }
            Message::Started => self.is_running = true,
            Message::Ended => self.is_running = false,
        }
    }

    /// Warns of what the whole log lacks, of a total that disagrees with its blocks, and of the errors
    /// that dmalloc caught. `live` is the sum of the bytes in the blocks that it lists.
    fn warn(&self, builder: &mut Builder, live: u64) {
        match (self.has_transactions, self.listings) {
            (true, _) => {}
            (false, 0) => builder.warn(DumpWarning::NoBlocks),
            _ if self.is_listing_partial => builder.warn(DumpWarning::OnlyChangedBlocks),
            (false, 1) => {}
            (false, _) => builder.note("of several lists of blocks, the last is shown".to_owned()),
        }
        match self.in_use {
            Some(stated) if stated > live && !self.is_listing_partial => {
                let cause = WhyRowsAreMissing::DmallocLeftThemOut;
                let total = StatedTotal {
                    stated,
                    listed: live,
                    unit: "bytes",
                };
                warn_of_missing_rows(builder, total, cause);
                warn_of_mismatch(builder, total);
            }
            Some(stated) if stated < live && !self.has_transactions => {
                warn_of_mismatch(
                    builder,
                    StatedTotal {
                        stated,
                        listed: live,
                        unit: "bytes",
                    },
                );
            }
            _ if self.is_running => builder.warn(DumpWarning::CutShort(Cut::NoEndingTime)),
            _ => {}
        }
        if let Some((first_line, text)) = self.first_complaint {
            builder.warn(DumpWarning::HeapErrors {
                count: self.complaints,
                first_line,
                first_text: text.to_owned(),
            });
        }
    }
}
