//! Frames in layouts that no reader knows.

use gmonfix::image::{Binaries, Search};
use gmonfix::locate::Locator;
use gmonfix::logs::LogSymbolizer;

use crate::harness::{Scratch, WINE, repository};

/// The frames of `painter.so` in `lsan.log`: the offset of each return address, and its name.
const PAINTER: [(u64, &str); 3] = [
    (0x1129, " <new_canvas at ./painter.c:4>"),
    (0x117f, " <paint at ./painter.c:12>"),
    (0x11ce, " <run_plugin at ./painter.c:17>"),
];
/// The function of each of those frames, and its start.
const FUNCTIONS: [(&str, u64); 3] = [
    ("new_canvas", 0x1109),
    ("paint", 0x116a),
    ("run_plugin", 0x11c0),
];

/// A seeded source of choices.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.0 >> 24) % limit
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// A number that is no address of code, though it may be in the data of the module at `base`.
    fn other_number(&mut self, base: u64) -> String {
        match self.below(6) {
            0 => format!("{:#x}", 0x7ffc_0000_0000 + 8 * self.below(1 << 16)),
            1 => format!("{:#x}", base + 0x3000 + self.below(0x1000)),
            2 => format!("{:08x}", self.below(1 << 32)),
            3 => format!("{}", 1_700_000_000 + self.below(1000)),
            4 => format!("{:#x}", base + 0x10_0000 + self.below(0x4000)),
            _ => format!("{}", self.below(100)),
        }
    }
}

/// The stack of `painter.so` in a random layout, with its names in.
fn named_log(dice: &mut Dice) -> String {
    let base = 0x7f00_0000_0000 + 4096 * dice.below(1 << 24);
    let step_back = dice.below(2);
    let module = dice.pick(&[
        "painter.so",
        "/opt/my app/painter.so",
        "base.apk!painter.so",
    ]);
    let (spelling, separator) = (
        dice.below(15),
        dice.pick(&["\n", "\r\n", " ", ", ", "\n\n"]),
    );
    let prefix = dice.pick(&["", "  @ ", "12:00:01.250 [E] ", "frame: ", "\t"]);
    let mut log = format!("worker {} died\n", dice.other_number(base));
    for ((offset, name), (function, start)) in PAINTER.into_iter().zip(FUNCTIONS) {
        let (offset, address) = (offset - step_back, base + offset - step_back);
        log += prefix;
        if dice.below(2) == 0 {
            log += &format!("{} ", dice.other_number(base));
        }
        log += &match spelling {
            0 => format!("{module}+{offset:#x}{name}"),
            1 => format!("{address:#x} ({module} + 0x{offset:X}{name})"),
            2 => format!("{module}(+{offset:#x}{name}) "),
            3 => format!("pc {offset:016x}  /data/app/x==/painter.so{name}"),
            4 => format!("{module} + {offset}{name}"),
            5 => format!("{module}{}{offset:#x}{name}", dice.pick(&["@", "!", ":"])),
            6 => format!("{address:#x}{name} (unknown)"),
            7 => format!("[{address:#018x}{name}]"),
            8 => format!("{:08x}`{:08x}{name}", address >> 32, address as u32),
            9 => format!("module={module} offset={offset:#x}{name}"),
            10 => format!("{module} {base:#x} + {offset:#x}{name}"),
            11 => format!("{module}!{function}+{:#x}{name}", offset - start),
            12 => format!("{module}`{function} + {}{name}", offset - start),
            13 => format!("{address:#x}{name} libgone.so+0x2724a"),
            _ => format!("{address:X}{name}"),
        };
        log += separator;
    }
    log + &format!(
        "\nsp {} {}\n",
        dice.other_number(base),
        dice.other_number(base)
    )
}

fn without_names(log: &str) -> String {
    (PAINTER.iter()).fold(log.to_owned(), |log, (_, name)| log.replace(name, ""))
}

fn symbolized(log: &str, locator: &Locator) -> String {
    let mut symbolizer = LogSymbolizer::new(locator, "crash.log").unwrap();
    String::from_utf8(symbolizer.symbolize(log.as_bytes())).unwrap()
}

fn locator_of(binaries: &[&str]) -> Locator {
    let mut search = Search::default();
    let folder = repository("samples/plugins");
    search
        .binaries
        .extend(binaries.iter().map(|it| folder.join(it)));
    Locator::new(Binaries::open(search).unwrap())
}

#[test]
fn a_stack_in_any_layout_gets_its_names_and_nothing_else_changes() {
    let others = ["plugins/lexer.so", "host", "crash"];
    let with_binary = locator_of(&[&others[..], &["plugins/painter.so"]].concat());
    let without_binary = locator_of(&others);
    for seed in 0..400 {
        let named = named_log(&mut Dice(seed));
        let log = without_names(&named);
        assert_eq!(symbolized(&log, &with_binary), named, "seed {seed}");
        assert_eq!(symbolized(&named, &with_binary), named, "seed {seed}");
        assert_eq!(symbolized(&log, &without_binary), log, "seed {seed}");
    }
}

#[test]
fn layouts_that_take_several_lines_are_read() {
    let locator = locator_of(&["plugins/painter.so"]);
    let [inner, middle, outer] = PAINTER.map(|(_, name)| name);
    for named in [
        // The outermost frame comes first.
        format!(
            "#2 at 0x7f00000111ce{outer}\n#1 at 0x7f000001117f{middle}\n#0 at 0x7f0000011129{inner}\n"
        ),
        // Each line has the address of the next.
        format!(
            "00 00007f00`0001117f painter.so+0x1129{inner}\n01 00007f00`000111ce painter.so+0x117f{middle}\n\
             02 00007f00`0002724a painter.so+0x11ce{outer}\n"
        ),
        format!(
            "Faulting module name: painter.so, version: 1.0\nCode: 0xc0000005\nFault offset: 0x0000117f{middle}\n"
        ),
        format!(
            "\"module\": \"painter.so\",\n\"offset\": \"0x1129{inner}\"\n\"offset\": \"0x117f{middle}\"\n"
        ),
        "module painter.so has read a file\nat offset 0x1120\n".to_owned(),
    ] {
        assert_eq!(symbolized(&without_names(&named), &locator), named);
    }
}

#[test]
fn a_table_of_very_many_modules_places_the_one_at_hand() {
    let row = |base: u64, name: &str| format!("{base:#x} - {:#x} {name}\n", base + 0x5000);
    let others = (1..20_000).map(|it| row(0x7f00_0001_0000 + (it << 16), &format!("lib{it}.so")));
    let table = String::from_iter(others) + &row(0x7f00_0001_0000, "painter.so");
    let named = format!("called from 0x7f000001117f{}\n\n{table}", PAINTER[1].1);
    assert!(symbolized(&without_names(&named), &locator_of(&["plugins/painter.so"])) == named);
}

#[test]
fn a_sentence_with_a_module_and_a_round_number_places_nothing() {
    let log = "painter.so loaded, buffer at 0x500000\nrequest id 0x501120\n";
    assert_eq!(symbolized(log, &locator_of(&["plugins/painter.so"])), log);
}

#[test]
fn a_table_of_modules_places_a_single_address() {
    let locator = locator_of(&["plugins/painter.so"]);
    for row in [
        "ELF 7f0000010000-7f0000015000 Deferred painter",
        "00007f00`00010000 00007f00`00015000   painter.so   (deferred)",
        "0x7f0000010000 - 0x7f0000014fff /opt/painter.so",
        "painter.so size=0x20000 base=0x7f0000010000",
        "7f0000011000-7f0000012000 r-xp 00001000 fe:00 17 /opt/painter.so",
        "error 4 in painter.so[7f0000011000+1000]",
        "error 4 in painter.so[117f,7f0000011000+1000]",
    ] {
        let named = format!(
            "called from 0x7f000001117f{}\n\nModules:\n{row}\n",
            PAINTER[1].1
        );
        assert_eq!(symbolized(&without_names(&named), &locator), named);
    }
}

#[test]
#[ignore = "second tier: needs GCC"]
fn a_program_that_cannot_move_needs_no_proof_of_its_place() {
    let scratch = Scratch::new();
    scratch.write(
        "fixed.c",
        r#"int printf(const char *, ...);
        void show(void) { printf("%p\n", __builtin_return_address(0)); }
        void first(void) { show(); }
        int main(void) { first(); show(); }"#,
    );
    let run =
        scratch.shell("gcc -no-pie fixed.c -o fixed; ./fixed > log; gmonfix symbolize log fixed");
    run.ok().prints(" <first>\n").prints(" <main>\n");
}

fn bare_stack(base: u64) -> String {
    String::from_iter(PAINTER.map(|(offset, name)| format!("{:#x}{name}\n", base + offset)))
}

#[test]
fn a_wrong_base_gives_way_to_the_one_that_the_calls_prove() {
    let (scratch, named) = (
        Scratch::with_sample("plugins"),
        bare_stack(0x7f00_0001_0000),
    );
    scratch.write("bare.log", without_names(&named));
    let run =
        scratch.gmonfix("symbolize bare.log plugins/painter.so --runtime-base 0x7f0000011000");
    assert_eq!(
        run.ok().says("painter.so was at 0x7f0000010000").stdout,
        named
    );
    let run = scratch.gmonfix("symbolize bare.log plugins/lexer.so --runtime-base 0x7f0000010000");
    assert_eq!(run.ok().says("follow a call").stdout, without_names(&named));
}

#[test]
fn a_log_that_gets_no_name_says_why() {
    let scratch = Scratch::with_sample("plugins");
    let stack = without_names(&bare_stack(0x7f00_0001_0000));
    scratch.write("bare.log", &stack);
    scratch.write(
        "short.log",
        stack.split_inclusive('\n').take(2).collect::<String>(),
    );
    scratch.write("gone.log", "gone.dll+0x1129\n");
    scratch.write("other.log", "painter.so!gone+0x19\n");
    for (arguments, reason) in [
        ("other.log plugins/painter.so", "it lacks those functions"),
        ("bare.log", "only their binary can tell"),
        ("bare.log host", "prove no binary at hand"),
        (
            "short.log plugins/painter.so",
            "painter.so at 0x7f0000010000, but are too few",
        ),
        ("gone.log", "gone.dll: 1 nameless frame; looked for"),
    ] {
        let run = scratch.gmonfix(&format!("symbolize {arguments}"));
        run.ok().says(reason).says("named 0 frames");
    }
}

#[test]
fn symbols_takes_a_module_and_an_offset() {
    let scratch = Scratch::with_sample("");
    let offset = 0x117f - FUNCTIONS[1].1;
    let in_function = format!("painter.so!paint+{offset}");
    for query in [
        "painter.so+0x117f",
        "painter.so:0x117f",
        "painter.so+4479",
        "painter.so+117f",
        &in_function,
    ] {
        let run = scratch.gmonfix(&format!("symbols plugins/plugins/painter.so {query}"));
        run.ok().prints(&format!(" paint+{offset:#x}"));
        let log = symbolized(query, &locator_of(&["plugins/painter.so"]));
        assert_eq!(log, format!("{query}{}", PAINTER[1].1));
    }
    let run = scratch.gmonfix("symbols plugins/plugins/painter.so lexer.so+0x117e");
    run.exits(1);
}

/// It faults in line 9, in the instruction after the call of line 12.
const NULL_RESULT: &str = r#"#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
struct user { int id; };
__attribute__((noipa)) struct user *lookup(int key) { return 0; }
static inline int user_id(struct user *user) {
    return user->id / 3;
}
__attribute__((noipa)) int handle(int key) {
    struct user *user = lookup(key);
    return user_id(user) + 1;
}
__attribute__((noipa)) int serve(int key) { return handle(key) * 3; }
static void on_crash(int signal) {
    void *frames[16];
    int count = backtrace(frames, 16);
    backtrace_symbols_fd(frames, count, 2);
    for (int i = 0; i < count; i++) dprintf(1, "    @ %p (unknown)\n", frames[i]);
    _exit(0);
}
int main(void) { signal(SIGSEGV, on_crash); return serve(1) * 2; }
"#;

#[test]
#[ignore = "second tier: needs gcc"]
fn the_instruction_that_faulted_after_a_call_gets_its_own_line() {
    let scratch = Scratch::new();
    scratch.write("a.c", NULL_RESULT);
    let script = r"gcc -O2 -g a.c -o a; ./a >bare.log 2>glibc.log
        sed -E 's/\((\+0x[0-9a-f]+)\).*/\1/' glibc.log >offsets.log
        sed 1,2d bare.log >from_fault.log
        sed 1,2d glibc.log >glibc_from_fault.log
        sed -E 's|^\./a|a *:6379|' glibc.log >title.log
        sed -E 's|^\./a|12:00:01 a: me db [local] idle|' glibc.log >long_title.log
        sed -n 3p glibc.log | cat - glibc_from_fault.log >fault_twice.log
        sed -E 's/.*(0x[0-9a-f]+).*/pc=\1/' from_fault.log >counters.log
        (sed -n '4,$p' bare.log; sed -n '1s/^/segfault at 0 /p' counters.log; sed -n '4,$p' bare.log) >among.log
        gcc -O2 -g -static a.c -o static; ./static 2>static.log >/dev/null";
    scratch.shell(script).ok();
    for arguments in [
        "glibc.log",
        "offsets.log",
        "bare.log a",
        "from_fault.log a",
        "glibc_from_fault.log",
        "fault_twice.log",
        "title.log",
        "long_title.log",
        "counters.log a",
        "among.log a",
        "static.log static",
    ] {
        let run = scratch.gmonfix(&format!("symbolize {arguments}")).ok();
        let run = run.prints("a.c:9").prints("a.c:13").prints("a.c:15");
        assert!(!run.stdout.contains("a.c:12"), "{}", run.stdout);
    }
}

/// The instruction after each of the calls in lines 8 and 12 follows the pointer that was returned.
const TRUE_CALLERS: &str = r#"#include <execinfo.h>
static void *frames[8];
__attribute__((noipa)) int *traced(void) {
    backtrace_symbols_fd(frames + 1, backtrace(frames, 8) - 1, 1);
    return (int *)frames;
}
__attribute__((noipa)) int direct(void) {
    int *result = traced();
    return *result / 3;
}
__attribute__((noipa)) int indirect(int *(*function)(void)) {
    int *result = function();
    return *result / 3;
}
int main(int count, char **arguments) { return (count > 1 ? indirect(traced) : direct()) * 0; }
"#;

#[test]
#[ignore = "second tier: needs gcc"]
fn a_caller_at_the_start_of_a_stack_keeps_the_line_of_its_call() {
    let scratch = Scratch::new();
    scratch.write("a.c", TRUE_CALLERS);
    let script = r"gcc -O2 -g a.c -o a; ./a >skipped.log; ./a indirect >indirect.log
        offset=$(sed -En '1s/.*\+0x([0-9a-f]+).*/\1/p' indirect.log)
        printf '#0 pc 0x0\n#1 pc a+0x%s\n' $offset >null.log
        printf '#0 ???\n#1 pc %s /bin/a\n' $offset >unknown.log
        printf 'pc=0x7f0012345678\npc=0x55550000%s a+0x%s\n' $offset $offset >unplaced.log";
    scratch.shell(script).ok();
    scratch
        .gmonfix("symbolize skipped.log")
        .ok()
        .prints("a.c:8");
    for log in ["null", "unknown", "unplaced"] {
        scratch
            .gmonfix(&format!("symbolize {log}.log a"))
            .ok()
            .prints("a.c:12");
    }
}

#[test]
#[ignore = "second tier: needs MinGW and Wine"]
fn wines_backtrace_and_windbgs_names_of_modules_are_read() {
    let scratch = Scratch::new();
    let source = r#"#include <windows.h>
        #include <stdio.h>
        __attribute__((noipa)) static int inner(void) {
            void *frames[8];
            char *base = (char *)GetModuleHandle(0);
            CaptureStackBackTrace(0, 8, frames, 0);
            for (int i = 0; i < 3; i++) printf("%02d MY_VIEWER+0x%x\n", i, (int)((char *)frames[i] - base));
            printf("\n\nfrom %p\nPE %p-%p Deferred my-viewer\n", frames[1], base, base + 0x100000);
            return 0;
        }
        __attribute__((noipa)) static int outer(void) { return inner() * 3; }
        int main(void) { return outer() * 2; }"#;
    scratch.write("v.c", source);
    let script = "mkdir build; x86_64-w64-mingw32-gcc -O2 -g v.c -o build/my-viewer.exe
        run build/my-viewer.exe >crash.log";
    scratch.shell(&format!("{WINE}\n{script}")).ok();
    let run = scratch
        .gmonfix("symbolize crash.log --search-dir build")
        .ok();
    let run = run
        .prints("v.c:6>")
        .prints("v.c:12>")
        .says("named 4 frames");
    assert_eq!(run.stdout.matches("v.c:11>").count(), 2);
}
