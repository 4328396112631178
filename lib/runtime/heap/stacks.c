/* Walks a thread's stack, and gives it a number.
 *
 * Most stacks are ones that the thread has had lately, which a look at their slots shows. Of any
 * other, most frames are as they were at the last walk. So a walk ends at the first frame that the
 * last stack had too, if the return addresses beyond it are still in their slots.
 */
#include "heap.h"

#ifdef __aarch64__
/* A return address may be signed in the bits that no address has. */
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#else
#define ADDRESS_MASK UINTPTR_MAX
#endif

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define HASH_BITS 64

struct walk {
    struct registers registers;
    uintptr_t stack_end;
    /* Whether a signal came at the frame's address, which is then one past the true one. */
    bool is_interrupted;
    /* The number of new frames, and of the last stack's outer frames that lie beyond them. */
    size_t fresh;
    size_t kept;
    bool is_complete;
    /* Whether the same frames at the same places are sure to have the same callers. */
    bool is_reusable;
};

bool stacks_start(void) {
    hook.node_pages = (uintptr_t)memory_allocate(MOST_NODE_PAGES * sizeof(uint64_t));
    /* The first page is left out, so that no node has the number zero. */
    hook.node_page_count = 1;
    return hook.node_pages != 0;
}

/* The number of the first node of a new page, or zero. */
static uint32_t add_page(void) {
    uint32_t page = __atomic_fetch_add(&hook.node_page_count, 1, __ATOMIC_RELAXED);
    void *nodes =
        page < MOST_NODE_PAGES ? memory_allocate(NODES_PER_PAGE * sizeof(struct node)) : NULL;
    if (!nodes) {
        STORE(hook.is_on, false);
        return 0;
    }
    ((uint64_t *)POINTER(hook.node_pages))[page] = (uintptr_t)nodes;
    return page * NODES_PER_PAGE;
}

__attribute__((noinline)) static uint32_t add_node(struct history *history, uint32_t caller,
                                                   uint64_t name) {
    uint32_t number = history->next_node % NODES_PER_PAGE != 0 ? history->next_node : add_page();
    if (number != 0) {
        history->next_node = number + 1;
        *stacks_node(number) = (struct node){.name = name, .caller = caller};
        sums_add_node(history, number);
    }
    return number;
}

/* The stack that has the frame with this `name` inside of `caller`. It becomes the first of that
 * one's callees, so those that are used often are found soon. */
static uint32_t callee_of(struct history *history, uint32_t caller, uint64_t name) {
    uint32_t *first = &stacks_node(caller)->first_callee;
    uint32_t *link = first;
    while (*link != 0 && stacks_node(*link)->name != name) {
        link = &stacks_node(*link)->next;
    }
    uint32_t number = *link;
    if (number != 0 && link == first) {
        return number;
    }
    if (number != 0) {
        *link = stacks_node(number)->next;
    } else {
        number = add_node(history, caller, name);
    }
    if (number != 0) {
        stacks_node(number)->next = *first;
        *first = number;
    }
    return number;
}

/* The word at `address`, if that is in the part of the stack that is yet to be walked. */
static const uintptr_t *slot_at(uintptr_t address, uintptr_t stack_pointer, uintptr_t end) {
    bool is_inside = address >= stack_pointer && address < end && address % sizeof address == 0;
    return is_inside ? (const uintptr_t *)address : NULL;
}

static uintptr_t base_of(uint8_t base, const struct registers *registers, uintptr_t frame_address) {
    if (base == STACK_POINTER) {
        return registers->stack_pointer;
    }
    return base == FRAME_POINTER ? registers->frame_pointer : frame_address;
}

/* The rule for the frame that the walk has come to. Null if the hook has been turned off. */
static const struct rule *rule_of(struct history *history, const struct walk *walk) {
    uintptr_t address = walk->registers.address;
    size_t index = (address ^ address >> RECENT_RULE_BITS) % (1U << RECENT_RULE_BITS);
    struct recent_rule *recent = &history->recent_rules[index];
    if (recent->address != address) {
        /* With a copy, the walk's own registers can stay in those of the processor. */
        struct registers registers = walk->registers;
        const struct rule *rule = rules_find(&registers, walk->is_interrupted);
        if (!rule) {
            return NULL;
        }
        *recent = (struct recent_rule){address, *rule};
    }
    return &recent->rule;
}

/* Turns the walk's registers into those of the caller. Returns where its address was, or null. */
static const uintptr_t *step(struct walk *walk, const struct rule *rule) {
    struct registers *registers = &walk->registers;
    uintptr_t start = registers->stack_pointer;
    uintptr_t end = rule->kind == GUESS ? system_stack_end(start, true) : walk->stack_end;
    uintptr_t frame_address =
        base_of(rule->frame_base, registers, 0) + (uintptr_t)rule->frame_offset;
    if (rule->kind >= INDIRECT) {
        const uintptr_t *slot = slot_at(frame_address, start, end);
        if (!slot) {
            return NULL;
        }
        frame_address = *slot;
    }
    uintptr_t return_base = base_of(rule->return_base, registers, frame_address);
    const uintptr_t *return_slot =
        slot_at(return_base + (uintptr_t)rule->return_offset, start, end);
    if (!return_slot || (frame_address <= start && rule->kind != SIGNAL)) {
        return NULL;
    }
    uintptr_t saved_base = base_of(rule->saved_base, registers, frame_address);
    const uintptr_t *slot = slot_at(saved_base + (uintptr_t)rule->saved_offset, start, end);
    /* An interrupted function may just have restored it. */
    if (rule->saved_base != NO_BASE && slot) {
        registers->frame_pointer = *slot;
    }
    registers->stack_pointer = frame_address;
    registers->address = *return_slot & ADDRESS_MASK;
    walk->is_interrupted = rule->kind == SIGNAL;
    if (walk->is_interrupted) {
        registers->address++;
        walk->stack_end = system_stack_end(frame_address, false);
        walk->is_reusable = false;
    }
    return return_slot;
}

/* Whether the walk has come to a frame of the last stack, all of whose callers are as they were.
 * Only the outermost `candidates` can be that frame, and this leaves fewer of them. */
static bool joins_last_stack(const struct frame *last, size_t *candidates,
                             const struct registers *registers) {
    size_t count = *candidates;
    while (count > 0 && last[count - 1].stack_pointer < registers->stack_pointer) {
        count--;
    }
    *candidates = count;
    if (count == 0) {
        return false;
    }
    const struct frame *frame = &last[count - 1];
    if (frame->stack_pointer != registers->stack_pointer || frame->address != registers->address ||
        (frame->frame_pointer != 0 && frame->frame_pointer != registers->frame_pointer)) {
        return false;
    }
    while (frame > last && (*frame->return_slot & ADDRESS_MASK) == frame[-1].address) {
        frame--;
    }
    if (frame > last) {
        *candidates = (size_t)(frame - last);
    }
    return frame == last;
}

/* Walks until the stack ends or joins the last one. Returns false if the hook has been turned off.
 */
static bool walk_stack(struct history *history, struct walk *walk) {
    const struct registers *registers = &walk->registers;
    size_t candidates = history->depth;
    while (walk->fresh < MOST_FRAMES) {
        if (joins_last_stack(history->last, &candidates, registers) &&
            candidates + walk->fresh <= MOST_FRAMES) {
            walk->kept = candidates;
            return true;
        }
        const struct rule *rule = rule_of(history, walk);
        if (!rule) {
            return false;
        }
        if (rule->kind == NO_FRAME) {
            break;
        }
        struct frame *frame = &history->fresh[walk->fresh++];
        frame->address = registers->address;
        frame->stack_pointer = registers->stack_pointer;
        frame->frame_pointer = rule->frame_base == FRAME_POINTER ? registers->frame_pointer : 0;
        frame->name = rule->name;
        if (rule->kind < STEP) {
            walk->is_complete = rule->kind == ROOT;
            return true;
        }
        bool ends_chain = rule->kind == GUESS && registers->frame_pointer == 0;
        frame->return_slot = step(walk, rule);
        /* Windows and Go end a stack with a return address of zero. */
        if (ends_chain || (frame->return_slot && registers->address == 0)) {
            walk->is_complete = true;
            return true;
        }
        if (!frame->return_slot) {
            return true;
        }
    }
    walk->is_reusable = false;
    return true;
}

static uint32_t root_of(struct history *history, uint32_t name) {
    if (history->roots[name] == 0) {
        history->roots[name] = add_node(history, 0, name);
    }
    return history->roots[name];
}

/* Walks the stack of `caller`, makes it the last one, and looks up its new frames in the tree. */
static uint32_t walk_and_number(struct history *history, const struct registers *caller) {
    struct walk walk = {
        .registers = *caller,
        .stack_end = system_stack_end(caller->stack_pointer, false),
        .is_reusable = true,
    };
    walk.registers.address &= ADDRESS_MASK;
    if (!walk_stack(history, &walk)) {
        return 0;
    }
    size_t depth = walk.kept;
    uint32_t node = depth > 0 ? history->last[depth - 1].node
                              : root_of(history, walk.is_complete ? NO_CALLERS : UNKNOWN_CALLERS);
    while (walk.fresh > 0 && node != 0) {
        struct frame *frame = &history->last[depth++];
        *frame = history->fresh[--walk.fresh];
        node = frame->node = callee_of(history, node, frame->name);
    }
    history->depth = walk.is_reusable && node != 0 ? depth : 0;
    return node;
}

/* Whether `caller` has the stack that is `recent`. Only the slots that a walk would read are read.
 */
static bool is_same_stack(const struct recent_stack *recent, const struct registers *caller) {
    if (recent->address != caller->address || recent->stack_pointer != caller->stack_pointer) {
        return false;
    }
    for (uint32_t index = 0; index < recent->caller_count; index++) {
        struct saved_address saved = recent->callers[index];
        if (*(const uintptr_t *)(caller->stack_pointer + saved.distance) != saved.address) {
            return false;
        }
    }
    return true;
}

/* Makes the last stack, which is that of `caller`, the first of `set`, and drops the oldest. */
static void add_recent(struct recent_stack *set, const struct history *history,
                       const struct registers *caller) {
    struct saved_address *callers = set[STACKS_PER_SET - 1].callers;
    callers = callers ? callers : memory_allocate(MOST_RECENT_CALLERS * sizeof *callers);
    if (!callers) {
        return;
    }
    for (size_t index = STACKS_PER_SET - 1; index > 0; index--) {
        set[index] = set[index - 1];
    }
    uint32_t count = (uint32_t)history->depth - 1;
    for (uint32_t index = 0; index < count; index++) {
        const uintptr_t *slot = history->last[count - index].return_slot;
        callers[index] = (struct saved_address){(uintptr_t)slot - caller->stack_pointer, *slot};
    }
    set[0] = (struct recent_stack){caller->address, caller->stack_pointer, callers, count,
                                   history->last[count].node};
}

/* Forgets all that holds only while no module is unloaded. */
static void forget_recent(struct history *history) {
    history->depth = 0;
    __builtin_memset(history->recent_rules, 0, sizeof history->recent_rules);
    for (size_t set = 0; set < 1U << RECENT_SET_BITS; set++) {
        for (size_t index = 0; index < STACKS_PER_SET; index++) {
            history->recent_stacks[set][index].address = 0;
        }
    }
}

uint32_t stacks_number(struct history *history, const struct registers *caller) {
    uint32_t unloads = LOAD(rules_unloads);
    if (history->unloads != unloads) {
        history->unloads = unloads;
        forget_recent(history);
    }
    uint64_t hash = (caller->address * HASH_MULTIPLIER + caller->stack_pointer) * HASH_MULTIPLIER;
    struct recent_stack *set = history->recent_stacks[hash >> (HASH_BITS - RECENT_SET_BITS)];
    for (size_t index = 0; index < STACKS_PER_SET; index++) {
        if (is_same_stack(&set[index], caller)) {
            return set[index].node;
        }
    }
    uint32_t node = walk_and_number(history, caller);
    if (history->depth > 0 && history->depth - 1 <= MOST_RECENT_CALLERS) {
        add_recent(set, history, caller);
    }
    return node;
}
