//! The manual and the help, against what the command accepts and prints.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use crate::harness::{GMONFIX, Scratch, repository};

/// The commands, of which the first is the rewrite.
const COMMANDS: [&str; 11] = [
    "",
    "report",
    "leaks",
    "stacks",
    "allocator",
    "info",
    "symbols",
    "symbolize",
    "generate",
    "record",
    "runtime",
];

/// The flags of other tools that the manual's prose mentions on their own.
const OTHER_TOOLS_FLAGS: [&str; 10] = [
    "--aspace-minaddr=0x200000000",
    "--detailed-freq=1",
    "--enable-prof",
    "--icf",
    "--keep-debuginfo=yes",
    "--raw",
    "--show-leak-kinds=all",
    "--threshold=0",
    "--xml",
    "--xtree-memory-file=NAME.ms",
];

/// Stands for any text within a line of shown output or, as a line of its own, for any lines.
const ELLIPSIS: &str = "…";
/// What a script prints before the output of each of its blocks.
const BLOCK_SEPARATOR: &str = "--- the next block ---";

/// The README, or a page in `docs/`.
struct Page {
    name: String,
    /// The text outside the blocks.
    prose: String,
    blocks: Vec<Block>,
}

/// A fenced block of a page.
struct Block {
    /// What follows the opening fence, such as `sh` or `text`.
    kind: String,
    text: String,
}

impl Page {
    fn read(name: String) -> Self {
        let text = fs::read_to_string(repository(&name)).unwrap();
        let fenced = text.split("```").skip(1).step_by(2);
        let blocks = fenced.map(|block| {
            let (kind, text) = block.split_once('\n').unwrap();
            Block {
                kind: kind.to_owned(),
                text: text.replace("cargo run --", "gmonfix"),
            }
        });
        Self {
            name,
            prose: text.split("```").step_by(2).collect(),
            blocks: blocks.collect(),
        }
    }

    /// The text between each pair of backquotes in the prose.
    fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// Runs the `sh` blocks as one script, at the top of a checkout. Returns what each printed.
    fn run(&self) -> Vec<String> {
        let mut script = "exec 2>&1\n".to_owned();
        for block in self.blocks.iter().filter(|block| block.kind == "sh") {
            script += &format!("echo '{BLOCK_SEPARATOR}'\n{}", block.text);
        }
        let scratch = Scratch::new();
        scratch.copy_from(&repository("samples"), "samples");
        let printed = scratch.shell(&script).ok().stdout;
        let outputs = printed.split(BLOCK_SEPARATOR).skip(1);
        outputs.map(str::to_owned).collect()
    }
}

fn pages() -> Vec<Page> {
    let entries = fs::read_dir(repository("docs")).unwrap();
    let docs = entries.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names = docs.filter(|name| name.ends_with(".md"));
    let all = names.chain(["README.md".to_owned()]);
    all.map(Page::read).collect()
}

/// Whether `shown` is an excerpt of `printed`: it has whole lines, and an [`ELLIPSIS`] for whatever
/// it leaves out between its first and its last.
fn is_excerpt(shown: &str, printed: &str) -> bool {
    let printed = Vec::from_iter(printed.lines().map(str::trim_end));
    let mut rest = &printed[..];
    for passage in Vec::from_iter(shown.lines()).split(|&line| line == ELLIPSIS) {
        let starts_at = |&start: &usize| {
            let mut pairs = passage.iter().zip(&rest[start..]);
            start + passage.len() <= rest.len()
                && pairs.all(|(shown, printed)| is_same_line(shown, printed))
        };
        match (0..=rest.len()).find(starts_at) {
            Some(start) => rest = &rest[start + passage.len()..],
            None => return false,
        }
    }
    true
}

fn is_same_line(shown: &str, printed: &str) -> bool {
    match shown.split_once(ELLIPSIS) {
        Some((start, end)) => printed
            .strip_prefix(start)
            .is_some_and(|rest| rest.ends_with(end)),
        None => shown == printed,
    }
}

#[test]
fn shown_output_may_leave_out_only_what_it_marks() {
    let printed = "one\ntwo and a half\nthree\nfour\n";
    for shown in ["three\nfour", "one\n…\nfour\n…", "one\ntwo …", "… half"] {
        assert!(is_excerpt(shown, printed), "{shown}");
    }
    for shown in ["two", "one\nthree", "four\n…\none", "four\nfive", "one …"] {
        assert!(!is_excerpt(shown, printed), "{shown}");
    }
}

/// A `text` block shows output of the `sh` block before it. What cannot be made from `samples/` is
/// in a `text example` block. Blocks marked `bash` build or install things, or need the reader's
/// own program.
#[test]
#[ignore = "second tier: needs the tools that the manual mentions"]
fn the_commands_in_the_manual_print_what_it_shows() {
    let (mut compared, mut stale) = (0, String::new());
    for page in pages() {
        let (mut outputs, mut printed) = (page.run().into_iter(), String::new());
        for block in &page.blocks {
            if block.kind == "sh" {
                printed = outputs.next().unwrap();
            } else if block.kind == "text" {
                compared += 1;
                if !is_excerpt(&block.text, &printed) {
                    stale += &format!("{} shows\n{}for{printed}\n", page.name, block.text);
                }
            }
        }
    }
    assert!(stale.is_empty(), "{stale}");
    assert!(compared > 20);
}

#[test]
#[ignore = "second tier: needs gprof"]
fn the_session_that_opens_the_readme_is_that_of_the_sample() {
    let scratch = Scratch::with_sample("win32-dll");
    let readme = Page::read("README.md".to_owned());
    let steps = Vec::from_iter(readme.blocks[0].text.split("$ ").skip(1));
    assert_eq!(steps.len(), 2);
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap();
        let printed = scratch.shell(command).ok().stdout;
        assert!(is_excerpt(shown.trim_end(), &printed), "{printed}");
    }
}

/// Whether gmonfix can parse `arguments`, in which a word such as `FILE` stands for any value. It
/// comes to `--help` only after them, and then does nothing else.
fn accepts(scratch: &Scratch, arguments: &str) -> bool {
    let is_end = |word: &str| ["#", "|", "||", "&&", ">", "--"].contains(&word);
    let is_placeholder = |word: &str| !word.starts_with('-') && word == word.to_uppercase();
    let words = arguments
        .split_whitespace()
        .take_while(|word| !is_end(word))
        .map(|word| if is_placeholder(word) { "1" } else { word });
    let run = scratch.run(Command::new(GMONFIX).args(words).arg("--help"));
    run.status == Some(0)
}

#[test]
fn every_command_line_in_the_manual_is_accepted() {
    let scratch = Scratch::new();
    assert!(!accepts(&scratch, "report --no-such-flag"));
    assert!(!accepts(&scratch, "report --sort no-such-order"));
    let (mut tried, mut refused) = (0, Vec::new());
    for page in pages() {
        let lines = page.blocks.iter().flat_map(|block| block.text.lines());
        for line in lines.chain(page.code_spans()) {
            let Some(arguments) = line.strip_prefix("gmonfix ") else {
                continue;
            };
            tried += 1;
            if !accepts(&scratch, arguments) {
                refused.push(format!("{}: {line}", page.name));
            }
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
    assert!(tried > 80);
}

/// The flag that a span of code is, if any. `--to gnu\|bsd` gives one for each value.
fn flags_in(span: &str) -> Vec<String> {
    if !span.starts_with("--") || span.starts_with("---") {
        return Vec::new();
    }
    let Some((flag, values)) = span.split_once(' ') else {
        return vec![span.to_owned()];
    };
    let values = values.split("\\|");
    values.map(|value| format!("{flag} {value}")).collect()
}

#[test]
fn every_flag_in_the_manuals_prose_is_accepted_by_some_command() {
    let (scratch, pages) = (Scratch::new(), pages());
    let spans = pages.iter().flat_map(Page::code_spans);
    let help_of = |command| scratch.gmonfix(&format!("{command} --help")).ok().stdout;
    let helps = BTreeMap::from(COMMANDS.map(|command| (command, help_of(command))));
    let mut flags = BTreeSet::from_iter(spans.flat_map(flags_in));
    assert!(flags.len() > 40);
    // A flag that takes a value may be named without one.
    flags.retain(|flag| {
        let is_ours = |command| {
            accepts(&scratch, &format!("{command} {flag}"))
                || helps[command].contains(&format!("{flag} <"))
        };
        !COMMANDS.into_iter().any(is_ours)
    });
    assert_eq!(Vec::from_iter(flags), OTHER_TOOLS_FLAGS);
}

#[test]
fn every_help_has_an_example() {
    let scratch = Scratch::new();
    for command in COMMANDS {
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
