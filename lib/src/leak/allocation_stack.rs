//! The stack that allocated a block, and its site.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::profile::{Frame, FrameId, Module, Profile, SourcePlace};
use crate::symbolize::site_in;
use crate::text::file_name;

/// A test of a function by its name and its module.
pub(super) type FunctionTest = dyn Fn(&str, Option<&Module>) -> bool + Send + Sync;

/// The stack that allocated a block. It has no frames if the allocator recorded none.
///
/// It serializes as `stack` and `site`, with each frame as `function (file:line)`.
#[derive(Clone, Debug, Default)]
pub struct AllocationStack {
    frames: Vec<SourcePlace>,
    /// The position of the site among the frames.
    site: Option<usize>,
}

impl AllocationStack {
    /// The source places of `stack`, whose frames are in `profile`. Its site is the innermost of
    /// them that is in the user's own code, in no function that `is_hidden`.
    pub(super) fn new(stack: &[FrameId], profile: &Profile, is_hidden: &FunctionTest) -> Self {
        let frames = stack.iter().map(|&frame| &profile[frame]);
        let mut places = Vec::from_iter(frames.clone().map(|it| SourcePlace::of(profile, it)));
        let visible_site = |frame: &Frame| {
            let module = profile[frame.function].module.map(|it| &profile[it]);
            let is_hidden = |name: &str| is_hidden(name, module);
            site_in(profile, frame, is_hidden).filter(|it| !is_hidden(&it.function))
        };
        let mut sites = frames.map(visible_site).enumerate();
        let site = sites.find_map(|(depth, site)| {
            places[depth] = site?;
            Some(depth)
        });
        Self {
            frames: places,
            site,
        }
    }

    /// The frames, innermost first, from the caller of the allocator on.
    pub fn frames(&self) -> &[SourcePlace] {
        &self.frames
    }

    /// The innermost frame of the user's own code, if there is one.
    pub fn site(&self) -> Option<&SourcePlace> {
        self.frames.get(self.site?)
    }

    /// The frames from the site outward, or all of them if there is no site.
    pub fn site_and_callers(&self) -> &[SourcePlace] {
        &self.frames[self.site.unwrap_or(0)..]
    }
}

impl Serialize for AllocationStack {
    /// Writes `stack` and `site`, with each frame as the text `function (file:line)`.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("AllocationStack", 2)?;
        object.serialize_field("stack", &Vec::from_iter(self.frames.iter().map(frame_text)))?;
        object.serialize_field("site", &self.site().map(frame_text))?;
        object.end()
    }
}

/// Words a frame as `function (file:line)`, without the file's folders, or as the function alone if
/// the file or the line is unknown.
pub(crate) fn frame_text(frame: &SourcePlace) -> String {
    match frame.file.as_ref().zip(frame.line) {
        Some((file, line)) => format!("{} ({}:{line})", frame.function, file_name(file)),
        None => frame.function.to_string(),
    }
}
