//! `PREFIX.PID.NNNN.buckets`: the stacks that a dump is the first to refer to.

use foldhash::HashMap;

use crate::Result;
use crate::format::scan::{self, Scanner};
use crate::format::stacks::RawStacks;

/// The buckets of all the files of a run.
#[derive(Debug, Default)]
pub(crate) struct Buckets {
    pub by_number: HashMap<u64, Bucket>,
    pub stacks: RawStacks,
}

#[derive(Debug)]
pub(crate) struct Bucket {
    pub is_mmap: bool,
    /// As `typeid(T).name()` gives it.
    pub mangled_type: Option<String>,
    /// A position in [`Buckets::stacks`].
    pub stack: usize,
}

impl Buckets {
    /// Adds the bucket and the stack of each line `NUMBER malloc|mmap [tTYPEINFO] [nTYPE] ADDRESSES` of one
    /// file. A bucket replaces an earlier one of its number, and a malformed line is an error.
    pub(crate) fn read(&mut self, text: &str) -> Result<()> {
        for line in scan::content(text) {
            let line = line?;
            let mut rest = Scanner(line.text);
            let bucket = self.parse_bucket(&mut rest);
            let pushed = self.stacks.push_returns(rest.rest());
            let is_stack = pushed.map_err(|error| error.at_line(line.number))?;
            let Some((number, bucket)) = bucket.filter(|_| is_stack) else {
                return Err(line.expected("`NUMBER malloc|mmap ADDRESSES`"));
            };
            self.by_number.insert(number, bucket);
        }
        Ok(())
    }

    /// Reads the start of a bucket's line, up to its stack: its number, `mmap` or `malloc`, and any
    /// type. The bucket refers to the next stack that is added.
    fn parse_bucket(&self, line: &mut Scanner<'_>) -> Option<(u64, Bucket)> {
        let number = line.decimal()?;
        let is_mmap = line.has("mmap");
        if !is_mmap {
            line.keyword("malloc")?;
        }
        // The address of the `type_info` adds nothing to its name.
        line.keyword("t").map(Scanner::word);
        let name = line.keyword("n").map(Scanner::word);
        let bucket = Bucket {
            is_mmap,
            mangled_type: name.filter(|&name| name != "no_typeinfo").map(String::from),
            stack: self.stacks.len(),
        };
        Some((number, bucket))
    }
}
