//! The buffers of a cache: those of its slabs, less the free lists and the magazines.

use foldhash::{HashMap, HashSet};

use super::Walk;
use super::layout::Layout;
use super::records::{Cache, Control, CpuCache, Slab};
use crate::heap::{Depth, Pool, Tally, Trace};
use crate::process::Memory;

/// Far more than any port allows.
const MAX_CPUS: u32 = 1 << 14;
const MAX_ROUNDS: i32 = 1 << 12;
const MAX_FRAMES: u32 = 1024;

impl Cache {
    /// `None` for a CPU whose record is missing.
    pub(super) fn cpus(
        &self,
        memory: &Memory,
        layout: &Layout,
    ) -> impl Iterator<Item = Option<CpuCache>> {
        let first = self.address + layout.cache_cpu + layout.cc_loaded;
        (0..=self.cpu_mask.min(MAX_CPUS)).map(move |cpu| {
            memory.record(
                first + u64::from(cpu) * layout.cpu_cache_size,
                (layout.width,),
            )
        })
    }
}

impl Walk<'_> {
    pub(super) fn cache(&mut self, cache: &Cache) {
        let magazines = self.magazines(cache).unwrap_or_else(|| {
            self.broken(
                cache.address,
                format!("the magazines of {} are damaged", cache.name),
            );
            HashSet::default()
        });
        let audits = if cache.is_audited() && cache.is_hashed() {
            self.controls(cache)
        } else {
            HashMap::default()
        };
        let mut pool = Pool::new(cache.name.as_str());
        let head = cache.address + self.layout.cache_nullslab;
        let (memory, width) = (self.memory, self.layout.width);
        let read = |address| memory.record::<Slab>(address, (width,));
        // No slab can come twice, as each must point back at the one before it.
        let (mut previous, mut address) = (head, read(head).map_or(0, |head| head.next));
        while address != head {
            let slab =
                read(address).filter(|slab| slab.previous == previous && self.admits(cache, slab));
            let Some(slab) = slab else {
                self.broken(
                    previous,
                    format!("the list of the slabs of {} is broken here", cache.name),
                );
                break;
            };
            let (is_free, is_certain) = self.free_list(cache, &slab);
            for (buffer, is_free) in (slab.base..)
                .step_by(cache.chunk_size as usize)
                .zip(is_free)
            {
                let is_cached = !is_free && magazines.contains(&buffer);
                if self.depth == Depth::Verify && cache.has_tags() && is_certain {
                    self.verify(cache, buffer, is_free || is_cached);
                }
                if is_free || is_cached {
                    pool.free += Tally::one(cache.buffer_size);
                    // An object in a magazine is still constructed, and owns what it points to.
                    if is_cached && cache.constructor != 0 && !cache.has_tags() {
                        self.findings.roots.push(buffer..buffer + cache.buffer_size);
                    }
                    continue;
                }
                let trace = audits.get(&buffer).and_then(|&audit| self.trace(audit));
                let block = self.add(
                    buffer..buffer + cache.buffer_size,
                    cache.serves_malloc(),
                    trace,
                );
                pool.used += Tally::one(block.end - block.start);
                if !is_certain {
                    self.findings.doubtful.push(block.start);
                }
            }
            pool.reserved += cache.slab_size;
            (previous, address) = (address, slab.next);
        }
        let private = cache.address + self.layout.cache_private;
        self.findings
            .roots
            .push(private..private + self.memory.word_size());
        if pool.reserved > 0 {
            self.findings.pools.push(pool);
        }
    }

    /// Whether `slab` can be one of `cache`'s.
    fn admits(&mut self, cache: &Cache, slab: &Slab) -> bool {
        let size = slab.buffers.saturating_mul(cache.chunk_size);
        slab.cache == cache.address
            && (1..=cache.chunk_size).contains(&cache.buffer_size)
            && (slab.base | cache.chunk_size).is_multiple_of(8)
            && (1..=cache.slab_size).contains(&size)
            && cache.slab_size < 1 << 32
            && self.memory.segment(slab.base).is_some()
            && self.spend(slab.buffers)
    }

    /// Which of a slab's buffers are on its free list, and whether that list is sound.
    fn free_list(&mut self, cache: &Cache, slab: &Slab) -> (Vec<bool>, bool) {
        let mut is_free = vec![false; slab.buffers as usize];
        let (mut link, mut place, mut length) = (slab.first_free, slab.base, 0);
        while link != 0 {
            let buffer = if cache.is_hashed() {
                self.memory.word_at(link, 1)
            } else {
                link.checked_sub(cache.link_at)
            };
            let offset = buffer.and_then(|buffer| buffer.checked_sub(slab.base));
            let slot = (offset.filter(|offset| offset % cache.chunk_size == 0))
                .and_then(|offset| is_free.get_mut((offset / cache.chunk_size) as usize));
            let (Some(slot @ false), Some(buffer), Some(next)) =
                (slot, buffer, self.memory.word(link))
            else {
                break;
            };
            *slot = true;
            (link, place, length) = (next, buffer, length + 1);
        }
        let is_sound = link == 0 && slab.buffers - length == slab.used;
        if !is_sound {
            let what = format!(
                "a free list of {} is broken here; was it written after free?",
                cache.name
            );
            self.findings.problem(place, what);
        }
        (is_free, is_sound)
    }

    /// The buffers in the depot's and the CPUs' magazines.
    fn magazines(&mut self, cache: &Cache) -> Option<HashSet<u64>> {
        let memory = self.memory;
        let mut magazines = HashMap::default();
        let layout = self.layout;
        for cpu in cache.cpus(memory, &layout) {
            let cpu = cpu.filter(|_| self.spend(1))?;
            magazines.extend([
                (cpu.loaded, cpu.rounds),
                (cpu.previous, cpu.previous_rounds),
            ]);
        }
        let mut full = cache.full_magazines;
        while full != 0 {
            let rounds = memory.record(cache.magazine_type, ())?;
            if magazines.insert(full, rounds).is_some() || !self.spend(1) {
                return None;
            }
            full = memory.word(full)?;
        }
        let mut buffers = HashSet::default();
        for (magazine, rounds) in magazines.into_iter().filter(|&(_, rounds)| rounds > 0) {
            if rounds > MAX_ROUNDS || !self.spend(rounds as u64) {
                return None;
            }
            for round in 1..=rounds {
                let buffer = memory.word_at(magazine, round.into())?;
                if !buffers.insert(buffer) {
                    self.findings
                        .problem(buffer, "it is in the magazines twice; was it freed twice?");
                }
            }
        }
        Some(buffers)
    }

    /// The control record of each buffer that has left its slab.
    fn controls(&mut self, cache: &Cache) -> HashMap<u64, u64> {
        let memory = self.memory;
        let table = memory.up_to(
            cache.hash_table,
            cache
                .hash_mask
                .saturating_add(1)
                .saturating_mul(memory.word_size()),
        );
        let mut controls = HashMap::default();
        for mut address in memory.words_of(table) {
            if !self.spend(1) {
                break;
            }
            while let Some(control) = memory.record::<Control>(address, (memory.width(),))
                && self.spend(1)
                && controls.insert(control.buffer, address).is_none()
            {
                address = control.next;
            }
        }
        controls
    }

    fn trace(&self, audit: u64) -> Option<Trace> {
        let depth = audit + self.layout.bc_depth;
        Some(Trace {
            depth: self
                .memory
                .record(depth, ())
                .filter(|depth| (1..=MAX_FRAMES).contains(depth))?,
            frames: depth + self.memory.word_size(),
        })
    }
}
