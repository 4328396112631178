//! The text form of a policy: `<group-name> <region-type> <pattern>`, a line each.

use super::{Pattern, Patterns, Policy, Region, Rule, check_rule_count};
use crate::files::text::{Line, lines};
use crate::{Error, ErrorKind, Result};

impl Policy {
    pub(super) fn read_text(&mut self, source: &str) -> Result<()> {
        let rules = lines(source).filter(|line| !matches!(line, Ok(line) if is_comment(line)));
        check_rule_count(rules.clone().count())?;
        for line in rules {
            let line = line?;
            let lowercase = line.text.to_ascii_lowercase();
            match lowercase
                .strip_prefix("heap profile policy:")
                .map(str::trim)
            {
                Some("policy_deep_1") => {
                    let cause = "POLICY_DEEP_1 is obsolete; give each rule a region type";
                    return Err(Error::new(ErrorKind::Unsupported, cause).at_line(line.number));
                }
                Some(_) => {}
                None => self.read_line(&line)?,
            }
        }
        Ok(())
    }

    fn read_line(&mut self, line: &Line<'_>) -> Result<()> {
        // `rest` is what is left of the line at the place of the error.
        let at = |rest: &str, error: Error| {
            let before = &line.text[..line.text.len() - rest.len()];
            error.at_column(line.number, line.indent + before.chars().count() + 1)
        };
        let missing = |what| {
            let cause = format!("the {what} is missing; a rule is `NAME REGION-TYPE PATTERN`");
            at("", Error::malformed(cause))
        };
        let (name, rest) = first_word(line.text);
        if rest.is_empty() {
            return Err(missing("region type"));
        }
        let (region, python) = first_word(rest);
        let column = self.column(name);
        let Some(region) = Region::parse(region).map_err(|error| at(rest, error))? else {
            return Ok(());
        };
        if python.is_empty() {
            return Err(missing("pattern"));
        }
        let pattern = Pattern::new(python)
            .map_err(|mistake| at(&python[mistake.offset..], Error::malformed(mistake.cause)))?;
        let mut patterns = Patterns::default();
        match region {
            Region::Malloc | Region::Mmap => patterns.functions = Some(pattern),
            Region::Unhooked => patterns.mapped_path = Some(pattern),
        }
        self.rules.push(Rule {
            column,
            region,
            line: line.number,
            text: line.text.replace('\t', " "),
            patterns,
        });
        Ok(())
    }
}

fn is_comment(line: &Line<'_>) -> bool {
    line.text.starts_with('#')
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}
