/* Gives each module a range of its own in the profile.
 *
 * Plugins that are loaded in turn often get the same address. The first keeps it in the profile,
 * and the others get ranges that no module has. A plugin that is loaded again gets its earlier
 * range.
 */
#include "recorder.h"

#include <string.h>

/* Where the search for an unused range starts: the upper half of the address space. */
#define FIRST_SPARE_ADDRESS (sizeof(uintptr_t) == 4 ? UINT64_C(1) << 31 : UINT64_C(1) << 48)
/* Spare ranges start at a multiple of this, as modules do on every system. */
#define SPARE_ALIGNMENT 0x10000U

/* Modules are only ever added, at the head, so the child of a fork finds the list whole. */
static struct module *modules;
static unsigned unload_count;

static bool overlaps(uintptr_t start, uintptr_t size, uintptr_t other_start, uintptr_t other_size) {
    return start - other_start < other_size || other_start - start < size;
}

static bool is_same_code(const struct mapping *one, const struct mapping *other) {
    return one->size == other->size && one->file_offset == other->file_offset &&
           one->version == other->version && strcmp(one->path, other->path) == 0;
}

static bool is_loaded_in(const struct module *module, uintptr_t start, uintptr_t size) {
    return module->is_loaded && overlaps(module->mapping.start, module->mapping.size, start, size);
}

/* The module that has part of a range in the profile, or null. */
static const struct module *profile_owner(uintptr_t start, uintptr_t size) {
    const struct module *module = modules;
    while (module && !overlaps(module->profile_start, module->mapping.size, start, size)) {
        module = module->next;
    }
    return module;
}

static uintptr_t choose_profile_start(const struct mapping *mapping) {
    if (!profile_owner(mapping->start, mapping->size)) {
        return mapping->start;
    }
    static uintptr_t spare = (uintptr_t)FIRST_SPARE_ADDRESS;
    uintptr_t misalignment = mapping->start % SPARE_ALIGNMENT;
    while (profile_owner(spare + misalignment, mapping->size)) {
        spare += SPARE_ALIGNMENT;
    }
    return spare + misalignment;
}

/* A module with this code that is not loaded now, or null. */
static struct module *find_unloaded(const struct mapping *mapping) {
    struct module *module = modules;
    while (module && (module->is_loaded || !is_same_code(&module->mapping, mapping))) {
        module = module->next;
    }
    return module;
}

static struct module *create_module(const struct mapping *mapping) {
    size_t path_size = strlen(mapping->path) + 1;
    struct module *module = system_allocate(sizeof *module + path_size);
    if (!module) {
        return NULL;
    }
    module->mapping = *mapping;
    module->mapping.path = memcpy(module + 1, mapping->path, path_size);
    module->profile_start = choose_profile_start(mapping);
    module->file_date = system_file_date(mapping->path);
    module->next = modules;
    __atomic_store_n(&modules, module, __ATOMIC_RELEASE);
    return module;
}

void modules_add(const struct mapping *mapping) {
    /* Whatever was at these addresses gives way. If that is the same code, it is found again. */
    for (struct module *module = modules; module; module = module->next) {
        if (is_loaded_in(module, mapping->start, mapping->size)) {
            module->is_loaded = false;
        }
    }
    struct module *module = find_unloaded(mapping);
    if (!module) {
        module = create_module(mapping);
    }
    if (module) {
        module->mapping.start = mapping->start;
        module->mapping.is_deleted |= mapping->is_deleted;
        module->is_loaded = true;
        module->is_leaving = false;
    }
}

bool modules_was_replaced(const struct module *module) {
    /* A process that has changed its root or its user may no longer see the file. */
    uint64_t date = system_file_date(module->mapping.path);
    bool are_dates_known = date != 0 && module->file_date != 0;
    return module->mapping.is_deleted || (are_dates_known && date != module->file_date);
}

void modules_mark_leaving(uintptr_t start, uintptr_t size) {
    for (struct module *module = modules; module; module = module->next) {
        if (is_loaded_in(module, start, size)) {
            module->is_leaving = true;
        }
    }
}

void modules_drop_leaving(void) {
    for (struct module *module = modules; module; module = module->next) {
        if (module->is_leaving) {
            module->is_loaded = false;
            module->is_leaving = false;
            unload_count++;
        }
    }
}

uintptr_t modules_profile_address(uintptr_t runtime_address) {
    for (const struct module *module = modules; module; module = module->next) {
        if (is_loaded_in(module, runtime_address, 1)) {
            return module->profile_start + (runtime_address - module->mapping.start);
        }
    }
    /* Generated code keeps its address, unless that would be taken for a module's. */
    return profile_owner(runtime_address, 1) ? GENERATED_CODE_ADDRESS : runtime_address;
}

unsigned modules_unload_count(void) {
    return unload_count;
}

const struct module *modules_first(void) {
    return modules;
}
