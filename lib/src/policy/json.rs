//! The JSON form of a policy. Values stay raw until they are used, so that an error can point
//! into the file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::pattern::Pattern;
use super::rule::{Patterns, RegionType, Rule, RuleList, check_rule_count};
use crate::diagnostic::ReportWarning;
use crate::{Error, Result, Warning};

#[derive(Deserialize)]
struct PolicyDocument<'a> {
    #[serde(default)]
    components: Vec<String>,
    #[serde(borrow)]
    rules: Vec<&'a RawValue>,
}

/// One rule's JSON object, from which keys are removed as they are read.
struct RuleObject<'a> {
    /// The whole file, of which the other fields are slices.
    source: &'a str,
    text: &'a str,
    unread: BTreeMap<String, &'a RawValue>,
}

/// A string value, decoded and as the file spells it.
struct JsonString<'a> {
    value: String,
    raw: &'a str,
}

/// Reads every rule of a policy in the JSON form. Its `components` become the first columns, and
/// more than 10,000 rules or components are an error.
pub(super) fn read(source: &str) -> Result<RuleList> {
    let document: PolicyDocument<'_> = serde_json::from_str(source).map_err(syntax_error)?;
    check_rule_count(document.rules.len().max(document.components.len()))?;
    let mut list = RuleList::default();
    list.columns.extend(document.components);
    let (mut line, mut counted_until) = (1, 0);
    for rule in document.rules {
        let text = rule.get();
        let start = offset_in(source, text);
        line += source[counted_until..start].matches('\n').count();
        counted_until = start;
        let unread = serde_json::from_str(text)
            .map_err(|_| locate_error(Error::malformed("a rule is an object"), source, text))?;
        let object = RuleObject {
            source,
            text,
            unread,
        };
        read_rule(object, line, &mut list)?;
    }
    Ok(list)
}

/// serde_json's error, with its line and column where our errors have them.
fn syntax_error(error: serde_json::Error) -> Error {
    let (line, column) = (error.line(), error.column());
    let message = error.to_string();
    let cause = message.trim_end_matches(&format!(" at line {line} column {column}"));
    Error::malformed(format!("not a JSON policy: {cause}"))
        .at_column(line, column.max(1))
        .with_source(error)
}

/// Adds the rule that starts on `line` to `list`. One that asks for a figure adds only a column.
/// Patterns that its region type has no use for are dropped, and an unknown key gives a warning.
fn read_rule(mut object: RuleObject<'_>, line: usize, list: &mut RuleList) -> Result<()> {
    let column = list.column(&object.take_required("name")?.value);
    let allocator = object.take_required("allocator")?;
    let region = RegionType::parse(&allocator.value)
        .map_err(|error| locate_error(error, object.source, allocator.raw))?;
    let Some(region) = region else {
        return Ok(());
    };
    let functions = object.take_pattern("stackfunction")?;
    let mut patterns = Patterns {
        functions: functions.or(object.take_pattern("stacktrace")?),
        files: object.take_pattern("stacksourcefile")?,
        type_name: object.take_pattern("typeinfo")?,
        mapped_path: object.take_pattern("mappedpathname")?,
        mapped_permissions: object.take_pattern("mappedpermission")?,
    };
    // dmprof ignores the patterns for what a region type does not have.
    if region == RegionType::Malloc {
        (patterns.mapped_path, patterns.mapped_permissions) = (None, None);
    } else {
        patterns.type_name = None;
    }
    if region == RegionType::Unhooked {
        (patterns.functions, patterns.files) = (None, None);
    }
    // dmprof heeds this key only when it is also given the dumps of other processes.
    object.unread.remove("sharedwith");
    if let Some(key) = object.unread.keys().next() {
        let key = key.to_string();
        list.warnings
            .push(Warning::new(ReportWarning::UnknownKey { line, key }));
    }
    let lines: Vec<_> = object.text.lines().map(str::trim).collect();
    list.rules.push(Rule {
        column,
        region,
        line,
        text: lines.join(" "),
        patterns,
    });
    Ok(())
}

impl<'a> RuleObject<'a> {
    /// Removes the string under `key`. An empty string and `null` count as none.
    fn take_string(&mut self, key: &str) -> Result<Option<JsonString<'a>>> {
        let Some(raw) = self.unread.remove(key).map(RawValue::get) else {
            return Ok(None);
        };
        let value: Option<String> = serde_json::from_str(raw).map_err(|_| {
            let error = Error::malformed(format!("`{key}` must be a string"));
            locate_error(error, self.source, raw)
        })?;
        let value = value.filter(|value| !value.is_empty());
        Ok(value.map(|value| JsonString { value, raw }))
    }

    /// Removes the string under `key`, which every rule must have.
    fn take_required(&mut self, key: &str) -> Result<JsonString<'a>> {
        self.take_string(key)?.ok_or_else(|| {
            let error = Error::malformed(format!("this rule has no `{key}`"));
            locate_error(error, self.source, self.text)
        })
    }

    /// Removes the string under `key`, and compiles it as a pattern.
    fn take_pattern(&mut self, key: &str) -> Result<Option<Pattern>> {
        let Some(python) = self.take_string(key)? else {
            return Ok(None);
        };
        Pattern::new(&python.value).map(Some).map_err(|error| {
            let rest = python.raw_from(error.offset);
            locate_error(Error::malformed(error.cause), self.source, rest)
        })
    }
}

impl<'a> JsonString<'a> {
    /// The raw text from the character that is at byte `offset` of the decoded value.
    fn raw_from(&self, offset: usize) -> &'a str {
        let mut rest = &self.raw["\"".len()..];
        for character in self.value[..offset].chars() {
            let spelled_length = match rest.as_bytes() {
                [b'\\', b'u', ..] => r"\u0000".len() * character.len_utf16(),
                [b'\\', ..] => r"\n".len(),
                _ => character.len_utf8(),
            };
            rest = &rest[spelled_length..];
        }
        rest
    }
}

/// The byte at which `part`, a slice of `source`, starts.
fn offset_in(source: &str, part: &str) -> usize {
    part.as_ptr().addr() - source.as_ptr().addr()
}

/// Gives `error` the line and column at which `part`, a slice of `source`, starts.
fn locate_error(error: Error, source: &str, part: &str) -> Error {
    let before = &source[..offset_in(source, part)];
    let column = before.chars().rev().take_while(|&c| c != '\n').count();
    error.at_column(before.matches('\n').count() + 1, column + 1)
}
