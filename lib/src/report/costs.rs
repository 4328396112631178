use std::ops::{Index, IndexMut};

/// Rows of values, one for each metric, in a single allocation.
#[derive(Clone, Debug)]
pub(crate) struct Costs {
    width: usize,
    values: Vec<f64>,
}

impl Costs {
    pub(crate) fn zeros(rows: usize, width: usize) -> Self {
        Self {
            width,
            values: sums_from_zero(rows * width),
        }
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// Adds rows of zeros until there are `rows`.
    pub(crate) fn grow_to(&mut self, rows: usize) {
        self.values.resize(rows * self.width, 0.0);
    }

    /// Adds `values` times `factor` to a row, which may be the one after the last.
    pub(crate) fn add(&mut self, row: usize, values: &[f64], factor: f64) {
        if row * self.width == self.values.len() {
            self.grow_to(row + 1);
        }
        for (sum, value) in self[row].iter_mut().zip(values) {
            *sum += value * factor;
        }
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        let pairs = self.values.iter().zip(&other.values);
        Self {
            width: self.width,
            values: pairs.map(|(&new, &old)| difference(new, old)).collect(),
        }
    }
}

/// A list of `count` zeros that will be added to. Unlike `vec![0; count]`, it writes them: a page
/// that the system zeroes faults twice if it is read before it is written.
pub(super) fn sums_from_zero<T: Clone + Default>(count: usize) -> Vec<T> {
    std::iter::repeat_n(std::hint::black_box(T::default()), count).collect()
}

/// `new - old`, but zero where they differ only by the order in which they were summed.
pub(crate) fn difference(new: f64, old: f64) -> f64 {
    if (new - old).abs() <= new.abs() * 1e-13 {
        0.0
    } else {
        new - old
    }
}

impl Index<usize> for Costs {
    type Output = [f64];

    fn index(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }
}

impl IndexMut<usize> for Costs {
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.width..][..self.width]
    }
}
