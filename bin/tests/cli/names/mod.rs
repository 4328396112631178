//! Names and lines, from wherever a toolchain put them.

mod elsewhere;
mod folded;
mod languages;
mod pdb;

use serde_json::Value;

use crate::harness::Scratch;

/// The frames of an address, innermost first: each one's function, file name and line.
type Frames = Vec<(String, String, u64)>;

/// A folder with Lua's sources, a program that we did not write, and with `samples/names`.
fn with_lua() -> Scratch {
    let scratch = Scratch::with_sample("names");
    scratch
        .shell(r#"cp "$GMONFIX_LUA"/*.[ch] .; echo 'int main(void) { return 0; }' > lmain.c"#)
        .ok();
    scratch
}

/// Writes the file `addresses`: every seventh byte of each function of `binary` whose name starts
/// with `lua`.
fn choose_addresses(scratch: &Scratch, binary: &str) {
    let listing = scratch
        .gmonfix(&format!("symbols {binary} --format json"))
        .json();
    let mut addresses = String::new();
    for symbol in listing["symbols"].as_array().unwrap() {
        if let (Some(start), Some(size)) = (symbol["address"].as_str(), symbol["size"].as_u64())
            && symbol["name"].as_str().unwrap().starts_with("lua")
            && symbol["letter"].as_str().unwrap().eq_ignore_ascii_case("t")
        {
            let start = u64::from_str_radix(&start[2..], 16).unwrap();
            addresses.extend(
                (start..start + size)
                    .step_by(7)
                    .map(|address| format!("{address:#x}\n")),
            );
        }
    }
    assert!(addresses.lines().count() > 5000);
    scratch.write("addresses", addresses);
}

/// What `gmonfix symbols` says of the file `addresses`.
fn look_up(scratch: &Scratch, arguments: &str) -> Value {
    scratch
        .shell(&format!(
            "gmonfix symbols {arguments} $(cat addresses) --lines --format json"
        ))
        .json()
}

fn frames_of(document: &Value) -> Vec<Frames> {
    let rows = document["symbols"].as_array().unwrap().iter();
    rows.map(|row| frames(&row["frames"], ["name", "file", "line"]))
        .collect()
}

fn llvm_frames(scratch: &Scratch, binary: &str) -> Vec<Frames> {
    let script = format!("llvm-symbolizer --obj={binary} --output-style=JSON $(cat addresses)");
    let answers = scratch.shell(&script).json();
    let answers = answers.as_array().unwrap().iter();
    answers
        .map(|answer| frames(&answer["Symbol"], ["FunctionName", "FileName", "Line"]))
        .collect()
}

fn frames(list: &Value, [name, file, line]: [&str; 3]) -> Frames {
    let frames = list.as_array().unwrap().iter().map(|frame| {
        // The symbol table tells `f.part.0` from `f`, and debug info does not.
        let name = frame[name].as_str().unwrap().split('.').next().unwrap();
        let file = frame[file]
            .as_str()
            .unwrap_or("")
            .rsplit(['/', '\\'])
            .next()
            .unwrap();
        (
            name.to_owned(),
            file.to_owned(),
            frame[line].as_u64().unwrap_or(0),
        )
    });
    frames.collect()
}

#[track_caller]
fn assert_same_frames(found: &[Frames], expected: &[Frames], case: &str) {
    assert_eq!(found.len(), expected.len());
    assert!(
        expected.iter().filter(|frames| frames.len() > 1).count() > 500,
        "little was inlined"
    );
    let different: Vec<_> = found
        .iter()
        .zip(expected)
        .filter(|(found, expected)| found != expected)
        .collect();
    assert!(
        different.is_empty(),
        "{case}: {} of {} differ, as {:?}",
        different.len(),
        found.len(),
        &different[..different.len().min(3)]
    );
}
