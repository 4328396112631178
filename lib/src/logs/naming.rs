//! Looks up what is to be written for a frame.

use crate::format::log::FrameName;
use crate::image::SourceLine;
use crate::locate::LocatedFrame;
use crate::text::printable;

/// The names of a frame, innermost first: several where code was inlined, and none where no symbol
/// covers it.
pub(super) fn names_of(located: &LocatedFrame) -> Vec<FrameName> {
    let (image, instruction) = (&located.image, located.instruction());
    let Some(function) = image.function_at(instruction) else {
        return Vec::new();
    };
    let (_, name) = image.names_of(image.symbol_of(function));
    let outermost = FrameName {
        function: printable(&name).into_owned(),
        function_offset: Some(located.address.0 - function.range.start.0),
        ..placeholder(located)
    };
    let sources = image.source_lines(instruction);
    if sources.is_empty() {
        return vec![outermost];
    }
    let names = sources.iter().enumerate().map(|(depth, source)| {
        let mut name = outermost.clone();
        if let Some(inlined) = &source.inlined {
            name.function = printable(&inlined.name).into_owned();
            name.function_offset = None;
        }
        name.source = file_and_line(source);
        name.continues_frame = depth > 0;
        name
    });
    names.collect()
}

/// A name that gives only the module and the address in it.
pub(super) fn placeholder(located: &LocatedFrame) -> FrameName {
    let image = &located.image;
    FrameName {
        function: format!("{}+{}", printable(&image.name()), located.address),
        source: None,
        module: printable(&image.path().to_string_lossy()).into_owned(),
        static_address: located.address.0,
        function_offset: None,
        continues_frame: false,
    }
}

fn file_and_line(source: &SourceLine) -> Option<(String, u32)> {
    Some((printable(source.file.as_ref()?).into_owned(), source.line?))
}
