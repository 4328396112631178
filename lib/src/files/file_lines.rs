//! The lines of a large text file, which is decoded and kept in memory a piece at a time.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::input::Input;
use super::text::{self, Line, Lines, decode_piece, is_blank, split_first_line, split_first_piece};
use crate::Result;

/// Gives the same lines as [`lines`](super::text::lines). A clone goes on from the same place.
#[derive(Clone, Debug)]
pub(crate) struct FileLines<'a> {
    file: &'a Input,
    /// The contents of `file` in UTF-8, up to the end of these lines.
    bytes: &'a [u8],
    /// Where in `bytes` the next piece starts.
    next_piece: usize,
    piece: Arc<Cow<'a, str>>,
    /// Where in `piece` the next line starts.
    next_line: usize,
    /// Where the last character of `piece` ends that is not blank.
    content_end: usize,
    /// The number of the line before the next.
    number: usize,
    /// Cleared once any piece is not valid text.
    is_text: &'a AtomicBool,
}

impl<'a> FileLines<'a> {
    pub(super) fn new(file: &'a Input, bytes: &'a [u8], is_text: &'a AtomicBool) -> Self {
        Self {
            file,
            bytes,
            next_piece: 0,
            piece: Arc::default(),
            next_line: 0,
            content_end: 0,
            number: 0,
            is_text,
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

    /// Divides a file of which nothing has been read into a part for each thread, if it is large enough for that.
    /// Each part but the first starts at a line that `may_start_part`, and each numbers its lines from 1.
    pub(crate) fn parts(&self, may_start_part: impl Fn(&Line<'_>) -> bool) -> Vec<Self> {
        /// A smaller part does not repay a thread and its tables.
        const SMALLEST_PART: usize = 2 << 20;
        let share = SMALLEST_PART.max(self.bytes.len() / rayon::current_num_threads());
        let (mut parts, mut start) = (Vec::new(), 0);
        while start < self.bytes.len() {
            let (_, _, mut rest) =
                split_first_line(self.bytes.get(start + share..).unwrap_or_default());
            while !rest.is_empty() {
                let (line, _, after) = split_first_line(rest);
                if text::lines(&decode_piece(line).0)
                    .flatten()
                    .any(|line| may_start_part(&line))
                {
                    break;
                }
                rest = after;
            }
            let end = self.bytes.len() - rest.len();
            parts.push(Self {
                next_piece: start,
                ..Self::new(self.file, &self.bytes[..end], self.is_text)
            });
            start = end;
        }
        parts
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
        let (piece, is_text) = decode_piece(piece);
        self.next_line = 0;
        self.content_end = piece.trim_end_matches(is_blank).len();
        self.piece = Arc::new(piece);
        self.is_text.fetch_and(is_text, Ordering::Relaxed);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::text::PIECE_SIZE;

    #[test]
    fn pieces_give_the_lines_of_the_whole_text_wherever_they_are_cut() {
        let parts = |line: Line<'_>| (line.number, line.text.to_owned(), line.indent, line.ended);
        for ending in ["\n", "\r\n", "\r"] {
            let end = ["é", "", " ", "\u{feff} b ", "", " c"].join(ending);
            for before in 0..end.len() + 2 {
                let whole = "a".repeat(PIECE_SIZE - before) + &end;
                let file = Input::from_bytes("text", whole.clone()).unwrap();
                let is_text = AtomicBool::new(true);
                let (mut lines, mut found) =
                    (FileLines::new(&file, file.bytes(), &is_text), Vec::new());
                while let Some(line) = lines.next_line().unwrap() {
                    found.push(parts(line));
                }
                assert!(
                    found
                        .into_iter()
                        .eq(text::lines(&whole).flatten().map(parts))
                );
                assert_eq!((lines.ended_lines(), is_text.into_inner()), (5, true));
            }
        }
    }
}
