/* The memory that the heap hook shares with gmonfix. All processes of a command have the same, so
 * its layout does not depend on the size of a pointer.
 *
 * `record/heap/shared.rs` is the other side, and has the offsets of these structures.
 */
#ifndef GMONFIX_HEAP_SHARED_H
#define GMONFIX_HEAP_SHARED_H

#include "../target.h"

/* The variable that says where the shared memory is. */
#define SHARED_VARIABLE "GMONFIX_HEAP"
#define SHARED_MAGIC 0x31686d67U

#define REQUEST_COUNT 128U
#define REQUEST_SIZE 4096U
#define REQUEST_ARGUMENTS 4
#define REQUEST_TEXT_OFFSET 128
#define SYSTEM_WORDS 24
/* gmonfix hands out what follows the requests in chunks of this size. */
#define CHUNK_SIZE 16384U

/* What a rule adds an offset to. */
enum base { STACK_POINTER, FRAME_POINTER, FRAME_ADDRESS, NO_BASE };

enum rule_kind {
    /* The address is in no code, so the step that led to it went astray. */
    NO_FRAME,
    /* The frame's caller cannot be found. */
    LOST,
    /* The thread began with this frame. */
    ROOT,
    /* The frame address is its base plus its offset. */
    STEP,
    /* The same, but no unwind table says so. */
    GUESS,
    /* The frame address is saved at its base plus its offset. */
    INDIRECT,
    /* The same, and the caller was interrupted by a signal, perhaps on another stack. */
    SIGNAL,
};

/* How to get from the frame at one return address to its caller. The frame address is the caller's
 * stack pointer. The return address and the caller's frame pointer are each saved at a base plus an
 * offset. With NO_BASE, the frame pointer is unchanged. */
struct rule {
    /* The address as a profile has it, where no two binaries overlap. */
    uint64_t name;
    int32_t frame_offset;
    int32_t return_offset;
    int32_t saved_offset;
    uint8_t kind;
    uint8_t frame_base;
    uint8_t return_base;
    uint8_t saved_base;
};

enum question {
    /* A program starts. The arguments are the address of `hook`, and in the child of a fork
     * its `first_program`. The answer is the offset of its `struct totals`, if sums are kept. */
    ASK_START = 1,
    /* The arguments are a return address, the stack pointer and the frame pointer there, and
     * whether a signal interrupted it. gmonfix fills in the rule and the module. */
    ASK_RULE,
    /* The answer is the offset of a chunk of zeros for such records, or zero. */
    ASK_CHUNK_OF_LINKS,
    ASK_CHUNK_OF_SUMS,
    /* The answer is the start of the mapping that holds the argument. */
    ASK_MAPPING,
    /* The program is ending, and waits to be scanned. The argument is an address on the thread's
       stack. */
    ASK_END,
    /* The child of a fork is ending, and has allocated nothing. */
    ASK_EMPTY_END,
    /* The process has waited for a child, whose ID and wait status are the arguments. */
    ASK_CHILD_ENDED,
    /* The process has made a suspended child with this ID, which gmonfix is to give the hook. */
    ASK_HOOK_CHILD,
};

enum request_state { IDLE, ASKED, ANSWERED };

struct request {
    uint32_t question;
    uint32_t program;
    uint64_t arguments[REQUEST_ARGUMENTS];
    uint64_t answer;
    struct rule rule;
    /* Where the module of a rule is loaded, and where a profile has it. Its size is zero if the
     * address is in no module. */
    uint64_t module_start;
    uint64_t module_size;
    uint64_t module_name;
    uint32_t text_size;
    /* What gmonfix needs to know of that module when it scans the process. */
    _Alignas(REQUEST_TEXT_OFFSET) char text[REQUEST_SIZE - REQUEST_TEXT_OFFSET];
};

struct shared {
    uint32_t magic;
    /* The size of all of the memory, in chunks. */
    uint32_t chunks;
    /* Whether the hook waits for a scan at the end. If not, it keeps sums by stack. */
    uint32_t waits_at_end;
    /* How many bytes at the start of a new block are cleared, so that no old pointer is in them. */
    uint32_t cleared_size;
    uint32_t programs_started;
    /* One is added to this for each request. */
    uint32_t bell;
    uint32_t unused[2];
    /* These belong to the layer for the system. */
    uint32_t system[SYSTEM_WORDS];
    /* For each request, the ID of the process that has it or zero, and its `enum request_state`. */
    uint32_t owners[REQUEST_COUNT];
    uint32_t states[REQUEST_COUNT];
    _Alignas(REQUEST_SIZE) struct request requests[REQUEST_COUNT];
};

/* A copy of a `struct node`, which outlives the process. One that is not in use has no `node`. */
struct link {
    uint32_t node;
    uint32_t caller;
    uint64_t name;
};

struct tally {
    uint64_t blocks;
    uint64_t bytes;
};

/* What one thread has allocated at one stack. One that is not in use has no `node`. */
struct sums {
    uint32_t node;
    /* The peak that `at_peak` is for. Unless that is the latest, nothing has changed since. */
    uint32_t peak_number;
    struct tally allocated;
    struct tally freed;
    struct tally at_peak;
    uint64_t unused;
};

/* The sums of one program. */
struct totals {
    /* Each thread adds to this only now and then. */
    int64_t live_bytes;
    int64_t peak_bytes;
    uint32_t peak_number;
    /* The calls that are in no sums. */
    uint32_t missed_calls;
};

#endif
