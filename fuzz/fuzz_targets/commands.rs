//! What `gmonfix`, `gmonfix info` and `gmonfix report` do with a file.

use std::io::sink;

use gmonfix::export::{self, Format};
use gmonfix::files::Input;
use gmonfix::format::gmon::Dialect;
use gmonfix::import::{self, Description};
use gmonfix::locate::Locator;
use gmonfix::report::{Options, Report};
use gmonfix::rewrite::Rewritten;

pub const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples");

const FORMATS: [Format; 10] = [
    Format::Text,
    Format::Html,
    Format::Svg,
    Format::Json,
    Format::Csv,
    Format::Gprof,
    Format::Pprof,
    Format::Callgrind,
    Format::Folded,
    Format::Dot,
];

/// The bits of `choices` stand for flags.
pub fn run(file: Input, locator: &Locator, choices: u8) {
    let is_set = |bit: u8| choices >> bit & 1 == 1;
    if let Ok(description) = Description::new(&file, locator) {
        assert!(!description.to_string().is_empty());
    }
    let files = vec![file; 1 + usize::from(is_set(0))];
    let dialect = is_set(1).then_some(if is_set(2) {
        Dialect::Gnu
    } else {
        Dialect::Bsd44
    });
    if let Ok(rewritten) = Rewritten::new(&files, locator, dialect) {
        rewritten.write(&mut sink()).unwrap();
    }

    let mut options = Options::default();
    options.graph = true;
    options.lines = is_set(3);
    options.focus = is_set(4).then(|| "^p|put".into());
    options.ignore = is_set(5).then(|| "ong|net".into());
    let Ok(profiles) = import::read(&files, locator, options.detail()) else {
        return;
    };
    let baselines = profiles[..usize::from(is_set(6))].to_vec();
    let Ok(report) = Report::new(profiles, baselines, options) else {
        return;
    };
    for format in FORMATS {
        if let Err(error) = export::write(&report, format, sink()) {
            assert_eq!(error.kind(), gmonfix::ErrorKind::Usage, "{error}");
        }
    }
}
