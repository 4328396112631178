//! Fixed columns of numbers. A large listing has millions, too many for `format!`.

use std::io::{self, Write};

#[derive(Default)]
pub(super) struct Line(Vec<u8>);

impl Line {
    /// Appends text that is already printable.
    pub(super) fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    pub(super) fn spaces(&mut self, count: usize) -> &mut Self {
        self.0.resize(self.0.len() + count, b' ');
        self
    }

    /// Appends what `write` writes, aligned left in `width` columns.
    pub(super) fn left(&mut self, width: usize, write: impl FnOnce(&mut Self)) -> &mut Self {
        let end = self.0.len() + width;
        write(self);
        self.spaces(end.saturating_sub(self.0.len()))
    }

    /// Appends `count` aligned right, as `%*d`.
    pub(super) fn count(&mut self, count: i128, width: usize) -> &mut Self {
        let mut buffer = itoa::Buffer::new();
        let digits = match u64::try_from(count) {
            Ok(small) => buffer.format(small),
            Err(_) => buffer.format(count),
        };
        self.spaces(width.saturating_sub(digits.len())).text(digits)
    }

    /// Appends `count` aligned left, as `%-*d`.
    pub(super) fn count_left(&mut self, count: i128, width: usize) -> &mut Self {
        self.left(width, |line| {
            line.count(count, 0);
        })
    }

    /// Appends `value` as `%*.1f` or `%*.2f`.
    #[inline]
    pub(super) fn fixed(&mut self, value: f64, width: usize, decimals: u32) -> &mut Self {
        // Most numbers in a large listing are this one.
        if decimals == 2 && (0.0..0.004).contains(&value) {
            return self.spaces(width.saturating_sub(4)).text("0.00");
        }
        let unit = 10_u32.pow(decimals);
        let scaled = value * f64::from(unit);
        let rounded = (scaled + 0.5) as u32;
        // Near a tie, only the exact binary value decides.
        let is_clear = (scaled - f64::from(rounded)).abs() < 0.4999;
        if !is_clear || value < 0.0 {
            return self.text(&format!("{value:width$.*}", decimals as usize));
        }
        let whole_width = width.saturating_sub(decimals as usize + 1);
        self.count((rounded / unit).into(), whole_width).text(".");
        let digits = (0..decimals)
            .rev()
            .map(|place| rounded / 10_u32.pow(place) % 10);
        self.0.extend(digits.map(|digit| b'0' + digit as u8));
        self
    }

    /// Ends the line.
    pub(super) fn end(&mut self) -> &mut Self {
        self.text("\n")
    }

    /// Writes the lines so far to `out`, and empties the buffer.
    pub(super) fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let written = out.write_all(&self.0);
        self.0.clear();
        written
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Line;
    use crate::format::gmon::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn numbers_are_written_as_the_standard_library_writes_them(
            value in prop_oneof![(0..100_000).prop_map(|at| f64::from(at) / 1000.0), 0.0..1e12],
            decimals in 1..3_u32,
        ) {
            let mut line = Line::default();
            line.fixed(value, 7, decimals);
            prop_assert_eq!(line.0, format!("{value:7.*}", decimals as usize).into_bytes());
        }
    }
}
