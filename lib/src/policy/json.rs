//! The JSON form of a policy. Values stay raw until they are used, so that an error can point
//! into the file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Pattern, Patterns, Policy, Region, Rule, check_rule_count};
use crate::text::shortened;
use crate::{Error, Result, Warning};

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(default)]
    components: Vec<String>,
    #[serde(borrow)]
    rules: Vec<&'a RawValue>,
}

/// The keys of a rule that have not been read yet.
struct Fields<'a> {
    source: &'a str,
    rule: &'a RawValue,
    unread: BTreeMap<String, &'a RawValue>,
}

impl Policy {
    pub(super) fn read_json(&mut self, source: &str) -> Result<()> {
        let document: Document<'_> = serde_json::from_str(source).map_err(|error| {
            let message = error.to_string();
            let cause = message
                .rsplit_once(" at line ")
                .map_or(&*message, |at| at.0);
            Error::malformed(format!("not a JSON policy: {cause}"))
                .at_column(error.line(), error.column().max(1))
        })?;
        check_rule_count(document.rules.len().max(document.components.len()))?;
        self.columns.extend(document.components);
        let (mut line, mut counted) = (1, 0);
        for rule in document.rules {
            let start = offset(source, rule.get());
            line += source[counted..start].matches('\n').count();
            counted = start;
            let unread = serde_json::from_str(rule.get())
                .map_err(|_| at(source, rule.get(), Error::malformed("a rule is an object")))?;
            let fields = Fields {
                source,
                rule,
                unread,
            };
            self.read_rule(fields, line)?;
        }
        Ok(())
    }

    fn read_rule(&mut self, mut fields: Fields<'_>, line: usize) -> Result<()> {
        let column = self.column(&fields.required("name")?.0);
        let (region, raw) = fields.required("allocator")?;
        let region = Region::parse(&region).map_err(|error| at(fields.source, raw, error))?;
        let Some(region) = region else {
            return Ok(());
        };
        let has_stack = region != Region::Unhooked;
        let has_mapping = region != Region::Malloc;
        let functions = (fields.pattern("stackfunction")?).or(fields.pattern("stacktrace")?);
        let patterns = Patterns {
            functions: functions.filter(|_| has_stack),
            files: fields.pattern("stacksourcefile")?.filter(|_| has_stack),
            type_name: fields.pattern("typeinfo")?.filter(|_| !has_mapping),
            mapped_path: fields.pattern("mappedpathname")?.filter(|_| has_mapping),
            mapped_permissions: fields.pattern("mappedpermission")?.filter(|_| has_mapping),
        };
        // dmprof heeds this only when it is also given the dumps of other processes.
        fields.unread.remove("sharedwith");
        if let Some(key) = fields.unread.keys().next() {
            let (path, key) = (self.path.display(), shortened(key, 40));
            let message = format!("{path}: line {line}: `{key}` means nothing in a rule");
            self.warnings.push(Warning::new("unknown-key", message));
        }
        let lines: Vec<_> = fields.rule.get().lines().map(str::trim).collect();
        self.rules.push(Rule {
            column,
            region,
            line,
            text: lines.join(" "),
            patterns,
        });
        Ok(())
    }
}

impl<'a> Fields<'a> {
    /// The string under `key`, and its spelling in the file. An empty one counts as none.
    fn string(&mut self, key: &str) -> Result<Option<(String, &'a str)>> {
        let Some(raw) = self.unread.remove(key).map(RawValue::get) else {
            return Ok(None);
        };
        let value: Option<String> = serde_json::from_str(raw).map_err(|_| {
            let error = Error::malformed(format!("`{key}` must be a string"));
            at(self.source, raw, error)
        })?;
        Ok(value.filter(|text| !text.is_empty()).zip(Some(raw)))
    }

    fn required(&mut self, key: &str) -> Result<(String, &'a str)> {
        self.string(key)?.ok_or_else(|| {
            let error = Error::malformed(format!("this rule has no `{key}`"));
            at(self.source, self.rule.get(), error)
        })
    }

    fn pattern(&mut self, key: &str) -> Result<Option<Pattern>> {
        let Some((python, raw)) = self.string(key)? else {
            return Ok(None);
        };
        Pattern::new(&python).map(Some).map_err(|mistake| {
            let place = after(&python[..mistake.offset], &raw[1..]);
            at(self.source, place, Error::malformed(mistake.cause))
        })
    }
}

/// What follows the characters `decoded` in `raw`, which spells them with JSON's escapes.
fn after<'a>(decoded: &str, raw: &'a str) -> &'a str {
    decoded.chars().fold(raw, |raw, character| {
        let length = match raw.as_bytes() {
            [b'\\', b'u', ..] => r"\u0000".len() * character.len_utf16(),
            [b'\\', ..] => 2,
            _ => character.len_utf8(),
        };
        &raw[length..]
    })
}

/// Where `part`, a slice of `source`, starts.
fn offset(source: &str, part: &str) -> usize {
    part.as_ptr().addr() - source.as_ptr().addr()
}

fn at(source: &str, part: &str, error: Error) -> Error {
    let before = &source[..offset(source, part)];
    let column = before.chars().rev().take_while(|&c| c != '\n').count();
    error.at_column(before.matches('\n').count() + 1, column + 1)
}
