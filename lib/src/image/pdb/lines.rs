//! Source lines and inlined functions, from a PDB.

use std::borrow::Cow;
use std::cell::OnceCell;

use pdb_addr2line::{ContextPdbData, TypeFormatterFlags};

use super::file::{CheckedSource, open, reading};
use super::folded::{FoldedProcedures, folded_procedures};
use crate::Result;
use crate::address::StaticAddress;
use crate::files::Input;
use crate::image::line_reader::{LineReader, SourceFrame};

type Context<'a> = pdb_addr2line::Context<'a, 'static>;

self_cell::self_cell!(
    struct ParsedPdb {
        owner: ContextPdbData<'static, 'static, CheckedSource>,
        #[not_covariant]
        dependent: Context,
    }
);

/// The PDB of one image, parsed as it is asked for.
struct PdbLines {
    file: Input,
    base: StaticAddress,
    parsed: ParsedPdb,
    folded: OnceCell<FoldedProcedures>,
}

/// A reader of the PDB in `file`, whose binary has the base address `base`.
pub(crate) fn open_lines(file: &Input, base: StaticAddress) -> Result<Box<dyn LineReader>> {
    // A function of C would otherwise get parameters only where it was inlined.
    let style = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
    let parsed = reading(file, || {
        let data = ContextPdbData::try_from_pdb(open(file)?)?;
        ParsedPdb::try_new(data, |data| data.make_context_with_formatter_flags(style))
    })?;
    let file = file.clone();
    Ok(Box::new(PdbLines {
        file,
        base,
        parsed,
        folded: OnceCell::new(),
    }))
}

impl LineReader for PdbLines {
    fn duplicate(&self) -> Result<Box<dyn LineReader>> {
        open_lines(&self.file, self.base)
    }

    /// The lines are those of any one procedure, which is known by its first.
    fn folded_frames(
        &self,
        address: StaticAddress,
        start: StaticAddress,
    ) -> Result<Vec<SourceFrame<'_>>> {
        let folded = self.folded.get_or_init(|| {
            let read = reading(&self.file, || {
                Ok(folded_procedures(&mut open(&self.file)?)?)
            });
            read.unwrap_or_default()
        });
        let offset = u32::try_from(start.0.wrapping_sub(self.base.0)).ok();
        let first_line = self.frames(start)?.pop().and_then(|frame| frame.line);
        let name = offset.zip(first_line).and_then(|key| folded.get(&key));
        let mut frames = self.frames(address)?;
        if let (Some(outermost), Some(name)) = (frames.last_mut(), name) {
            outermost.function = Some(name.into());
        }
        Ok(frames)
    }

    /// The source file of the outermost frame at `address`.
    fn file(&self, address: StaticAddress) -> Option<Cow<'_, str>> {
        self.frames(address).ok()?.pop()?.file
    }

    /// The function, file and line at `address`, and those of each call that it was inlined at.
    /// Line 0 counts as unknown.
    fn frames(&self, address: StaticAddress) -> Result<Vec<SourceFrame<'_>>> {
        let Ok(offset) = u32::try_from(address.0.wrapping_sub(self.base.0)) else {
            return Ok(Vec::new());
        };
        let found = reading(&self.file, || {
            self.parsed
                .with_dependent(|_, context| context.find_frames(offset))
        })?;
        let frames = found.into_iter().flat_map(|function| function.frames);
        let frames = frames.map(|frame| SourceFrame {
            function: frame.function.map(Into::into),
            file: frame.file,
            line: frame.line.filter(|&line| line != 0),
        });
        Ok(frames.collect())
    }
}
