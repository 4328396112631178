//! Puts the named frames of a profile into the form in which they are written into a log.

use crate::format::log::FrameName;
use crate::locate::BinaryAddress;
use crate::profile::{FrameId, Profile};
use crate::text::printable;

/// The names of the frame at `address`, which has `frames` in `profile`, innermost first. There are
/// several where code was inlined, and none where no symbol covers it.
pub(super) fn names_of(
    address: &BinaryAddress,
    frames: &[FrameId],
    profile: &Profile,
) -> Vec<FrameName> {
    if address.symbol().is_none() {
        return Vec::new();
    }
    let names = frames.iter().enumerate().map(|(depth, &frame)| {
        let frame = &profile[frame];
        let function = &profile[frame.function];
        let file = frame.file.as_ref().map(|file| printable(file).into_owned());
        FrameName {
            function: printable(&function.name).into_owned(),
            source: file.zip(frame.line),
            function_offset: function.address.map(|start| address.address.0 - start.0),
            continues_frame: depth > 0,
            ..placeholder(address)
        }
    });
    names.collect()
}

/// A name that gives only the module and the address in it.
pub(super) fn placeholder(address: &BinaryAddress) -> FrameName {
    let image = &address.image;
    FrameName {
        function: format!("{}+{}", printable(&image.name()), address.address),
        source: None,
        module: printable(&image.path().to_string_lossy()).into_owned(),
        static_address: address.address.0,
        function_offset: None,
        continues_frame: false,
    }
}
