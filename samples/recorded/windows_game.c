/* Uses Lua, zlib and windows_plugin.c, of which only the last loses memory. Unless it is LINKED, it loads
 * the DLL that its argument names, and unloads it before it ends. */
#include <windows.h>

#include "lauxlib.h"
#include "lualib.h"

int compress2(void *packed, unsigned long *packed_size, const void *data, unsigned long size, int level);
int handle_request(int number);

static lua_State *lua;

int main(int count, char **arguments) {
#ifdef LINKED
    int (*handle)(int) = handle_request;
#else
    HMODULE plugin = LoadLibraryA(arguments[count - 1]);
    int (*handle)(int) = (void *)GetProcAddress(plugin, "handle_request");
#endif
    for (int number = 0; number < 100; number++) {
        handle(number);
    }
    static char data[10000], packed[20000];
    lua = luaL_newstate();
    luaL_openlibs(lua);
    for (int round = 0; round < 20; round++) {
        unsigned long size = sizeof packed;
        compress2(packed, &size, data, sizeof data, 6);
        if (luaL_dostring(lua, "rows = {} for row = 1, 50 do rows[row] = {name = 'row ' .. row} end")) {
            return 1;
        }
    }
#ifndef LINKED
    FreeLibrary(plugin);
#endif
    return 0;
}
