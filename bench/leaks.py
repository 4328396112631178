#!/usr/bin/env python3
"""Times leak scans of heaps of up to 10 million blocks: leaks.py [WORK_FOLDER]

Needs gcc with LeakSanitizer, gdb, zstd, 4 GB of memory and 3 GB of disk. Takes about five minutes.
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


def write_core(program: Path, shape: str, blocks: int, core: Path) -> None:
    """Runs a program until its heap is built, and saves its memory as `core`."""
    with running(program, shape, blocks) as process:
        gcore: Command = ["gcore", "-o", core.with_name("core"), str(process.pid)]
        subprocess.run(gcore, check=True, capture_output=True)
        core.with_name(f"core.{process.pid}").rename(core)


def make_core(folder: Path, shape: str, blocks: int) -> Path:
    core = folder / f"{shape}-{blocks}.core"
    if not core.exists():
        write_core(folder / "plain", shape, blocks, core)
    return core


def check(scan: Command, blocks: int) -> float:
    """Insists on the right answer. Returns how long the scan paused a running process."""
    answer = json.loads(subprocess.check_output([*scan, "--format", "json"]))
    counts = [answer["summary"][verdict]["blocks"] for verdict in ("definite", "reachable")]
    if counts != [blocks // 100, blocks]:
        sys.exit(f"wrong answer: {answer['summary']}")
    largest = answer["owners"][0]
    if largest["roots"][0] != "root":
        sys.exit(f"wrong owner: {largest}")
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


def distant_block(core: Path) -> str:
    """An address in the middle of the heap. The links are random, so its chain is of usual length."""
    answer = json.loads(
        subprocess.check_output([gmonfix(), "leaks", core, "--list", "--format", "json"])
    )
    lost = answer["blocks"][len(answer["blocks"]) // 2]
    # A kept block follows each lost one, after a header of one word.
    return hex(int(lost["address"], 16) + lost["size"] + 8)


def questions(folder: Path, shape: str) -> None:
    """Times --why against the plain scan, and --retained against cat."""
    core = make_core(folder, shape, BLOCKS)
    scan: Command = [gmonfix(), "leaks", core]
    why: Command = [*scan, "--why", distant_block(core)]
    retained: Command = [*scan, "--retained"]
    cat_cost, scan_cost, why_cost, retained_cost = measure(
        [["cat", core], scan, why, retained], folder, RUNS
    )
    for name, command, cost, peer_name, peer in (
        ("--why", why, why_cost, "the scan", scan_cost),
        ("--retained", retained, retained_cost, "cat", cat_cost),
    ):
        ratio, share = cost.seconds / peer.seconds, own_bytes(command) / core.stat().st_size
        print(f"  {name}: {cost.seconds:.2f} s, {ratio:.1f} times as long as {peer_name}", end="")
        print(f" ({peer.seconds:.2f} s), with {share:.1%} of the core", flush=True)


def packed(folder: Path) -> None:
    """Times a core as systemd stores it, against unpacking it and scanning the plain one."""
    core = make_core(folder, "tree", BLOCKS)
    packed_core = core.with_suffix(".core.zst")
    if not packed_core.exists():
        subprocess.run(["zstd", "-q", core, "-o", packed_core], check=True)
    scan: Command = [gmonfix(), "leaks"]
    check([*scan, packed_core], BLOCKS)
    ours, unpack, plain = measure(
        [[*scan, packed_core], ["zstd", "-dc", packed_core], [*scan, core]], folder, RUNS
    )
    ratio = ours.seconds / (unpack.seconds + plain.seconds)
    print(f"  as .zst: {ours.seconds:.2f} s, {ratio:.1f} times the sum of zstd -dc", end="")
    print(f" ({unpack.seconds:.2f} s) and the plain scan ({plain.seconds:.2f} s)", flush=True)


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
    questions(folder, "tree")
    packed(folder)
    growth(folder)
    live(folder)
    against_sanitizer(folder, "list")
    questions(folder, "list")


if __name__ == "__main__":
    main()
