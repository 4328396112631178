//! Builds the heap hook for 64-bit and for 32-bit Windows, with whichever compiler can.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The hook links with no C runtime, so that it can start before any.
const FLAGS: [&str; 5] = [
    "-O2",
    "-shared",
    "-nostdlib",
    "-ffreestanding",
    "-fno-stack-protector",
];

/// Writes `heap64.dll` and `heap32.dll` in the folder `out`. One that cannot be built is empty, and
/// programs of its width are then refused.
pub(crate) fn build(sources: &[PathBuf], out: &Path) -> io::Result<()> {
    let sources = sources
        .iter()
        .filter(|path| path.extension() == Some("c".as_ref()));
    for (processor, bits) in [("x86_64", 64), ("i686", 32)] {
        let library = out.join(format!("heap{bits}.dll"));
        let is_built = compilers(processor, bits).into_iter().any(|mut compiler| {
            compiler.args(FLAGS).args(sources.clone()).arg("-lkernel32");
            let output = compiler.arg("-o").arg(&library).output();
            output.is_ok_and(|output| output.status.success())
        });
        if !is_built {
            println!(
                "cargo::warning=neither MinGW-w64 nor Clang built the heap hook for {bits}-bit programs"
            );
            fs::write(library, "")?;
        }
    }
    Ok(())
}

/// The compilers to try. The hook is in GNU's C, which `cl.exe` does not take.
fn compilers(processor: &str, bits: u32) -> Vec<Command> {
    let command = |program: &Path, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments);
        command
    };
    let mingw = [&format!("-m{bits}"), "-s", "-Wl,--no-insert-timestamp"];
    let msvc = [
        &format!("--target={processor}-pc-windows-msvc"),
        "-Wl,-entry:DllMainCRTStartup",
    ];
    let of_visual_studio = env::var("TARGET")
        .ok()
        .and_then(|target| cc::windows_registry::find_tool(&target, "clang.exe"));
    let clang = of_visual_studio.map_or(PathBuf::from("clang"), |tool| tool.path().to_owned());
    vec![
        command(format!("{processor}-w64-mingw32-gcc").as_ref(), &mingw),
        command("gcc".as_ref(), &mingw),
        command(&clang, &msvc),
    ]
}
