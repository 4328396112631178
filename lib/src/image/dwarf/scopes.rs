//! The namespaces and structures around an entry, which make up its qualified name.

/// A scope whose qualified name is longer than this has none. Each name repeats those of the scopes
/// around it, so deep nesting would otherwise take quadratic memory.
const MAX_QUALIFIED_NAME: usize = 16 << 10;

/// The scopes that a depth-first walk of a unit is in.
#[derive(Default)]
pub(super) struct Scopes {
    /// The qualified name of the innermost scope, or enough of it to be too long.
    name: String,
    /// The outermost scope comes first.
    open: Vec<OpenScope>,
}

struct OpenScope {
    /// The depth of the scope's entry in its unit.
    depth: isize,
    /// The length of the qualified name of the scope around it.
    outer_name_length: usize,
}

impl Scopes {
    /// Leaves the scopes that an entry at `depth` is not inside.
    pub(super) fn leave_down_to(&mut self, depth: isize) {
        while let Some(scope) = self.open.pop_if(|scope| scope.depth >= depth) {
            self.name.truncate(scope.outer_name_length);
        }
    }

    /// Enters the scope that has `name`, and whose entry is at `depth`. The name is appended to the qualified
    /// name after `::`, unless that is too long already.
    pub(super) fn enter(&mut self, depth: isize, name: &str) {
        self.open.push(OpenScope {
            depth,
            outer_name_length: self.name.len(),
        });
        if self.name.len() > MAX_QUALIFIED_NAME {
            return;
        }
        if !self.name.is_empty() {
            self.name += "::";
        }
        self.name += name;
    }

    /// The name of the innermost scope, such as `app::Cache::Entry`, unless that is too long.
    pub(super) fn qualified_name(&self) -> Option<&str> {
        (self.name.len() <= MAX_QUALIFIED_NAME).then_some(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_that_are_nested_too_deeply_have_no_name_and_spoil_no_other() {
        let mut scopes = Scopes::default();
        scopes.enter(1, "app");
        for depth in 2..100_000 {
            scopes.enter(depth, "Inner");
        }
        assert_eq!(scopes.qualified_name(), None);
        assert!(scopes.name.len() < 2 * MAX_QUALIFIED_NAME);
        scopes.leave_down_to(2);
        scopes.enter(2, "Cache");
        assert_eq!(scopes.qualified_name(), Some("app::Cache"));
    }
}
