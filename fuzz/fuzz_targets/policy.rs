//! Reads a policy and applies it to a sample dump. `samples/policies` makes a good first corpus.

#![no_main]

use std::sync::LazyLock;

use gmonfix::export::{self, Format};
use gmonfix::files::Input;
use gmonfix::import::{self, Detail};
use gmonfix::locate::Locator;
use gmonfix::policy::Policy;
use gmonfix::profile::Profile;
use gmonfix::report::{Options, Report};

const DUMP: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../samples/heap/gperftools.0003.heap"
);

static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let dumps = [Input::open(DUMP).unwrap()];
    import::read(&dumps, &Locator::default(), Detail::Lines).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(policy) = Input::from_bytes("fuzz", bytes).and_then(|input| Policy::parse(&input))
    else {
        return;
    };
    let mut options = Options::default();
    options.policies.push(policy);
    if let Ok(report) = Report::new(PROFILES.clone(), Vec::new(), options) {
        export::write(&report, Format::Text, std::io::sink()).unwrap();
    }
});
