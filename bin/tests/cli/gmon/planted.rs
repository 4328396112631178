//! A GNU gmon.out and an `nm` listing with figures of the test's choosing.

use std::fmt::Write;

use crate::harness::Scratch;

const START: u64 = 0x40_0000;
/// Of each function, in bytes.
const SIZE: u64 = 16;

#[derive(Default)]
pub(super) struct Program {
    functions: Vec<(String, u16)>,
    records: Vec<u8>,
}

impl Program {
    pub(super) const ARGUMENTS: &str = "gmon.out --nm app.nm --shift 0";

    /// Each function has a name and a number of samples.
    pub(super) fn new(functions: impl IntoIterator<Item = (impl ToString, u16)>) -> Self {
        let named = functions
            .into_iter()
            .map(|(name, hits)| (name.to_string(), hits));
        Self {
            functions: named.collect(),
            records: Vec::new(),
        }
    }

    /// Caller and callee are positions among the functions.
    pub(super) fn calls(mut self, arcs: impl IntoIterator<Item = (u64, u64, u32)>) -> Self {
        for (caller, callee, count) in arcs {
            self.records.push(1);
            self.records.extend((START + caller * SIZE).to_le_bytes());
            self.records
                .extend((START + callee * SIZE + 8).to_le_bytes());
            self.records.extend(count.to_le_bytes());
        }
        self
    }

    pub(super) fn block(mut self, function: u64, count: u64) -> Self {
        self.records.extend([2, 1, 0, 0, 0]);
        self.records
            .extend((START + function * SIZE + 4).to_le_bytes());
        self.records.extend(count.to_le_bytes());
        self
    }

    pub(super) fn profile(&self) -> Vec<u8> {
        let count = self.functions.len() as u64;
        let mut bytes = b"gmon\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0".to_vec();
        bytes.extend([START, START + count * SIZE].map(u64::to_le_bytes).concat());
        bytes.extend([count as u32 * 4, 100].map(u32::to_le_bytes).concat());
        bytes.extend(b"seconds\0\0\0\0\0\0\0\0s");
        for &(_, hits) in &self.functions {
            bytes.extend([0, 0, hits, 0].map(u16::to_le_bytes).concat());
        }
        bytes.extend(&self.records);
        bytes
    }

    /// In a new folder, as `gmon.out` and `app.nm`.
    pub(super) fn saved(&self) -> Scratch {
        let mut listing = String::new();
        let names = self.functions.iter().map(|(name, _)| name.as_str());
        for (name, index) in names.chain(["etext"]).zip(0..) {
            writeln!(listing, "{:016x} T {name}", START + index * SIZE).unwrap();
        }
        let scratch = Scratch::new();
        scratch.write("app.nm", listing);
        scratch.write("gmon.out", self.profile());
        scratch
    }

    /// `f0` calls `f1` and so on, and each has a sample.
    pub(super) fn chain(length: u64) -> Self {
        Self::new((0..length).map(|index| (format!("f{index}"), 1)))
            .calls((1..length).map(|index| (index - 1, index, 1)))
    }
}
