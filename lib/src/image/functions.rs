//! Look-up by address: where each function starts and ends.

use std::ops::Range;

use foldhash::HashMap;

use super::symbols::Role;
use super::{Image, Symbol};
use crate::address::StaticAddress;

/// The size that is assumed for the last function of a listing.
const GUESSED_LAST_SIZE: u64 = 64;

/// The code of one function that has a name.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub range: Range<StaticAddress>,
    /// Its position in the symbol table.
    pub(super) symbol: usize,
}

/// The named functions of an image.
#[derive(Debug, Default)]
pub(super) struct Functions {
    /// In order and without overlap.
    pub extents: Vec<Extent>,
    /// For each address with several functions, the positions of the others in the symbol table.
    pub aliases: HashMap<StaticAddress, Vec<usize>>,
}

/// Finds functions by address, fastest when each address is a little above the one before.
#[derive(Clone, Debug)]
pub(crate) struct Cursor<'a> {
    functions: &'a [Extent],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(functions: &'a [Extent]) -> Self {
        Self {
            functions,
            position: 0,
        }
    }

    /// Moves the cursor to the first function that ends after `address`, and returns its position. That
    /// is the number of functions if there is none.
    pub(crate) fn seek(&mut self, address: StaticAddress) -> usize {
        const NEAR: usize = 16;
        let is_before = |function: &Extent| function.range.end <= address;
        let (behind, ahead) = self.functions.split_at(self.position);
        let near = ahead
            .iter()
            .take(NEAR)
            .position(|function| !is_before(function));
        self.position = match near.filter(|_| behind.last().is_none_or(is_before)) {
            Some(steps) => self.position + steps,
            None => self.functions.partition_point(is_before),
        };
        self.position
    }

    /// The function that holds `address`, and its position.
    pub(crate) fn find(&mut self, address: StaticAddress) -> Option<(usize, &'a Extent)> {
        let position = self.seek(address);
        let function = self.functions.get(position)?;
        (function.range.start <= address).then_some((position, function))
    }
}

/// Works out from the symbol table where each function starts and ends. One with no size runs to the
/// next symbol, unless it is inside a sized one and so is dropped. Of several at an address the
/// preferred one gives the name, and the others are kept as aliases.
pub(super) fn measure_functions(image: &Image) -> Functions {
    let entries = image.table.entries();
    // Positions take a quarter of the memory that pairs with the address would.
    let mut marks: Vec<u32> = Vec::with_capacity(entries.len());
    marks.extend(
        (0..entries.len() as u32).filter(|&index| entries[index as usize].role <= Role::Boundary),
    );
    let address_of = |&index: &u32| entries[index as usize].address;
    // The stable sort is quick on what tables mostly are: a few runs in order.
    marks.sort_by_key(address_of);

    let mut functions: Vec<Extent> = Vec::with_capacity(marks.len());
    let mut other_names = HashMap::<_, Vec<_>>::default();
    let mut sized_until = StaticAddress(0);
    for marks in marks.chunk_by(|one, other| address_of(one) == address_of(other)) {
        let positions = || marks.iter().map(|&index| index as usize);
        let (start, mut symbol) = (address_of(&marks[0]), marks[0] as usize);
        if marks.len() > 1 {
            let best = positions().min_by_key(|&index| preference(&image.table.get(index)));
            symbol = best.unwrap_or(symbol);
            for index in positions() {
                if index != symbol && entries[index].role == Role::Function {
                    other_names.entry(start).or_default().push(index);
                }
            }
        }
        let size = positions()
            .map(|index| entries[index].size)
            .max()
            .unwrap_or(0);
        if start < sized_until && size == 0 {
            continue;
        }
        if let Some(last) = functions.last_mut() {
            last.range.end = last.range.end.min(start);
        }
        let end = if size > 0 {
            sized_until = StaticAddress(start.0.saturating_add(size));
            sized_until
        } else {
            furthest_end(image, start)
        };
        if entries[symbol].role != Role::Boundary && start < end {
            functions.push(Extent {
                range: start..end,
                symbol,
            });
        }
    }
    // Nothing bounds the last symbol of a listing.
    if let Some(last) = functions
        .last_mut()
        .filter(|last| last.range.end.0 == u64::MAX)
    {
        last.range.end = StaticAddress(last.range.start.0.saturating_add(GUESSED_LAST_SIZE));
    }
    Functions {
        extents: functions,
        aliases: other_names,
    }
}

/// Where a function of no stated size must end, if no other symbol comes first. That is the end of its
/// section or a listing's segment or, in a stripped binary, the next bound in the unwind tables.
fn furthest_end(image: &Image, start: StaticAddress) -> StaticAddress {
    if image.is_listing() {
        // dmprof keeps a binary's program headers beside its listing.
        let segment = image.segments.iter().find(|at| at.range.contains(&start));
        return segment.map_or(StaticAddress(u64::MAX), |segment| segment.range.end);
    }
    let section_end = image.code_at(start).map_or(start, |code| code.end);
    if !image.is_stripped() {
        return section_end;
    }
    // Static functions may follow, and only the unwind tables still show them.
    let unwound = image.unwind_ranges();
    let next = unwound.get(unwound.partition_point(|range| range.end <= start));
    next.map_or(section_end, |range| {
        section_end.min(if range.start <= start {
            range.end
        } else {
            range.start
        })
    })
}

/// The sort key for the names of one address, the best first: a function before a label, a global
/// before a local, and `malloc` before `__libc_malloc`.
pub(super) fn preference<'a>(symbol: &Symbol<'a>) -> impl Ord + use<'a> {
    let name = symbol.name();
    let underscores = name.len() - name.trim_start_matches('_').len();
    (
        symbol.entry.role,
        !symbol.is_global(),
        underscores,
        symbol.letter() == 'W',
        name.contains('.'),
        name,
    )
}
