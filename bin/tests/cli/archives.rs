//! The archives and wheels that `scripts/release` makes, installed as a user would.

use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{Scratch, repository};
use crate::record::calls::assert_profile_is_as_planted;
use crate::windows;

/// The folder with a release of the sources as they are now, so that no test installs a stale one.
static DIST: LazyLock<String> = LazyLock::new(|| {
    let mut release = Command::new(repository("scripts/release"));
    Scratch::new().run(&mut release).ok();
    repository("dist").display().to_string()
});

/// The start of a script in which `old_gmonfix` is the released command on glibc 2.17, the glibc of
/// CentOS 7. That glibc is in `$sysroot`.
fn on_the_oldest_glibc() -> String {
    let dist = &*DIST;
    format!(
        r#"tar xf "{dist}"/*-linux-x86_64.tar.gz --strip-components=1
        sysroot=$GMONFIX_GLIBCS/2.17/x86_64-conda-linux-gnu/sysroot
        loader=$sysroot/lib64/ld-linux-x86-64.so.2
        old_gmonfix() {{
            "$loader" --library-path "$sysroot/lib64:$GMONFIX_GLIBCS/runtime/lib" ./gmonfix "$@"
        }}"#
    )
}

#[test]
#[ignore = "second tier: needs what scripts/release needs"]
fn the_linux_archive_gives_the_same_results_on_glibc_2_17() {
    let scratch = Scratch::with_sample("win32-dll");
    scratch.copy_from(&repository("samples/cores"), "cores");
    let script = r#"
        same() { old_gmonfix "$@" >old; gmonfix "$@" | cmp old; test -s old; }
        same --dll mydll.dll -o -
        same report --dll mydll.dll --lines --graph
        same leaks cores/jemalloc.core.zst --sysroot cores --list
        test -s man/gmonfix.1
        test -s CHANGELOG.md"#;
    scratch.shell(&(on_the_oldest_glibc() + script)).ok();
}

#[test]
#[ignore = "second tier: needs what scripts/release needs"]
fn the_linux_archive_records_a_program_on_glibc_2_17() {
    // Unlike a RUNPATH, an RPATH also finds the libraries that the recorder needs.
    let script = r#"
        ./build gcc --sysroot="$sysroot" -B"$sysroot/usr/lib64" -L"$sysroot/lib64" -no-pie -pthread \
            -Wl,--dynamic-linker="$loader",--disable-new-dtags,-rpath="$sysroot/lib64" \
            -Wl,--no-as-needed -ldl
        old_gmonfix record -- ./host
        grep -q /libc-2.17.so gmon.*.maps"#;
    assert_profile_is_as_planted(&(on_the_oldest_glibc() + script));
}

/// The recorder in it was built for glibc 2.17, and here it meets the system's.
#[test]
#[ignore = "second tier: needs Python, and what scripts/release needs"]
fn the_linux_wheel_records_a_program_from_a_fresh_virtual_environment() {
    let dist = &*DIST;
    assert_profile_is_as_planted(&format!(
        r#"python3 -m venv fresh
        fresh/bin/pip install -q --no-index --find-links "{dist}" gmonfix
        ./build gcc
        fresh/bin/gmonfix record -- ./host"#
    ));
}

#[test]
#[ignore = "second tier: needs pipx, uv, and what scripts/release needs"]
fn pipx_and_uvx_take_the_linux_wheel() {
    let dist = &*DIST;
    let script = format!(
        r#"wheel=$(echo "{dist}"/*linux*.whl)
        export PIPX_HOME=$PWD/pipx PIPX_BIN_DIR=$PWD/bin PIPX_MAN_DIR=$PWD/man UV_CACHE_DIR=$PWD/uv
        pipx install "$wheel"
        bin/gmonfix --dll mydll.dll -o from-pipx
        uvx --offline --from "$wheel" gmonfix --dll mydll.dll -o from-uvx
        gmonfix --dll mydll.dll
        cmp gmon2.out from-pipx
        cmp gmon2.out from-uvx"#
    );
    Scratch::with_sample("win32-dll").shell(&script).ok();
}

#[test]
#[ignore = "second tier: needs Python, Wine, and what scripts/release needs"]
fn the_windows_wheel_and_archive_hold_a_command_that_runs() {
    let dist = &*DIST;
    let script = format!(
        r#"python3 -m pip install -q --no-index --find-links "{dist}" --platform win_amd64 \
            --only-binary :all: --target from-wheel gmonfix
        python3 -m zipfile --extract "{dist}"/*.zip from-archive
        cmp from-wheel/bin/gmonfix.exe from-archive/*/gmonfix.exe
        mv from-wheel/bin/gmonfix.exe .
        exe report --dll mydll.dll"#
    );
    let run = windows::shell(&windows::folder_for_wine("win32-dll"), &script);
    run.ok().prints("3,550  checksum");
}
