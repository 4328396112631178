//! The records of a CPU profile, field for field. Each is a count, a depth, and that many words.

use std::io::{self, Cursor, Write};

use binrw::{BinRead, BinWrite, binrw};

use crate::address::{Width, Word};
use crate::format::word;

/// The first record. Its count is 0, its depth is 3, and its first word, the version, is 0.
#[binrw]
#[brw(import(width: Width))]
pub(super) struct Header {
    #[brw(args(width))]
    head: RecordHead,
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    version: u64,
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub period_microseconds: u64,
    /// gperftools writes 0, and a profiler of Java writes 1.
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub padding: u64,
}

impl Header {
    const HEAD: RecordHead = RecordHead { count: 0, depth: 3 };

    /// A header of version 0, with the count and depth that mark it as one.
    pub(super) fn new(period_microseconds: u64, padding: u64) -> Self {
        Self {
            head: Self::HEAD,
            version: 0,
            period_microseconds,
            padding,
        }
    }
}

/// What comes before the words of a record.
#[binrw]
#[brw(import(width: Width))]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct RecordHead {
    /// The number of samples that had this stack.
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub count: u64,
    /// The number of addresses that follow.
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub depth: u64,
}

/// The last record. Its one word is 0.
pub(super) const TRAILER: RecordHead = RecordHead { count: 0, depth: 1 };

/// The width and byte order in which a file starts as a [`Header`] does, if there are any.
pub(super) fn word_of(bytes: &[u8]) -> Option<Word> {
    Word::ALL.into_iter().find(|word| {
        let words = bytes.chunks(word.width.bytes()).take(3);
        words
            .filter_map(|at| word.read(at))
            .eq([Header::HEAD.count, Header::HEAD.depth, 0])
    })
}

pub(in crate::format) fn is_gperftools_cpu(bytes: &[u8]) -> bool {
    word_of(bytes).is_some()
}

/// Takes a struct from the start of `bytes`, unless they end in it.
pub(super) fn take<T>(bytes: &mut &[u8], word: Word) -> Option<T>
where
    T: for<'a> BinRead<Args<'a> = (Width,)>,
{
    let mut cursor = Cursor::new(*bytes);
    let value = T::read_options(&mut cursor, word.endian.into(), (word.width,)).ok()?;
    *bytes = &bytes[cursor.position() as usize..];
    Some(value)
}

/// Takes the next record and its words, unless the file ends in it. The words stay in the file, so
/// a damaged depth allocates nothing.
pub(super) fn take_record<'a>(
    bytes: &mut &'a [u8],
    word: Word,
) -> Option<(RecordHead, impl Iterator<Item = u64> + use<'a>)> {
    let (size, mut rest) = (word.width.bytes(), *bytes);
    let head: RecordHead = take(&mut rest, word)?;
    let length = usize::try_from(head.depth).ok()?.checked_mul(size)?;
    let words;
    (words, *bytes) = rest.split_at_checked(length)?;
    Some((head, words.chunks(size).filter_map(move |at| word.read(at))))
}

/// Writes a struct in the shape of `word`.
pub(super) fn write<T>(value: &T, word: Word, out: &mut dyn Write) -> io::Result<()>
where
    T: for<'a> BinWrite<Args<'a> = (Width,)>,
{
    let mut out = binrw::io::NoSeek::new(out);
    let written = value.write_options(&mut out, word.endian.into(), (word.width,));
    written.map_err(io_error)
}

/// Writes a record of `count` samples, which has `words` after its head.
pub(super) fn write_record(
    count: u64,
    words: impl ExactSizeIterator<Item = u64>,
    word: Word,
    out: &mut dyn Write,
) -> io::Result<()> {
    let depth = words.len() as u64;
    write(&RecordHead { count, depth }, word, out)?;
    let mut out = binrw::io::NoSeek::new(out);
    for value in words {
        word::write(&value, &mut out, word.endian.into(), (word.width,)).map_err(io_error)?;
    }
    Ok(())
}

/// Unwraps the system's own error, so that a caller can still tell a closed pipe.
fn io_error(error: binrw::Error) -> io::Error {
    match error {
        binrw::Error::Io(error) => error,
        other => io::Error::other(other.to_string()),
    }
}
