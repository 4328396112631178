//! ELF core files.
