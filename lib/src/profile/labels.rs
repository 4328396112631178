use std::sync::Arc;

/// What is known about a sample besides its stack, as keys and values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(Arc<str>, Arc<str>)>);

impl Labels {
    /// How the memory was obtained: `malloc`, `mmap` or `unhooked`. Without it, `malloc`.
    pub const REGION: &str = "region";
    /// The demangled C++ type of the blocks.
    pub const TYPE: &str = "type";
    /// The path of the mapping that holds the memory.
    pub const MAPPED_PATH: &str = "mapped_path";
    /// The permissions of that mapping, such as `rw-p`.
    pub const MAPPED_PERMISSIONS: &str = "mapped_permissions";
    /// A leak scan's verdict on the blocks.
    pub const VERDICT: &str = "verdict";
    /// The group that a report's policy put the sample in.
    pub const GROUP: &str = "group";

    /// The region type, and the group, of memory whose stack no file holds.
    pub(crate) const NO_BUCKET: &str = "no-bucket";

    pub(crate) fn with(mut self, key: &str, value: impl Into<Arc<str>>) -> Self {
        self.0.push((key.into(), value.into()));
        self
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter()
            .find_map(|(known, value)| (known == key).then_some(value))
    }

    /// Every key and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}
