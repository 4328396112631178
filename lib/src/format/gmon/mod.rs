//! gmon.out, in all of its dialects.
