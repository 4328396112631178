//! Finds the shift of a gmon.out, which names neither its binary nor where that was loaded.

mod bounds;
mod evidence;
mod given;
mod infer;
mod refusal;

use std::path::Path;
use std::sync::Arc;

use evidence::{Evidence, Fit};

use super::{Location, Locator, Method, Placement, Target};
use crate::address::{Shift, Width};
use crate::files::Input;
use crate::format::gmon::{Dialect, Gmon};
use crate::image::{Container, Image};
use crate::text::{counted, grouped, listed};
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// A gmon.out whose arcs hold whole addresses, and which [`place`](Self::place) can locate.
pub(crate) struct Loaded<'a> {
    pub path: &'a Path,
    pub gmon: Gmon<'a>,
    /// The file's dialect; an `LD_PROFILE` file is in GNU's by now.
    pub dialect: Dialect,
    pub warnings: Vec<Warning>,
}

/// A binary, if there is one, and where it was.
pub(crate) type Found = (Option<Arc<Image>>, Placement);

impl<'a> Loaded<'a> {
    pub(crate) fn new(input: &'a Input, locator: &Locator) -> Result<Self> {
        let path = input.path();
        let word = locator.binaries.given().iter().find_map(|image| image.word);
        let (mut gmon, damage) =
            Gmon::salvage(input.bytes(), word).map_err(|error| error.in_file(path))?;
        let mut warnings = Vec::new();
        if let Some(damage) = damage {
            let error = damage.error.in_file(path);
            if gmon.histograms.is_empty() && gmon.arcs.is_empty() && gmon.blocks.is_empty() {
                return Err(
                    error.and("no whole record comes before that, so there is nothing to salvage")
                );
            } else if !locator.salvage {
                return Err(error.with_hint(Hint::Salvage));
            }
            let lost = counted((input.bytes().len() - damage.offset) as u64, "byte");
            let kept = format!(
                "{} and {}",
                counted(gmon.samples(), "sample"),
                counted(gmon.arcs.len() as u64, "arc")
            );
            let message = format!(
                "{error}; kept {kept}, and lost the last {lost} and whatever followed, so counts may be low"
            );
            warnings.push(Warning::new("salvaged", message));
        }
        let dialect = gmon.dialect;
        gmon.make_arcs_absolute();
        Ok(Self {
            path,
            gmon,
            dialect,
            warnings,
        })
    }

    /// Finds the binary and its shift, and then knows whether counts have padding to clear.
    pub(crate) fn place(&mut self, locator: &Locator) -> Result<Found> {
        let found = self
            .choose_image(locator)
            .map_err(|error| error.in_file(self.path))?;
        self.settle_counts(locator.target, found.0.as_deref());
        Ok(found)
    }

    fn choose_image(&mut self, locator: &Locator) -> Result<Found> {
        let images = locator.binaries.given();
        if images.is_empty() {
            return Ok((
                None,
                self.without_binary(locator.location(self.path, None)?)?,
            ));
        }
        let (mut fitting, mut errors) = (Vec::new(), Vec::new());
        for image in images {
            match self.place_in(image, locator) {
                Ok(placed) => fitting.push((image, placed)),
                Err(error) => errors.push(error),
            }
        }
        if fitting.iter().any(|(_, (placement, _))| placement.verified) {
            fitting.retain(|(_, (placement, _))| placement.verified);
        }
        if fitting.len() > 1 {
            let paths = listed(fitting.iter().map(|(image, _)| image.path().display()), 5);
            return Err(Error::new(
                ErrorKind::Ambiguous,
                format!("several binaries fit it ({paths})"),
            )
            .with_hint(Hint::GiveOneBinary));
        }
        match fitting.pop() {
            Some((image, (placement, warnings))) => {
                self.warnings.extend(warnings);
                Ok((Some(Arc::clone(image)), placement))
            }
            None if errors.len() == 1 => Err(errors.remove(0)),
            None => Err(Error::new(
                ErrorKind::Mismatch,
                format!("no binary fits it: {}", listed(&errors, 5)),
            )),
        }
    }

    fn place_in(&self, image: &Image, locator: &Locator) -> Result<(Placement, Vec<Warning>)> {
        let location = locator.location(self.path, Some(image))?;
        let evidence = Evidence::new(&self.gmon, self.dialect, image);
        let is_forced = locator.force && location.is_some();
        if !is_forced {
            refusal::check_word(&evidence)?;
        }
        let choice = match location {
            Some(location) => given::choose(&evidence, location, locator.force)?,
            None => Choice::inferred(&evidence, infer::only_fit(&evidence)?),
        };
        let Choice {
            fit,
            method,
            origin,
            caveat,
        } = choice;
        let is_verified = evidence.verifies(&fit) && !matches!(caveat, Some(("forced", _)));
        let caveats = caveat.into_iter().chain(evidence.caveats(&fit));
        let warnings = caveats
            .map(|(code, text)| Warning::new(code, format!("{}: {text}", self.path.display())));
        let placement = Placement {
            path: Some(image.path().display().to_string()),
            shift: fit.shift,
            method,
            verified: is_verified,
            evidence: format!("{origin}; {}", evidence.describe(&fit)),
        };
        Ok((placement, warnings.collect()))
    }

    fn without_binary(&mut self, location: Option<&Location>) -> Result<Placement> {
        let Some(&Location::Shift(shift)) = location else {
            return Err(Error::usage("the shift cannot be found with no binary")
                .with_hint(Hint::GiveBinary));
        };
        let message = format!(
            "{}: the shift is unchecked, since there is no binary",
            self.path.display()
        );
        self.warnings
            .push(Warning::new("unchecked", message).with_hint(Hint::CheckWithBinary));
        let evidence = "as given".to_owned();
        Ok(Placement {
            path: None,
            shift,
            method: Method::Shift,
            verified: false,
            evidence,
        })
    }

    /// Clears Win64's padding, or warns that it may be there.
    pub(crate) fn settle_counts(&mut self, target: Option<Target>, image: Option<&Image>) {
        if self.dialect != Dialect::Bsd44 || self.gmon.word.width != Width::Bits64 {
            return;
        }
        let shown = match image.map(|image| image.container) {
            Some(Container::Pe) => Some(Target::Windows),
            Some(Container::Unknown) | None => None,
            Some(_) => Some(Target::Bsd),
        };
        match target.or(shown) {
            Some(Target::Windows) => self.gmon.clear_win64_padding(),
            None if self.gmon.has_high_halves() => {
                let largest = grouped(
                    self.gmon
                        .arcs
                        .iter()
                        .map(|arc| arc.count)
                        .max()
                        .unwrap_or(0),
                );
                let message = format!(
                    "{}: call counts have nonzero high halves (one is {largest}). On Windows those are garbage",
                    self.path.display()
                );
                self.warnings
                    .push(Warning::new("high-halves", message).with_hint(Hint::GiveTarget));
            }
            Some(Target::Bsd) | None => {}
        }
    }

    /// What the file is and holds, in a line.
    pub(crate) fn summary(&self, image: Option<&Image>, samples: u64) -> String {
        let is_mingw = self.dialect == Dialect::Bsd44
            && image.is_some_and(|image| image.container == Container::Pe);
        let producer = if is_mingw { " (MinGW)" } else { "" };
        let (samples, arcs) = (
            counted(samples, "sample"),
            counted(self.gmon.arcs.len() as u64, "arc"),
        );
        let blocks = match self.gmon.blocks().count() {
            0 => String::new(),
            blocks => format!(", {}", counted(blocks as u64, "basic block")),
        };
        format!(
            "{}{producer}, {}, {samples}, {arcs}{blocks}",
            self.dialect, self.gmon.word
        )
    }
}

/// A shift that is to be applied.
struct Choice {
    fit: Fit,
    method: Method,
    /// Where it came from, as in `_entry ran at 0x6f000000, static 0x1f000000`.
    origin: String,
    /// The code and text of a warning.
    caveat: Option<(&'static str, String)>,
}

impl Choice {
    fn inferred(evidence: &Evidence<'_>, fit: Fit) -> Self {
        let origin = match evidence.image.base {
            _ if fit.shift == Shift::ZERO => "the profile is already static".to_owned(),
            // In a GNU file the addresses may count from the main program, so no load address follows.
            Some(base) if evidence.dialect != Dialect::Gnu => {
                format!(
                    "inferred, {} was loaded at {}",
                    evidence.image.name(),
                    fit.shift.to_runtime(base, evidence.width)
                )
            }
            _ => "inferred".to_owned(),
        };
        Self {
            fit,
            method: Method::Inferred,
            origin,
            caveat: None,
        }
    }
}

#[cfg(test)]
mod tests;
