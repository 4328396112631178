//! Who owns the memory that is still in use. See `owners.cpp`.

use serde_json::{Value, json};

use super::{address_of, rows, scan};
use crate::harness::{Scratch, named};

/// The owner whose first root is `name`.
#[track_caller]
fn owner<'a>(owners: &'a Value, name: &str) -> &'a Value {
    let found = rows(owners).iter().find(|owner| owner["roots"][0] == name);
    found.unwrap_or_else(|| panic!("{name} is not the first root of any of {owners}"))
}

/// The row of the retained tree that has these names on the way to it.
#[track_caller]
fn retained_row<'a>(answer: &'a Value, path: &[&str]) -> &'a Value {
    let top = named(&answer["retained"], path[0]);
    path[1..]
        .iter()
        .fold(top, |row, name| named(&row["children"], name))
}

fn sum(rows: &[Value], field: &str) -> u64 {
    rows.iter().map(|row| row[field].as_u64().unwrap()).sum()
}

#[test]
fn each_block_in_use_counts_once_among_the_owners_and_in_the_retained_tree() {
    let scratch = Scratch::with_sample("cores");
    for core in ["glibc", "libumem", "i386", "aarch64", "damaged"] {
        let answer = scan(&scratch, &format!("{core}.core.zst --retained"));
        let in_use = ["reachable", "possible"].map(|verdict| answer["summary"][verdict].clone());
        for field in ["blocks", "bytes"] {
            assert_eq!(
                sum(rows(&answer["owners"]), field),
                sum(&in_use, field),
                "{core}"
            );
            assert_eq!(
                sum(rows(&answer["retained"]), field),
                sum(&in_use, field),
                "{core}"
            );
        }
    }
}

#[test]
fn a_possible_leak_has_an_owner_too() {
    let answer = scan(&Scratch::with_sample("cores"), "libumem.core.zst");
    assert_eq!(
        *owner(&answer["owners"], "interior"),
        json!({"roots": ["interior"], "blocks": 1, "bytes": 300})
    );
}

#[test]
fn a_baseline_says_which_owner_grew() {
    let scratch = Scratch::with_sample("cores");
    let command = "later.core.zst --baseline glibc.core.zst";
    let answer = scan(&scratch, command);
    assert_eq!(
        answer["owner_growth"][0],
        json!({"roots": ["cache"], "blocks": 500, "bytes": 220_000})
    );
    let run = scratch.gmonfix(&format!("leaks {command}"));
    run.ok().prints("cache has grown most, by 215 KiB");
}

#[test]
fn a_list_is_one_row_of_the_retained_tree_and_of_its_flame_graph() {
    let scratch = Scratch::with_sample("cores");
    let run = scratch.gmonfix("leaks later.core.zst --retained");
    run.ok().prints("220,000  cache → 440-byte blocks\n");
    let run = scratch.gmonfix("leaks later.core.zst --retained --format folded");
    run.ok().prints("cache;440-byte blocks 220000\n");
}

#[test]
fn the_answer_starts_with_its_conclusion_and_ends_with_the_statistics() {
    let run = Scratch::with_sample("cores")
        .gmonfix("leaks glibc.core.zst")
        .ok();
    let first = run.stdout.lines().next().unwrap();
    assert!(first.contains(" resident: 274 KiB live, "), "{first}");
    assert!(first.contains("199 KiB in 24 blocks is lost."), "{first}");
    assert!(run.stdout.lines().last().unwrap().starts_with("skipped "));
}

#[test]
fn a_leak_with_no_stack_or_type_is_suppressed_by_its_exact_size() {
    let scratch = Scratch::with_sample("cores");
    for (pattern, blocks) in [
        ("104-byte blocks", 10),
        ("^200,688-byte blocks$", 1),
        // The head of the list takes its five nodes with it.
        ("120-byte blocks", 6),
        ("4-byte blocks", 0),
        ("blocks", 0),
        // The block of this size is a `Session`.
        ("184-byte blocks", 0),
    ] {
        scratch.write("rules", format!("leak:{pattern}\n"));
        let answer = scan(&scratch, "glibc.core.zst --suppress rules");
        assert_eq!(answer["suppressed"]["blocks"], blocks, "{pattern}");
    }
}

#[test]
fn a_preview_shows_pointers_as_pointers() {
    let scratch = Scratch::with_sample("cores");
    let node = address_of(&scratch.text("glibc.txt"), "list-node");
    let run = scratch.gmonfix("leaks glibc.core.zst --preview").ok();
    run.prints(&format!("|................| {node} (136-byte block) |"))
        .prints("(vtable of Session) |session-4711");
}

#[test]
fn lines_without_stacks_give_a_warning_and_do_not_repeat_the_groups() {
    let run = Scratch::with_sample("cores").gmonfix("leaks glibc.core.zst --lines");
    let run = run.ok().says("no allocation stacks");
    assert_eq!(run.stdout.matches("104-byte blocks").count(), 1);
}

#[test]
fn only_a_running_process_is_saved() {
    let run = Scratch::with_sample("cores").gmonfix("leaks glibc.core.zst --save copy");
    run.exits(2);
}

#[cfg(target_os = "linux")]
mod running {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::harness::warning_codes;
    use crate::leaks::assert_exact;
    use crate::leaks::fresh::{I386, Running, built};

    fn server(flags: &str) -> Scratch {
        let scratch = Scratch::new();
        scratch.write("owners.cpp", include_str!("owners.cpp"));
        scratch
            .shell(&format!("g++ -O0 {flags} owners.cpp -o owners"))
            .ok();
        scratch
    }

    fn scan_with(scratch: &Scratch, running: &Running, flags: &str) -> Value {
        scan(scratch, &format!("--pid {} {flags}", running.pid()))
    }

    #[test]
    #[ignore = "second tier: needs gcc and core dumps"]
    fn a_rebuilt_binary_with_no_build_id_names_no_local_variable() {
        let scratch = Scratch::new();
        let source = "#include <stdlib.h>
            void stop(void) { abort(); }
            void work(void) { __asm__(PADDING); char *volatile table = malloc(100000); stop(); }
            int main(void) { work(); }";
        scratch.write("app.c", source);
        // The file's time is no sign of the rebuild.
        let build = |padding: &str| {
            let script = format!(
                "gcc -g -Wl,--build-id=none '-DPADDING=\"{padding}\"' app.c -o app; touch -d yesterday app"
            );
            scratch.shell(&script).ok();
        };
        let largest_owner = || scan(&scratch, "core")["owners"][0]["roots"][0].clone();
        build("");
        scratch.shell("ulimit -c unlimited; ./app || true").ok();
        assert_eq!(largest_owner(), "work's table");
        build("nop; nop; nop");
        let owner = largest_owner();
        assert!(owner.as_str().unwrap().starts_with("stack of"), "{owner}");
    }

    #[test]
    #[ignore = "second tier: needs g++"]
    fn dwarf_names_the_fields_in_the_retained_tree_and_in_a_chain() {
        for flags in ["-g", "-gdwarf-4 -fdebug-types-section", "-g -gsplit-dwarf"] {
            let scratch = server(flags);
            let running = Running::start(&scratch, "./owners");
            let answer = scan_with(
                &scratch,
                &running,
                &format!("--retained --why {}", running.printed),
            );
            // Each entry is a node and a string, and the table has its buckets.
            let cache = retained_row(&answer, &["server", "Server", "cache"]);
            assert_eq!(cache["blocks"], 2 * 3000 + 1);
            assert!(cache.to_string().matches("children").count() < 8, "{cache}");
            let users = ["server", "Server", "users[]", "User", "name"];
            assert_eq!(retained_row(&answer, &users)["blocks"], 400);
            assert_eq!(
                retained_row(&answer, &["plugin", "Plugin", "buffer"])["blocks"],
                1
            );
            let fields = rows(&answer["why"]["links"])
                .iter()
                .map(|link| link["field"].clone());
            assert_eq!(
                Value::from_iter(fields),
                json!([null, "users[2]", "next", "name"])
            );
        }
    }

    fn scan_of_variables(mode: &str) -> Value {
        let scratch = Scratch::new();
        scratch.write("variables.c", include_str!("variables.c"));
        scratch.shell("gcc -O0 -g variables.c -o variables").ok();
        let running = Running::start(&scratch, &format!("./variables {mode}"));
        scan_with(&scratch, &running, "--retained")
    }

    #[test]
    #[ignore = "second tier: needs gcc"]
    fn a_variable_of_many_pages_keeps_its_type_and_its_fields() {
        let answer = scan_of_variables("table");
        let bodies = retained_row(&answer, &["table", "entry", "body"]);
        assert_eq!(bodies["blocks"], 64);
    }

    /// A long lost list makes the scan build shortcuts, after which blocks are visited in another order.
    #[test]
    #[ignore = "second tier: needs gcc"]
    fn shared_rows_have_the_right_owners_in_whatever_order_blocks_are_visited() {
        let answer = scan_of_variables("shared");
        for group in 0..256 {
            let group = format!("_{group:02x}");
            for (other, bytes) in [("small", 40), ("large", 72)] {
                let name = format!("both{group}, shared with {other}{group}");
                assert_eq!(retained_row(&answer, &[&name])["bytes"], bytes, "{name}");
            }
        }
    }

    #[test]
    #[ignore = "second tier: needs g++"]
    fn a_map_is_shared_with_an_iterator_into_it_and_fragmentation_is_named() {
        let scratch = server("");
        let running = Running::start(&scratch, "./owners");
        let answer = scan_with(&scratch, &running, "--retained");
        let sessions = owner(&answer["owners"], "sessions");
        assert_eq!(
            (&sessions["roots"][1], &sessions["blocks"]),
            (&json!("last_hit"), &json!(5000))
        );
        assert_eq!(
            retained_row(&answer, &["plugin", "Plugin", "+8"])["blocks"],
            1
        );
        assert!(
            !answer["conclusion"]
                .as_str()
                .unwrap()
                .contains("fragmentation")
        );

        let running = Running::start(&scratch, "./owners fragment");
        running.dump(&scratch);
        for answer in [running.scan(&scratch), scan(&scratch, "core")] {
            let conclusion = answer["conclusion"].as_str().unwrap();
            assert!(
                conclusion
                    .contains("Nothing is lost; this is fragmentation. A call of malloc_trim(0)"),
                "{conclusion}"
            );
            let freed = 9900 * 4000;
            assert!(
                (freed..freed + (1 << 20)).contains(&answer["memory"]["free"].as_u64().unwrap())
            );
        }
    }

    #[test]
    #[ignore = "second tier: needs g++ and gdb"]
    fn a_saved_snapshot_is_a_private_core_for_gdb_and_the_next_baseline() {
        let scratch = server("-g");
        let mut running = Running::start(&scratch, "./owners");
        scratch.write("saved", "an earlier file that anyone may read");
        scan_with(&scratch, &running, "--save saved");
        assert_eq!(
            scratch.path("saved").metadata().unwrap().mode() & 0o777,
            0o600
        );
        let gdb =
            "gdb -nx -batch owners saved -ex bt -ex 'print sessions._M_t._M_impl._M_node_count'";
        scratch.shell(gdb).ok().prints("in main (").prints("= 5000");
        running.grow();
        let answer = scan_with(&scratch, &running, "--baseline saved");
        let growth = &answer["owner_growth"][0];
        assert_eq!(
            (&growth["roots"], &growth["blocks"]),
            (&json!(["server"]), &json!(2000))
        );
        for flags in ["--baseline saved --save saved", "--save owners"] {
            let run = scratch.gmonfix(&format!("leaks --pid {} {flags}", running.pid()));
            run.exits(1)
                .says("would replace the input")
                .says("another with --save");
        }
        let through_link = format!(
            "ln -s new link && gmonfix leaks --pid {} --save new -o link",
            running.pid()
        );
        scratch
            .shell(&through_link)
            .exits(1)
            .says("would replace the input");
        assert!(scratch.read("new").starts_with(b"\x7fELF"));
    }

    #[test]
    #[ignore = "second tier: needs g++, g++-i686-linux-gnu and libc6:i386"]
    fn a_saved_snapshot_is_sparse_and_gives_the_same_answer() {
        for compiler in ["g++", I386] {
            let scratch = built(compiler);
            let running = Running::start(
                &scratch,
                "./planted wait threads alternate-stack ended-thread vector aligned",
            );
            let alive = scan_with(&scratch, &running, "--save saved");
            let saved = scan(&scratch, "saved");
            assert_exact(&saved, &running.printed);
            assert_eq!(saved["owners"], alive["owners"]);
            assert_eq!(warning_codes(&saved), [""; 0]);
            let file = scratch.path("saved").metadata().unwrap();
            assert!(file.blocks() * 512 < file.len() / 2);
        }
    }

    #[test]
    #[ignore = "second tier: needs rustc, and permission to trace"]
    fn rusts_hash_tables_are_reachable_and_have_their_owners() {
        let scratch = Scratch::new();
        scratch.write("maps.rs", include_str!("hash_maps_program.rs"));
        scratch.shell("rustc --edition 2021 maps.rs").ok();
        let answer = Running::start(&scratch, "./maps").scan(&scratch);
        assert_eq!(answer["owners"][0]["roots"][0], "maps::CACHE");
        assert!(answer["owners"][0]["bytes"].as_u64().unwrap() > 20_000 * 1000);
        // The runtime holds a few blocks of its own by interior pointers.
        assert!(
            answer["summary"]["possible"]["bytes"].as_u64().unwrap() < 1000,
            "{}",
            answer["groups"]
        );
    }

    #[test]
    #[ignore = "second tier: needs redis-server"]
    fn the_keys_of_redis_are_put_down_to_its_server() {
        const KEYS: u64 = 20_000;
        let scratch = Scratch::new();
        let script = "(until redis-cli -s socket ping >&2; do sleep 0.05; done; echo ready) &
                      exec redis-server --port 0 --unixsocket socket --save '' --logfile log";
        scratch.write("start", script);
        let running = Running::start(&scratch, "sh start");
        let mut client = UnixStream::connect(scratch.path("socket")).unwrap();
        let value = "x".repeat(500);
        let commands = String::from_iter((0..KEYS).map(|key| format!("SET key:{key} {value}\r\n")));
        client
            .write_all((commands + "QUIT\r\n").as_bytes())
            .unwrap();
        std::io::copy(&mut client, &mut std::io::sink()).unwrap();

        let answer = running.scan(&scratch);
        assert_eq!(answer["owners"][0]["roots"][0], "server");
        assert!(answer["owners"][0]["bytes"].as_u64().unwrap() > KEYS * 500);
        assert!(answer["summary"]["possible"]["blocks"].as_u64().unwrap() < KEYS / 10);
    }
}
