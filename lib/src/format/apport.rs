//! The `.crash` files in which Ubuntu's apport wraps a core. They are recognized, and not read.

pub(crate) const EXPLANATION: &str = "this is a crash report of apport, which holds its core as text; \
     `apport-unpack FILE.crash FOLDER` writes the core to FOLDER/CoreDump";

/// Whether `bytes` start with the field that every report has first.
pub(crate) fn is_report(bytes: &[u8]) -> bool {
    bytes.starts_with(b"ProblemType: ")
}
