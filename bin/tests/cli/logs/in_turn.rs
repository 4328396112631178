//! Stacks with one frame in a plugin, at addresses that several plugins had in turn.

use std::fs;

use crate::harness::{Scratch, named, warning_codes};

/// Where both plugins of the sample's valgrind.log were.
const BASE: &str = "0x4852000";
const MALLOC_IN_LEXER: &str = "==1==    at 0x48417B4: malloc (in /vgpreload_memcheck.so)
==1==    by 0x4853158: ???\n==1==\n";
const CALLOC_IN_PAINTER: &str = "==1==    at 0x48465EF: calloc (in /vgpreload_memcheck.so)
==1==    by 0x4853128: ???\n==1==\n";
/// The address follows a call in lexer.so, but nothing shows that this call led to the frame above.
const ANY_CALL_IN_LEXER: &str = "==1==    at 0x4902503: ??? (in /libhost.so)
==1==    by 0x48531B2: ???\n==1==\n";

fn plugins() -> Scratch {
    Scratch::with_sample("plugins")
}

#[test]
fn a_stated_location_does_not_claim_the_frames_of_another_plugin() {
    let scratch = plugins();
    let command = format!("symbolize thin.log --dll plugins/lexer.so --runtime-base {BASE}");
    scratch.write("thin.log", [MALLOC_IN_LEXER, ANY_CALL_IN_LEXER].concat());
    scratch.gmonfix(&command).ok().prints("next_token");

    let log = [MALLOC_IN_LEXER, ANY_CALL_IN_LEXER, CALLOC_IN_PAINTER];
    scratch.write("thin.log", log.concat());
    let run = scratch.gmonfix(&command).ok();
    run.prints("copy_token (lexer.c:5)")
        .prints(ANY_CALL_IN_LEXER)
        .prints(CALLOC_IN_PAINTER);
    let forced = format!("{command} --force");
    scratch.gmonfix(&forced).ok().prints("next_token");
}

#[test]
fn two_plugins_may_be_stated_at_one_address() {
    let scratch = plugins();
    let log = scratch.text("valgrind.log");
    let is_outer = |line: &&str| {
        ["1B2:", "1F2:", "17E:", "1CD:"]
            .iter()
            .any(|end| line.contains(end))
    };
    let thin = log.split_inclusive('\n').filter(|line| !is_outer(line));
    scratch.write("thin.log", String::from_iter(thin));
    let flags = format!(
        "--dll plugins/*.so --runtime-base lexer.so={BASE} --runtime-base painter.so={BASE}"
    );
    let run = scratch.gmonfix(&format!("symbolize thin.log {flags}")).ok();
    run.prints("copy_token (lexer.c:5)")
        .prints("new_canvas (painter.c:4)");
    let report = scratch
        .gmonfix(&format!("report thin.log {flags} --format json"))
        .json();
    for (function, bytes) in [("copy_token", 19), ("new_canvas", 64 * 64 * 4)] {
        assert_eq!(
            named(&report["functions"], function)["self"]["inuse_space"],
            bytes
        );
    }
}

#[test]
fn a_heap_dump_takes_the_location_of_a_plugin_that_shared_its_address() {
    let scratch = plugins();
    let run = scratch
        .gmonfix("report jemalloc.heap --dll plugins/lexer.so")
        .ok();
    let (_, base) = run.stderr.split_once("lexer.so was at ").unwrap();
    let (base, _) = base.split_once(';').unwrap();
    let command =
        format!("report jemalloc.heap --dll plugins/lexer.so --runtime-base {base} --format json");
    let report = scratch.gmonfix(&command).json();
    assert_eq!(
        named(&report["functions"], "copy_token")["self"]["inuse_objects"],
        3
    );
    assert!(!warning_codes(&report).contains(&"unused-binary"));
}

#[test]
#[ignore = "second tier: needs GCC with LeakSanitizer, and Valgrind"]
fn plugins_that_only_call_their_host_prove_themselves_by_many_short_stacks() {
    const PLUGINS: usize = 3;
    const CALLS: usize = 8;
    let scratch = plugins();
    let mut host = scratch.text("host.c") + "#include <stdlib.h>\n";
    for call in 0..CALLS {
        host += &format!("void *make{call}(int size) {{ return malloc(size); }}\n");
    }
    scratch.write("host.c", host);
    // Plugin 1 leaks 103 bytes on its line 3, and so on. The padding keeps the calls apart.
    let padding = |bytes: usize| format!("__asm__(\".rept {bytes}; nop; .endr\");");
    for plugin in 1..=PLUGINS {
        let mut source = format!("void run_plugin(void) {{ {}\n", padding(plugin * 7));
        for call in 0..CALLS {
            let size = plugin * 100 + call + 2;
            source += &format!(
                "void *make{call}(int); make{call}({size}); {}\n",
                padding(30)
            );
        }
        scratch.write(&format!("p{plugin}.c"), source + "}\n");
    }
    let script = "rm plugins/*; gcc -g -rdynamic host.c -o host
        for source in p?.c; do gcc -g -shared -fPIC $source -o plugins/${source%.c}.so; done
        valgrind -q --leak-check=full --log-file=short.log ./host plugins/*.so
        gcc -g -rdynamic -fsanitize=leak host.c -o host-lsan
        LSAN_OPTIONS=symbolize=0:exitcode=0 ./host-lsan plugins/*.so 2>offsets.log";
    scratch.shell(script).ok();
    // The host's frames have no names there, so its binary must show what the plugins called.
    let run = scratch
        .gmonfix("report offsets.log --search-dir plugins")
        .ok();
    run.says("the unloaded p1.so").says("the unloaded p3.so");

    let count_named = || {
        let run = scratch
            .gmonfix("symbolize short.log --search-dir plugins")
            .ok();
        let leaks = run
            .stdout
            .split("== \n")
            .filter(|leak| leak.contains("run_plugin"));
        let mut count = 0;
        for leak in leaks {
            let size: usize = leak.split(' ').nth(1).unwrap().parse().unwrap();
            let source = format!("run_plugin (p{}.c:{})", size / 100, size % 100);
            assert!(leak.contains(&source), "{leak}");
            count += 1;
        }
        count
    };
    assert_eq!(count_named(), PLUGINS * CALLS);
    // The frames of the missing plugin show that any one frame may be an unknown library's.
    fs::remove_file(scratch.path("plugins/p2.so")).unwrap();
    assert_eq!(count_named(), 0);
}

#[test]
fn a_loaded_plugin_keeps_its_frames_though_an_unloaded_one_had_its_address() {
    let scratch = plugins();
    // A sanitizer gives the frames of both plugins to the one that is still there.
    let mut log = scratch.text("lsan.log");
    for offset in ["128", "17e", "1cd", "158", "1b2", "1f2"] {
        let named = format!("{offset}  (/run/lexer.so+0x1{offset})");
        log = log.replace(&format!("{offset}  (<unknown module>)"), &named);
    }
    scratch.write("both.log", log);
    let run = scratch.gmonfix("symbolize both.log --search-dir plugins");
    run.ok()
        .prints("in new_canvas ./painter.c:4\n")
        .prints("in copy_token ./lexer.c:5\n")
        .says("left 0 without a name");
}
