//! Fresh dumps from the real profilers, and the real readers on what is written.

use super::*;

/// The sample, built again with these compiler options and run under every profiler.
fn fresh(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    let rebuild = repository("samples/heap/rebuild");
    scratch
        .shell(&format!("FLAGS='{flags}' '{}' .", rebuild.display()))
        .ok();
    scratch
}

/// `(self, total, name)` for each of the sample's functions, as google-pprof or jeprof prints them.
fn peer(scratch: &Scratch, tool: &str, dump: &str) -> Vec<(u64, u64, String)> {
    let run = scratch
        .shell(&format!("{tool} --text --show_bytes app {dump}"))
        .ok();
    let row = |line: &str| {
        let cells: Vec<&str> = line.split_whitespace().collect();
        let name = cells
            .get(5)
            .filter(|name| name.contains("::") && !name.contains("std::"))?;
        Some((
            cells[0].parse().ok()?,
            cells[3].parse().ok()?,
            name.to_string(),
        ))
    };
    let mut rows: Vec<_> = run.stdout.lines().filter_map(row).collect();
    rows.sort();
    assert!(rows.len() >= 2, "{}", run.stdout);
    rows
}

/// jeprof and google-pprof find binaries only at the paths in the dump.
fn point_at_binaries(scratch: &Scratch, dump: &str) {
    scratch
        .shell(&format!(
            r#"sed -i "s|/tmp/run\.[^/]*/|$(pwd -P)/|" {dump}"#
        ))
        .ok();
}

#[test]
#[ignore = "second tier: needs gperftools, jemalloc, dmalloc, lld and mold"]
fn every_profiler_gives_the_planted_figures_under_every_linker() {
    for flags in [
        "-no-pie",
        "-O2 -fno-optimize-sibling-calls",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
    ] {
        let scratch = fresh(flags);
        for dump in [GPERFTOOLS, "jemalloc.heap"] {
            assert_planted(&report(&scratch, dump));
            scratch
                .gmonfix(&format!("{dump} --dll libstore.so -o out"))
                .ok();
            assert_planted(&report(&scratch, "out"));
        }
        let cpu = report(&scratch, "gperftools.cpu");
        assert!(function(&cpu, "net::verify")["total"]["samples"].as_u64() > Some(0));
        logs::assert_traced(&report(&scratch, "mtrace.log"));
        logs::assert_logged(&report(&scratch, "dmalloc-transactions.log --dll logged"));
    }
}

#[test]
#[ignore = "second tier: needs gperftools, jemalloc and dmalloc"]
fn the_peers_agree_with_the_report_and_read_a_rewritten_dump_alike() {
    let scratch = fresh("");
    for (tool, dump) in [
        ("google-pprof", GPERFTOOLS),
        ("jeprof", "jemalloc-sampled.heap"),
        ("google-pprof", "gperftools.cpu"),
    ] {
        let ours = report(&scratch, dump);
        for module in ["libstore.so", "app"] {
            scratch
                .gmonfix(&format!("{dump} --dll {module} -o {module}.out"))
                .ok();
        }
        point_at_binaries(&scratch, dump);
        if dump.ends_with(".cpu") {
            let samples = &function(&ours, "store::checksum")["self"]["samples"];
            let run = scratch
                .shell(&format!("{tool} --text app libstore.so.out"))
                .ok();
            let row = run
                .stdout
                .lines()
                .find(|line| line.ends_with("store::checksum"))
                .unwrap();
            assert_eq!(row.split_whitespace().next(), Some(&*samples.to_string()));
            continue;
        }
        let theirs = peer(&scratch, tool, dump);
        for (own, total, name) in &theirs {
            // jeprof gives every `self` to a frame of the allocator's.
            let columns = [("self", own), ("total", total)];
            for (column, expected) in columns.into_iter().skip(usize::from(tool == "jeprof")) {
                let found = function(&ours, name)[column]["inuse_space"]
                    .as_u64()
                    .unwrap();
                assert!(
                    found.abs_diff(*expected) <= 2,
                    "{name}: {found} and {expected}"
                );
            }
        }
        assert_eq!(peer(&scratch, tool, "libstore.so.out"), theirs);
        assert_eq!(peer(&scratch, tool, "app.out"), theirs);
    }
}

#[test]
#[ignore = "second tier: needs jemalloc and binutils"]
fn a_static_jemalloc_loses_its_frames_and_a_debug_file_restores_the_names() {
    let scratch = Scratch::with_sample("heap");
    let build = "g++ -g app.cpp store.cpp -l:libjemalloc_pic.a -o static
        MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0 ./static
        mv jeprof.*.heap dump";
    scratch.shell(build).ok();
    assert_planted(&report(&scratch, "dump"));

    let strip = "mkdir debug && objcopy --only-keep-debug static debug/static.debug
        strip static && objcopy --add-gnu-debuglink=debug/static.debug static";
    scratch.shell(strip).ok();
    assert_warns(&report(&scratch, "dump"), "nameless-module", "--debug-file");
    assert_planted(&report(&scratch, "dump --search-dir debug"));
    assert_planted(&report(&scratch, "dump --debug-file debug/static.debug"));
    scratch.shell("rm static").ok();
    assert_planted(&report(&scratch, "dump --dll debug/static.debug"));
}

#[test]
#[ignore = "second tier: needs gperftools, jemalloc and dmalloc"]
fn a_rebuilt_binary_is_rejected() {
    let scratch = fresh("");
    scratch
        .shell(&format!(
            "g++ -O1 '{}' -L. -lstore -o app",
            repository("samples/heap/app.cpp").display()
        ))
        .ok();
    scratch
        .gmonfix("report jemalloc.heap --dll app")
        .exits(1)
        .says("rebuilt");
}

#[test]
#[ignore = "second tier: needs gperftools"]
fn tcmallocs_growth_and_sampled_profiles_blame_the_caller() {
    let scratch = Scratch::new();
    scratch.write(
        "grow.cpp",
        "#include <fstream>
        #include <gperftools/malloc_extension.h>
        void *volatile last;
        void hoard() { for (int i = 0; i < 4000; i++) last = new char[16384]; }
        int main() {
            hoard();
            std::string growth, sampled;
            MallocExtension::instance()->GetHeapGrowthStacks(&growth);
            MallocExtension::instance()->GetHeapSample(&sampled);
            std::ofstream(\"growth\") << growth;
            std::ofstream(\"sampled\") << sampled;
        }",
    );
    scratch
        .shell("g++ grow.cpp -ltcmalloc -o grow && TCMALLOC_SAMPLE_PARAMETER=65536 ./grow")
        .ok();
    let share = |dump, of: f64| own(&report(&scratch, dump), "hoard").as_f64().unwrap() / of;
    assert!((0.95..1.05).contains(&share("growth", 4000.0 * 16384.0)));
    // tcmalloc takes fewer samples than it states, so the measure is what its own reader finds.
    let peer = "google-pprof --text --show_bytes grow sampled | awk '$6 == \"hoard\" { print $1 }'";
    let theirs = scratch.shell(peer).ok().stdout.trim().parse().unwrap();
    assert!((0.999..1.001).contains(&share("sampled", theirs)));
}

#[test]
#[ignore = "second tier: needs jemalloc"]
fn a_programs_function_that_is_named_like_jemallocs_is_kept() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "#include <stdlib.h>
        void *volatile last;
        void prof_start(void) { for (int i = 0; i < 100000; i++) last = malloc(8); }
        int main(void) { prof_start(); }",
    );
    for library in ["-ljemalloc", "-l:libjemalloc_pic.a -lstdc++ -lm"] {
        let run = "MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0 ./a && mv jeprof.* dump";
        scratch
            .shell(&format!("gcc a.c {library} -o a && {run}"))
            .ok();
        assert_eq!(*own(&report(&scratch, "dump"), "prof_start"), 800_000);
    }
}

#[test]
#[ignore = "second tier: needs iconv and zstd"]
fn a_log_reads_the_same_in_ebcdic_and_in_zstd() {
    let scratch = sample();
    scratch
        .shell(r"iconv -t IBM1047 dmalloc.log | tr '\045' '\025' | zstd >packed")
        .ok();
    logs::assert_logged(&report(&scratch, "packed --dll logged"));
}
