//! The files of other tools that are recognized and not read, and what to make in their place.

use super::{apport, scan};

/// A kind of file that is not read.
struct ForeignFormat {
    /// Takes the first bytes of a file, and the same as text.
    recognize: fn(&[u8], &str) -> bool,
    /// What the file is, and how to get one that is read.
    explanation: &'static str,
}

static FOREIGN_FORMATS: &[ForeignFormat] = &[
    ForeignFormat {
        recognize: |bytes, _| apport::is_report(bytes),
        explanation: apport::EXPLANATION,
    },
    ForeignFormat {
        recognize: |bytes, _| bytes.starts_with(b"PERFILE2") || bytes.starts_with(b"2ELIFREP"),
        explanation: "this is a perf.data recording, which is read as text; \
            `perf script -i FILE > perf.txt` writes that",
    },
    ForeignFormat {
        recognize: |_, head| is_json_with(head, "\"dhatFileVersion\""),
        explanation: "this is the output of DHAT, which its dh_view.html shows; \
            `valgrind --tool=massif PROGRAM` or `heaptrack PROGRAM` writes a heap profile that is read",
    },
    ForeignFormat {
        recognize: |_, head| head.starts_with("----") && head.contains("ms_print arguments:"),
        explanation: "this is what ms_print made of a massif profile; give the massif.out itself",
    },
    ForeignFormat {
        recognize: |_, head| {
            head.starts_with('#') && (head.contains("# Overhead ") || head.contains("# Children "))
        },
        explanation: "this is the text of `perf report`, which has no whole stacks; \
            `perf script > perf.txt` writes a profile that is read",
    },
    ForeignFormat {
        recognize: |_, head| is_callgrind(head),
        explanation: "this is a callgrind or cachegrind profile, which has no whole stacks; \
            KCachegrind shows it, and `perf record -g PROGRAM && perf script > perf.txt` writes a \
            profile that is read",
    },
    ForeignFormat {
        recognize: |_, head| is_json_with(head, "\"snapshot\"") && head.contains("\"node_fields\""),
        explanation: "this is a V8 heap snapshot of JavaScript objects, which Chrome's DevTools \
            show; `heaptrack node SCRIPT` records the native heap in a file that is read",
    },
    ForeignFormat {
        recognize: |_, head| is_json_with(head, "\"callFrame\""),
        explanation: "this is a V8 profile, which Chrome's DevTools show; \
            `perf record -g node --perf-basic-prof SCRIPT && perf script > perf.txt` writes one \
            that is read",
    },
    ForeignFormat {
        recognize: |_, head| head.starts_with("<?xml") && head.contains("<valgrindoutput>"),
        explanation: "this is Valgrind's XML; `valgrind --leak-check=full --log-file=FILE PROGRAM`, \
            without --xml, writes a report that is read",
    },
    ForeignFormat {
        recognize: |bytes, _| bytes.starts_with(b"BZh") && bytes.get(4..10) == Some(b"1AY&SY"),
        explanation: "this file is packed with bzip2; `bunzip2 -k FILE` unpacks it",
    },
];

/// What a file is and what to make in its place, if it is of a kind that is known and not read.
pub(crate) fn explanation(bytes: &[u8]) -> Option<&'static str> {
    let head = scan::head(bytes);
    let mut formats = FOREIGN_FORMATS.iter();
    let format = formats.find(|format| (format.recognize)(bytes, head.trim_start()))?;
    Some(format.explanation)
}

fn is_json_with(head: &str, key: &str) -> bool {
    head.starts_with('{') && head.contains(key)
}

/// Whether `head` starts a Callgrind file. Only newer files start with a comment that names the
/// format, but all list their events.
fn is_callgrind(head: &str) -> bool {
    const STARTS: [&str; 5] = [
        "# callgrind format",
        "version: ",
        "desc: ",
        "positions: ",
        "events: ",
    ];
    STARTS.iter().any(|start| head.starts_with(start))
        && head.lines().any(|line| line.starts_with("events: "))
}
