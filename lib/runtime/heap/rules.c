/* The rule for each return address that has been met, and the modules that those are in. Threads
 * read them with no lock. */
#include "heap.h"

#define BUCKET_BITS 14
#define BUCKET_COUNT (1U << BUCKET_BITS)
#define HASH_MULTIPLIER 0x9e3779b1U
#define HASH_BITS 32

struct known_rule {
    uintptr_t address;
    struct known_rule *next;
    struct rule rule;
    /* It is false once the module has been unloaded, until another has the address. */
    bool is_current;
};

uint32_t rules_unloads;

static struct known_rule **buckets;
/* It is held while a rule or a module is added. */
static uint32_t lock;

bool rules_start(void) {
    buckets = memory_allocate(BUCKET_COUNT * sizeof(void *));
    return buckets != NULL;
}

static struct known_rule **bucket_of(uintptr_t address) {
    return &buckets[(uint32_t)address * HASH_MULTIPLIER >> (HASH_BITS - BUCKET_BITS)];
}

static struct known_rule *look_up(uintptr_t address) {
    struct known_rule *known = LOAD(*bucket_of(address));
    while (known && known->address != address) {
        known = known->next;
    }
    return known;
}

/* Adds the module of an answer, unless it is known. */
static void add_module(const struct request *answer) {
    for (struct module *known = POINTER(hook.modules); known; known = POINTER(known->next)) {
        if (known->start == answer->module_start && known->name == answer->module_name) {
            return;
        }
    }
    size_t text_size = answer->text_size <= sizeof answer->text ? answer->text_size : 0;
    struct module *module = memory_allocate(sizeof *module + text_size);
    if (module) {
        module->next = hook.modules;
        module->start = answer->module_start;
        module->size = answer->module_size;
        module->name = answer->module_name;
        module->text_size = text_size;
        __builtin_memcpy(module->text, answer->text, text_size);
        STORE(hook.modules, (uintptr_t)module);
    }
}

/* Keeps the rule that gmonfix has given for `address`, unless another thread was faster. */
static struct known_rule *add_rule(uintptr_t address, const struct rule *rule) {
    struct known_rule *known = look_up(address);
    if (!known) {
        known = memory_allocate(sizeof *known);
        if (!known) {
            return NULL;
        }
        known->address = address;
        known->next = *bucket_of(address);
        STORE(*bucket_of(address), known);
    }
    if (!known->is_current) {
        known->rule = *rule;
        STORE(known->is_current, true);
    }
    return known;
}

__attribute__((noinline)) static const struct rule *ask(const struct registers *frame,
                                                        bool is_interrupted) {
    uint64_t arguments[] = {frame->address, frame->stack_pointer, frame->frame_pointer,
                            is_interrupted};
    struct request *answer = request_ask(ASK_RULE, arguments);
    if (!answer) {
        return NULL;
    }
    lock_take(&lock);
    if (answer->module_size != 0) {
        add_module(answer);
    }
    struct known_rule *known = add_rule(frame->address, &answer->rule);
    lock_release(&lock);
    request_end(answer);
    return known ? &known->rule : NULL;
}

const struct rule *rules_find(const struct registers *frame, bool is_interrupted) {
    struct known_rule *known = look_up(frame->address);
    return known && LOAD(known->is_current) ? &known->rule : ask(frame, is_interrupted);
}

static void retire_module(const struct module *module) {
    for (size_t index = 0; index < BUCKET_COUNT; index++) {
        for (struct known_rule *known = LOAD(buckets[index]); known; known = known->next) {
            if (known->address - module->start < module->size) {
                STORE(known->is_current, false);
            }
        }
    }
    __atomic_add_fetch(&rules_unloads, 1, __ATOMIC_RELEASE);
}

void rules_retire(uintptr_t address) {
    struct module *module = POINTER(LOAD(hook.modules));
    for (; module; module = POINTER(module->next)) {
        if (address - module->start < module->size) {
            retire_module(module);
        }
    }
}
