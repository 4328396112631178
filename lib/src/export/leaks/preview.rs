//! The first bytes of a block, and the pointers among them.

use serde::Serialize;

use crate::address::RuntimeAddress;
use crate::leak::PointerNamer;
use crate::text::hex;

/// The number of a block's bytes that a preview shows.
const PREVIEW_SIZE: usize = 48;

/// The first bytes of a block.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The bytes as text, with a dot for each that is not printable ASCII.
    pub text: String,
    /// The bytes as hex digits.
    pub hex: String,
    /// The words among the bytes that are addresses in the process, in order.
    pub pointers: Vec<PreviewPointer>,
    #[serde(skip)]
    word_size: usize,
}

/// A word of a [`Preview`] that is an address.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PreviewPointer {
    /// How many bytes into the block the word is.
    pub offset: usize,
    /// The address that it points at.
    pub address: RuntimeAddress,
    /// What is there, such as `136-byte block`, `vtable of Session` or `app+0x2004`.
    pub target: String,
}

impl Preview {
    /// Previews the start of a block's `contents`. `namer` says what its pointers point at.
    pub(super) fn of(contents: &[u8], namer: &mut PointerNamer<'_>) -> Self {
        let bytes = &contents[..contents.len().min(PREVIEW_SIZE)];
        let characters = bytes.iter().map(|&byte| match byte {
            b' '..=b'~' => char::from(byte),
            _ => '.',
        });
        let word = namer.word();
        let word_size = word.width.bytes();
        let pointers = (0..bytes.len()).step_by(word_size).filter_map(|offset| {
            let address = RuntimeAddress(word.read(&bytes[offset..])?);
            Some(PreviewPointer {
                offset,
                address,
                target: namer.describe(address)?,
            })
        });
        Self {
            text: characters.collect(),
            hex: hex(bytes),
            pointers: pointers.collect(),
            word_size,
        }
    }

    /// The preview on one line: text between bars, and each pointer in its place.
    pub(super) fn line(&self) -> String {
        let (mut parts, mut shown_to) = (Vec::new(), 0);
        for pointer in &self.pointers {
            if shown_to < pointer.offset {
                parts.push(format!("|{}|", &self.text[shown_to..pointer.offset]));
            }
            parts.push(format!("{} ({})", pointer.address, pointer.target));
            shown_to = pointer.offset + self.word_size;
        }
        if shown_to < self.text.len() || parts.is_empty() {
            parts.push(format!("|{}|", &self.text[shown_to..]));
        }
        parts.join(" ")
    }
}
