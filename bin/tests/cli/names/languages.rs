//! Ada and Fortran.

use crate::harness::{Scratch, named};

#[test]
#[ignore = "second tier: needs GNAT"]
fn ada_is_demangled_and_patterns_for_either_spelling_match() {
    let scratch = Scratch::with_sample("names");
    scratch
        .shell("gnatmake -q -pg demo.adb -largs -pg; ./demo")
        .ok();
    for pattern in ["^demo__geo__Oadd", r#"geo\."\+""#] {
        let report = scratch
            .gmonfix(&format!(
                "report --dll demo --focus {pattern} --format json"
            ))
            .json();
        let add = named(&report["functions"], r#"demo.geo."+""#);
        assert_eq!(add["self"]["calls"], 1000);
        assert!(
            add["symbol"]
                .as_str()
                .unwrap()
                .starts_with("demo__geo__Oadd")
        );
    }
}

#[test]
#[ignore = "second tier: needs GNAT and c++filt"]
fn the_names_in_gnats_library_are_those_that_binutils_gives() {
    let scratch = Scratch::new();
    let listing = scratch
        .shell("gmonfix symbols /usr/lib/*/libgnat-*.so --format json")
        .json();
    let rows = listing["symbols"].as_array().unwrap().iter();
    let functions: Vec<_> = rows.filter(|row| row["letter"] == "T").collect();
    let symbols = functions
        .iter()
        .map(|row| format!("{}\n", row["symbol"].as_str().unwrap()));
    scratch.write("symbols", symbols.collect::<String>());
    let expected = scratch.shell("c++filt --format=gnat < symbols").ok().stdout;
    let mut different = Vec::new();
    for (row, expected) in functions.iter().zip(expected.lines()) {
        // It gives up on a few names that we can read, and puts those in angle brackets.
        if row["name"] != expected && !expected.starts_with('<') {
            different.push(format!("{}: {} for {expected}", row["symbol"], row["name"]));
        }
    }
    assert!(
        functions.len() > 5000 && different.is_empty(),
        "{} differ: {:#?}",
        different.len(),
        &different[..different.len().min(20)]
    );
}

#[test]
#[ignore = "second tier: needs gfortran"]
fn fortran_is_named_as_by_gdb() {
    let scratch = Scratch::with_sample("names");
    for (flags, names) in [
        (
            "-g",
            ["solver::relax", "solver::relax::inner", "old77", "heat"],
        ),
        ("", ["solver::relax", "inner.0", "old77_", "MAIN__"]),
    ] {
        scratch
            .shell(&format!("gfortran -pg {flags} heat.f90 -o heat; ./heat"))
            .ok();
        let report = scratch.gmonfix("report --dll heat --format json").json();
        let calls = names.map(|name| named(&report["functions"], name)["self"]["calls"].clone());
        assert_eq!(calls, [1000, 1000, 1000, 1]);
    }
}

#[test]
fn a_name_is_demangled_only_where_the_binary_shows_its_language() {
    let scratch = Scratch::with_sample("win32-dll");
    let names = "00000010 T geo__step\n00000020 T __solver_MOD_relax\n";
    scratch.write("c.nm", names);
    scratch.write(
        "mixed.nm",
        format!("{names}         U __gnat_finalize\n         U _gfortran_st_write\n"),
    );
    scratch.gmonfix("symbols -C --nm c.nm").ok().prints(names);
    scratch
        .gmonfix("symbols -C --nm mixed.nm")
        .ok()
        .prints("T geo.step")
        .prints("T solver::relax");
}
