#!/usr/bin/env python3
"""Rebuilds the gmon.out samples from src/ with the real compilers and runtimes.

Needs gcc, MinGW-w64 and Wine, which .ci/install installs. The addresses in each expected.json are
those that the program printed and that nm shows; none comes from the profile.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).resolve().parent
WIN32, WIN64 = "i686-w64-mingw32-", "x86_64-w64-mingw32-"
FLAGS = '-O0 -g -pg -DEFFORT=12 -fdebug-prefix-map="$PWD"=.'


def run(command: str) -> str:
    """Wine's server outlives the command and would hold a pipe open, so output goes to a file."""
    with tempfile.TemporaryFile("w+") as log:
        done = subprocess.run(
            command,
            shell=True,
            timeout=300,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            check=False,
        )
        log.seek(0)
        text = log.read()
    if done.returncode:
        sys.exit(f"{command}\n{text}")
    return text


def hex_after(pattern: str, text: str) -> int:
    found = re.search(pattern, text, re.MULTILINE)
    if not found:
        sys.exit(f"no {pattern} in:\n{text}")
    return int(found[1], 16)


def static_entry(binary: str) -> int:
    return hex_after(r"^(\w+) T _?entry$", run(f"nm {binary}"))


def keep(sample: str, binary: str, output: str, profile: str = "gmon.out") -> None:
    folder = SAMPLES / sample
    folder.mkdir(exist_ok=True)
    shutil.copy(binary, folder)
    shutil.move("gmon.out", folder / profile)
    runtime = hex_after(r"entry: (?:0x)?(\w+)", output)
    facts = folder / "expected.json"
    runs = {} if profile == "gmon.out" else json.loads(facts.read_text())
    runs[profile] = {
        "binary": binary,
        "runtime_entry": hex(runtime),
        "shift": hex(runtime - static_entry(binary)),
    }
    facts.write_text(json.dumps(runs, indent=2) + "\n")


def win32_dll() -> None:
    """Padding puts `entry` at 0x1F000000, and the loader then moves it to 0x6F000000."""

    def link(before: int, inside: int) -> int:
        Path("pad.s").write_text(f".text; .skip {before}\n")
        run(
            f"{WIN32}gcc {FLAGS} -DENTRY_PADDING='\"{inside}\"' -shared -static-libgcc"
            " pad.s work.c -o mydll.dll -Wl,--image-base=0x1EFF0000"
        )
        return 0x1F000000 - static_entry("mydll.dll")

    gap = link(16, 0)
    if link(16 + gap // 4 * 4, gap % 4):
        sys.exit("the padding missed")
    size = hex_after(r"SizeOfImage\s+(\w+)", run("objdump -p mydll.dll"))
    # Wine puts the DLL at the top of the hole; the 16 MiB below are for the sampling thread's stack.
    hole = (0x1000000 + size + 0xFFFF) & ~0xFFFF
    run(f"{WIN32}gcc dll_host.c -o host32.exe")
    keep("win32-dll", "mydll.dll", run(f"wine host32.exe mydll.dll 1EFF0000 6DFF0000 {hole:x}"))


def win64_exe() -> None:
    """Wine does not move an executable, so twins run, linked at bases that Windows would pick."""
    run(f"{WIN64}gcc {FLAGS} work.c main.c -o app.exe")
    for profile, base in (("gmon.out", 0x7FF6C3A50000), ("second.out", 0x7FF71BE20000)):
        run(f"{WIN64}gcc {FLAGS} work.c main.c -o twin.exe -Wl,--image-base={base:#x}")
        keep("win64-exe", "app.exe", run("wine twin.exe"), profile)


def win64_cpp_dll() -> None:
    run(f"{WIN64}g++ {FLAGS} -shared -static shapes.cpp -o shapes.dll -Wl,--image-base=0x180000000")
    run(f"{WIN64}strip -g shapes.dll && {WIN64}gcc dll_host.c -o host64.exe")
    keep("win64-cpp-dll", "shapes.dll", run("wine host64.exe shapes.dll 180000000"))


def linux_so() -> None:
    run(f"gcc {FLAGS} -fPIC -c work.c && gcc -shared -fPIC work.o so_start.c -o libwork.so")
    run("gcc -no-pie main.c -L. -lwork -Wl,-rpath,'$ORIGIN' -o host")
    keep("linux-so", "libwork.so", run("./host"))


def main() -> None:
    os.environ["WINEDEBUG"] = "-all"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SAMPLES / "src", folder, dirs_exist_ok=True)
        os.chdir(folder)
        for build in (win32_dll, win64_exe, win64_cpp_dll, linux_so):
            build()


if __name__ == "__main__":
    main()
