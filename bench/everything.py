#!/usr/bin/env python3
"""bench/everything.py [FOLDER]: times every input, output and view, and prints the worst first.

Each job runs through the command and, where the crate's `convert` example can do it, through that. A row's
`goal` is the time that it took over the time that it should: half of the peer's, one second for 150 MB of
text, or 50 ms for a file of samples/. A view or an output should take at most twice the default report.
Needs the tools of .ci/install, and .ci/environment. It builds inferno.
"""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inputs import SOURCES, make_inputs
from timing import ROOT, Cost, gmonfix, measure, work_folder

RUNS = 3
TEXT_BYTES_PER_SECOND = 150e6
SAMPLE_SECONDS = 0.05

FORMATS = ["html", "svg", "json", "csv", "gprof", "pprof", "callgrind", "folded", "dot"]
REPORT_VIEWS = [
    *(f"--format {name}" for name in FORMATS),
    "--top 0",
    "--graph",
    "--lines",
    "--focus luaK",
    "--ignore luaK",
    "--hide luaM",
    "--source ^luaH",
    "--baseline jemalloc",
    f"--policy {ROOT}/samples/policies/components.policy",
]
# Each plain job, with the flags of its views.
VIEWS = {
    "report jemalloc": REPORT_VIEWS,
    "report heaptrack.zst": ["--series"],
    "report massif": ["--series"],
    "leaks core": ["--retained", "--reachable", "--baseline core", "--format html"],
}
OTHER_JOBS = [
    "symbolize lsan",
    "symbolize valgrind",
    "allocator core",
    "stacks core",
    "info core",
    "gmon.out --dll lua-pg -o -",
    "jemalloc --with-names -o -",
]
OTHER_SAMPLES = [
    "leaks cores/glibc.core.zst",
    "leaks cores/jemalloc.core.zst",
    "leaks cores/tcmalloc.core.zst",
    "leaks cores/libumem.core.zst",
    "stacks minidump/crash.dmp",
    "symbolize plugins/lsan.log --search-dir plugins/plugins",
    "report win64-exe/gmon.out --dll win64-exe/app.exe",
]


@dataclass(frozen=True)
class Row:
    job: str
    cost: Cost
    goal: float | None
    remark: str = ""

    def excess(self) -> float:
        return self.cost.seconds / self.goal if self.goal else 0


def cost_of(command: str, folder: Path, runs: int = RUNS) -> Cost:
    return measure([["sh", "-c", command]], folder, runs)[0]


def rate_of(file: Path, cost: Cost) -> tuple[float, str]:
    """The goal for a text file, and its size and rate. A small one may take as long as a sample."""
    size = file.stat().st_size
    goal = max(size / TEXT_BYTES_PER_SECOND, SAMPLE_SECONDS)
    return goal, f"{size / 1e6:.0f} MB at {size / 1e6 / cost.seconds:.0f} MB/s"


def input_rows(folder: Path, command: Path, example: Path) -> Iterator[Row]:
    for source in SOURCES:
        if source.name == "core":
            continue
        cost = cost_of(f"{command} report {source.name} {source.flags}", folder)
        binary = source.flags.removeprefix("--dll")
        in_crate = cost_of(f"{example} {source.name} report.txt {binary}", folder)
        goals, remarks = [], [f"the crate takes {in_crate.seconds:.3f} s"]
        if source.is_text:
            goal, rate = rate_of(folder / source.name, cost)
            goals.append(goal)
            remarks.append(rate)
        if source.peer:
            peer = cost_of(source.peer.replace("$FILE", source.name), folder, runs=1)
            goals.append(peer.seconds / 2)
            speed, room = peer.seconds / cost.seconds, cost.megabytes / peer.megabytes
            remarks.append(f"{speed:.1f} times the peer's speed in {room:.1f} times its memory")
        yield Row(f"report {source.name}", cost, min(goals, default=None), "; ".join(remarks))


def view_rows(folder: Path, command: Path) -> Iterator[Row]:
    for job, views in VIEWS.items():
        plain = cost_of(f"{command} {job}", folder)
        for flags in views:
            cost = cost_of(f"{command} {job} {flags}", folder)
            yield Row(f"{job} {flags.replace(f'{ROOT}/', '')}", cost, 2 * plain.seconds)
    for job in OTHER_JOBS:
        cost = cost_of(f"{command} {job}", folder)
        if job.startswith("symbolize"):
            yield Row(job, cost, *rate_of(folder / job.split()[1], cost))
        else:
            yield Row(job, cost, None)


def main() -> None:
    command, folder = gmonfix(), work_folder("everything")
    example = command.parent / "examples" / "convert"
    if not example.exists():
        subprocess.run(["cargo", "build", "-q", "--release", "--examples"], cwd=ROOT, check=True)
    if not (folder / "bin" / "inferno-collapse-perf").exists():
        subprocess.run(["cargo", "install", "-q", "inferno", "--root", folder], check=True)
    rows = []
    for job in [f"report {it.sample}" for it in SOURCES if it.sample] + OTHER_SAMPLES:
        cost = cost_of(f"cd {ROOT}/samples; {command} {job}", folder)
        rows.append(("small", Row(job, cost, SAMPLE_SECONDS)))
    for size, scale in (("usual", 1), ("tenfold", 10)):
        make_inputs(folder / size, scale, command)
        timed = [*input_rows(folder / size, command, example), *view_rows(folder / size, command)]
        rows += [(size, row) for row in timed]
    print(f"{'goal':>6}  {'size':8}{'time, memory':>18}  job")
    for size, row in sorted(rows, key=lambda it: -it[1].excess()):
        excess = f"{row.excess():.1f}" if row.goal else ""
        print(f"{excess:>6}  {size:8}{row.cost!s:>18}  {row.job}  {row.remark}")


if __name__ == "__main__":
    main()
