//! Finding the shift, and refusing a wrong one.

use super::*;
use crate::harness::warning_codes;

#[test]
fn the_shift_of_every_sample_is_inferred() {
    for sample in SAMPLES {
        let Facts { binary, shift, .. } = facts(sample, "gmon.out");
        let found = placement(&Scratch::with_sample(sample), &format!("--dll {binary}"));
        let expected = [shift.into(), "inferred".into(), Value::Bool(true)];
        assert_eq!(
            ["shift", "method", "verified"].map(|at| found[at].clone()),
            expected
        );
    }
}

#[test]
fn every_way_to_say_where_it_was_gives_the_same_file() {
    let scratch = Scratch::with_sample("win32-dll");
    (scratch
        .gmonfix("--dll mydll.dll --runtime-entry 0x6F000000")
        .ok())
    .says("shift 0x50000000: _entry ran at 0x6f000000, static 0x1f000000; 13 of 13 arcs")
    .says(
        "wrote gmon2.out and gmon2.out.names; next: gprof -S gmon2.out.names mydll.dll gmon2.out",
    );
    let fixed = scratch.read("gmon2.out");
    scratch.write(
        "maps",
        "6eff0000-6f040000 r-xp 00000000 08:01 7 C:\\app\\mydll.dll\r\n",
    );
    for (location, method) in [
        ("", "inferred"),
        (
            "--runtime-entry 000000006F000000 --symbol entry",
            "runtime-entry",
        ),
        (
            "--runtime-entry 6F000000h --symbol mydll.dll!_entry",
            "runtime-entry",
        ),
        ("--runtime-entry 6eff0000", "runtime-entry"),
        ("--runtime-base 00000000`6eff0000", "runtime-base"),
        ("--shift 50000000", "shift"),
        ("--maps maps", "maps"),
    ] {
        let found = placement(&scratch, &format!("--dll mydll.dll {location} -o other"));
        assert_eq!(found["method"], method, "{location}");
        assert!(scratch.read("other") == fixed, "{location}");
    }
}

#[test]
fn any_functions_address_will_do_and_is_named() {
    let scratch = Scratch::with_sample("win32-dll");
    let symbols = scratch.gmonfix("symbols mydll.dll render").ok().stdout;
    let address = hex(symbols.split_whitespace().next().unwrap()) + 0x5000_0000;
    let run = scratch.gmonfix(&format!("--dll mydll.dll --runtime-entry {address:x}"));
    run.ok().says("shift 0x50000000: _render ran at");
}

#[test]
fn an_address_that_does_not_fit_writes_nothing_and_names_the_shift_that_does() {
    let scratch = Scratch::with_sample("win32-dll");
    for (location, cause) in [
        (
            "--runtime-entry 0x6E000000",
            "looks like a typo for 0x6f000000",
        ),
        ("--runtime-entry 0x00401234", "import thunk"),
        ("--shift -0x50000000", "The sign is the other way round"),
    ] {
        let run = scratch.gmonfix(&format!("--dll mydll.dll {location}"));
        run.exits(1).says(cause).says("Shift 0x50000000 does fit");
        assert!(!scratch.path("gmon2.out").exists());
    }
    let forced = placement(
        &scratch,
        "--dll mydll.dll --runtime-entry 0x6E000000 --force",
    );
    assert_eq!(
        (&forced["shift"], &forced["verified"]),
        (&"0x4f000000".into(), &false.into())
    );
}

#[test]
fn no_profile_is_accepted_for_the_binary_of_another() {
    let scratch = Scratch::new();
    for sample in SAMPLES {
        scratch.copy_from(&repository("samples").join(sample), sample);
    }
    for (own, other) in SAMPLES
        .iter()
        .flat_map(|own| SAMPLES.map(|other| (*own, other)))
    {
        let (profile, binary) = (facts(own, "gmon.out"), facts(other, "gmon.out").binary);
        for location in [
            String::new(),
            format!("--runtime-entry {}", profile.runtime_entry),
        ] {
            let run = scratch.gmonfix(&format!("{own}/gmon.out --dll {other}/{binary} {location}"));
            match own == other {
                true => run.ok(),
                false => run.exits(1).says(&format!("it is not from {binary}")),
            };
        }
    }
}

#[test]
fn a_static_profile_is_written_unchanged_and_the_message_says_so() {
    let scratch = Scratch::with_sample("win64-exe");
    scratch.gmonfix("--dll app.exe").ok();
    let run = scratch.gmonfix("gmon2.out --dll app.exe -o again");
    run.ok().says("shift 0x0: the profile is already static");
    assert!(scratch.read("again") == scratch.read("gmon2.out"));
}

#[test]
fn a_listing_stands_for_the_binary_however_it_was_saved() {
    let scratch = Scratch::with_sample("win32-dll");
    let listing = scratch.gmonfix("symbols mydll.dll").ok().stdout;
    let windows = format!("\u{feff}\r\n{}", listing.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [listing.into_bytes(), windows.into_bytes(), utf16] {
        scratch.write("mydll.nm", saved);
        assert_eq!(placement(&scratch, "--nm mydll.nm")["shift"], "0x50000000");
        assert_calls(&report(&scratch, "--nm mydll.nm"), 1);
    }
}

#[test]
fn missing_evidence_is_no_contradiction() {
    let scratch = Scratch::with_sample("win32-dll");
    scratch.write("partial.nm", "1f000000 T _entry\n");
    let done = scratch
        .gmonfix("--nm partial.nm --runtime-entry 6F000000 --format json")
        .json();
    assert_eq!(done["inputs"][0]["modules"][0]["shift"], "0x50000000");
    assert_eq!(done["inputs"][0]["modules"][0]["verified"], false);
    assert_eq!(warning_codes(&done), ["unchecked"]);
    scratch
        .gmonfix("--nm partial.nm")
        .exits(1)
        .says("--runtime-entry");

    let profile = scratch.read("gmon.out");
    scratch.write("no-arcs", &profile[..profile.len() - 13 * 12]);
    let done = scratch
        .gmonfix("no-arcs --dll mydll.dll --format json")
        .json();
    assert_eq!(done["inputs"][0]["modules"][0]["shift"], "0x50000000");
    assert_eq!(warning_codes(&done), ["no-arcs"]);
    (scratch.gmonfix("info no-arcs").ok()).prints("linked with -pg but not compiled with it");
}

#[test]
fn with_several_profiles_an_address_must_name_its_own() {
    let scratch = Scratch::with_sample("win64-exe");
    let entry = facts("win64-exe", "second.out").runtime_entry;
    let both = "gmon.out second.out --dll app.exe --format json --runtime-entry";
    scratch
        .gmonfix(&format!("{both} {entry}"))
        .exits(2)
        .says("gmon.out=");
    let done = scratch
        .gmonfix(&format!("{both} second.out={entry}"))
        .json();
    for (index, profile, method) in [
        (0, "gmon.out", "inferred"),
        (1, "second.out", "runtime-entry"),
    ] {
        let module = &done["inputs"][index]["modules"][0];
        assert_eq!(module["shift"], facts("win64-exe", profile).shift);
        assert_eq!(module["method"], method);
    }
}

#[test]
#[ignore = "second tier: needs gcc, cross compilers and qemu"]
fn a_shared_object_is_located_on_every_architecture() {
    for (machine, triple) in [
        ("i386", "i686-linux-gnu"),
        ("arm", "arm-linux-gnueabihf"),
        ("aarch64", "aarch64-linux-gnu"),
        ("ppc", "powerpc-linux-gnu"),
        ("s390x", "s390x-linux-gnu"),
    ] {
        let scratch = Scratch::with_sample("src");
        let run = scratch.shell(&format!(
            "{triple}-gcc -O0 -pg -fPIC -c work.c
             {triple}-gcc -shared -fPIC work.o so_start.c -o libwork.so
             {triple}-gcc -fPIC -no-pie main.c -L. -lwork -Wl,-rpath,. -o host
             qemu-{machine} -L /usr/{triple} ./host | sed -n 's/base: //p'"
        ));
        assert_eq!(
            placement(&scratch, "--dll libwork.so")["shift"],
            run.ok().stdout.trim()
        );
        assert_calls(&report(&scratch, "--dll libwork.so"), 1);
    }
}

#[test]
#[ignore = "second tier: needs gcc"]
fn a_pie_host_makes_the_printed_address_misleading() {
    let scratch = Scratch::with_sample("src");
    let script = "gcc -O0 -pg -fPIC -c work.c
        gcc -shared -fPIC work.o so_start.c -o libwork.so
        gcc -fPIE -pie main.c -L. -lwork -Wl,-rpath,. -o host
        gmonfix --dll libwork.so --runtime-entry $(./host | sed -n 's/entry: //p')";
    scratch.shell(script).exits(1).says("If the host is a PIE");
    assert_calls(&report(&scratch, "--dll libwork.so"), 1);
}

#[test]
#[ignore = "second tier: needs MinGW's strip"]
fn a_stripped_dll_takes_the_given_address_with_a_warning() {
    let scratch = Scratch::with_sample("win32-dll");
    let script = "i686-w64-mingw32-strip mydll.dll
        gmonfix --dll mydll.dll --runtime-entry 6F000000";
    scratch
        .shell(script)
        .ok()
        .says("shift 0x50000000")
        .says("unchecked");
}
