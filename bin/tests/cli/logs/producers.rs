//! Logs that the real tools write, of plugins whose sources say where each leak is.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::harness::Scratch;

const PLUGINS: usize = 40;
/// Real libraries, which are in no stack.
const DECOYS: &str = "/usr/lib/x86_64-linux-gnu/lib[a-m]*.so.?";

/// Builds the plugins of `generate.py` into `plugins/`. They keep frame pointers, which
/// LeakSanitizer follows.
fn build_plugins(compiler: &str, extension: &str, level: &str) -> Scratch {
    let scratch = Scratch::with_sample("plugins");
    let script = format!(
        "rm plugins/*; python3 generate.py {extension} {PLUGINS}
        ls plugin*.{extension} | sed 's/\\..*//' | xargs -P2 -I@ \
            {compiler} {level} -g -fno-omit-frame-pointer -shared -fPIC @.{extension} -o plugins/@.so
        mkdir decoys; ln -s {DECOYS} decoys"
    );
    scratch.shell(&script).ok();
    scratch
}

/// The lines of each leak's stack in a log of either tool, by the size of the leak.
fn stacks_by_size(log: &str) -> BTreeMap<String, Vec<&str>> {
    let mut stacks = BTreeMap::new();
    let mut lines = log.lines();
    while let Some(line) = lines.next() {
        let Some((before, _)) = line.split_once(" byte").filter(|_| line.contains(" in 1 ")) else {
            continue;
        };
        let size = before.rsplit(' ').next().unwrap().replace(',', "");
        stacks.insert(
            size,
            lines
                .by_ref()
                .take_while(|line| line.contains(" 0x"))
                .collect(),
        );
    }
    stacks
}

/// How many of the leaks in `log` have their names. Each must have all of the right ones, or none.
fn count_named_leaks(log: &str, expected: &Value, extension: &str) -> usize {
    let stacks = stacks_by_size(log);
    let mut named = 0;
    for (size, leak) in expected.as_object().unwrap() {
        let stack = &stacks[size];
        let frames = leak["frames"].as_array().unwrap();
        let nameless = stack
            .iter()
            .filter(|line| line.ends_with("???") || line.ends_with("(<unknown module>)"));
        if nameless.count() == frames.len() {
            continue;
        }
        for (line, frame) in stack[1..].iter().zip(frames) {
            let (plugin, function) = (leak["plugin"].as_str().unwrap(), frame[0].as_str().unwrap());
            let source = format!("{plugin}.{extension}:{}", frame[1]);
            assert!(
                line.contains(function) && line.trim_end_matches(')').ends_with(&source),
                "{line} is not {frame}"
            );
        }
        named += 1;
    }
    named
}

/// Names the leaks of `log` with all plugins at hand, and then with every other one taken away.
fn assert_right_or_nameless(scratch: &Scratch, log: &str, extension: &str) {
    let expected: Value = serde_json::from_str(&scratch.text("expected.json")).unwrap();
    let named_with = |folders: &str| {
        let run = scratch.gmonfix(&format!("symbolize {log} {folders}")).ok();
        count_named_leaks(&run.stdout, &expected, extension)
    };
    let leaks = 2 * PLUGINS;
    assert!(named_with("--search-dir plugins --search-dir decoys") >= leaks * 9 / 10);
    assert_eq!(named_with("--search-dir decoys"), 0);
    for (half, first) in [("even", 0), ("odd", 1)] {
        fs::create_dir_all(scratch.path(half)).unwrap();
        for name in (first..PLUGINS)
            .step_by(2)
            .map(|number| format!("plugin{number}.so"))
        {
            scratch.write(
                &format!("{half}/{name}"),
                scratch.read(&format!("plugins/{name}")),
            );
        }
        assert_eq!(named_with(&format!("--search-dir {half}")), leaks / 2);
    }
}

#[test]
#[ignore = "second tier: needs GCC with LeakSanitizer, Valgrind and Python"]
fn forty_plugins_in_turn_get_their_own_names_and_never_anothers() {
    for (compiler, extension) in [("gcc", "c"), ("g++", "cpp")] {
        for level in ["-O0", "-O2"] {
            let scratch = build_plugins(compiler, extension, level);
            let script = format!(
                "{compiler} -g -x c host.c -Wl,--no-as-needed -o host
                {compiler} -g -x c -fsanitize=leak host.c -Wl,--no-as-needed -o host-lsan
                ./host-lsan plugins/*.so 2>lsan.log || test $? = 23
                valgrind -q --leak-check=full --num-callers=20 --log-file=valgrind.log ./host plugins/*.so"
            );
            scratch.shell(&script).ok();
            assert_right_or_nameless(&scratch, "lsan.log", extension);
            assert_right_or_nameless(&scratch, "valgrind.log", extension);
        }
    }
}

#[test]
#[ignore = "second tier: needs the shared libraries of an x86-64 system"]
fn libraries_that_fit_one_frame_by_chance_are_not_suggested() {
    let scratch = Scratch::with_sample("plugins");
    let script = format!(
        "mkdir decoys; ln -s {DECOYS} decoys
        grep -v '#[23] ' lsan.log | gmonfix symbolize --search-dir decoys"
    );
    let run = scratch
        .shell(&script)
        .ok()
        .says("2 stacks cannot choose among");
    assert!(!run.stderr.contains("decoys/"), "{}", run.stderr);
}

#[test]
#[ignore = "second tier: needs GCC for AArch64 with AddressSanitizer, and qemu"]
fn an_aarch64_use_after_free_names_the_unloaded_plugin_that_freed() {
    let scratch = Scratch::with_sample("plugins");
    let plugin = "#include <stdlib.h>
        __attribute__((noipa)) static char *make(void) { char *p = malloc(8); p[0] = 1; return p; }
        __attribute__((noipa)) static void drop(char *p) { free(p); __asm__ volatile(\"\"); }
        __attribute__((noipa)) static char *work(void) { char *p = make(); drop(p); return p; }
        char *run_plugin(void) { return work() + 1; }";
    let host = "#include <dlfcn.h>
        int main(void) {
            void *plugin = dlopen(\"plugins/stale.so\", RTLD_NOW);
            char *stale = ((char *(*)(void))dlsym(plugin, \"run_plugin\"))();
            dlclose(plugin);
            return *stale;
        }";
    scratch.write("stale.c", plugin);
    scratch.write("user.c", host);
    let script = "cc='aarch64-linux-gnu-gcc -g -O2 -fno-omit-frame-pointer -fsanitize=address'
        $cc -shared -fPIC stale.c -o plugins/stale.so; $cc user.c -o user
        ASAN_OPTIONS=detect_leaks=0 qemu-aarch64 -L /usr/aarch64-linux-gnu ./user 2>asan.log || true
        grep -q 'unknown module' asan.log
        gmonfix symbolize asan.log --search-dir plugins --search-dir /usr/aarch64-linux-gnu/lib";
    let run = scratch.shell(script).ok();
    for (function, line) in [("make", 2), ("drop", 3), ("work", 4), ("run_plugin", 5)] {
        let is_it = |frame: &str| {
            frame.contains(&format!(" in {function} "))
                && frame.ends_with(&format!("stale.c:{line}"))
        };
        assert!(
            run.stdout.lines().any(is_it),
            "{function} in:\n{}",
            run.stdout
        );
    }
}

#[test]
#[ignore = "second tier: needs GCC, Valgrind and Lua's sources"]
fn a_stripped_program_and_two_libraries_that_were_unloaded_together_equal_valgrinds_own_names() {
    let scratch = Scratch::with_sample("plugins");
    let plugin = "#include \"lauxlib.h\"
        #include \"lualib.h\"
        __attribute__((noipa)) static void start(lua_State *lua) { luaL_openlibs(lua); __asm__ volatile(\"\"); }
        void run_plugin(void) { lua_State *lua = luaL_newstate(); start(lua); (void)luaL_dostring(lua, \"x = {}\"); }";
    scratch.write("script.c", plugin);
    let script = r#"gcc -O2 -g -shared -fPIC "$GMONFIX_LUA"/l*.c -lm -o plugins/liblua.so
        gcc -O2 -g -shared -fPIC -I"$GMONFIX_LUA" script.c -Lplugins -llua -Wl,-rpath,'$ORIGIN' -o plugins/script.so
        mv host host.full; strip host.full -o host
        check='valgrind -q --leak-check=full --show-leak-kinds=all --num-callers=50'
        $check --log-file=nameless.log ./host plugins/script.so
        cp host.full host; $check --log-file=kept.log --keep-debuginfo=yes ./host plugins/script.so
        gmonfix symbolize nameless.log --search-dir plugins -o named.log"#;
    scratch.shell(script).ok().says("left 0 without a name");
    // Valgrind drops the suffix of a clone from an inlined function only, so the lines are compared.
    let sources = |log: &str| -> Vec<String> {
        let frames = scratch.text(log);
        let frames = frames
            .lines()
            .filter(|line| line.contains("by 0x") && line.contains(".c:"));
        let mut sources: Vec<_> = frames
            .map(|line| line.rsplit(' ').next().unwrap().to_owned())
            .collect();
        sources.sort();
        sources
    };
    assert!(sources("kept.log").len() > 1000);
    assert_eq!(sources("named.log"), sources("kept.log"));
}
