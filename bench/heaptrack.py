#!/usr/bin/env python3
"""Times reports of a heaptrack recording of 10 million events: heaptrack.py [WORK_FOLDER]

Needs gcc and heaptrack.
"""

import subprocess
from pathlib import Path

from timing import ROOT, Command, compare, gmonfix, measure, work_folder

EVENTS = 10_000_000


def record(folder: Path, events: int, *flags: str) -> Path:
    """A recording of churn.c, which has the same stacks and live blocks however long it runs."""
    path = folder / f"{events}{'.raw' if flags else ''}.zst"
    if not path.exists():
        command = ["heaptrack", *flags, "-o", str(events), "./churn", str(events // 2)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return path


def main() -> None:
    ours, folder = gmonfix(), work_folder("heaptrack")
    if not (folder / "churn").exists():
        source = ROOT / "bench" / "churn.c"
        subprocess.run(["gcc", "-O0", "-g", source, "-o", "churn"], cwd=folder, check=True)
    files = [record(folder, EVENTS), record(folder, EVENTS // 10), record(folder, EVENTS, "--raw")]
    reports: list[Command] = [[ours, "report", file] for file in files]
    usual, tenth, raw, peer = measure([*reports, ["heaptrack_print", files[0]]], folder)
    compare(f"{EVENTS:,} events", usual, "heaptrack_print", peer)
    compare(f"{EVENTS:,} events", usual, "a tenth as many", tenth)
    compare("the raw file, with naming", raw, "heaptrack_print on the usual one", peer)


if __name__ == "__main__":
    main()
