//! DWARF and symbols that are not in the binary.

use super::{assert_same_frames, choose_addresses, frames_of, llvm_frames, look_up, with_lua};
use crate::harness::{Scratch, warning_codes};

#[test]
#[ignore = "second tier: needs Clang, LLVM's tools and Lua's sources"]
fn split_dwarf_is_read_from_its_objects_or_its_package_wherever_they_moved() {
    let scratch = with_lua();
    scratch
        .shell("clang -O1 -g l*.c -lm -o whole; clang -O1 -g -gsplit-dwarf -c l*.c; clang l*.o -lm -o lua")
        .ok();
    choose_addresses(&scratch, "lua");
    // llvm-symbolizer 14 loses some inlined frames in split DWARF, so it reads the same code unsplit.
    let expected = llvm_frames(&scratch, "whole");
    for (change, arguments) in [
        ("true", "lua"),
        (
            "llvm-dwp -e lua -o packed; mkdir moved; mv *.dwo moved",
            "lua --search-dir moved",
        ),
        ("true", "lua --debug-file packed"),
        ("mv packed lua.dwp", "lua"),
    ] {
        scratch.shell(change).ok();
        let document = look_up(&scratch, arguments);
        assert_same_frames(&frames_of(&document), &expected, arguments);
        assert_eq!(warning_codes(&document), [""; 0]);
    }

    scratch
        .shell("rm lua.dwp; mv moved/* .; clang -O0 -g -gsplit-dwarf -c lapi.c")
        .ok();
    let run = scratch.gmonfix("symbols lua lua_settop --lines").ok();
    run.prints("lua_settop at")
        .says("1 source file")
        .says("lapi.dwo");
}

#[test]
#[ignore = "second tier: needs GCC, dwz, LLVM's tools and Lua's sources"]
fn what_dwz_moved_is_found_in_an_unpacked_package_and_in_the_debuginfod_cache() {
    let scratch = with_lua();
    scratch
        .shell("gcc -O1 -g l*.c -lm -o whole; rm l*.[ch]")
        .ok();
    choose_addresses(&scratch, "whole");
    // llvm-symbolizer cannot read what dwz writes, so it reads the DWARF from before.
    let expected = llvm_frames(&scratch, "whole");
    let script = r#"
        id() { readelf -n "$1" | sed -n 's/.*Build ID: //p'; }
        strip whole -o lua; lua=$(id lua)
        cp whole one; cp whole two; dwz -m common -M /usr/lib/debug/.dwz/lua.debug one two
        cp whole five; cp whole two; dwz -5 -m five.sup five two
        debug=package/usr/lib/debug; mkdir -p $debug/.dwz $debug/.build-id/${lua:0:2}
        cp one $debug/.build-id/${lua:0:2}/${lua:2}.debug; cp common $debug/.dwz/lua.debug
        mkdir -p cache/$lua cache/$(id common)
        cp one cache/$lua/debuginfo; cp common cache/$(id common)/debuginfo
        echo -n $(id common)"#;
    let common_id = scratch.shell(script).ok().stdout;
    for arguments in ["lua --search-dir package", "lua --sysroot package", "five"] {
        let document = look_up(&scratch, arguments);
        assert_same_frames(&frames_of(&document), &expected, arguments);
        assert_eq!(warning_codes(&document), [""; 0]);
    }
    let script =
        "DEBUGINFOD_CACHE_PATH=cache gmonfix symbols lua $(cat addresses) --lines --format json";
    assert_same_frames(
        &frames_of(&scratch.shell(script).json()),
        &expected,
        "cache",
    );

    let run = scratch.gmonfix("symbols one lua_settop --lines").ok();
    run.says(".dwz/lua.debug")
        .says(&format!("`debuginfod-find debuginfo {common_id}`"));
    scratch
        .gmonfix("symbols lua lua_settop")
        .exits(1)
        .says("debuginfod-find debuginfo");
}

#[test]
#[ignore = "second tier: needs GCC and xz"]
fn static_functions_are_named_from_gnu_debugdata() {
    let scratch = Scratch::with_sample("names");
    let script = "g++ -O1 -pg shapes.cpp -o app; ./app
        objcopy --only-keep-debug app mini; strip app; xz mini; head -c 200 mini.xz > cut.xz
        objcopy --add-section .gnu_debugdata=cut.xz app damaged
        objcopy --add-section .gnu_debugdata=mini.xz app";
    scratch.shell(script).ok();
    let run = scratch
        .gmonfix("report --dll app --top 0")
        .ok()
        .prints("1  geo::hidden()");
    assert!(!run.stderr.contains("stripped"), "{}", run.stderr);
    scratch
        .gmonfix("symbols damaged")
        .ok()
        .says(".gnu_debugdata is damaged");
}

#[test]
#[ignore = "second tier: needs Clang and lld"]
fn functions_that_the_linker_folded_show_all_their_names() {
    let scratch = Scratch::with_sample("names");
    scratch.shell("clang++ -O1 -pg -ffunction-sections -fuse-ld=lld -Wl,--icf=all shapes.cpp -o app; ./app").ok();
    let report = scratch
        .gmonfix("report --dll app --focus unsigned --format json")
        .json();
    let folded = &report["functions"][0];
    assert_eq!(folded["name"], "void geo::spin<long>(long)");
    assert_eq!(
        folded["aliases"][0],
        "void geo::spin<unsigned long>(unsigned long)"
    );
    let run = scratch.gmonfix("report --dll app").ok();
    run.prints("2  void geo::spin<long>(long) (also void geo::spin<unsigned long>(unsigned long))");
}

#[test]
#[ignore = "second tier: needs GCC and binutils' dwp"]
fn a_damaged_or_foreign_part_is_named_and_the_lines_of_the_binary_are_left() {
    let scratch = Scratch::new();
    scratch.write("a.c", "\n\nint main(int count) { return count; }");
    let script = r#"
        build() { gcc -gdwarf-4 -gsplit-dwarf $1 -c a.c; gcc a.o -o app; }
        build -O2; dwp -e app -o other.dwp; build -O0
        # The entry after the unit's own gets an abbreviation that does not exist.
        entry=$(readelf -wi a.dwo | sed -n 's/^ <1><\([0-9a-f]*\)>.*/\1/p' | sed -n 1p)
        objcopy --dump-section .debug_info.dwo=info a.dwo
        printf '\x7f' | dd of=info bs=1 seek=$((0x$entry)) conv=notrunc
        objcopy --update-section .debug_info.dwo=info a.dwo"#;
    scratch.shell(script).ok();
    for (change, warning) in [
        ("true", "a.dwo: cannot read its DWARF"),
        ("dwp -e app; rm a.dwo", "app.dwp: cannot read its DWARF"),
        ("mv other.dwp app.dwp", "app.dwp has none of its units"),
    ] {
        scratch
            .shell(&format!("{change}; gmonfix symbols app main --lines"))
            .ok()
            .says(warning)
            .prints("a.c:3\n");
    }
}

#[test]
#[ignore = "second tier: needs Clang, lld and dsymutil"]
fn a_dsym_bundle_is_found_beside_its_binary_in_a_folder_and_by_name() {
    let scratch = Scratch::new();
    scratch.write("app.c", "\nint main(void) { return 0; }\n");
    let script = "clang -target arm64-apple-macos12 -g -O1 -c app.c
        ld.lld -flavor darwin -arch arm64 -platform_version macos 12.0 12.0 -e _main app.o -o app
        dsymutil app
        mkdir alone && cp app alone";
    scratch.shell(script).ok();
    for arguments in [
        "app",
        "alone/app --search-dir .",
        "alone/app --search-dir app.dSYM",
        "alone/app --debug-file app.dSYM",
    ] {
        let run = scratch.gmonfix(&format!("symbols {arguments} main --lines"));
        run.ok().prints("app.c:2");
    }
}
