//! A file and its siblings to a located profile.
