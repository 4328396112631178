//! PDB files, as lld writes them.

use super::{
    Frames, assert_same_frames, choose_addresses, frames_of, llvm_frames, look_up, with_lua,
};
use crate::harness::{Scratch, warning_codes};

/// Builds `shapes.exe` and `shapes.pdb` for Microsoft's ABI.
fn build_shapes(scratch: &Scratch, processor: &str, optimization: &str) {
    let script = format!(
        "clang++ --target={processor}-pc-windows-msvc {optimization} -g -gcodeview -c shapes.cpp -o shapes.obj
        lld-link /debug /opt:icf /entry:main /nodefaultlib shapes.obj"
    );
    scratch.shell(&script).ok();
}

#[test]
#[ignore = "second tier: needs Clang, lld, MinGW's libraries and Lua's sources"]
fn a_pdb_gives_the_frames_that_llvm_finds_in_it() {
    let scratch = with_lua();
    let script = "build() { clang --target=x86_64-w64-mingw32 -O1 -fuse-ld=lld l*.c $@ \
            -L$(dirname $(x86_64-w64-mingw32-gcc -print-libgcc-file-name)); }
        build -g -gcodeview -Wl,--pdb=lua.pdb -o lua.exe; build -gdwarf -o dwarf.exe";
    scratch.shell(script).ok();
    choose_addresses(&scratch, "lua.exe");
    let found = frames_of(&look_up(&scratch, "lua.exe"));
    let from_pdb = llvm_frames(&scratch, "lua.exe");
    assert_same_frames(&without_lines(&found), &without_lines(&from_pdb), "lua.exe");

    // LLVM 14 often takes the neighbouring line from a PDB, so the DWARF of the same code also counts.
    let from_dwarf = llvm_frames(&scratch, "dwarf.exe");
    let mut unconfirmed = 0;
    for ((found, from_pdb), from_dwarf) in found.iter().zip(&from_pdb).zip(&from_dwarf) {
        let is_confirmed = |frame| from_pdb.contains(frame) || from_dwarf.contains(frame);
        // Where DWARF says that code has no line, a PDB cannot.
        let has_lines = from_dwarf.iter().all(|&(.., line)| line != 0);
        unconfirmed += usize::from(has_lines && !found.iter().all(is_confirmed));
    }
    assert!(
        unconfirmed * 50 < found.len(),
        "{unconfirmed} of {}",
        found.len()
    );
}

fn without_lines(addresses: &[Frames]) -> Vec<Frames> {
    let mut addresses = addresses.to_vec();
    addresses
        .iter_mut()
        .flatten()
        .for_each(|(.., line)| *line = 0);
    addresses
}

#[test]
fn the_sample_pdb_is_read_with_no_outside_tool() {
    let run = Scratch::with_sample("names").gmonfix("symbols built/shapes.exe geo::hidden --lines");
    run.ok().prints("t geo::hidden").prints("shapes.cpp:6\n");
}

#[test]
fn a_name_that_is_not_found_comes_with_the_damage_that_explains_it() {
    let scratch = Scratch::with_sample("names/built");
    scratch.write("shapes.pdb", &scratch.read("shapes.pdb")[..4096]);
    scratch
        .gmonfix("symbols shapes.exe main")
        .exits(1)
        .says("shapes.pdb: cannot read it as a PDB")
        .says("no usable copy");
}

#[test]
#[ignore = "second tier: needs Clang and lld"]
fn microsofts_names_are_demangled_and_their_symbols_kept() {
    for processor in ["x86_64", "i686"] {
        let scratch = Scratch::with_sample("names");
        build_shapes(&scratch, processor, "-O1");
        let found = scratch
            .gmonfix("symbols shapes.exe geo::scale geo::hidden main --lines --format json")
            .json();
        let [scale, hidden, main] = &found["symbols"].as_array().unwrap()[..] else {
            panic!("{found:#}");
        };
        assert_eq!(scale["name"], "geo::scale(int)");
        assert_eq!(scale["symbol"], "?scale@geo@@YAXH@Z");
        assert_eq!([&hidden["letter"], &main["name"]], ["t", "main"]);
        assert_eq!(hidden["frames"][0]["line"], 6);
        assert!(
            hidden["frames"][0]["name"]
                .as_str()
                .unwrap()
                .ends_with("bump")
        );
    }
}

#[test]
#[ignore = "second tier: needs Clang and lld"]
fn a_pdb_is_found_by_its_id_and_another_builds_is_not_used() {
    let scratch = Scratch::with_sample("names");
    build_shapes(&scratch, "x86_64", "-O1");
    let script = r#"
        guid=$(llvm-pdbutil dump -summary shapes.pdb | sed -n 's/.*GUID: //p' | tr -d '{}-')
        mkdir -p bin store/shapes.pdb/${guid}1; mv shapes.exe bin
        cp shapes.pdb store/shapes.pdb/${guid}1; mv shapes.pdb renamed"#;
    scratch.shell(script).ok();
    let symbols = |flags: &str| scratch.gmonfix(&format!("symbols bin/shapes.exe -C {flags}"));
    symbols("").ok().says("shapes.pdb, which was not found");
    symbols("--search-dir store").ok().prints("geo::hidden");
    symbols("--debug-file renamed").ok().prints("geo::hidden");

    build_shapes(&scratch, "x86_64", "-O0");
    assert_eq!(
        symbols("").ok().says("their CodeView IDs differ").stdout,
        ""
    );
    symbols("--debug-file shapes.pdb")
        .exits(1)
        .says("their CodeView IDs differ");
}

#[test]
#[ignore = "second tier: needs Clang and lld"]
fn a_pdb_that_is_cut_gives_a_warning() {
    let scratch = Scratch::with_sample("names");
    build_shapes(&scratch, "x86_64", "-O1");
    let whole = scratch.read("shapes.pdb");
    for length in [30, 4096, whole.len() / 2, whole.len() - 5000] {
        scratch.write("shapes.pdb", &whole[..length]);
        let listing = scratch
            .gmonfix("symbols shapes.exe --lines --format json")
            .json();
        assert!(
            warning_codes(&listing).contains(&"bad-debug-file"),
            "{listing:#}"
        );
    }
}

#[test]
fn a_damaged_line_table_gives_a_warning_and_no_sign_of_a_crash() {
    /// A byte in a line table of the sample, whose damage makes the crate `pdb2` panic.
    const IN_LINE_TABLE: usize = 41_968;
    let scratch = Scratch::with_sample("names/built");
    let mut pdb = scratch.read("shapes.pdb");
    pdb[IN_LINE_TABLE] = 0x80;
    scratch.write("shapes.pdb", pdb);
    let run = scratch.gmonfix("symbols shapes.exe --lines").ok();
    let run = run.says("shapes.pdb: cannot read it as a PDB: its records contradict each other");
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
}
