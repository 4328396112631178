//! The manual and the help.

use std::fs;

use crate::harness::{Scratch, repository};

/// Each page's `sh` blocks, in order, are one script that starts at the top of a checkout. Blocks
/// marked `bash` build or install things, which `.ci/run` does itself.
#[test]
#[ignore = "second tier: needs the tools that the manual mentions"]
fn the_commands_in_the_manual_work() {
    let docs = fs::read_dir(repository("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    let mut commands = 0;
    for page in pages.chain([repository("README.md")]) {
        let text = fs::read_to_string(page).unwrap();
        let blocks = text
            .split("```")
            .filter_map(|block| block.strip_prefix("sh\n"));
        let script = blocks
            .collect::<String>()
            .replace("cargo run --release --", "gmonfix");
        commands += script.matches("gmonfix ").count();
        let scratch = Scratch::new();
        scratch.copy_from(&repository("samples"), "samples");
        scratch.shell(&script).ok();
    }
    assert!(commands > 20);
}

#[test]
fn every_help_has_an_example() {
    let scratch = Scratch::new();
    for command in [
        "",
        "report",
        "leaks",
        "allocator",
        "info",
        "symbols",
        "symbolize",
        "generate",
        "record",
        "runtime",
    ] {
        let help = scratch.gmonfix(&format!("{command} --help")).ok().stdout;
        let examples = help.split_once("Example").unwrap().1;
        assert!(examples.contains(&format!("gmonfix {command}")), "{help}");
    }
}

#[test]
fn a_mistyped_or_misplaced_command_is_pointed_out() {
    for arguments in ["reprot gmon.out", "--dll mydll.dll report"] {
        let run = Scratch::with_sample("win32-dll").gmonfix(arguments);
        run.exits(2).says("start with `gmonfix report`");
    }
}

#[test]
fn manual_pages_and_completions_know_the_flags() {
    let scratch = Scratch::new();
    scratch.gmonfix("generate share").ok();
    assert!(
        scratch
            .text("share/man/gmonfix.1")
            .contains(r"runtime\-entry")
    );
    assert!(
        scratch
            .text("share/man/gmonfix-report.1")
            .contains(r"baseline\-dll")
    );
    for script in ["gmonfix.bash", "_gmonfix", "gmonfix.fish", "_gmonfix.ps1"] {
        assert!(
            scratch
                .text(&format!("share/completions/{script}"))
                .contains("runtime-entry")
        );
    }
}
