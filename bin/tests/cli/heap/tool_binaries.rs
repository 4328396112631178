//! The binaries that the user gives for the nameless frames of other tools' files.

use serde_json::json;

use super::{assert_warns, own, report, warning};
use crate::harness::{Scratch, named};

/// A folder with `app`, and with `run/app`, its stripped copy. It has so much code that the one
/// return address of its first block does not show where it was loaded, though all of them do.
fn large_stripped_program() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "app.c",
        r#"#include <stdlib.h>
        __asm__(".text; .fill 65536, 1, 0x90");
        void *inner(void) { return malloc(5000); }
        void *middle(void) { return inner(); }
        void *outer(void) { return middle(); }
        int main(void) { malloc(1000); free(outer()); return 0; }"#,
    );
    let script = "gcc -w -fPIE -pie app.c -o app; mkdir run; strip app -o run/app";
    scratch.shell(script).ok();
    scratch
}

#[test]
fn a_binary_that_does_not_fit_is_used_only_by_force() {
    const CALL: u8 = 0xe8;
    const NO_OPERATION: u8 = 0x90;
    const CODE: std::ops::Range<usize> = 0x1000..0x2000;
    let scratch = Scratch::with_sample("tools");
    let mut server = scratch.read("server");
    for byte in &mut server[CODE] {
        if *byte == CALL {
            *byte = NO_OPERATION;
        }
    }
    scratch.write("server", server);
    let refused = scratch.gmonfix("report heaptrack.raw.zst --dll server");
    refused.exits(1).says("may have been rebuilt");
    let forced = report(&scratch, "heaptrack.raw.zst --dll server --force");
    assert_eq!(*own(&forced, "keep_config"), 4096);

    let log = scratch.text("lsan.log");
    let log = log.replace("in open_session server.c:20", " (/gone/server+0x11b6)");
    let log = log.replace("in main server.c:44", " (<unknown module>)");
    scratch.write("lsan.log", log);
    let refused = scratch.gmonfix("report lsan.log --dll server");
    refused.exits(1).says("may have been rebuilt");
    let forced = report(&scratch, "lsan.log --dll server --force");
    assert_eq!(*own(&forced, "open_session"), 1000);
}

#[test]
#[ignore = "second tier: needs a C compiler and Valgrind"]
fn a_runtime_base_places_a_module_that_valgrind_left_nameless() {
    let scratch = large_stripped_program();
    let script = "valgrind --leak-check=full --log-file=whole.log run/app; rm -r run";
    scratch.shell(script).ok();
    // Keep the frame of `main` alone, and in a second log follow it with one outside every module.
    let whole = scratch.text("whole.log");
    let of_main = whole.lines().find(|line| line.contains("??? (in")).unwrap();
    let (prefix, _) = of_main.split_once("by").unwrap();
    let with_stray = format!("{of_main}\n{prefix}by 0x1FFF000123: ???");
    scratch.write("stray.log", whole.replace(of_main, &with_stray));
    for log in ["whole.log", "stray.log"] {
        let placed = report(
            &scratch,
            &format!("{log} --dll app --runtime-base 0x108000"),
        );
        let main = named(&placed["functions"], "main");
        assert_eq!(main["self"]["inuse_space"], 1000, "{log}");
        let wrong = scratch.gmonfix(&format!("report {log} --dll app --runtime-base 0x109000"));
        wrong.exits(1).says("may have been rebuilt");
    }
}

#[test]
#[ignore = "second tier: needs a C compiler and Valgrind"]
fn the_addresses_of_all_snapshots_place_a_binary_for_each_of_them() {
    let scratch = large_stripped_program();
    let script = "valgrind -q --tool=massif --detailed-freq=1 --massif-out-file=massif.out run/app
        rm -r run";
    scratch.shell(script).ok();
    let series = report(&scratch, "massif.out --dll app --series");
    let of_main = &named(&series["series"]["groups"], "main")["values"];
    assert_eq!(of_main[0], 0);
    assert_eq!(of_main[1], 1000);
    let of_inner = &named(&series["series"]["groups"], "inner")["values"];
    assert!(of_inner.as_array().unwrap().contains(&json!(5000)));
}

#[test]
fn a_binary_is_unused_if_it_names_no_frame_with_a_module_and_none_without() {
    let scratch = Scratch::with_sample("plugins");
    let log = scratch.text("lsan.log").replace(
        "in __libc_start_call_main ../sysdeps/nptl/libc_start_call_main.h:58",
        " (/gone/libc.so.6+0x27249)",
    );
    scratch.write("lsan.log", log);
    let wrong = report(&scratch, "lsan.log --dll crash");
    assert_warns(&wrong, "unused-binary", "crash is not used");
    for location in ["", "--runtime-base 0x7f4874539000"] {
        let arguments = format!("lsan.log --dll plugins/painter.so {location}");
        assert_eq!(warning(&report(&scratch, &arguments), "unused-binary"), "");
    }
}

#[test]
fn only_a_library_whose_place_is_inferred_is_called_unloaded() {
    let scratch = Scratch::with_sample("heap");
    let dump = scratch.text("gperftools.0003.heap");
    let others = Vec::from_iter(dump.lines().filter(|line| !line.ends_with("/app")));
    scratch.write("dump", others.join("\n") + "\n");
    let notes = report(&scratch, "dump --dll app --search-dir .")["notes"].to_string();
    assert!(notes.contains("\"app was at 0x"), "{notes}");

    let scratch = Scratch::with_sample("plugins");
    let notes = report(&scratch, "valgrind.log --search-dir plugins")["notes"].to_string();
    assert!(notes.contains("the unloaded lexer.so was at 0x"), "{notes}");
}
