#!/usr/bin/env python3
"""Times leak scans of heaps of up to 10 million blocks: leaks.py [WORK_FOLDER]

Needs gcc with LeakSanitizer, gdb, 4 GB of memory and 3 GB of disk. Takes about five minutes.
"""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from timing import ROOT, Command, gmonfix, measure, run_once, work_folder

BLOCKS = 10_000_000
RUNS = 5


@contextmanager
def running(program: Path, shape: str, blocks: int) -> Iterator["subprocess.Popen[bytes]"]:
    """A process whose heap is built. It ends when its input is closed."""
    with subprocess.Popen(
        [program, shape, str(blocks)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    ) as process:
        assert process.stdout and process.stdout.readline() == b"ready\n"
        yield process


def make_core(folder: Path, shape: str, blocks: int) -> Path:
    core = folder / f"{shape}-{blocks}.core"
    if not core.exists():
        with running(folder / "plain", shape, blocks) as process:
            gcore: Command = ["gcore", "-o", folder / "core", str(process.pid)]
            subprocess.run(gcore, check=True, capture_output=True)
            (folder / f"core.{process.pid}").rename(core)
    return core


def check(scan: Command, blocks: int) -> float:
    """Insists on the right answer. Returns how long the scan paused a running process."""
    answer = json.loads(subprocess.check_output([*scan, "--format", "json"]))
    counts = [answer["summary"][verdict]["blocks"] for verdict in ("definite", "reachable")]
    if counts != [blocks // 100, blocks]:
        sys.exit(f"wrong answer: {answer['summary']}")
    return float(answer.get("pause_seconds", 0))


def own_bytes(scan: Command) -> int:
    """The peak of the memory that is not a mapped file, with the page tables."""
    peak = 0
    with subprocess.Popen(scan, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, sum(map(int, re.findall(r"(?:RssAnon|VmPTE):\s*(\d+)", status))))
            time.sleep(0.002)
    return peak * 1024


def against_sanitizer(folder: Path, shape: str) -> None:
    core = make_core(folder, shape, BLOCKS)
    scan: Command = [gmonfix(), "leaks", core]
    check(scan, BLOCKS)
    commands: list[Command] = [scan, ["cat", core]]
    rounds = []
    with running(folder / "sanitized", shape, BLOCKS) as peer:
        assert peer.stdin and peer.stdout
        for _ in range(RUNS):
            peer.stdin.write(b"\n")
            seconds = float(peer.stdout.readline())
            rounds.append([seconds, *(run_once(c, folder).seconds for c in commands)])
    sanitizer, ours, cat = map(statistics.median, zip(*rounds, strict=True))
    size, memory = core.stat().st_size, own_bytes(scan)
    print(f"{shape} of {BLOCKS:,} blocks, {size / 1e6:,.0f} MB: {ours:.2f} s")
    print(f"  {sanitizer / ours:.1f} times as fast as LeakSanitizer's scan ({sanitizer:.2f} s)")
    print(f"  {ours / cat:.1f} times as long as cat ({cat:.2f} s)")
    print(f"  {memory / 1e6:.0f} MB beyond the mapped file, {memory / size:.1%} of it", flush=True)


def growth(folder: Path) -> None:
    counts = [BLOCKS // 10, BLOCKS * 3 // 10, BLOCKS]
    program = gmonfix()
    scans: list[Command] = [[program, "leaks", make_core(folder, "tree", n)] for n in counts]
    for scan, count, cost in zip(scans, counts, measure(scans, folder, RUNS), strict=True):
        check(scan, count)
        each = cost.seconds / count * 1e9
        print(f"tree of {count:,} blocks: {cost.seconds:.3f} s, {each:.0f} ns a block", flush=True)


def live(folder: Path) -> None:
    with running(folder / "plain", "tree", BLOCKS) as process:
        scan: Command = [gmonfix(), "leaks", "--pid", str(process.pid)]
        pause = statistics.median(check(scan, BLOCKS) for _ in range(RUNS))
        [cost] = measure([scan], folder, RUNS)
        memory = own_bytes(scan)
    print(f"--pid: {cost.seconds:.2f} s, with a pause of {pause:.2f} s and {memory / 1e6:.0f} MB")


def main() -> None:
    folder = work_folder("leaks")
    for name, flags in ("plain", []), ("sanitized", ["-fsanitize=leak"]):
        build: Command = ["gcc", "-O1", *flags, ROOT / "bench/large_heap.c", "-o", folder / name]
        subprocess.run(build, check=True)
    against_sanitizer(folder, "tree")
    growth(folder)
    live(folder)
    against_sanitizer(folder, "list")


if __name__ == "__main__":
    main()
