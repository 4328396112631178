#!/usr/bin/env python3
"""bench/gmon.py [FOLDER]: the rewrite beside cp, and reports beside gprof.

Needs MinGW's 32-bit compiler, a gprof that reads PE files, micromamba, Chromium and GNU time.
"""

import random
import re
import struct
import subprocess
from pathlib import Path

from timing import Command, Cost, compare, gmonfix, measure, time_page, work_folder

SHIFT = 0x54EE0000
FUNCTIONS = 100_000
NEWEST_BINUTILS = "2.46"
RUNS = 9


def make_dll(folder: Path, functions: int, rng: random.Random) -> dict[str, int]:
    """Builds big.dll, with 550 bytes in the average function, and returns its code symbols."""
    with open(folder / "big.s", "w", encoding="ascii") as source:
        source.write(".text\n")
        for index in range(functions):
            name = f"_module{index % 97}_function{index}" if index else "_entry"
            source.write(
                f".globl {name}\n.def {name}; .scl 2; .type 32; .endef\n{name}:\n"
                "push %ebp\nmov %esp,%ebp\ncall _mcount\n.rept 16\ncall *%eax\n.endr\n"
                f".skip {rng.randrange(1008)},0x90\npop %ebp\nret\n.p2align 4\n"
            )
    link = "-pg -shared -static-libgcc big.s -o big.dll"
    layout = "-Wl,--image-base=0x10120000,--exclude-all-symbols"
    subprocess.run(["i686-w64-mingw32-gcc", *link.split(), layout], cwd=folder, check=True)
    (folder / "big.s").unlink()
    listing = subprocess.check_output(["i686-w64-mingw32-nm", "-n", folder / "big.dll"], text=True)
    rows = re.findall(r"^(\w+) [Tt] (\S+)$", listing, re.MULTILINE)
    return {name: int(value, 16) for value, name in rows}


def make_inputs(scale: int) -> Path:
    """A DLL and a profile of it in which a fifth of the functions have samples."""
    folder = work_folder(f"gmon-{scale}")
    if (folder / "gmon.out").exists():
        return folder
    count, rng = FUNCTIONS * scale, random.Random(1)
    symbols = make_dll(folder, count, rng)
    starts = [at for name, at in symbols.items() if name == "_entry" or name.startswith("_module")]
    low, high = symbols["__eprol"] & ~3, (symbols["etext"] + 3) & ~3
    bins = bytearray((high - low) // 2)
    for start in rng.sample(starts, count // 5):
        offset = (start + rng.randrange(8, 40) - low) // 4 * 2
        struct.pack_into("<H", bins, offset, int(rng.paretovariate(1.2)) % 65536)
    arcs: dict[tuple[int, int], int] = {}
    while len(arcs) < count * 65 // 100:
        caller = int(count * rng.random() ** 2)
        # One call in a hundred goes anywhere, which makes cycles.
        if rng.random() < 0.01:
            callee = rng.randrange(count)
        else:
            callee = min(count - 1, caller + 1 + int(rng.expovariate(10 / count)))
        site = (starts[caller] + rng.randrange(12, 40)) & ~3
        arcs[site, starts[callee] + 8] = int(rng.paretovariate(0.7)) % 2**31
    with open(folder / "gmon.out", "wb") as profile:
        profile.write(
            struct.pack("<5I12x", low + SHIFT, high + SHIFT, 32 + len(bins), 0x51879, 100)
        )
        profile.write(bins)
        for (site, entry), calls in sorted(arcs.items()):
            profile.write(struct.pack("<3I", site + SHIFT, entry + SHIFT, calls))
    return folder


def rewrite(command: Path, folder: Path) -> tuple[Cost, Cost]:
    def remove_outputs() -> None:
        for name in ("copy.out", "fixed.out"):
            (folder / name).unlink(missing_ok=True)

    ours: Command = [command, "--dll", "big.dll", "-o", "fixed.out"]
    fixed, copied = measure([ours, ["cp", "gmon.out", "copy.out"]], folder, 15, remove_outputs)
    remove_outputs()
    return fixed, copied


def newest_gprof() -> Path:
    """Installs conda-forge's gprof, which is newer than Debian 12's."""
    prefix = work_folder("binutils") / NEWEST_BINUTILS
    if not prefix.exists():
        package = f"binutils_impl_linux-64={NEWEST_BINUTILS}"
        create: Command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, package], check=True)
    return prefix / "bin" / "x86_64-conda-linux-gnu-gprof"


def page(command: Path, folder: Path) -> None:
    write: Command = [command, "report", "--dll", "big.dll", "-o", "report.html"]
    subprocess.run(write, cwd=folder, check=True, capture_output=True)
    time_page("report.html", folder)


def main() -> None:
    command, folder = gmonfix(), make_inputs(1)
    small, copied = rewrite(command, folder)
    compare("rewrite", small, "cp", copied)
    compare("rewrite at scale 10", rewrite(command, make_inputs(10))[0], "at scale 1", small)

    subprocess.run([command, "--dll", "big.dll"], cwd=folder, check=True, capture_output=True)
    report: Command = [command, "report", "gmon.out", "--dll", "big.dll"]
    peers: dict[str, str | Path] = {"gprof": "gprof", f"gprof {NEWEST_BINUTILS}": newest_gprof()}
    for flags, peer_flags in ("", "-b -p"), ("--top 0", "-b -p"), ("--format gprof", "-b"):
        commands: list[Command] = [[*report, *flags.split()]]
        commands += [[peer, *peer_flags.split(), "big.dll", "gmon2.out"] for peer in peers.values()]
        ours, *theirs = measure(commands, folder, RUNS)
        for name, cost in zip(peers, theirs, strict=True):
            compare(f"report {flags}", ours, f"{name} {peer_flags}", cost)
    page(command, folder)


if __name__ == "__main__":
    main()
