"""What the benchmarks share: building gmonfix, timing commands side by side, and printing ratios."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    """The median wall-clock time of several runs, and the largest resident size of any."""

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:.0f} MB"


def gmonfix() -> Path:
    """The release build, or the binary that the GMONFIX variable names."""
    if "GMONFIX" in os.environ:
        return Path(os.environ["GMONFIX"]).resolve()
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return ROOT / "target" / "release" / "gmonfix"


def work_folder(name: str) -> Path:
    """Where a benchmark keeps its inputs between runs: under the first argument, or target/bench."""
    parent = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "target" / "bench"
    folder = (parent / name).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run_once(command: Command, folder: Path) -> Cost:
    """Runs a command under GNU time, whose own size, unlike Python's, does not count toward it."""
    size = folder / "resident-size"
    timed: Command = ["/usr/bin/time", "-o", size, "-f", "%M", *command]
    start = time.perf_counter()
    result = subprocess.run(
        timed, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    seconds = time.perf_counter() - start
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr.decode(errors='replace')}")
    return Cost(seconds, int(size.read_text()) * 1024 / 1e6)


def measure(
    commands: Sequence[Command],
    folder: Path,
    runs: int = 5,
    prepare: Callable[[], None] = lambda: None,
) -> list[Cost]:
    """Times commands in turn, so that a change in the machine's load hits them alike."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(runs):
        for command, seen in zip(commands, costs, strict=True):
            prepare()
            seen.append(run_once(command, folder))
    return [
        Cost(statistics.median(c.seconds for c in seen), max(c.megabytes for c in seen))
        for seen in costs
    ]


def compare(name: str, ours: Cost, peer_name: str, peer: Cost) -> None:
    """Prints one ratio, the way round that makes it at least 1."""
    if ours.seconds <= peer.seconds:
        ratio = f"{peer.seconds / ours.seconds:.1f} times as fast as"
    else:
        ratio = f"{ours.seconds / peer.seconds:.1f} times as long as"
    print(f"{name} ({ours}): {ratio} {peer_name} ({peer})", flush=True)


def time_page(page: str, folder: Path) -> None:
    """Times Chromium from its start to a screenshot, for a page in `folder` and for an empty one."""
    (folder / "empty.html").write_text("<!doctype html>")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --user-data-dir=chromium --screenshot"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    pages = [["chromium", *flags.split(), name] for name in (page, "empty.html")]
    ours, empty = measure(pages, folder)
    compare("opening the HTML report", ours, "opening an empty page", empty)
