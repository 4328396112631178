//! Functions that a linker folded into one.

use crate::harness::Scratch;

#[test]
#[ignore = "second tier: needs GCC, Clang, lld, gold and mold"]
fn a_folded_function_is_shown_with_its_own_line() {
    let scratch = Scratch::new();
    let names = ["zeta", "alpha", "mid"];
    let functions = names.map(|name| {
        format!("__attribute__((noinline)) int {name}(int x) {{ g = x;\n return x * 7 + g; }}\n")
    });
    let main = "int main(int c, char **v) { return zeta(c) + alpha(c) + mid(c); }\n";
    scratch.write(
        "same.c",
        format!("volatile int g;\n{}{main}", functions.concat()),
    );
    let script = "for linker in lld gold mold; do
            gcc -O1 -g -ffunction-sections -fuse-ld=$linker -Wl,--icf=all same.c -o $linker
        done
        clang --target=x86_64-pc-windows-msvc -O1 -g -gcodeview -ffunction-sections -c same.c -o same.obj
        lld-link /debug /opt:icf /entry:main /nodefaultlib same.obj /out:same.exe";
    scratch.shell(script).ok();
    for binary in ["lld", "gold", "mold", "same.exe"] {
        let printed = scratch
            .gmonfix(&format!("symbols {binary} alpha --lines"))
            .ok()
            .stdout;
        let (name, place) = printed
            .lines()
            .nth(1)
            .unwrap()
            .trim()
            .split_once(" at ")
            .unwrap();
        let line = 2 + 2 * names.iter().position(|it| *it == name).unwrap();
        assert!(
            place.ends_with(&format!("same.c:{line}")),
            "{binary}: {printed}"
        );
    }
}
