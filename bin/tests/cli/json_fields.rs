//! `docs/json.md` against real documents: it has every field that they have, and no other.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::harness::{Scratch, repository};

/// The fields that no file in `samples/` gives, each with the title of its section. The tests in
/// `gmon::reports`, `hook::planted`, `leaks::conclusions` and `leaks::live` make inputs that do.
const FIELDS_WITHOUT_A_SAMPLE: [(&str, &str); 4] = [
    ("`report`", "blocks"),
    ("`leaks`", "owner_advice"),
    ("`leaks`", "pause_seconds"),
    ("`leaks`", "processes"),
];

/// The text between each pair of backquotes.
fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The words of `code` that can be the names of fields.
fn names_in(code: &str) -> impl Iterator<Item = &str> {
    let words = code.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    words.filter(|word| !word.is_empty())
}

/// The fields of the objects that `text` spells out, as in `[{path, frames: [name]}]`.
fn fields_in_braces(text: &str) -> impl Iterator<Item = &str> {
    let objects = code_spans(text).filter(|span| span.contains('{'));
    let members = objects.flat_map(|span| span.split(['{', ',']).skip(1));
    members.filter_map(|member| names_in(member).next())
}

/// Adds to `keys` those of `value` and of all that it holds.
fn add_keys<'a>(value: &'a Value, keys: &mut BTreeSet<&'a str>) {
    match value {
        Value::Array(elements) => elements.iter().for_each(|element| add_keys(element, keys)),
        Value::Object(fields) => {
            for (key, value) in fields {
                keys.insert(key);
                // A scan's report is a document of its own, which has its own section.
                if key != "report" {
                    add_keys(value, keys);
                }
            }
        }
        _ => {}
    }
}

/// Compares the section with `title` with what `commands` print in `samples/`.
#[track_caller]
fn assert_section_describes(title: &str, commands: &[&str]) {
    let page = fs::read_to_string(repository("docs/json.md")).unwrap();
    let mut sections = page.split("\n## ");
    let introduction = sections.next().unwrap();
    let section = sections.find(|it| it.starts_with(title)).unwrap();
    let scratch = Scratch::with_sample("");
    let documents = Vec::from_iter(commands.iter().map(|command| {
        let run = scratch.gmonfix(&format!("{command} --format json"));
        serde_json::from_str::<Value>(&run.stdout)
            .unwrap_or_else(|_| panic!("{command}: {}", run.stderr))
    }));

    let mut undocumented = BTreeSet::new();
    for document in &documents {
        assert_eq!(document["schema"], 1);
        assert!(document["warnings"].is_array());
        add_keys(document, &mut undocumented);
    }
    for span in code_spans(introduction).chain(code_spans(section)) {
        for name in names_in(span) {
            undocumented.remove(name);
        }
    }
    let absent = fields_that_no_document_has(section, &documents);
    assert!(
        undocumented.is_empty() && absent.is_empty(),
        "not documented: {undocumented:?}\nnever printed: {absent:?}"
    );
}

/// Goes through the rows of the tables in `section`. The first cell of each names fields of a
/// document, and the second may spell out the fields inside those.
fn fields_that_no_document_has(section: &str, documents: &[Value]) -> Vec<String> {
    let mut absent = Vec::new();
    for row in section.lines().filter(|line| line.starts_with("| `")) {
        let (fields, description) = row.split_once(" | ").unwrap();
        let lacks_sample = |&(title, field): &(&str, &str)| {
            section.starts_with(title) && code_spans(fields).eq([field])
        };
        if FIELDS_WITHOUT_A_SAMPLE.iter().any(lacks_sample) {
            continue;
        }
        let mut inner_keys = BTreeSet::new();
        for field in code_spans(fields) {
            let values = Vec::from_iter(documents.iter().filter_map(|it| it.get(field)));
            if values.is_empty() {
                absent.push(field.to_owned());
            }
            for value in values {
                add_keys(value, &mut inner_keys);
            }
        }
        let inner = fields_in_braces(description).filter(|name| !inner_keys.contains(name));
        absent.extend(inner.map(|name| format!("{name} in {fields}")));
    }
    absent
}

#[test]
fn the_rewrite() {
    assert_section_describes(
        "The rewrite",
        &[
            "win32-dll/gmon.out --dll win32-dll/mydll.dll --runtime-entry 0x6F000000 -o fixed.out",
            "heap/jemalloc.heap --dll heap/libstore.so --sysroot heap -o fixed.out",
        ],
    );
}

#[test]
fn info() {
    assert_section_describes(
        "`info`",
        &[
            "info linux-so/gmon.out --dll linux-so/libwork.so",
            "info win32-dll/gmon.out",
            "info heap/gperftools.0003.heap --sysroot heap",
            "info cores/glibc.core.zst",
            "info win32-dll/mydll.dll",
            "info win64-exe/gmon.out win64-exe/second.out",
        ],
    );
}

#[test]
fn symbols() {
    let command = "symbols win32-dll/mydll.dll entry 0x1f000010 --lines";
    assert_section_describes("`symbols`", &[command]);
}

#[test]
fn symbolize() {
    let command = "symbolize plugins/lsan.log --search-dir plugins/plugins -o named.log";
    assert_section_describes("`symbolize`", &[command]);
}

#[test]
fn stacks() {
    assert_section_describes("`stacks`", &["stacks minidump/crash.dmp"]);
}

#[test]
fn report() {
    let (first, last) = ("heap/gperftools.0001.heap", "heap/gperftools.0003.heap");
    let policy = "--sysroot heap --policy policies/components.policy";
    assert_section_describes(
        "`report`",
        &[
            "report win32-dll/gmon.out --dll win32-dll/mydll.dll --graph --lines --source .",
            "report tools/lsan.log",
            "report recordings/stacks --dll recordings/forks",
            &format!("report {last} --baseline {first} --sysroot heap --fail-above 1%"),
            &format!("report {first} {last} --sysroot heap --series"),
            &format!("report {first} {last} {policy} --explain images"),
            &format!("report {last} {policy} --policy policies/purpose.policy"),
        ],
    );
}

#[test]
fn leaks_and_allocator() {
    assert_section_describes(
        "`leaks` and `allocator`",
        &[
            "leaks cores/later.core.zst --baseline cores/glibc.core.zst --sysroot cores --preview",
            "leaks cores/glibc.core.zst --sysroot cores --list --retained --why 0x5634b01b7b90",
            "leaks cores/libumem.core.zst --sysroot cores --sort total --fail-on definite",
            "allocator cores/damaged.core.zst --sysroot cores --verify",
        ],
    );
}
