/* Adds up the blocks of each stack in the shared memory.
 *
 * The heap is at a peak just before a block is freed. Each new peak only gets a number. The first
 * change to a stack's sums after that notes what they were.
 */
#include "heap.h"

/* A thread adds to the program's total once it has gained or lost so many bytes. */
#define FLUSHED_BYTES 65536
/* With several threads, a peak counts if it is higher than the last by one part in so many. So they
 * seldom write to what they all read. */
#define PEAK_PARTS 256

struct totals *sums_totals;
uint32_t sums_threads;

void sums_count_missed_call(void) {
    if (sums_totals && LOAD(sums_totals->missed_calls) < INT32_MAX) {
        __atomic_add_fetch(&sums_totals->missed_calls, 1, __ATOMIC_RELAXED);
    }
}

/* The offset of a record of `size` bytes, or zero if the shared memory is full. */
static uint32_t take_record(struct room *room, enum question chunk, uint32_t size) {
    if (room->next == room->end && room->end != UINT32_MAX) {
        uint64_t offset = request_number(chunk, 0, 0);
        bool is_usable = offset != 0 && offset + CHUNK_SIZE <= hook.shared_size;
        room->next = is_usable ? (uint32_t)offset : UINT32_MAX;
        room->end = is_usable ? room->next + CHUNK_SIZE : UINT32_MAX;
    }
    if (room->next == room->end) {
        return 0;
    }
    room->next += size;
    return room->next - size;
}

void sums_add_node(struct history *history, uint32_t number) {
    uint32_t offset =
        sums_totals ? take_record(&history->links, ASK_CHUNK_OF_LINKS, sizeof(struct link)) : 0;
    if (offset != 0) {
        struct link *link = POINTER(hook.shared + offset);
        link->caller = stacks_node(number)->caller;
        link->name = stacks_node(number)->name;
        STORE(link->node, number);
    }
}

/* The sums at `offset`, which are about to change. */
static struct sums *sums_to_change(uint32_t offset) {
    struct sums *sums = POINTER(hook.shared + offset);
    uint32_t peak_number = LOAD(sums_totals->peak_number);
    if (sums->peak_number != peak_number) {
        sums->at_peak.blocks = sums->allocated.blocks - sums->freed.blocks;
        sums->at_peak.bytes = sums->allocated.bytes - sums->freed.bytes;
        STORE(sums->peak_number, peak_number);
    }
    return sums;
}

void sums_flush(struct thread *thread) {
    if (sums_totals) {
        __atomic_add_fetch(&sums_totals->live_bytes, thread->live_bytes, __ATOMIC_RELAXED);
    }
    thread->live_bytes = 0;
}

void sums_add_block(struct thread *thread, struct block block) {
    if (!sums_totals) {
        return;
    }
    struct node *node = stacks_node(block.node);
    if (node->sums == 0) {
        node->sums = take_record(&thread->history->sums, ASK_CHUNK_OF_SUMS, sizeof(struct sums));
        if (node->sums == 0) {
            sums_count_missed_call();
            return;
        }
        STORE(((struct sums *)POINTER(hook.shared + node->sums))->node, block.node);
    }
    struct sums *sums = sums_to_change(node->sums);
    sums->allocated.blocks++;
    sums->allocated.bytes += block.size;
    thread->live_bytes += (intptr_t)block.size;
    if (thread->live_bytes > FLUSHED_BYTES) {
        sums_flush(thread);
    }
}

void sums_remove_block(struct thread *thread, struct block block) {
    /* A block that was inherited is in the sums of the process that allocated it. */
    if (!sums_totals || block.node < hook.first_own_node || block.node == 0 ||
        stacks_node(block.node)->sums == 0) {
        return;
    }
    int64_t live = sums_totals->live_bytes + thread->live_bytes;
    int64_t peak = sums_totals->peak_bytes;
    if (live > peak && (sums_threads <= 1 || live > peak + peak / PEAK_PARTS)) {
        sums_totals->peak_bytes = live;
        STORE(sums_totals->peak_number, sums_totals->peak_number + 1);
    }
    struct sums *sums = sums_to_change(stacks_node(block.node)->sums);
    __atomic_add_fetch(&sums->freed.blocks, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&sums->freed.bytes, block.size, __ATOMIC_RELAXED);
    thread->live_bytes -= (intptr_t)block.size;
    /* The end of a thread is noticed only if it has a history. */
    if (thread->live_bytes < -FLUSHED_BYTES || !thread->history) {
        sums_flush(thread);
    }
}
