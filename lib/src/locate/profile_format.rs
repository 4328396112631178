use crate::files::Input;
use crate::format::Format;
use crate::{Error, ErrorKind, Result};

impl Format {
    /// The format of a file that was given as a profile, or the command that it is for.
    pub(crate) fn of_profile(input: &Input) -> Result<Self> {
        let path = input.path().display();
        let cause = match Self::detect(input.bytes()) {
            Some(Self::Core) => format!("this is a core file; `gmonfix leaks {path}` reads it"),
            Some(Self::Binary) => format!(
                "this is a binary, not a profile; give it to --dll, or try `gmonfix symbols {path}`"
            ),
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
        Err(Error::new(ErrorKind::Unsupported, cause).in_file(input.path()))
    }
}
