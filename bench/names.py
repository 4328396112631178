#!/usr/bin/env python3
"""bench/names.py [FOLDER]: 100,000 addresses named with their inlined frames, beside two symbolizers.

Needs Debian's python3.11-dbg, llvm-symbolizer, GNU time, and gimli's addr2line, which it builds.
"""

import random
import subprocess
from pathlib import Path

from timing import Command, compare, gmonfix, measure, work_folder

ADDRESSES = 100_000
BINARY = "/usr/bin/python3.11d"


def choose_addresses() -> list[str]:
    """Addresses all over the functions of the binary, in no order."""
    listing = subprocess.check_output(["nm", "-S", "--defined-only", BINARY], text=True)
    rows = [line.split() for line in listing.splitlines()]
    functions = [(int(row[0], 16), int(row[1], 16)) for row in rows if row[2] in ("T", "t")]
    rng = random.Random(1)
    chosen = rng.choices(functions, [size for _, size in functions], k=ADDRESSES)
    return [hex(start + rng.randrange(size)) for start, size in chosen]


def build_addr2line(folder: Path) -> Path:
    command = folder / "bin" / "addr2line"
    if not command.exists():
        install: Command = ["cargo", "install", "-q", "addr2line", "-F", "bin", "--root", folder]
        subprocess.run(install, check=True)
    return command


def main() -> None:
    folder, addresses = work_folder("names"), choose_addresses()
    commands: list[Command] = [
        [gmonfix(), "symbols", BINARY, "--lines", *addresses],
        ["llvm-symbolizer", f"--obj={BINARY}", *addresses],
        [build_addr2line(folder), "-afiC", "-e", BINARY, *addresses],
    ]
    ours, llvm, gimli = measure(commands, folder)
    compare("symbols --lines", ours, "llvm-symbolizer", llvm)
    compare("symbols --lines", ours, "addr2line", gimli)


if __name__ == "__main__":
    main()
