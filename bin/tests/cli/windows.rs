//! `gmonfix.exe` under Wine, against the Linux build.

use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{Run, Scratch, repository};

/// What Rust's library needs and Wine 8 lacks.
const RANDOM: &str = "#include <windows.h>
    BOOLEAN NTAPI SystemFunction036(void *, ULONG);
    __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) {
        return SystemFunction036(data, size);
    }";

/// The Windows build of the sources as they are now, so that no test runs a stale one.
static EXECUTABLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut build = Command::new(repository("scripts/build-windows"));
    let built = Scratch::new().run(&mut build).ok();
    std::fs::read(built.stdout.trim_end()).unwrap()
});

/// A sample, and the library without which no `gmonfix.exe` starts under Wine.
pub(crate) fn folder_for_wine(sample: &str) -> Scratch {
    let scratch = Scratch::with_sample(sample);
    scratch.write("random.c", RANDOM);
    scratch
        .shell("x86_64-w64-mingw32-gcc -shared random.c -o bcryptprimitives.dll")
        .ok();
    scratch
}

/// A sample, and gmonfix.exe.
pub(crate) fn with_executable(sample: &str) -> Scratch {
    let scratch = folder_for_wine(sample);
    scratch.write("gmonfix.exe", &*EXECUTABLE);
    scratch
}

fn windows() -> Scratch {
    let scratch = with_executable("win32-dll");
    for folder in ["win64-exe", "heap", "policies", "cores"] {
        scratch.copy_from(&repository("samples").join(folder), folder);
    }
    scratch
}

/// Runs a script in which `exe` is the Windows build. Wine's services would hold a pipe open, so
/// they start first.
pub(crate) fn shell(scratch: &Scratch, script: &str) -> Run {
    let start = "export WINEDEBUG=-all LC_ALL=C.UTF-8
        wineserver -p60 >/dev/null 2>&1 || true; wine cmd /c exit >/dev/null 2>&1
        exe() { timeout -k 1 60 wine gmonfix.exe \"$@\"; }";
    scratch.shell(&format!("{start}\n{script}"))
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn the_results_are_those_of_linux_even_through_a_pipe() {
    let scratch = windows();
    let script = r#"
        same() { cmp <(exe "$@" | cat) <(gmonfix "$@"); test -n "$(gmonfix "$@" | tr -d '\0')"; }
        exe --dll mydll.dll --runtime-entry 0x6F000000
        cmp gmon2.out <(gmonfix --dll mydll.dll -o -)
        same --dll mydll.dll -o -
        cat gmon.out | exe - --dll mydll.dll -o - | cmp gmon2.out
        for format in text json html svg csv gprof pprof callgrind folded dot; do
            same report --dll mydll.dll --lines --graph --format $format
        done
        same symbols mydll.dll
        same report heap/jemalloc.heap --sysroot heap --policy policies/components.policy
        same leaks cores/glibc.core.zst --sysroot cores --list"#;
    shell(&scratch, script).ok();
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn paths_may_be_as_windows_users_have_them() {
    let scratch = windows();
    let script = r#"
        mv win64-exe 'Größe und 測定'
        exe 'Größe und 測定\*.out' --dll '.\GRÖßE und 測定\App.exe' -o 'Größe und 測定\sum é.bin'
        cmp Größe*/sum*.bin <(gmonfix Größe*/{gmon,second}.out --dll Größe*/app.exe -o -)
        ! exe --dll mydll.dll -o '.\GMON.OUT'"#;
    shell(&scratch, script)
        .ok()
        .says(r"wrote Größe und 測定\sum é.bin")
        .says("would replace the input");
    let run = shell(
        &scratch,
        r"mv Größe* runs; exe report 'runs\*.out' -b 'runs\app.exe'",
    );
    run.ok().prints("7,100  checksum");
}

#[test]
#[ignore = "second tier: needs Wine, MinGW and Rust for Windows"]
fn text_may_be_saved_by_powershell_or_notepad() {
    let scratch = windows();
    let script = r#"
        notepad() { printf '\xef\xbb\xbf'; sed 's/$/\r/'; }
        powershell() { notepad | iconv -f utf-8 -t utf-16le; }
        for save in cat notepad powershell; do
            nm mydll.dll | $save > mydll.nm
            echo 'größe malloc checksum' | $save > rules
            exe report --nm mydll.nm --policy rules --top 3 > $save.txt
        done
        cmp cat.txt notepad.txt && cmp cat.txt powershell.txt && cat cat.txt"#;
    shell(&scratch, script)
        .ok()
        .prints("größe")
        .prints("3,550  checksum");
}
