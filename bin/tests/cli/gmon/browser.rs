//! The HTML report in Chromium. `tests/browser/report.test.mjs` does the clicking.

use super::planted::Program;
use super::*;

#[test]
#[ignore = "second tier: needs Chromium and Node.js"]
fn the_page_works_in_a_browser() {
    let scratch = Scratch::with_sample("win64-exe");
    scratch.copy_from(&repository("samples/heap"), "");
    scratch.copy_from(&repository("samples/policies"), "");
    let hostile = [
        ("main", 1),
        ("</script><b>", 5),
        ("<!--<script><img src=x onerror=alert(1)>", 2),
    ];
    for (program, page) in [
        (
            Program::new(hostile).calls([(0, 1, 1), (0, 2, 1)]),
            "hostile.html",
        ),
        (Program::chain(100_000), "large.html"),
    ] {
        let folder = program.saved();
        folder
            .gmonfix(&format!("report {} -o {page}", Program::ARGUMENTS))
            .ok();
        scratch.write(page, folder.read(page));
    }
    let tests = repository("bin/tests/browser/report.test.mjs");
    let script = format!(
        "gmonfix report --dll app.exe --lines -o calls.html
         gmonfix report gperftools.000?.heap --policy components.policy -o series.html
         gmonfix report gperftools.0003.heap --baseline gperftools.0001.heap -o change.html
         node '{}'",
        tests.display()
    );
    scratch.shell(&script).ok();
}
