#!/usr/bin/env python3
"""Times the scan of one heap under each allocator: allocators.py [WORK_FOLDER]

Needs gcc, gdb, libjemalloc2, libtcmalloc-minimal4, 4 GB of memory and 4 GB of disk.
"""

import json
import subprocess
import sys
from pathlib import Path

from leaks import BLOCKS, RUNS, own_bytes, write_core
from timing import ROOT, Command, gmonfix, measure, work_folder

LIBRARIES = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def make_core(folder: Path, allocator: str) -> Path:
    core = folder / f"{allocator}.core"
    if core.exists():
        return core
    program = folder / allocator
    library = ["-Wl,--no-as-needed", f"-l:{LIBRARIES[allocator]}"] if LIBRARIES[allocator] else []
    build: Command = ["gcc", "-O1", ROOT / "bench/large_heap.c", *library, "-o", program]
    subprocess.run(build, check=True)
    write_core(program, "tree", BLOCKS, core)
    return core


def check(scan: Command, allocator: str) -> None:
    """Insists on the right answer. A stale word may hide a few of the lost blocks."""
    answer = json.loads(subprocess.check_output([*scan, "--format", "json"]))
    lost, definite = BLOCKS // 100, answer["summary"]["definite"]["blocks"]
    if answer["allocator"] != allocator or not 0.999 * lost <= definite <= lost:
        sys.exit(f"wrong answer under {allocator}: {answer['summary']}")


def main() -> None:
    folder, program = work_folder("allocators"), gmonfix()
    cores = [make_core(folder, allocator) for allocator in LIBRARIES]
    scans: list[Command] = [[program, "leaks", core] for core in cores]
    costs = measure(scans, folder, RUNS)
    for allocator, core, scan, cost in zip(LIBRARIES, cores, scans, costs, strict=True):
        check(scan, allocator)
        size, memory = core.stat().st_size, own_bytes(scan)
        ratio = cost.seconds / costs[0].seconds
        print(f"{allocator}, {size / 1e6:,.0f} MB: {cost.seconds:.2f} s, {ratio:.2f} times glibc's")
        print(f"  {memory / 1e6:.0f} MB beyond the mapped file, {memory / size:.1%} of it")


if __name__ == "__main__":
    main()
