//! Names the addresses of libraries that were unloaded, once their places are known.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use super::image::ImageNames;
use crate::address::RuntimeAddress;
use crate::import::job::Detail;
use crate::locate::{Placed, Placement};
use crate::profile::{Builder, FrameId};

/// Adds the frames of unloaded libraries to one profile.
pub(crate) struct UnloadedImageNames {
    detail: Detail,
    by_path: HashMap<PathBuf, ImageNames>,
}

impl UnloadedImageNames {
    pub(crate) fn new(detail: Detail) -> Self {
        Self {
            detail,
            by_path: HashMap::default(),
        }
    }

    /// Appends the frames of `address`, which is inside an instruction of the library `placed`.
    pub(crate) fn push_frames(
        &mut self,
        builder: &mut Builder,
        placed: &Placed,
        address: RuntimeAddress,
        frames: &mut Vec<FrameId>,
    ) {
        let entry = self.by_path.entry(placed.image.path().to_owned());
        let names = entry
            .or_insert_with(|| ImageNames::new(builder, Arc::clone(&placed.image), self.detail));
        names.push_frames(builder, placed.to_static(address), frames);
    }
}

/// Says where each of the `unloaded` modules was, and the evidence.
pub(crate) fn notes_on_unloaded(unloaded: &[Placement]) -> impl Iterator<Item = String> {
    unloaded
        .iter()
        .map(|module| format!("the unloaded {}", module.evidence))
}
