//! Puts the recorder into the command: its C sources for `gmonfix runtime` and, where `gmonfix record`
//! works, the shared library that it preloads.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=runtime");
    println!("cargo::rustc-check-cfg=cfg(has_recorder)");
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut sources = Vec::new();
    for entry in fs::read_dir("runtime")? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|kind| kind == "c" || kind == "h")
        {
            sources.push(path);
        }
    }
    sources.sort();
    fs::write(out.join("sources.rs"), table_of(&sources))?;

    let [system, library, processor] =
        ["OS", "ENV", "ARCH"].map(|part| variable(&format!("CARGO_CFG_TARGET_{part}")));
    if system == "linux" && library == "gnu" && matches!(&*processor, "x86_64" | "aarch64") {
        build_recorder(&sources, &out.join("libgmonfix_rt.so"))?;
        println!("cargo::rustc-cfg=has_recorder");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).expect("Cargo sets it")
}

/// A Rust expression: the name and the text of each source.
fn table_of(sources: &[PathBuf]) -> String {
    let mut rows = String::new();
    for name in sources.iter().filter_map(|path| path.file_name()) {
        let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/", {name:?})"#);
        rows += &format!("({name:?}, include_str!({path})),\n");
    }
    format!("&[{rows}]")
}

fn build_recorder(sources: &[PathBuf], library: &Path) -> io::Result<()> {
    let compiler = cc::Build::new().opt_level(2).debug(false).get_compiler();
    let status = compiler
        .to_command()
        .args(
            sources
                .iter()
                .filter(|path| path.extension() == Some("c".as_ref())),
        )
        // With `-z now` the loader never runs inside the recorder's signal handlers.
        .args(["-shared", "-Wl,-z,now", "-o"])
        .arg(library)
        .args(["-ldl", "-lpthread", "-lrt"])
        .status()?;
    if !status.success() {
        return Err(io::Error::other(
            "the C compiler could not build the recorder",
        ));
    }
    Ok(())
}
