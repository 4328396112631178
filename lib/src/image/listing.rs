//! Fills an [`Image`] from an `nm` listing, which may be partial and never has the code.

use super::names::Prefix;
use super::symbols::{Entry, Role};
use super::{Container, Image};
use crate::diagnostic::BinaryWarning;
use crate::files::{Input, text};
use crate::format::Format;
use crate::format::nm::{self, Row};
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Makes an image of an `nm` listing. If `input` is a file of another known format, the error says which.
pub(super) fn read(input: Input) -> Result<Image> {
    if Format::detect(input.bytes()) == Some(Format::Binary) {
        let cause = "this is a binary, not an `nm` listing";
        return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::UseAsBinary));
    }
    let mut warnings = Vec::new();
    let parsed = text::parse(&input, &mut warnings, |text| {
        image_of_listing(&input, nm::parse(text)?)
    });
    let mut image = parsed.map_err(|error| match Format::detect(input.bytes()) {
        Some(format) => Error::new(
            ErrorKind::Unsupported,
            format!("this is {format}, not an `nm` listing"),
        ),
        None => error,
    })?;
    image.warnings.append(&mut warnings);
    Ok(image)
}

/// Makes an image with the symbols of `listing`, and infers from them whether it is a PE file, its
/// base and the prefix of its names. Skipped lines give a warning.
fn image_of_listing(input: &Input, listing: nm::Listing<'_>) -> Result<Image> {
    let mut image = Image::empty(input.clone());
    for row in &listing.rows {
        let texts = image
            .table
            .text(row.name)
            .zip(image.table.text(row.file.unwrap_or("")));
        let (name, file) = texts
            .ok_or_else(|| Error::new(ErrorKind::Limit, "its names pass the limit of 1 GiB"))?;
        let address = row.address.unwrap_or_default();
        image.table.push(Entry {
            address,
            size: row.size,
            name,
            file,
            letter: row.letter,
            role: role(row),
        });
        image.table.width = image.table.width.or(row.width);
    }
    let is_windows =
        |name: &str| name == "__eprol" || name == "__image_base__" || name.starts_with("__imp_");
    if listing.rows.iter().any(|row| is_windows(row.name)) {
        (image.container, image.is_paged) = (Container::Pe, true);
    }
    image.base = image.address_of(&["__image_base__", "__executable_start", "__ehdr_start"]);
    // MinGW's `nm` prints only the low half of a 64-bit image base.
    if image.container == Container::Pe
        && let (Some(base), Some(code)) = (
            &mut image.base,
            listing.rows.iter().find(|row| row.letter == b'T'),
        )
    {
        let code = code.address.unwrap_or_default().0;
        base.0 = code.wrapping_sub((code as u32).wrapping_sub(base.0 as u32).into());
    }
    image.table.prefix = prefix(&listing.rows);
    if !listing.skipped.is_empty() {
        let warning = Warning::new(BinaryWarning::SkippedListingLines(listing.skipped));
        image.warnings.push(warning.about(input.path().display()));
    }
    Ok(image)
}

/// Tells from its letter and its name whether a row is a function, data, the start of a section or
/// something else.
fn role(row: &Row<'_>) -> Role {
    const SECTIONS: [&str; 3] = [".text", ".ctors", ".dtors"];
    match row.letter {
        _ if row.address.is_none() => Role::Undefined,
        b't' if SECTIONS.iter().any(|section| row.name.starts_with(section)) => Role::Boundary,
        b't' if row.name == "__eprol"
            || row.name.starts_with('$')
            || row.name.starts_with(".L") =>
        {
            Role::Other
        }
        b'T' | b't' | b'W' | b'w' => Role::Function,
        b'i' if !row.name.starts_with('.') && row.size > 0 => Role::Function,
        b'A' | b'a' | b'N' | b'n' | b'?' | b'-' => Role::Other,
        _ => Role::Data,
    }
}

/// Guesses whether the listing's platform puts an underscore before C names. Where C names get an
/// underscore, no global function starts with a letter.
fn prefix(rows: &[Row<'_>]) -> Prefix {
    let mut globals = rows
        .iter()
        .filter(|row| row.letter == b'T' && row.name != "etext")
        .map(|row| row.name);
    let is_decorated = |name: &str| {
        name.starts_with(['_', '@']) && !name.starts_with("_Z") && !name.starts_with("_R")
    };
    if globals.all(|name| is_decorated(name) || name.contains(['(', ':'])) {
        Prefix::Underscore
    } else {
        Prefix::None
    }
}
