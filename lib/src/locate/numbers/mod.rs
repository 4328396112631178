//! Finds the frames among the numbers of a log whose layout is unknown.
//!
//! An offset needs only its module's binary. A bare address needs a location: the user's, one from a
//! table in the log, or one that its calls prove. The code is asked about each of those, since a wrong
//! name is worse than none.

mod batch;
mod offsets;
mod search;
mod tally;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use self::batch::{Batch, Position};
pub(crate) use self::offsets::address_of_offset;
use self::search::Searches;
pub(super) use self::tally::{Role, Tally};
use super::location::{Method, Placement};
use super::placed::{BinaryAddress, Placed};
use super::resolver::Resolver;
use super::segments::shift_from_mappings;
use super::space::AddressSpace;
use crate::Warning;
use crate::address::{AddressKind, RuntimeAddress, Shift};
use crate::diagnostic::{Missing, ModuleWarning, WhyUnused};
use crate::format::frame::{ModulePosition, RawFrame};
use crate::format::log::{LogNumber, Meaning, ModuleRow};
use crate::image::{Linkage, Wanted};

/// So many callers bear a location out, so that no other is looked for.
const ENOUGH_CALLERS: usize = 2;

/// Locates the numbers of one log, which may come in several batches.
#[derive(Default)]
pub(crate) struct NumberLocator {
    /// The rows of the log's tables so far, by their paths and their starts.
    rows: IndexMap<(String, RuntimeAddress), ModuleRow>,
    searches: Searches,
    /// Where the modules were that have been given frames, unless a search proved it.
    placements: IndexMap<(Option<String>, Shift), Placement>,
    /// The modules for which no binary fits, each with how many frames that leaves and why.
    pub missing: IndexMap<String, (usize, Missing)>,
    /// The same for offsets from a function. Those have names already, and lack only their lines.
    pub missing_for_lines: IndexMap<String, (usize, Missing)>,
    warnings: Vec<Warning>,
}

/// The statement that a binary was at some place.
struct Claim {
    placed: Placed,
    source: Source,
}

#[derive(PartialEq)]
enum Source {
    /// The user has located the module at this position in the address space.
    User(usize),
    /// A table in the log has the module under this path. See [`ModuleRow::is_clear`].
    Table {
        path: String,
        is_clear: bool,
        has_end: bool,
    },
    /// The user has given a binary that runs only at its own addresses. It may yet be of another process.
    Linker,
    Proof,
}

impl NumberLocator {
    pub(crate) fn add_row(&mut self, row: ModuleRow) {
        if row.mapping.may_hold_code() && row.mapping.is_file() {
            let key = (row.mapping.path.clone(), row.mapping.range.start);
            self.rows.insert(key, row);
        }
    }

    /// The place in a binary of each number of `stacks` that is an address of code.
    pub(crate) fn locate(
        &mut self,
        stacks: &[Vec<LogNumber<'_>>],
        resolver: &Resolver,
    ) -> Vec<Vec<Option<BinaryAddress>>> {
        let space = &resolver.space;
        let mut batch = self.place_offsets(stacks, space);
        let mut thin = Vec::new();
        for claim in self.stated_claims(&batch, resolver) {
            let tally = batch.tally(&claim.placed);
            let is_forced = space.is_forced && matches!(claim.source, Source::User(_));
            if is_forced || tally.callers >= ENOUGH_CALLERS && !tally.contradicts() {
                self.accept(&claim, &mut batch, space);
            } else {
                thin.push((claim, tally));
            }
        }
        let is_bare = HashSet::from_iter(batch.bare.iter().map(|it| it.1));
        let left = stacks.iter().enumerate().map(|(stack, numbers)| {
            let left = numbers.iter().enumerate().filter(|&(depth, number)| {
                let position = (stack, depth);
                is_bare.contains(&position)
                    && !is_time(number)
                    && !batch.places.contains_key(&position)
            });
            left.map(|(_, number)| number.value).collect()
        });
        self.searches.add(left, space.binaries());
        let proved = Vec::from_iter(self.searches.finders().flat_map(|it| it.placed_modules()));
        for (claim, tally) in thin {
            let is_elsewhere = is_known_elsewhere(&claim.placed, &proved, space);
            match &claim.source {
                Source::Table {
                    is_clear: false, ..
                }
                | Source::Linker => {}
                // A line of prose may name a module and a round number, so some frame must bear it out.
                Source::Table { has_end: false, .. }
                    if tally.callers == 0
                        && !tally.contradicts()
                        && !batch.has_fault_in(&claim.placed, stacks) => {}
                _ if tally.contradicts() || is_elsewhere => self.refuse(&claim, tally),
                _ => self.accept(&claim, &mut batch, space),
            }
        }
        for placed in proved {
            let source = Source::Proof;
            self.accept(&Claim { placed, source }, &mut batch, space);
        }
        batch.into_frames(stacks)
    }

    /// Where the modules were that bare addresses have been given to.
    pub(crate) fn placements(&self) -> impl Iterator<Item = Placement> {
        let proved = self.searches.finders().flat_map(|it| it.placements());
        self.placements.values().cloned().chain(proved)
    }

    /// The locations that were refused, and the binaries that fit without being proved.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let unproved = self.searches.finders().flat_map(|it| it.warnings());
        self.warnings.iter().cloned().chain(unproved)
    }

    /// Starts a batch, in which the offsets have their places and the other numbers are bare.
    fn place_offsets(&mut self, stacks: &[Vec<LogNumber<'_>>], space: &AddressSpace) -> Batch {
        let mut by_meaning = IndexMap::<&Meaning<'_>, Vec<Position>>::new();
        for (stack, numbers) in stacks.iter().enumerate() {
            for (depth, number) in numbers.iter().enumerate() {
                by_meaning
                    .entry(&number.meaning)
                    .or_default()
                    .push((stack, depth));
            }
        }
        let mut batch = Batch {
            bare: Vec::new(),
            places: HashMap::default(),
        };
        for (meaning, positions) in by_meaning {
            let numbers = positions.iter().map(|&it| (&stacks[it.0][it.1], it));
            match (
                offsets::binary_of(meaning, &positions, stacks, space),
                meaning,
            ) {
                (Ok((image, reading)), _) => {
                    let addresses = numbers
                        .filter_map(|(number, it)| Some((it, reading.address(number, &image)?)));
                    batch.offer(&image, &Vec::from_iter(addresses), false);
                }
                (Err(missing), Meaning::Offset(path, _)) => {
                    match numbers.filter(|it| it.0.function.is_none()).count() {
                        0 => {
                            let known = self.missing_for_lines.entry((*path).to_owned());
                            known.or_insert((0, missing)).0 += positions.len();
                        }
                        nameless => self.note_missing(path, nameless, missing),
                    }
                }
                (Err(_), _) => batch
                    .bare
                    .extend(numbers.map(|(number, it)| (number.value, it))),
            }
        }
        // A zero only keeps the place of a frame.
        batch.bare.retain(|it| it.0 != 0);
        batch.drop_repeats(stacks);
        batch.bare.sort_unstable();
        batch
    }

    /// What the user, the binaries and the log's tables say about the modules that may hold some bare numbers.
    fn stated_claims(&mut self, batch: &Batch, resolver: &Resolver) -> Vec<Claim> {
        /// How far a module is taken to reach if its row gives no end.
        const GUESSED_SIZE: u64 = 1 << 30;
        let space = &resolver.space;
        let frames = batch
            .bare
            .iter()
            .map(|it| RawFrame::at(it.0, AddressKind::Instruction));
        let mut claims = Vec::new();
        for module in IndexSet::<usize>::from_iter(frames.filter_map(|it| resolver.module_of(&it)))
        {
            claims.extend(space.placed_binary(module).ok().map(|placed| Claim {
                placed: placed.clone(),
                source: Source::User(module),
            }));
        }
        let given = space.binaries().given().iter();
        claims.extend(
            given
                .filter(|it| it.linkage() == Linkage::Fixed)
                .map(|image| Claim {
                    placed: Placed {
                        image: Arc::clone(image),
                        shift: Shift::default(),
                    },
                    source: Source::Linker,
                }),
        );
        let mut missing = Vec::new();
        for row in self.rows.values() {
            let (range, path) = (&row.mapping.range, row.mapping.path.clone());
            let guessed_end = range.start.0.saturating_add(GUESSED_SIZE);
            let end = if range.is_empty() {
                guessed_end
            } else {
                range.end.0
            };
            let inside = batch.between(range.start.0, end).len();
            if inside == 0 {
                continue;
            }
            match binary_of_row(row, space) {
                Ok(placed) => {
                    let (is_clear, has_end) = (row.is_clear, !range.is_empty());
                    let source = Source::Table {
                        path,
                        is_clear,
                        has_end,
                    };
                    claims.push(Claim { placed, source });
                }
                Err(why) if !range.is_empty() => missing.push((path, inside, why)),
                Err(_) => {}
            }
        }
        for (path, frames, why) in missing {
            self.note_missing(&path, frames, why);
        }
        claims
    }

    /// Offers the bare numbers in the code of a claim's binary their places there.
    fn accept(&mut self, claim: &Claim, batch: &mut Batch, space: &AddressSpace) {
        let Placed { image, shift } = &claim.placed;
        let addresses = batch.addresses_in(&claim.placed);
        batch.offer(image, &addresses, claim.source == Source::Proof);
        let placement = match claim.source {
            _ if addresses.is_empty() => None,
            Source::User(module) => space.placement(module),
            Source::Table { .. } => {
                let base = claim.placed.to_runtime(image.base.unwrap_or_default());
                Some(Placement {
                    path: Some(image.path().display().to_string()),
                    shift: *shift,
                    method: Method::Maps,
                    verified: batch.tally(&claim.placed).callers >= ENOUGH_CALLERS,
                    evidence: format!("{} was at {base}, as the log says", image.name()),
                })
            }
            Source::Linker | Source::Proof => None,
        };
        if let Some(placement) = placement {
            let key = (placement.path.clone(), placement.shift);
            self.placements.entry(key).or_insert(placement);
        }
    }

    /// Says why a claim is not believed.
    fn refuse(&mut self, claim: &Claim, tally: Tally) {
        let binary = claim.placed.image.path().to_owned();
        match &claim.source {
            Source::Table { .. } if !tally.contradicts() => {}
            Source::Table { path, .. } => {
                let rejected = vec![(binary.clone(), format!("only {}", tally.describe()))];
                let looked = vec![binary];
                self.note_missing(path, tally.in_code, Missing { looked, rejected });
            }
            Source::User(_) | Source::Linker | Source::Proof => {
                let reason = WhyUnused::WrongShift {
                    shift: claim.placed.shift,
                    after_call: tally.callers,
                    returns: tally.in_code,
                };
                self.warnings
                    .push(Warning::new(ModuleWarning::UnusedBinary { binary, reason }));
            }
        }
    }

    fn note_missing(&mut self, path: &str, frames: usize, why: Missing) {
        self.missing.entry(path.to_owned()).or_insert((0, why)).0 += frames;
    }
}

/// Whether `number` is decimal, as a time is. An address of 12 digits may have no letter by chance.
fn is_time(number: &LogNumber<'_>) -> bool {
    number.decimal.is_some_and(|it| it.ilog10() + 1 != 12)
}

/// The binary of the module in `row`, at the place that the row gives.
fn binary_of_row(row: &ModuleRow, space: &AddressSpace) -> Result<Placed, Missing> {
    let wanted = Wanted {
        path: &row.mapping.path,
        build_id: None,
        dump: &space.dump,
        mapped_file: None,
    };
    let (image, shift) = space.binaries().find(&wanted, |image| {
        if row.mapping.is_executable() {
            return shift_from_mappings(std::slice::from_ref(&row.mapping), image);
        }
        let base = image.base.ok_or("it does not show its base")?;
        Ok(Shift::between(row.mapping.range.start, base))
    })?;
    Ok(Placed { image, shift })
}

/// Whether the binary of `placed` is known to have been somewhere else, and not there: by the calls that
/// have `proved` its place, or by frames that give its base.
fn is_known_elsewhere(placed: &Placed, proved: &[Placed], space: &AddressSpace) -> bool {
    let modules = space.modules().iter().enumerate().filter(|(_, module)| {
        matches!(module.position(), Some(ModulePosition::Base(base)) if base.0 > 0)
            && module.is_named_for(&placed.image)
    });
    let by_frames = modules.filter_map(|(module, _)| space.placed_binary(module).ok());
    let same = proved
        .iter()
        .chain(by_frames)
        .filter(|it| it.image.is_same_build_as(&placed.image));
    let shifts = Vec::from_iter(same.map(|it| it.shift));
    !shifts.is_empty() && !shifts.contains(&placed.shift)
}
