//! What people who come from gprof type, and finding a binary that was not named.

use super::*;

#[test]
fn a_binary_among_the_files_is_a_dll() {
    let scratch = Scratch::with_sample("win64-exe");
    scratch.gmonfix("--dll app.exe -o expected").ok();
    for arguments in ["app.exe gmon.out", "gmon.out app.exe", "app.exe"] {
        scratch.gmonfix(arguments).ok().says(" app.exe gmon2.out");
        assert!(scratch.read("gmon2.out") == scratch.read("expected"));
        assert_calls(&report(&scratch, arguments), 1);
    }
    let info = |arguments| {
        scratch
            .gmonfix(&format!("info {arguments} --format json"))
            .json()
    };
    assert_eq!(info("app.exe gmon.out")["modules"][0]["path"], "app.exe");
    assert_eq!(info("app.exe")["format"], "binary");
}

#[test]
fn the_binary_that_the_profile_confirms_is_found_nearby_and_named() {
    let scratch = Scratch::with_sample("producers");
    scratch
        .gmonfix("twin.out")
        .ok()
        .says("using twin,")
        .says("next: gprof twin ");
    let info = scratch.gmonfix("info twin.out --format json").json();
    assert_eq!(info["candidates"], serde_json::json!(["twin"]));
    assert_eq!(info["modules"], serde_json::json!([]));

    let scratch = Scratch::new();
    scratch.copy_from(&repository("samples/win32-dll"), "build");
    assert_calls(&report(&scratch, "build/gmon.out"), 1);
    std::fs::rename(scratch.path("build/gmon.out"), scratch.path("gmon.out")).unwrap();
    scratch.gmonfix("report").exits(2).says("--dll");
    assert_calls(
        &report(&scratch, "--search-dir build --runtime-entry 6F000000"),
        1,
    );
}

#[test]
fn several_binaries_that_fit_are_listed_but_copies_count_once() {
    let scratch = Scratch::with_sample("win64-exe");
    let mut binary = scratch.read("app.exe");
    scratch.write("copy.exe", &binary);
    assert_calls(&report(&scratch, ""), 1);
    binary.push(0);
    scratch.write("other.exe", binary);
    scratch
        .gmonfix("report")
        .exits(1)
        .says("app.exe, other.exe");
}

#[test]
fn jobs_that_need_no_binary_look_for_none() {
    let scratch = Scratch::with_sample("win32-dll");
    assert!(placement(&scratch, "--shift 1000")["path"].is_null());
    assert!(placement(&scratch, "--to gnu").is_null());
}

#[test]
fn gprofs_flags_get_our_equivalent() {
    let scratch = Scratch::with_sample("win64-exe");
    for (arguments, ours) in [
        ("-p app.exe gmon.out", "`gmonfix report` prints the flat"),
        ("-b -q app.exe", "report --graph"),
        ("-bq app.exe", "report --graph"),
        ("report -A app.exe", "report --source"),
    ] {
        scratch.gmonfix(arguments).exits(2).says(ours);
    }
    scratch.gmonfix("-z").exits(2).says("unexpected argument");
}

#[test]
fn a_missing_gmon_out_is_explained() {
    let scratch = Scratch::new();
    for (arguments, status) in [
        ("", 2),
        ("report", 1),
        ("info", 1),
        ("report run/gmon.out", 1),
    ] {
        let run = scratch.gmonfix(arguments).exits(status);
        run.says("linked with -pg").says("gmonfix record");
    }
    scratch.write("gmon.41.out", "");
    scratch
        .gmonfix("report")
        .exits(1)
        .says("such as gmon.41.out");
}

#[test]
fn a_negative_shift_is_not_taken_for_a_flag_of_gprof() {
    let run = Scratch::with_sample("win32-dll").gmonfix("--dll mydll.dll --shift -A000");
    run.exits(1).says("does not fit");
}
