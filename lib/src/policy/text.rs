//! The text form of a policy: `<group-name> <region-type> <pattern>`, a line each.

use super::pattern::Pattern;
use super::rule::{Patterns, RegionType, Rule, RuleList, check_rule_count};
use crate::files::text::{Line, lines};
use crate::{Error, ErrorKind, Result};

/// The start of the optional line that gives the policy's version.
const HEADER: &str = "heap profile policy:";

/// Reads every rule of a policy in the text form, skipping `#` comments and the header. The
/// obsolete version `POLICY_DEEP_1` is an error, and so are more than 10,000 rules.
pub(super) fn read(source: &str) -> Result<RuleList> {
    let lines =
        lines(source).filter(|line| !matches!(line, Ok(line) if line.text.starts_with('#')));
    check_rule_count(lines.clone().count())?;
    let mut list = RuleList::default();
    for line in lines {
        let line = line?;
        let lowercase = line.text.to_ascii_lowercase();
        let Some(version) = lowercase.strip_prefix(HEADER) else {
            read_rule(&line, &mut list)?;
            continue;
        };
        if version.trim() == "policy_deep_1" {
            let cause = "POLICY_DEEP_1 is obsolete; give each rule a region type";
            return Err(Error::new(ErrorKind::Unsupported, cause).at_line(line.number));
        }
    }
    Ok(list)
}

/// Adds the rule on `line` to `list`. A line that asks for a figure adds only a column. The pattern
/// is for the stack's functions or, in an `unhooked` rule, for the mapped path.
fn read_rule(line: &Line<'_>, list: &mut RuleList) -> Result<()> {
    let (name, after_name) = split_first_word(line.text);
    if after_name.is_empty() {
        return Err(missing_part(line, "region type"));
    }
    let (region, python) = split_first_word(after_name);
    let column = list.column(name);
    let region =
        RegionType::parse(region).map_err(|error| locate_error(error, line, after_name))?;
    let Some(region) = region else {
        return Ok(());
    };
    if python.is_empty() {
        return Err(missing_part(line, "pattern"));
    }
    let pattern = Pattern::new(python).map_err(|error| {
        locate_error(Error::malformed(error.cause), line, &python[error.offset..])
    })?;
    let mut patterns = Patterns::default();
    match region {
        RegionType::Malloc | RegionType::Mmap => patterns.functions = Some(pattern),
        RegionType::Unhooked => patterns.mapped_path = Some(pattern),
    }
    list.rules.push(Rule {
        column,
        region,
        line: line.number,
        text: line.text.replace('\t', " "),
        patterns,
    });
    Ok(())
}

/// The error for a rule that ends before its `part`.
fn missing_part(line: &Line<'_>, part: &str) -> Error {
    let cause = format!("the {part} is missing; a rule is `NAME REGION-TYPE PATTERN`");
    locate_error(Error::malformed(cause), line, "")
}

/// Gives `error` the line and column at which `rest`, the end of `line`, starts.
fn locate_error(error: Error, line: &Line<'_>, rest: &str) -> Error {
    let before = &line.text[..line.text.len() - rest.len()];
    error.at_column(line.number, line.indent + before.chars().count() + 1)
}

/// Returns the first word of `text`, and what follows the blanks after it.
fn split_first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}
