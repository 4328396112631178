//! One profile that covers several modules.

use super::builder::{Bins, GmonBuilder, address, return_address};
use super::incomplete::message;
use super::planted::Program;
use super::producers::firmware_arcs;
use super::*;
use crate::harness::warning_codes;

const HOST: u64 = 0x5555_0000_0000;
const LIBRARY: u64 = 0x7f00_0000_0000;
const RELOADED: u64 = LIBRARY + 0x10_0000;
const RECORDER: u64 = 0x7f10_0000_0000;
const SYSTEM: u64 = 0x7f20_0000_0000;

/// What the recorder writes for the host `sampled`, which calls `checksum` in `libwork.so` 70 times,
/// loads that again and calls it 30 times. A library that cannot be found has `system_samples`.
fn recording(system_samples: u16) -> Scratch {
    let scratch = Scratch::with_sample("producers");
    scratch.copy_from(&repository("samples/linux-so"), "prof");
    let checksum = address(&scratch, "prof/libwork.so", "checksum");
    let call_of_mcount = |code: &[u8]| code.starts_with(&[0xff, 0x15]);
    let code = scratch.read("prof/libwork.so").split_off(checksum as usize);
    let entered = checksum + code.windows(2).position(call_of_mcount).unwrap() as u64 + 6;
    let from = HOST + return_address(&scratch, "sampled", "app", "alpha");
    let hot = checksum + 50;
    let bins = [
        Bins::single(RELOADED + hot, 165),
        Bins::single(HOST + address(&scratch, "sampled", "beta") + 20, 10_000),
        Bins::single(LIBRARY + hot, u16::MAX),
        Bins::single(LIBRARY + hot, 4300),
        Bins::single(RECORDER + 0x10, 1000),
        Bins::single(RECORDER + 0x80, 1000),
        Bins::single(SYSTEM + 0x10, system_samples),
    ];
    let arcs = [
        [from, LIBRARY + entered, 70],
        [from, RELOADED + entered, 30],
    ];
    scratch.write("prof/gmon.7.out", GmonBuilder::new(8).gnu(&bins, &arcs));
    let line = |start: u64, offset: u64, path| {
        format!(
            "{:x}-{:x} r-xp {offset:x} 00:00 0 {path}\n",
            start + offset,
            start + offset + 0x1000
        )
    };
    let maps = [
        line(RELOADED, 0x1000, "/opt/my app/libwork.so"),
        line(HOST, 0x1000, "/opt/my app/sampled"),
        line(LIBRARY, 0x1000, "/opt/my app/libwork.so"),
        line(RECORDER, 0, "/gone/libgmonfix_rt.so"),
        line(SYSTEM, 0, "C:\\windows\\system32\\ntdll.dll"),
        line(0x1000, 0, "[not sampled]"),
    ];
    scratch.write("prof/gmon.7.maps", maps.concat());
    scratch
}

#[test]
fn a_recording_gives_one_call_graph_across_its_modules() {
    let report = report(&recording(20), "prof/gmon.7.out");
    assert_eq!(value(&report, "checksum", "self", "calls"), 100.0);
    for (function, kind, samples) in [
        ("checksum", "self", 70_000.0),
        ("app", "total", 70_000.0),
        ("beta", "self", 10_000.0),
        ("(the recorder)", "total", 2000.0),
        ("(ntdll.dll)", "self", 20.0),
    ] {
        assert_near(value(&report, function, kind, "samples"), samples, 1e-6);
    }
    assert_eq!(
        named(&report["functions"], "checksum")["module"],
        "libwork.so"
    );
    assert_eq!(warning_codes(&report), [""; 0]);
}

#[test]
fn a_module_with_no_binary_is_mentioned_only_if_it_matters() {
    let scratch = recording(30_000);
    assert_eq!(warning_codes(&report(&scratch, "prof/gmon.7.out")), [""; 0]);
    let maps = scratch.text("prof/gmon.7.maps");
    scratch.write("prof/gmon.7.maps", maps.replace("windows\\system32", "app"));
    let busy = report(&scratch, "prof/gmon.7.out");
    assert!(message(&busy, "nameless-module").contains("ntdll.dll"));

    let scratch = recording(0);
    std::fs::copy(scratch.path("sampled"), scratch.path("prof/libwork.so")).unwrap();
    let rebuilt = report(&scratch, "prof/gmon.7.out");
    assert!(message(&rebuilt, "nameless-module").contains("prof/libwork.so is not it"));
}

/// What the Windows recorder writes for a DLL that it knows as `path`, with 700 samples in
/// `checksum` and no calls. Ten more samples are in no module.
fn windows_recording(scratch: &Scratch, path: &str, time_stamp: u32) {
    const LOADED_AT: u64 = 0x6eff_0000;
    const LINKED_AT: u64 = 0x1eff_0000;
    let hot = address(scratch, "mydll.dll", "checksum") - LINKED_AT + LOADED_AT + 20;
    let bins = [Bins::single(hot, 700), Bins::single(0xf700_0000, 10)];
    scratch.write("gmon.7.out", GmonBuilder::new(4).gnu(&bins, &[]));
    let maps = format!(
        "{LOADED_AT:x}-6f020000 r-xp 0 00:00 {time_stamp} {path}\n\
         70000000-70010000 r-xp 0 00:00 1 C:\\app\\gmonfix_rt.dll\n"
    );
    scratch.write("gmon.7.maps", maps);
}

/// The `TimeDateStamp` of a PE file, which follows its signature, machine and number of sections.
fn time_stamp(scratch: &Scratch, binary: &str) -> u32 {
    const SIGNATURE_POINTER: usize = 0x3c;
    let bytes = scratch.read(binary);
    let word = |offset: usize| u32::from_le_bytes(bytes[offset..offset + 4].try_into().unwrap());
    word(word(SIGNATURE_POINTER) as usize + 8)
}

#[test]
fn a_dll_is_found_in_any_case_and_wine_is_not_taken_for_a_jit_compiler() {
    let scratch = Scratch::with_sample("win32-dll");
    let stamp = time_stamp(&scratch, "mydll.dll");
    windows_recording(&scratch, r"C:\app\MYDLL.DLL", stamp);
    let beside = report(&scratch, "gmon.7.out");
    std::fs::create_dir(scratch.path("built")).unwrap();
    std::fs::rename(scratch.path("mydll.dll"), scratch.path("built/mydll.dll")).unwrap();
    for report in [beside, report(&scratch, "gmon.7.out --search-dir built")] {
        assert_eq!(value(&report, "checksum", "self", "samples"), 700.0);
        let outside = "(generated code, or Wine itself)";
        assert_eq!(value(&report, outside, "self", "samples"), 10.0);
        assert_eq!(warning_codes(&report), [""; 0]);
    }
}

#[test]
fn a_dll_with_no_calls_to_check_is_refused_by_its_time_stamp() {
    let scratch = Scratch::with_sample("win32-dll");
    let other = time_stamp(&scratch, "mydll.dll") + 1;
    let under_wine = format!("Z:{}", scratch.path("mydll.dll").display()).replace('/', "\\");
    for (path, remedy) in [
        (r"C:\app\mydll.dll", "is not it"),
        (&under_wine, "rename yours"),
    ] {
        windows_recording(&scratch, path, other);
        let found = report(&scratch, "gmon.7.out");
        assert_eq!(value(&found, "(mydll.dll)", "self", "samples"), 700.0);
        let reason = message(&found, "nameless-module");
        assert!(
            reason.contains("time stamp") && reason.contains(remedy),
            "{reason}"
        );
        let given = scratch.gmonfix("report gmon.7.out --dll mydll.dll");
        given.exits(1).says("time stamp").says("--force");
        let forced = report(&scratch, "gmon.7.out --force");
        assert_eq!(value(&forced, "checksum", "self", "samples"), 700.0);
    }
}

#[test]
fn a_folder_with_no_recording_is_refused_as_that() {
    let run = Scratch::new().gmonfix("report .");
    run.exits(1).says("a folder with no recording");
}

#[test]
fn a_namesake_in_the_current_folder_does_not_hide_the_binary_in_the_system_root() {
    let scratch = recording(0);
    std::fs::create_dir_all(scratch.path("root/opt/my app")).unwrap();
    scratch.write("root/opt/my app/sampled", scratch.read("sampled"));
    scratch.write("sampled", scratch.read("twin"));
    let report = report(&scratch, "prof/gmon.7.out --sysroot root");
    assert_eq!(value(&report, "beta", "self", "samples"), 10_000.0);
}

#[test]
fn time_that_the_recorder_could_not_sample_is_a_row_and_a_warning() {
    let scratch = recording(0);
    let missed = GmonBuilder::new(8).gnu(&[Bins::single(0x1000, 9000)], &[]);
    let header = 20;
    scratch.write(
        "prof/gmon.7.out",
        [&scratch.read("prof/gmon.7.out"), &missed[header..]].concat(),
    );
    let report = report(&scratch, "prof/gmon.7.out");
    assert_eq!(value(&report, "(not sampled)", "self", "samples"), 9000.0);
    assert_eq!(warning_codes(&report), ["not-sampled"]);
}

#[test]
fn processes_add_up_and_one_module_can_be_extracted_from_them() {
    let scratch = recording(20);
    for extension in ["out", "maps"] {
        scratch.write(
            &format!("prof/gmon.8.{extension}"),
            scratch.read(&format!("prof/gmon.7.{extension}")),
        );
    }
    assert_eq!(warning_codes(&report(&scratch, "prof/gmon.?.out")), [""; 0]);
    for binary in ["--dll prof/libwork.so", ""] {
        let done = scratch
            .gmonfix(&format!("prof/gmon.?.out {binary} --format json"))
            .json();
        assert_eq!(warning_codes(&done), ["other-modules"; 2]);
        let extract = report(&scratch, "gmon2.out --dll prof/libwork.so");
        assert_eq!(extract["total"]["samples"], 140_000);
        assert_eq!(value(&extract, "checksum", "self", "samples"), 140_000.0);
        assert_eq!(value(&extract, "checksum", "self", "calls"), 200.0);
        assert_eq!(warning_codes(&extract), [""; 0]);
    }
    let maps = scratch.text("prof/gmon.8.maps");
    scratch.write(
        "prof/gmon.8.maps",
        maps.lines()
            .filter(|line| !line.contains("libwork"))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    scratch.write(
        "prof/gmon.8.out",
        GmonBuilder::new(8).gnu(&[Bins::single(SYSTEM, 3)], &[]),
    );
    let extract = |files| scratch.gmonfix(&format!("{files} --dll prof/libwork.so"));
    extract("prof/gmon.?.out")
        .ok()
        .says("gmon.8.out: libwork.so was not loaded");
    extract("prof/gmon.8.out")
        .exits(1)
        .says("libwork.so was not loaded");

    let both = scratch.gmonfix("prof/gmon.7.out --dll prof/libwork.so --dll sampled");
    both.exits(2).says("gprof reads one module at a time");
    let over_maps = scratch.gmonfix("prof/gmon.7.out -o prof/gmon.7.maps");
    over_maps.exits(1).says("would replace");
}

#[test]
fn a_recording_that_has_lost_its_maps_file_asks_for_it() {
    let scratch = recording(20);
    std::fs::rename(scratch.path("prof/gmon.7.maps"), scratch.path("elsewhere")).unwrap();
    for binary in ["--dll prof/libwork.so", ""] {
        let run = scratch.gmonfix(&format!("report prof/gmon.7.out {binary}"));
        run.exits(1).says("gmon.7.maps");
    }
    let report = report(&scratch, "prof/gmon.7.out --maps elsewhere");
    assert_eq!(value(&report, "checksum", "self", "calls"), 100.0);
}

#[test]
fn firmware_and_its_rom_share_a_profile() {
    let scratch = Scratch::with_sample("producers");
    let rom_copy = address(&scratch, "rom.elf", "rom_copy");
    let bins = [
        Bins::single(rom_copy + 20, 100),
        Bins::single(address(&scratch, "arm.elf", "alpha") + 40, 300),
    ];
    let mut arcs = firmware_arcs(&scratch, 1).to_vec();
    arcs.push([arcs[0][0], rom_copy, 7]);
    for arcs in [&[][..], &arcs] {
        scratch.write("gmon.out", GmonBuilder::new(4).gnu(&bins, arcs));
        let report = report(&scratch, "--dll arm.elf --dll rom.elf");
        for (function, module, samples) in [("alpha", "arm.elf", 300), ("rom_copy", "rom.elf", 100)]
        {
            let row = named(&report["functions"], function);
            assert_eq!(
                (&row["module"], &row["self"]["samples"]),
                (&module.into(), &samples.into())
            );
        }
        let calls = if arcs.is_empty() { 0.0 } else { 7.0 };
        assert_eq!(value(&report, "rom_copy", "self", "calls"), calls);
        assert!(!warning_codes(&report).contains(&"nameless-module"));
    }
}

#[test]
fn a_file_with_a_histogram_for_each_module_needs_no_maps() {
    let scratch = Scratch::with_sample("producers");
    scratch.copy_from(&repository("samples/linux-so"), "");
    let header = 20;
    scratch.write(
        "both.out",
        [
            &scratch.read("gmon.out"),
            &scratch.read("no_timer.out")[header..],
        ]
        .concat(),
    );
    let report = report(&scratch, "both.out --dll libwork.so --dll no_timer");
    assert_calls(&report, 1);
    assert_eq!(value(&report, "tick", "self", "calls"), 1e8);
    assert_eq!(warning_codes(&report), [""; 0]);
}

#[test]
fn time_is_given_by_module_with_the_recorders_own_apart() {
    let scratch = recording(18_000);
    let report = report(&scratch, "prof/gmon.7.out");
    let modules = report["modules"].as_array().unwrap().iter();
    let samples = |cost: &Value| {
        format!(
            "{} {}",
            cost["name"].as_str().unwrap(),
            cost["self"]["samples"]
        )
    };
    assert_eq!(
        modules.map(samples).collect::<Vec<_>>(),
        ["libwork.so 70000", "ntdll.dll 18000", "sampled 10000"]
    );
    assert_eq!(report["profiler"]["samples"], 2000);
    let run = scratch.gmonfix("report prof/gmon.7.out").ok();
    run.prints("700.000 s  70.0%  libwork.so\n")
        .prints("profiling itself: 20.000 s, 2.0%, in (the recorder)");
}

#[test]
fn mcount_and_its_helpers_are_not_among_the_programs_functions() {
    let functions = [
        ("main", 60),
        ("leaf", 10),
        ("_mcount_private", 20),
        ("__fentry__", 10),
    ];
    let scratch = Program::new(functions).calls([(0, 1, 9)]).saved();
    let run = scratch
        .gmonfix(&format!("report {} --top 1", Program::ARGUMENTS))
        .ok();
    run.prints("and 1 more function with 0.100 s")
        .prints("profiling itself: 0.300 s, 30.0%, in __fentry__, _mcount_private");
    let report = report(&scratch, Program::ARGUMENTS);
    assert_eq!(report["profiler"]["samples"], 30);
    assert_eq!(report["modules"][0]["self"]["samples"], 70);
    assert_eq!(value(&report, "__fentry__", "self", "samples"), 10.0);
}

#[test]
fn a_module_has_one_row_though_a_function_of_it_ran_only_in_the_baseline() {
    let scratch = recording(0);
    for (run, function, samples) in [("old", "alpha", 300), ("new", "beta", 500)] {
        let bins = [
            Bins::single(HOST + address(&scratch, "sampled", function) + 20, samples),
            Bins::single(SYSTEM + 0x10, 100),
        ];
        scratch.write(&format!("{run}.out"), GmonBuilder::new(8).gnu(&bins, &[]));
        scratch.write(&format!("{run}.maps"), scratch.read("prof/gmon.7.maps"));
    }
    let report = report(&scratch, "new.out --baseline old.out --metric samples");
    let rows = report["modules"].as_array().unwrap().iter();
    let rows = rows.map(|row| {
        format!(
            "{} {} {}",
            row["name"], row["change"]["old"], row["change"]["new"]
        )
    });
    assert_eq!(
        Vec::from_iter(rows),
        [r#""sampled" 300 500"#, r#""ntdll.dll" 100 100"#]
    );
}
