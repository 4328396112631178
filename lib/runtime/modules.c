/* Notes the binaries that calls are counted in, so that each count keeps its meaning after its
 * binary has been unloaded. */
#include "counter.h"

#include <string.h>

static bool is_same(const struct module *module, uintptr_t start, const char *name) {
    return module->start == start && strcmp(module->path + module->name_offset, name) == 0 &&
           memcmp(module->first_page, (const void *)start, sizeof module->first_page) == 0;
}

struct module *modules_note(struct program *program, uintptr_t start, uintptr_t size,
                            const char *name) {
    struct module *module = arena_block(LOAD(program->last_module));
    while (module && !is_same(module, start, name)) {
        module = arena_block(module->block.previous);
    }
    size_t name_size = strlen(name) + 1;
    if (module || name_size >= sizeof module->path) {
        return module;
    }
    module = arena_allocate(program, sizeof *module);
    if (module) {
        module->start = start;
        module->size = size;
        module->first_seen = system_time();
        size_t prefix = system_path_prefix(name, module->path, sizeof module->path - name_size);
        module->name_offset = (uint32_t)prefix;
        memcpy(module->path + prefix, name, name_size);
        memcpy(module->first_page, (const void *)start, sizeof module->first_page);
        arena_publish(program, &module->block, MODULE);
    }
    return module;
}
