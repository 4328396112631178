//! Dumps from other systems and other versions than the samples'.

use super::*;

/// The sample's jemalloc dump, with each line of its mappings replaced by what `edit` makes of it.
fn with_mappings(scratch: &Scratch, edit: impl Fn(&[&str]) -> String) -> Value {
    let dump = scratch.text("jemalloc.heap");
    let (rows, mappings) = dump.split_once("MAPPED_LIBRARIES:\n").unwrap();
    let lines = mappings
        .lines()
        .map(|line| edit(&line.split_whitespace().collect::<Vec<_>>()) + "\n");
    scratch.write(
        "edited",
        format!("{rows}MAPPED_LIBRARIES:\n{}", lines.collect::<String>()),
    );
    report(scratch, "edited")
}

#[test]
fn freebsds_mappings_have_no_offsets_and_still_give_names() {
    let scratch = sample();
    let report = with_mappings(&scratch, |fields| {
        let (start, end) = fields[0].split_once('-').unwrap();
        let object = match fields.get(5) {
            Some(path) if path.starts_with('/') => format!("vnode {path}"),
            _ => "default -".to_owned(),
        };
        let permissions = &fields[1][..3];
        format!(
            "0x{start} 0x{end} 1 0 0xfffff80001000000 {permissions} 2 1 0x1000 COW NC {object} NCH -1"
        )
    });
    assert_planted(&report);
    assert_eq!(warning(&report, "skipped-lines"), "");
    scratch.gmonfix("edited --dll app -o static").ok();
    assert_planted(&super::report(&scratch, "static"));
}

#[test]
fn code_on_huge_pages_belongs_to_the_module_around_it() {
    for path in ["/anon_hugepage (deleted)", ""] {
        assert_planted(&with_mappings(&sample(), |fields| match fields {
            [range, "r-xp", .., file] if file.ends_with("/app") => {
                format!("{range} r-xp 00000000 00:0f 7 {path}")
            }
            _ => fields.join(" "),
        }));
    }
}

#[test]
fn a_newer_jemallocs_frames_are_dropped_where_it_is_linked_in() {
    let functions = [
        "my_je_prof_backtrace",
        "my_je_prof_tctx_create",
        "_ZL15fallbackNewImplILb0EEPvm",
        "_Z3bigv",
        "main",
        "etext",
    ];
    let listing = (0x401..)
        .zip(functions)
        .map(|(page, name)| format!("{:016x} T {name}\n", page << 12));
    let scratch = Scratch::new();
    scratch.write("app.nm", listing.collect::<String>());
    let rows = [(
        300,
        1_228_800,
        "0x401010 0x402010 0x403010 0x404010 0x405010",
    )];
    scratch.write(
        "dump",
        jemalloc_dump(
            1,
            &rows,
            "00400000-00408000 r-xp 00000000 08:01 11 /gone/app\n",
        ),
    );
    let run = scratch
        .gmonfix("report dump --nm app.nm --format folded")
        .ok();
    assert_eq!(run.stdout, "main;big() 1228800\n");
}

#[test]
fn a_policy_may_spell_a_string_either_way() {
    let scratch = Scratch::new();
    scratch.write(
        "run.00007.0001.buckets",
        "1 malloc t0x405000 nSs 0x401110\n",
    );
    scratch.write(
        "run.00007.0001.heap",
        "heap profile: DUMP_DEEP_6\nGLOBAL_STATS:\n virtual committed\n total 4096 4096\n\
        STACKTRACES:\n virtual committed\n 100 100 1 0 @ 1\n",
    );
    for pattern in ["std::string", "std::basic_string.*"] {
        let rule =
            serde_json::json!({"name": "strings", "allocator": "malloc", "typeinfo": pattern});
        scratch.write("policy", format!("{{\"rules\": [{rule}]}}"));
        assert_eq!(
            *group(
                &report(&scratch, "run.00007.0001.heap --policy policy"),
                "strings"
            ),
            100
        );
    }
}

#[test]
#[ignore = "second tier: needs gperftools, jemalloc and a C++ compiler"]
fn no_way_into_an_allocator_that_is_linked_in_keeps_a_frame() {
    let scratch = Scratch::new();
    scratch.write("app.cpp", r#"
        #include <cstdlib>
        #include <malloc.h>
        #include <new>
        void *volatile last;
        #define USE(name, call) __attribute__((noinline)) void use_##name() { last = call; }
        USE(malloc, malloc(100000)) USE(calloc, calloc(1000, 100)) USE(realloc, realloc(last, 900000))
        USE(memalign, memalign(4096, 100000)) USE(aligned, aligned_alloc(64, 128000))
        USE(array, new char[100000]) USE(nothrow, new (std::nothrow) char[100000])
        USE(overaligned, new (std::align_val_t(256)) char[100000])
        int main() {
            use_malloc(); use_calloc(); use_memalign(); use_aligned();
            use_array(); use_nothrow(); use_overaligned(); use_malloc(); use_realloc();
        }"#);
    for (library, run) in [
        (
            "libjemalloc_pic.a",
            "MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0,prof_prefix:dump",
        ),
        (
            "libtcmalloc.a -l:libunwind.so.8 -u HeapProfilerStart",
            "HEAPPROFILE=dump",
        ),
    ] {
        let script =
            format!("g++ -O1 app.cpp -l:{library} -o app; {run} ./app; mv dump.*.heap dump");
        scratch.shell(&script).ok();
        let report = report(&scratch, "dump --focus use_");
        let rows = report["functions"].as_array().unwrap().iter();
        let costly: Vec<_> = rows
            .filter(|row| row["self"]["inuse_space"] != 0)
            .map(|row| row["name"].as_str().unwrap())
            .collect();
        assert!(
            costly.len() == 8 && costly.iter().all(|name| name.starts_with("use_")),
            "{library}: {costly:?}"
        );
    }
}
