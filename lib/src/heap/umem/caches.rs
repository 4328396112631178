//! The live buffers of a cache: those of its slabs, less the free lists and the magazines.

use foldhash::{HashMap, HashSet};

use super::records::{BUFFER_ALIGNMENT, BufferControl, Cache, CpuCache, Slab};
use super::tags;
use super::walk::UmemWalk;
use crate::address::RuntimeAddress;
use crate::heap::findings::{RecordedStack, runtime_range};
use crate::heap::statistics::{Pool, Tally};
use crate::heap::walker::Checks;

// These limits are far above those of any port.
const MAX_ROUNDS: i32 = 1 << 12;
const MAX_FRAMES: u32 = 1024;
const MAX_SLAB_SIZE: u64 = u32::MAX as u64;

/// What is known of a cache while its slabs are walked.
struct CacheWalk<'a> {
    cache: &'a Cache,
    /// The buffers in magazines that no slab has been seen to hold yet.
    in_magazines: HashSet<u64>,
    /// The audit record of each buffer that has left its slab.
    audits: HashMap<u64, u64>,
    pool: Pool,
    is_damaged: bool,
}

/// Which of a slab's buffers are on its free list.
struct SlabFreeList {
    is_free: Vec<bool>,
    /// Whether the list ends properly, and is as long as the slab says.
    is_sound: bool,
}

impl UmemWalk<'_> {
    /// Adds the live buffers of `cache` as blocks, its statistics as a pool, and its private
    /// pointer as a root. Returns false if its lists contradict each other or its counts, as they
    /// do when they are damaged or are read under a wrong layout.
    pub(super) fn walk_cache(&mut self, cache: &Cache) -> bool {
        let mut walk = CacheWalk {
            cache,
            in_magazines: HashSet::default(),
            audits: HashMap::default(),
            pool: Pool::new(cache.name.as_str()),
            is_damaged: false,
        };
        match self.buffers_in_magazines(cache) {
            Ok(buffers) => walk.in_magazines = buffers,
            Err(target) => {
                let message = format!("the magazines of {} are damaged", cache.name);
                walk.is_damaged = self.note_broken_list(cache.address, target, message);
            }
        }
        if cache.is_audited() && cache.is_hashed() {
            walk.audits = self.audit_records(cache);
        }
        let has_all_slabs = self.walk_slabs(&mut walk);
        let private = cache.address + self.layout.cache_private;
        self.findings
            .roots
            .push(runtime_range(private..private + self.memory.word_size()));

        let buffers = walk.pool.used.blocks + walk.pool.free.blocks;
        let adds_up = buffers == cache.buffers && walk.in_magazines.is_empty();
        if walk.pool.reserved > 0 {
            self.findings.pools.push(walk.pool);
        }
        !walk.is_damaged && (adds_up || !has_all_slabs)
    }

    /// Adds the buffers and the reserved bytes of each of a cache's slabs. If their list is broken,
    /// records that and returns false.
    fn walk_slabs(&mut self, walk: &mut CacheWalk<'_>) -> bool {
        let (cache, memory) = (walk.cache, self.memory);
        let head = cache.address + self.layout.cache_nullslab;
        let read = |address| memory.record::<Slab>(address, (memory.width(),));
        // No slab can come twice, as each must point back at the one before it.
        let (mut previous, mut address) = (head, read(head).map_or(0, |head| head.next));
        while address != head {
            let slab = read(address).filter(|slab| {
                slab.previous == previous
                    && self.can_be_slab_of(cache, slab)
                    && self.spend(slab.buffers)
            });
            let Some(slab) = slab else {
                let message = format!("the list of the slabs of {} is broken here", cache.name);
                walk.is_damaged |= self.note_broken_list(previous, address, message);
                return false;
            };
            self.add_buffers(walk, &slab);
            walk.pool.reserved += cache.slab_size;
            (previous, address) = (address, slab.next);
        }
        true
    }

    /// Whether `slab` names `cache`, the cache's sizes agree with each other, and the slab's
    /// buffers fit in one slab, are aligned and are in mapped memory.
    fn can_be_slab_of(&self, cache: &Cache, slab: &Slab) -> bool {
        let size = slab.buffers.saturating_mul(cache.chunk_size);
        slab.cache == cache.address
            && (1..=cache.chunk_size).contains(&cache.buffer_size)
            && slab.base.is_multiple_of(BUFFER_ALIGNMENT)
            && cache.chunk_size.is_multiple_of(BUFFER_ALIGNMENT)
            && (1..=cache.slab_size).contains(&size)
            && cache.slab_size <= MAX_SLAB_SIZE
            && self.memory.segment_at(slab.base).is_some()
            && self.memory.segment_at(slab.base + size - 1).is_some()
    }

    /// Counts each buffer of `slab` as free, or adds its block, which is doubtful if the slab's
    /// free list is unsound. A constructed object in a magazine becomes a root, and with
    /// `Checks::All` the buffers' tags are verified.
    fn add_buffers(&mut self, walk: &mut CacheWalk<'_>, slab: &Slab) {
        let cache = walk.cache;
        let list = self.read_free_list(walk, slab);
        let starts = (slab.base..).step_by(cache.chunk_size as usize);
        for (start, is_on_free_list) in starts.zip(list.is_free) {
            let buffer = start..start + cache.buffer_size;
            let is_in_magazine = !is_on_free_list && walk.in_magazines.remove(&start);
            let is_free = is_on_free_list || is_in_magazine;
            if self.checks == Checks::All && cache.has_tags() && list.is_sound {
                tags::verify(self.memory, cache, start, is_free, &mut self.findings);
            }
            if is_free {
                walk.pool.free += Tally::one(cache.buffer_size);
                // An object in a magazine is still constructed, and owns what it points to.
                if is_in_magazine && cache.constructor != 0 && !cache.has_tags() {
                    self.findings.roots.push(runtime_range(buffer));
                }
                continue;
            }
            let stack = walk
                .audits
                .get(&start)
                .and_then(|&audit| self.stack_in_audit(audit));
            let block = self.add_block(buffer, cache.serves_malloc(), stack);
            walk.pool.used += Tally::one(block.end - block.start);
            if !list.is_sound {
                self.findings.doubtful.push(RuntimeAddress(block.start));
            }
        }
    }

    /// Finds which buffers of `slab` are on its free list. A list that ends badly or contradicts
    /// the slab's count is unsound, and is recorded as damage unless the core lacks its next link.
    fn read_free_list(&mut self, walk: &mut CacheWalk<'_>, slab: &Slab) -> SlabFreeList {
        let cache = walk.cache;
        let mut is_free = vec![false; slab.buffers as usize];
        let (mut link, mut last_buffer, mut length) = (slab.first_free, slab.base, 0);
        while link != 0
            && let Some(index) = self.buffer_of_link(cache, slab, link)
            && !is_free[index]
            && let Some(next) = self.memory.word(link)
        {
            is_free[index] = true;
            last_buffer = slab.base + index as u64 * cache.chunk_size;
            length += 1;
            link = next;
        }
        let is_sound = link == 0 && slab.buffers - length == slab.used;
        if !is_sound && self.memory.is_missing(link) {
            self.findings.is_partly_unchecked = true;
        } else if !is_sound {
            let message = format!(
                "a free list of {} is broken here; was it written after free?",
                cache.name
            );
            self.findings
                .add_problem(RuntimeAddress(last_buffer), message);
            walk.is_damaged = true;
        }
        SlabFreeList { is_free, is_sound }
    }

    /// The position in `slab` of the buffer that a link of its free list stands for.
    fn buffer_of_link(&self, cache: &Cache, slab: &Slab, link: u64) -> Option<usize> {
        let buffer = if cache.is_hashed() {
            self.memory
                .record::<BufferControl>(link, (self.memory.width(),))?
                .buffer
        } else {
            link.checked_sub(cache.link_at)?
        };
        let offset = buffer.checked_sub(slab.base)?;
        let index = offset / cache.chunk_size;
        (offset.is_multiple_of(cache.chunk_size) && index < slab.buffers).then_some(index as usize)
    }

    /// The buffers in the magazines of `cache`, or else the address of a record that is no good. A
    /// buffer that is there twice is recorded as a double free.
    fn buffers_in_magazines(&mut self, cache: &Cache) -> Result<HashSet<u64>, u64> {
        let mut buffers = HashSet::default();
        for (magazine, rounds) in self.magazines(cache)? {
            if rounds > MAX_ROUNDS || !self.spend(rounds as u64) {
                return Err(magazine);
            }
            // The rounds follow the magazine's link.
            for round in 1..=rounds as u64 {
                let buffer = self.memory.nth_word(magazine, round).ok_or(magazine)?;
                if !buffers.insert(buffer) {
                    let message = "it is in the magazines twice; was it freed twice?";
                    self.findings.add_problem(RuntimeAddress(buffer), message);
                }
            }
        }
        Ok(buffers)
    }

    /// The CPUs' and the depot's magazines that hold buffers, each with the number that it holds; or
    /// else the address of a record that is no good.
    fn magazines(&mut self, cache: &Cache) -> Result<HashMap<u64, i32>, u64> {
        let (memory, layout) = (self.memory, self.layout);
        let mut magazines = HashMap::default();
        for address in cache.cpu_addresses(&layout) {
            let cpu = CpuCache::at(memory, address)
                .filter(|_| self.spend(1))
                .ok_or(address)?;
            magazines.insert(cpu.loaded, cpu.rounds);
            magazines.insert(cpu.previous, cpu.previous_rounds);
        }
        let mut full = cache.full_magazines;
        while full != 0 {
            let capacity = memory
                .record(cache.magazine_type, ())
                .ok_or(cache.magazine_type)?;
            if magazines.insert(full, capacity).is_some() || !self.spend(1) {
                return Err(full);
            }
            full = memory.word(full).ok_or(full)?;
        }
        magazines.retain(|_, rounds| *rounds > 0);
        Ok(magazines)
    }

    /// Maps each buffer that has left its slab to the address of its audit record, from the hash
    /// table of `cache`. It spends the walk's budget, and returns what it has if that runs out.
    fn audit_records(&mut self, cache: &Cache) -> HashMap<u64, u64> {
        let memory = self.memory;
        let table_size = cache
            .hash_mask
            .saturating_add(1)
            .saturating_mul(memory.word_size());
        let mut records = HashMap::default();
        for mut address in memory.split_into_words(memory.bytes_at(cache.hash_table, table_size)) {
            if !self.spend(1) {
                break;
            }
            while let Some(control) = memory.record::<BufferControl>(address, (memory.width(),))
                && self.spend(1)
                && records.insert(control.buffer, address).is_none()
            {
                address = control.next;
            }
        }
        records
    }

    /// Where the allocation stack is in the audit record at `audit`. `None` unless its depth can be
    /// read and is from 1 to 1,024.
    fn stack_in_audit(&self, audit: u64) -> Option<RecordedStack> {
        let depth_at = audit + self.layout.bc_depth;
        let depth: u32 = self.memory.record(depth_at, ())?;
        (1..=MAX_FRAMES).contains(&depth).then(|| RecordedStack {
            frames: RuntimeAddress(depth_at + self.memory.word_size()),
            depth,
        })
    }
}
