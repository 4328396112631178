//! A function's source text, with what each line cost.

use std::sync::Arc;

/// The lines of one function in one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The function's name.
    pub name: Arc<str>,
    /// The path of the source file when it was compiled.
    pub file: Arc<str>,
    /// What the function cost itself, for each of [`Report::metrics`](super::Report::metrics).
    pub own: Vec<f64>,
    /// What the function and its callees cost.
    pub total: Vec<f64>,
    /// How often the function was entered, if the profile counted calls.
    pub calls: Option<i128>,
    /// Its lines, in order. Where the file was not found, only those with a cost or a call.
    pub lines: Vec<ListedLine>,
}

/// One line of a [`Listing`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedLine {
    /// The number of the line, from 1.
    pub number: u32,
    /// The text of the line, if the file was found.
    pub text: Option<String>,
    /// The cost of the samples that were in the line itself.
    pub own: Vec<f64>,
    /// The cost of the samples that have the line anywhere in their stack.
    pub total: Vec<f64>,
    /// How many calls the line made, if the profile counted calls.
    pub calls: Option<i128>,
}
