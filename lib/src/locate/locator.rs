//! Holds what the user knows, and says which of it applies to a profile and a binary.

use std::path::{Path, PathBuf};

use super::location::{Location, Target};
use crate::address::Shift;
use crate::files::Input;
use crate::image::{Binaries, Image};
use crate::{Error, Result};

/// All that is known, besides the files themselves, about the processes that wrote them.
#[derive(Clone, Debug, Default)]
pub struct Locator {
    pub(crate) binaries: Binaries,
    locations: Vec<(Option<PathBuf>, Location)>,
    pub(crate) force: bool,
    pub(crate) salvage: bool,
    pub(crate) target: Option<Target>,
}

impl Locator {
    /// A locator that infers every location, unless it is told one.
    pub fn new(binaries: Binaries) -> Self {
        Self {
            binaries,
            ..Self::default()
        }
    }

    /// Says where the only module of the only profile was.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.locations.push((None, location));
        self
    }

    /// Says where a module was, where there are several. `file` is the profile or the binary.
    #[must_use]
    pub fn file_at(mut self, file: impl Into<PathBuf>, location: Location) -> Self {
        self.locations.push((Some(file.into()), location));
        self
    }

    /// Sets whether to apply a location that the profile contradicts.
    #[must_use]
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Sets whether to keep the whole records of a damaged gmon.out, rather than refuse it.
    #[must_use]
    pub fn salvage(self, salvage: bool) -> Self {
        Self { salvage, ..self }
    }

    /// Says which system wrote a gmon.out, where no binary shows it.
    #[must_use]
    pub fn target(self, target: Target) -> Self {
        Self {
            target: Some(target),
            ..self
        }
    }

    /// Every file that has been read so far, none of which an output may replace.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let maps = self.locations.iter().filter_map(|(_, it)| it.maps());
        let maps = maps.map(Path::to_owned);
        self.binaries.inputs().into_iter().chain(maps).collect()
    }

    /// A copy that states a shift of 0 for each given binary that has no location for the file at
    /// `path`. It adds none if a maps file was given.
    pub(crate) fn with_others_unmoved(&self, path: &Path) -> Result<Self> {
        let mut copy = self.clone();
        for image in self.binaries.given() {
            if self.any_maps_for(path)?.is_none() && self.location(path, Some(image))?.is_none() {
                copy = copy.file_at(image.path(), Location::Shift(Shift::ZERO));
            }
        }
        Ok(copy)
    }

    pub(crate) fn has_locations(&self) -> bool {
        !self.locations.is_empty()
    }

    /// The maps file that the user gave for `profile` as a whole.
    pub(crate) fn maps_for(&self, profile: &Path) -> Result<Option<&Path>> {
        Ok(self.location(profile, None)?.and_then(Location::maps))
    }

    /// A maps file that the user gave for `profile`, or for any binary in it.
    pub(super) fn any_maps_for(&self, profile: &Path) -> Result<Option<&Path>> {
        for image in self.binaries.given() {
            if let Some(maps) = self
                .location(profile, Some(image))?
                .and_then(Location::maps)
            {
                return Ok(Some(maps));
            }
        }
        self.maps_for(profile)
    }

    /// Checks that each location belongs to one of `profiles` and to one module.
    pub(crate) fn check(&self, profiles: &[Input]) -> Result<()> {
        self.check_paths(&profiles.iter().map(Input::path).collect::<Vec<_>>())
    }

    /// Checks that each location belongs to one of `profiles` and to one module. It is a usage error if one
    /// names no file of the command, could be of several profiles, or names none of several binaries and is
    /// no maps file.
    pub(crate) fn check_paths(&self, profiles: &[&Path]) -> Result<()> {
        let images = self.binaries.given();
        for (file, location) in &self.locations {
            let profiles_named = profiles
                .iter()
                .filter(|profile| file.as_ref().is_none_or(|file| refers_to(file, profile)))
                .count();
            let is_image =
                |file: &PathBuf| images.iter().any(|image| refers_to(file, image.path()));
            let covers_many_modules = matches!(location, Location::Maps(_));
            let problem = match file {
                None if profiles.len() > 1 => {
                    format!(
                        "an address belongs to one run; with several profiles, write it as {}=…",
                        profiles[0].display()
                    )
                }
                None if images.len() > 1 && !covers_many_modules => {
                    format!(
                        "an address belongs to one module; with several binaries, write it as {}=…",
                        images[0].name()
                    )
                }
                Some(file) if profiles_named == 0 && !is_image(file) => {
                    format!(
                        "`{}=` names neither a profile nor a binary of this command",
                        file.display()
                    )
                }
                Some(file) if profiles_named > 1 || profiles_named == 0 && profiles.len() > 1 => {
                    format!(
                        "`{}=` applies to several profiles; name one by its path",
                        file.display()
                    )
                }
                _ => continue,
            };
            return Err(Error::usage(problem));
        }
        Ok(())
    }

    /// Returns the location that the user gave for `image` in `profile`, if any. Two that both apply
    /// are an error.
    pub(crate) fn location(
        &self,
        profile: &Path,
        image: Option<&Image>,
    ) -> Result<Option<&Location>> {
        let applies = |file: &PathBuf| {
            refers_to(file, profile) || image.is_some_and(|image| refers_to(file, image.path()))
        };
        let mut given = self
            .locations
            .iter()
            .filter(|(file, _)| file.as_ref().is_none_or(applies));
        match (given.next(), given.next()) {
            (first, None) => Ok(first.map(|(_, location)| location)),
            _ => Err(Error::usage("it has two locations; give one").in_file(profile)),
        }
    }
}

/// Whether the `FILE` of `FILE=ADDRESS` is `path`: the same file or, failing a file, its last parts.
fn refers_to(file: &Path, path: &Path) -> bool {
    match (file.canonicalize(), path.canonicalize()) {
        (Ok(file), Ok(path)) => file == path,
        _ => path.ends_with(file),
    }
}
