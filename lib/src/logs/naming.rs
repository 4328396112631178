//! Puts the named frames of a profile into the form in which they are written into a log.

use crate::format::frame::RawFrame;
use crate::format::log::FrameName;
use crate::locate::BinaryAddress;
use crate::profile::{FrameId, Profile};
use crate::text::printable;

/// The names of the frame at `address`, which has `frames` in `profile`, innermost first. There are
/// several where code was inlined, and none where no symbol covers it.
pub(super) fn names_in_binary(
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

/// The name of `raw`, which is in no binary and has `frames` in `profile`, if it got one from the map
/// of a JIT compiler.
pub(super) fn name_of_generated_code(
    raw: &RawFrame,
    frames: &[FrameId],
    profile: &Profile,
) -> Option<FrameName> {
    let address = raw.address().filter(|_| raw.function.is_none())?;
    let function = &profile[profile.functions_of(frames).next()?];
    let has_name = function.symbol.is_some();
    has_name.then(|| generated_code(&function.name, address.0))
}

/// The name of the generated code at `address`, which a JIT compiler has called `function`.
pub(super) fn generated_code(function: &str, address: u64) -> FrameName {
    FrameName {
        function: printable(function).into_owned(),
        source: None,
        module: "[JIT]".into(),
        static_address: address,
        function_offset: None,
        continues_frame: false,
    }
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
