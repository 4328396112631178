//! The code of a run that has no names, and whether it holds enough to be worth a warning.

use crate::locate::gmon::Run;
use crate::{Hint, Warning};

/// Every process spends some time in system libraries. Below this share nobody needs their names.
const NOTABLE_SHARE: f64 = 0.05;

/// What one module, or the space outside all of them, holds without a name.
#[derive(Clone, Copy, Default)]
struct Tally {
    samples: f64,
    /// Whether a function that was compiled with `-pg` is among that, so that it is the user's own.
    has_callee: bool,
}

pub(super) struct NamelessCode {
    modules: Vec<Tally>,
    outside: Tally,
}

impl NamelessCode {
    pub(super) fn new(modules: usize) -> Self {
        Self {
            modules: vec![Tally::default(); modules],
            outside: Tally::default(),
        }
    }

    fn tally(&mut self, module: Option<usize>) -> &mut Tally {
        match module {
            Some(module) => &mut self.modules[module],
            None => &mut self.outside,
        }
    }

    pub(super) fn add_samples(&mut self, module: Option<usize>, samples: f64) {
        self.tally(module).samples += samples;
    }

    pub(super) fn add_callee(&mut self, module: Option<usize>) {
        self.tally(module).has_callee = true;
    }

    pub(super) fn warnings(&self, run: &Run<'_, '_>) -> Vec<Warning> {
        let total = run.samples().max(1) as f64;
        let is_notable = |tally: Tally| tally.has_callee || tally.samples / total >= NOTABLE_SHARE;
        let percent =
            |tally: Tally| format!("{:.1}% of the samples", 100.0 * tally.samples / total);
        let mut warnings = Vec::new();
        for (module, &tally) in self.modules.iter().enumerate() {
            if is_notable(tally)
                && run.recorder != Some(module)
                && let Some((cause, hint)) = why_nameless(run, module)
            {
                let path = run.space.modules()[module].path();
                let message = format!(
                    "{path}: code with no names holds {} in {}; {cause}",
                    percent(tally),
                    run.file.path.display()
                );
                warnings.push(Warning::new("nameless-module", message).with_hint(hint));
            }
        }
        // Only a whole process is expected to run code that no file holds.
        if is_notable(self.outside) || run.maps.is_none() && self.outside.samples > 0.0 {
            let (cause, hint) = match run.maps {
                Some(_) => (
                    "the process generated that code",
                    Hint::NameCodeOutsideModules,
                ),
                None => (
                    "that is a ROM, another module or code copied to RAM, unless the binary is of another build",
                    Hint::AddBinary,
                ),
            };
            let message = format!(
                "outside every module: {} in {}; {cause}",
                percent(self.outside),
                run.file.path.display()
            );
            warnings.push(Warning::new("nameless-module", message).with_hint(hint));
        }
        warnings
    }
}

/// A binary that evidence located has its own warning if it is stripped.
fn why_nameless(run: &Run<'_, '_>, module: usize) -> Option<(String, Hint)> {
    if run.space.modules()[module].path().starts_with('[') {
        return None;
    }
    match run.space.place(module) {
        Err(missing) => Some((missing.to_string(), Hint::FindBinary)),
        Ok(placed) if run.maps.is_some() && placed.image.is_stripped() => {
            Some(("it is stripped".to_owned(), Hint::GiveDebugFile))
        }
        Ok(_) => None,
    }
}
