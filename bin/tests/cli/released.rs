//! What was released keeps working. `tests/released` has the flags and the answers of commit 25be423.

use std::fs;

use serde_json::Value;

use crate::harness::{Scratch, repository};

/// Fields that hold sentences for a person, whose wording may change.
const PROSE: [&str; 4] = ["evidence", "message", "notes", "summary"];

fn released(name: &str) -> String {
    fs::read_to_string(repository("bin/tests/released").join(name)).unwrap()
}

#[test]
fn every_released_flag_still_parses() {
    let scratch = Scratch::new();
    for arguments in released("flags.txt").lines() {
        // Each line names a file that is absent. A flag that is refused would give status 2.
        scratch.gmonfix(arguments).exits(1);
    }
}

#[test]
fn every_released_json_field_keeps_its_value() {
    let scratch = Scratch::with_sample("");
    let mut changes = Vec::new();
    for line in released("commands.txt").lines() {
        let (name, arguments) = line.split_once(": ").unwrap();
        let old = serde_json::from_str(&released(&format!("{name}.json"))).unwrap();
        let new = scratch
            .gmonfix(&format!("{arguments} --format json"))
            .json();
        compare(name, &old, &new, &mut changes);
    }
    assert!(changes.is_empty(), "{}", changes.join("\n"));
}

/// Notes each value of `old` that `new` lacks. `new` may have more fields, warnings and lines.
fn compare(place: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, value) in fields {
                let place = format!("{place}.{key}");
                match new.get(key) {
                    None => changes.push(format!("{place} is gone")),
                    Some(_) if PROSE.contains(&key.as_str()) && !value.is_object() => {}
                    Some(new) if key == "warnings" || key == "lines" => {
                        compare_as_subset(&place, value, new, changes)
                    }
                    Some(new) => compare(&place, value, new, changes),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(&format!("{place}[{index}]"), old, new, changes);
            }
        }
        _ if old == new => {}
        _ => changes.push(format!("{place} was {old} and is {new}")),
    }
}

/// Notes each element of the array `old` that no element of `new` keeps.
fn compare_as_subset(place: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    for old in old.as_array().unwrap() {
        let is_kept = new.as_array().unwrap().iter().any(|new| {
            let mut differences = Vec::new();
            compare(place, old, new, &mut differences);
            differences.is_empty()
        });
        if !is_kept {
            changes.push(format!("{place} has lost {old}"));
        }
    }
}
