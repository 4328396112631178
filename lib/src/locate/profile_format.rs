use crate::files::Input;
use crate::format::Format;
use crate::{Error, ErrorKind, Hint, Result};

impl Format {
    /// The format of a file that was given as a profile, or the command that it is for.
    pub(crate) fn of_profile(input: &Input) -> Result<Self> {
        let path = input.path().to_owned();
        let mut hint = None;
        let cause = match Self::detect(input.bytes()) {
            Some(Self::Core) => {
                hint = Some(Hint::ScanCore(path));
                "this is a core file".to_owned()
            }
            Some(Self::Binary) => {
                hint = Some(Hint::ListSymbols(path));
                "this is a binary, not a profile".to_owned()
            }
            Some(format) => return Ok(format),
            None if input.bytes().is_empty() => {
                "the file is empty; did the program that wrote it exit normally?".to_owned()
            }
            None if input.bytes().len() < 24 => format!(
                "the file ends at byte {}: it is truncated, or not a profile",
                input.bytes().len()
            ),
            None => {
                "this is not a gmon.out, a heap dump or a profile in any known format".to_owned()
            }
        };
        Err(Error::new(ErrorKind::Unsupported, cause)
            .with_hint(hint)
            .in_file(input.path()))
    }
}
