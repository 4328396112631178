//! The symbol table, and look-ups in it.

use super::*;

#[test]
fn a_name_is_found_however_it_is_decorated() {
    let scratch = Scratch::with_sample("win32-dll");
    for name in ["entry", "_entry", "mydll!entry", "0x1f000004"] {
        scratch
            .gmonfix(&format!("symbols mydll.dll {name}"))
            .ok()
            .prints("1f000000 T _entry");
    }
    scratch
        .gmonfix("symbols mydll.dll work.c:tokenize")
        .ok()
        .prints(" t _tokenize");
    scratch
        .gmonfix("symbols mydll.dll tokenise")
        .exits(1)
        .says("tokenize");
}

#[test]
fn queries_that_fail_do_not_cost_the_other_answers() {
    Scratch::with_sample("win32-dll")
        .gmonfix("symbols mydll.dll 0x10 entry 0x20 tokenize")
        .exits(1)
        .prints("T _entry")
        .prints("t _tokenize")
        .says("the address 0x10")
        .says("the address 0x20");
}

#[test]
fn constructors_that_demangle_alike_are_listed_and_none_is_picked() {
    let scratch = Scratch::with_sample("win64-cpp-dll");
    let run = scratch.gmonfix("symbols shapes.dll geo::Shape::Shape");
    run.exits(1)
        .says("_ZN3geo5ShapeC1Ev")
        .says("_ZN3geo5ShapeC2Ev");
    scratch
        .gmonfix("symbols shapes.dll geo::scale(int)")
        .ok()
        .prints("_ZN3geo5scaleEi");
}

#[track_caller]
fn assert_same_table(scratch: &Scratch, nm: &str, binary: &str) {
    let script = format!("diff <(gmonfix symbols {binary} | sort) <({nm} {binary} | sort)");
    scratch
        .shell(&format!("{script} && gmonfix symbols {binary}"))
        .ok()
        .prints(" T ");
}

#[test]
#[ignore = "second tier: needs nm for PE files"]
fn the_table_is_that_of_nm() {
    for sample in SAMPLES {
        assert_same_table(
            &Scratch::with_sample(sample),
            "nm",
            &facts(sample, "gmon.out").binary,
        );
    }
    let scratch = Scratch::with_sample("linux-so");
    scratch.shell("strip libwork.so").ok();
    assert_same_table(&scratch, "nm -D", "libwork.so");
}

#[test]
#[ignore = "second tier: needs clang, lld and llvm-nm"]
fn mach_o_and_xcoff_tables_are_those_of_llvm_nm() {
    let scratch = Scratch::new();
    let source = "int counter = 1; static int helper(void) { return counter; }
        int entry(void) { return helper(); }";
    scratch.write("a.c", source);
    let script = "clang --target=arm64-apple-macos11 -c a.c -o a.o
        $(clang -print-prog-name=ld64.lld) -arch arm64 -platform_version macos 11 11 -dylib a.o -o a.dylib
        clang --target=powerpc-ibm-aix -fintegrated-as -c a.c -o aix.o";
    scratch.shell(script).ok();
    assert_same_table(&scratch, "llvm-nm", "a.dylib");
    scratch
        .gmonfix("symbols a.dylib helper")
        .ok()
        .prints(" t _helper");
    let functions = |tool| format!("<({tool} aix.o | grep -iE ' t [.](entry|helper)' | sort)");
    let script = format!(
        "diff {} {}",
        functions("gmonfix symbols"),
        functions("llvm-nm")
    );
    scratch.shell(&script).ok();
    scratch
        .gmonfix("symbols aix.o .helper")
        .ok()
        .prints(" t .helper");
}

#[test]
#[ignore = "second tier: needs MinGW and rustc"]
fn stdcall_exports_and_rust_names_are_found() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "__declspec(dllexport) int __stdcall entry(int a, int b) { return a + b; }",
    );
    scratch.write(
        "a.rs",
        "mod parts { pub fn work() {} } fn main() { parts::work() }",
    );
    let script =
        "i686-w64-mingw32-gcc -shared a.c -o a.dll && i686-w64-mingw32-strip a.dll -o bare.dll
        rustc a.rs";
    scratch.shell(script).ok();
    for name in ["entry", "_entry", "_entry@8"] {
        scratch
            .gmonfix(&format!("symbols a.dll {name}"))
            .ok()
            .prints(" T _entry@8");
        scratch
            .gmonfix(&format!("symbols bare.dll {name}"))
            .ok()
            .prints(" T entry@8");
    }
    scratch
        .gmonfix("symbols a a::parts::work")
        .ok()
        .prints("5parts4work");
}
