//! The lines of a large text file, which is decoded and kept in memory a piece at a time.

use std::borrow::Cow;
use std::rc::Rc;

use super::input::Input;
use super::text::{Line, Lines, decode_checked, is_blank, split_first_piece};
use crate::Result;

/// Gives the same lines as [`lines`](super::text::lines). A clone goes on from the same place.
#[derive(Clone, Debug)]
pub(crate) struct FileLines<'a> {
    file: &'a Input,
    /// The contents of `file`, in UTF-8.
    bytes: &'a [u8],
    /// Where in `bytes` the next piece starts.
    next_piece: usize,
    piece: Rc<Cow<'a, str>>,
    /// Where in `piece` the next line starts.
    next_line: usize,
    /// Where the last character of `piece` ends that is not blank.
    content_end: usize,
    /// The number of the line before the next.
    number: usize,
    is_text: bool,
}

impl<'a> FileLines<'a> {
    pub(super) fn new(file: &'a Input, bytes: &'a [u8]) -> Self {
        Self {
            file,
            bytes,
            next_piece: 0,
            piece: Rc::default(),
            next_line: 0,
            content_end: 0,
            number: 0,
            is_text: true,
        }
    }

    /// The next line that is not blank, or `None` at the end of the file. Fails if it is too long.
    #[inline]
    pub(crate) fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        while self.next_line >= self.content_end {
            if !self.start_next_piece()? {
                return Ok(None);
            }
        }
        let mut lines = Lines {
            rest: &self.piece[self.next_line..],
            number: self.number,
        };
        let line = lines.next();
        (self.next_line, self.number) = (self.piece.len() - lines.rest.len(), lines.number);
        line.transpose()
    }

    /// How many lines have an ending, blank ones included, once all have been read.
    pub(crate) fn ended_lines(&self) -> usize {
        let is_last_open = self
            .bytes
            .last()
            .is_some_and(|it| !matches!(it, b'\n' | b'\r'));
        self.number - usize::from(is_last_open)
    }

    /// Whether all that has been read is valid text.
    pub(super) fn is_text(&self) -> bool {
        self.is_text
    }

    /// Counts the blank lines that end this piece, and decodes the next. Returns false if there is none.
    fn start_next_piece(&mut self) -> Result<bool> {
        let mut blanks = Lines {
            rest: &self.piece[self.next_line..],
            number: self.number,
        };
        blanks.next().transpose()?;
        (self.next_line, self.number) = (self.piece.len(), blanks.number);
        self.file.release_before(self.next_piece);

        let rest = &self.bytes[self.next_piece..];
        if rest.is_empty() {
            return Ok(false);
        }
        let (piece, _) = split_first_piece(rest);
        self.next_piece += piece.len();
        let (piece, is_text) = decode_checked(piece);
        self.next_line = 0;
        self.content_end = piece.trim_end_matches(is_blank).len();
        self.piece = Rc::new(piece);
        self.is_text &= is_text;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::text::{self, PIECE_SIZE};

    #[test]
    fn pieces_give_the_lines_of_the_whole_text_wherever_they_are_cut() {
        let parts = |line: Line<'_>| (line.number, line.text.to_owned(), line.indent, line.ended);
        for ending in ["\n", "\r\n", "\r"] {
            let end = ["é", "", " ", "  b ", "", " c"].join(ending);
            for before in 0..end.len() + 2 {
                let whole = "a".repeat(PIECE_SIZE - before) + &end;
                let file = Input::from_bytes("text", whole.clone()).unwrap();
                let (mut lines, mut found) = (FileLines::new(&file, file.bytes()), Vec::new());
                while let Some(line) = lines.next_line().unwrap() {
                    found.push(parts(line));
                }
                assert!(
                    found
                        .into_iter()
                        .eq(text::lines(&whole).flatten().map(parts))
                );
                assert_eq!((lines.ended_lines(), lines.is_text()), (5, true));
            }
        }
    }
}
