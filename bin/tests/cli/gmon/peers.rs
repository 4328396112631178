//! A program written by others, optimized: Lua, whose sources `GMONFIX_LUA` names.

use super::*;
use crate::harness::WINE;

const WORK: &str = "
    local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
    for round = 1, 12 do
        local words = {}
        for i = 1, 20000 do words[i] = ('%d %s'):format(i * 7919 % 10007, i):gsub('1', 'one') end
        table.sort(words, function(a, b) return a < b end)
        pcall(error, fib(26))
        load('return ' .. round .. ' + 1')()
    end";

const HOST: &str = r#"
    #include <stdio.h>
    #include "lauxlib.h"
    #include "lualib.h"
    void entry(void) {
        lua_State *lua = luaL_newstate();
        printf("entry: %p\n", (void *)entry);
        luaL_openlibs(lua);
        if (luaL_dofile(lua, "work.lua")) puts(lua_tostring(lua, -1));
        lua_close(lua);
    }"#;

fn lua() -> Scratch {
    let sources = std::env::var_os("GMONFIX_LUA").expect("GMONFIX_LUA names Lua's sources");
    let scratch = Scratch::with_sample("src");
    scratch.copy_from(sources.as_ref(), "lua");
    scratch.write("lua/entry.c", HOST);
    scratch.write("work.lua", WORK);
    scratch
}

/// Checks the inferred shift against the address that was printed, and that `other` is refused.
fn assert_located(scratch: &Scratch, output: &str, binary: &str, other: &str) {
    let printed = hex(output.split_once("entry: ").unwrap().1.trim());
    let listing = scratch
        .shell(&format!("nm {binary} | grep ' T _\\?entry$'"))
        .ok()
        .stdout;
    let shift = printed
        .wrapping_sub(hex(listing.split(' ').next().unwrap()))
        .cast_signed();
    let sign = if shift < 0 { "-" } else { "" };
    let found = placement(scratch, &format!("--dll {binary}"));
    assert_eq!(found["shift"], format!("{sign}{:#x}", shift.abs()));
    assert_eq!(found["verified"], true);
    scratch.gmonfix(&format!("--dll {other}")).exits(1);
    scratch
        .gmonfix(&format!("--dll {other} --runtime-entry {printed:x}"))
        .exits(1);
}

/// Every entry of gprof's call graph is in ours, with the same figures.
fn assert_same_as_gprof(scratch: &Scratch, binary: &str) {
    // gprof drops a symbol such as `f.part.0`, and gives its code to the function before it.
    let script = format!(
        "nm {binary} | awk '$2 ~ /^[tT]$/ && $3 ~ /[.]/ && !seen[$3]++ {{ new = $3; gsub(/[.]/, \"_\", new); print $3, new }}' > names
         objcopy --redefine-syms=names {binary} plain && nm plain > plain.nm
         gmonfix --dll plain && gprof -b plain gmon2.out"
    );
    let theirs = call_graph(&scratch.shell(&script).ok().stdout);
    let ours = |symbols| {
        let run = scratch.gmonfix(&format!("report {symbols} --format gprof"));
        call_graph(&run.ok().stdout)
    };
    // It also gives a function the padding after it, as we do only where symbols have no sizes.
    let (mut sized, mut listed) = (ours("--dll plain"), ours("--nm plain.nm"));
    assert!(theirs.len() > 150 && theirs.keys().any(|name| name.starts_with('<')));
    for (name, entry) in theirs {
        assert_eq!(
            sized.remove(&name).unwrap_or_default().called,
            entry.called,
            "{name}"
        );
        let found = listed.remove(&name).unwrap_or_default();
        let is_near = |one: f64, other: f64| (one - other).abs() < 0.011;
        let is_same = is_near(found.own, entry.own) && is_near(found.children, entry.children);
        assert!(is_same, "{name}: {found:?}, gprof {entry:?}");
    }
}

#[test]
#[ignore = "second tier: needs gcc, gprof and Lua's sources"]
fn lua_on_linux_is_located_and_reads_as_in_gprof() {
    let scratch = lua();
    let script = "gcc -O2 -pg -fPIC -c lua/*.c
        gcc -shared -fPIC *.o so_start.c -lm -o liblua.so
        gcc -shared -fPIC $(ls -r *.o) so_start.c -lm -o reordered.so
        gcc -no-pie main.c -L. -llua -Wl,-rpath,. -o host && ./host";
    assert_located(
        &scratch,
        &scratch.shell(script).ok().stdout,
        "liblua.so",
        "reordered.so",
    );
    scratch
        .shell("gcc -O2 -pg *.o main.c -lm -o program && ./program")
        .ok();
    assert_same_as_gprof(&scratch, "program");
}

#[test]
#[ignore = "second tier: needs MinGW, Wine and Lua's sources"]
fn lua_as_a_dll_is_located() {
    for compiler in ["i686-w64-mingw32-gcc", "x86_64-w64-mingw32-gcc"] {
        let scratch = lua();
        let link = format!("{compiler} -pg -shared -static-libgcc -Wl,--image-base=0x20000000");
        let run = scratch.shell(&format!(
            "{WINE}
             {compiler} -O2 -pg -c lua/*.c
             {link} *.o -o lua.dll && {link} $(ls -r *.o) -o reordered.dll
             {compiler} dll_host.c -o host.exe
             run host.exe lua.dll 20000000"
        ));
        assert_located(&scratch, &run.ok().stdout, "lua.dll", "reordered.dll");
    }
}
