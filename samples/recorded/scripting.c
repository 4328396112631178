/* Spends its time in two libraries that others wrote, Lua and zlib, each under two callers. One caller
 * asks for three times as much as the other. */
#include <stdlib.h>

#include "lauxlib.h"
#include "spin.h"

int compress2(void *packed, unsigned long *packed_size, const void *data, unsigned long size, int level);

static char data[1 << 20], packed[2 << 20];

static inline void run_script(lua_State *lua, int times) {
    while (times-- > 0) {
        if (luaL_dostring(lua, "local sum = 0 for number = 1, 3000000 do sum = sum + number % 7 end")) {
            abort();
        }
    }
}

static inline void pack(int times) {
    for (unsigned long size = sizeof packed; times-- > 0; size = sizeof packed) {
        compress2(packed, &size, data, sizeof data, 6);
    }
}

NO_INLINE void plan_route(lua_State *lua) {
    run_script(lua, 6);
}

NO_INLINE void check_rules(lua_State *lua) {
    run_script(lua, 2);
}

NO_INLINE void save_map(void) {
    pack(3);
}

NO_INLINE void save_settings(void) {
    pack(1);
}

int main(void) {
    for (size_t index = 0; index < sizeof data; index++) {
        data[index] = 'a' + rand() % 16;
    }
    lua_State *lua = luaL_newstate();
    for (int round = 0; round < 10; round++) {
        plan_route(lua);
        check_rules(lua);
        save_map();
        save_settings();
    }
    return 0;
}
