/* `lua SCRIPT [ARGUMENT]...` runs a script, which has its arguments in `...`. */
#include <mcheck.h>

#include "lauxlib.h"
#include "lualib.h"

int main(int count, char **arguments) {
    /* This does nothing unless MALLOC_TRACE is set. */
    mtrace();
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    luaL_loadfile(lua, arguments[1]);
    for (int index = 2; index < count; index++) {
        lua_pushstring(lua, arguments[index]);
    }
    lua_call(lua, count - 2, 0);
}
