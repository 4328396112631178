//! Puts the call counter and the heap hook into the library: the counter's C sources, and the libraries
//! that are loaded into a program.

#[cfg(feature = "record")]
#[path = "build/windows_hook.rs"]
mod windows_hook;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=runtime");
    #[cfg(feature = "record")]
    counter::build()?;
    Ok(())
}

#[cfg(feature = "record")]
mod counter {
    use std::path::{Path, PathBuf};
    use std::{env, fs, io};

    pub(crate) fn build() -> io::Result<()> {
        let out = PathBuf::from(variable("OUT_DIR"));
        let sources = sources_in("runtime")?;
        fs::write(out.join("sources.rs"), table_of(&sources))?;

        // A library that is not built stays empty, and is then not preloaded.
        let (counter, empty) = (out.join("counter.so"), out.join("empty32.so"));
        let hook = out.join("heap.so");
        fs::write(&counter, "")?;
        fs::write(&hook, "")?;
        fs::write(&empty, "")?;
        let [system, library, processor] =
            ["OS", "ENV", "ARCH"].map(|part| variable(&format!("CARGO_CFG_TARGET_{part}")));
        if system == "linux" && library == "gnu" && matches!(&*processor, "x86_64" | "aarch64") {
            build_library(&sources, &counter)?;
            build_library(&sources_in("runtime/heap")?, &hook)?;
            build_empty_32_bit(&empty)?;
        }
        if system == "windows" {
            super::windows_hook::build(&sources_in("runtime/heap")?, &out)?;
        }
        Ok(())
    }

    /// The C files in `folder`, in order.
    fn sources_in(folder: &str) -> io::Result<Vec<PathBuf>> {
        let mut sources = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path
                .extension()
                .is_some_and(|kind| kind == "c" || kind == "h")
            {
                sources.push(path);
            }
        }
        sources.sort();
        Ok(sources)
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

    fn build_library(sources: &[PathBuf], library: &Path) -> io::Result<()> {
        let compiler = cc::Build::new().opt_level(2).debug(false).get_compiler();
        let status = compiler
            .to_command()
            .args(
                sources
                    .iter()
                    .filter(|path| path.extension() == Some("c".as_ref())),
            )
            // With `-z now` the loader never runs inside a hook.
            .args(["-shared", "-Wl,-z,now", "-o"])
            .arg(library)
            .args(["-ldl", "-lpthread"])
            .status()?;
        if !status.success() {
            return Err(io::Error::other(
                "the C compiler could not build the call counter or the heap hook",
            ));
        }
        Ok(())
    }

    /// This needs no 32-bit C library, so any compiler for x86-64 can do it.
    fn build_empty_32_bit(library: &Path) -> io::Result<()> {
        let mut compiler = cc::Build::new().debug(false).get_compiler().to_command();
        compiler.args(["-m32", "-shared", "-nostdlib", "-x", "c", "/dev/null", "-o"]);
        if !compiler.arg(library).output()?.status.success() {
            fs::write(library, "")?;
        }
        Ok(())
    }
}
