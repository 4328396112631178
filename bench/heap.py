#!/usr/bin/env python3
"""Times reports of a large jemalloc dump, and of a thousand small files: heap.py [WORK_FOLDER]

Needs gcc, cargo, libjemalloc2 and Chromium.
"""

import os
import random
import shutil
import subprocess
from pathlib import Path

from timing import ROOT, Command, compare, gmonfix, measure, time_page, work_folder

FUNCTIONS = 5000
LAYERS = 20
ALLOCATIONS = 200_000
RULES = 200
FILES = 1000
FORMATS = ["html", "svg", "json", "csv", "gprof", "pprof", "callgrind", "folded", "dot"]


def name(index: int) -> str:
    return f"layer{index % LAYERS}_step{index}"


def make_program(folder: Path) -> None:
    """Each function calls one of two others at random, so nearly every stack is distinct."""
    rng = random.Random(1)
    names = [name(index) for index in range(FUNCTIONS)]
    lines = ["#include <stdlib.h>", "void *volatile last;"]
    lines += [f"void {function}(int);" for function in names]
    for function in names:
        left, right = rng.sample(names, 2)
        lines += [
            f"void {function}(int depth) {{",
            f"  if (!depth) last = malloc({rng.randrange(8, 600)});",
            f"  else if (rand() & 1) {left}(depth - 1);",
            f"  else {right}(depth - 1);",
            "}",
        ]
    lines += [
        f"void (*roots[])(int) = {{{', '.join(names[:50])}}};",
        "int main(int argc, char **argv) {",
        "  for (int i = 0, n = atoi(argv[1]); i < n; i++) roots[i % 50](14 + i % 7);",
        "}",
    ]
    (folder / "app.c").write_text("\n".join(lines) + "\n")
    subprocess.run(["gcc", "-O0", "-g", "app.c", "-o", "app"], cwd=folder, check=True)


def make_dump(folder: Path, allocations: int) -> Path:
    dump = folder / f"{allocations}.heap"
    if not dump.exists():
        environment = os.environ | {
            "LD_PRELOAD": "libjemalloc.so.2",
            "MALLOC_CONF": "prof:true,prof_final:true,lg_prof_sample:0",
        }
        subprocess.run(["./app", str(allocations)], cwd=folder, env=environment, check=True)
        next(folder.glob("jeprof.*.heap")).rename(dump)
    return dump


def make_policy(folder: Path) -> Path:
    """The kinds of rule that real policies mix. Most stacks pass most rules before one matches."""
    rng = random.Random(2)

    def function() -> str:
        return name(rng.randrange(FUNCTIONS))

    def layer() -> str:
        return rf"layer{rng.randrange(LAYERS)}_\w+"

    def pattern(index: int) -> str:
        return [
            f".*{function()} .*",
            f".*({function()}|{function()}) .*",
            f"{function()} .*main.*",
            f".*{function()} .* {function()} .*",
            rf".*layer{index % LAYERS}_step1\d\d {layer()} .*",
            f"(?!.*{function()} ).*{function()} .*",
            rf".*{layer()} {layer()} {layer()} .*",
            rf"{layer()} {layer()} .*",
        ][index % 8]

    rules = [f"group{index % 50} malloc {pattern(index)}" for index in range(RULES - 1)]
    policy = folder / "large.policy"
    policy.write_text("\n".join([*rules, "rest malloc .*"]) + "\n")
    return policy


def stacks(dump: Path) -> int:
    with dump.open("rb") as lines:
        return sum(line.startswith(b"@") for line in lines)


def make_peer(folder: Path) -> Path:
    """Builds pprof_peer.rs, in a crate of its own."""
    crate = folder / "pprof_peer"
    (crate / "src").mkdir(parents=True, exist_ok=True)
    shutil.copy2(ROOT / "bench" / "pprof_peer.rs", crate / "src" / "main.rs")
    (crate / "Cargo.toml").write_text(
        '[package]\nname = "pprof_peer"\nedition = "2024"\n'
        '[dependencies]\npprof_util = "0.8"\n[workspace]\n'
    )
    build = ["cargo", "build", "--release", "--quiet", "--target-dir", "target"]
    subprocess.run(build, cwd=crate, check=True)
    return crate / "target" / "release" / "pprof_peer"


def make_many_dumps(folder: Path) -> list[Path]:
    """Dumps of about 1 MB from a heap that grows in ten steps. Those of one step are links."""
    paths = [folder / "many" / f"{index:04}.heap" for index in range(FILES)]
    paths[0].parent.mkdir(exist_ok=True)
    for index, path in enumerate(paths):
        if not path.exists():
            os.link(make_dump(folder, 2200 + 20 * (10 * index // FILES)), path)
    return paths


def make_many_gmons(folder: Path) -> list[Path]:
    """The gmon.out files of as many runs of the program, built with -pg as app-pg."""
    paths = [folder / "many" / f"{index:04}.out" for index in range(FILES)]
    if not paths[-1].exists():
        subprocess.run(["gcc", "-O0", "-g", "-pg", "app.c", "-o", "app-pg"], cwd=folder, check=True)
        for index, path in enumerate(paths):
            subprocess.run(["./app-pg", str(5000 + index)], cwd=folder, check=True)
            (folder / "gmon.out").rename(path)
    return paths


def many_files(what: str, report: Command, folder: Path) -> None:
    """Holds each format, and a series, against the text of the sum."""
    others = [["--format", name] for name in FORMATS] + [["--series"]]
    text, *costs = measure([report, *([*report, *flags] for flags in others)], folder, runs=1)
    for flags, cost in zip(others, costs, strict=True):
        compare(f"{FILES} {what}, {' '.join(flags)}", cost, "text", text)


def main() -> None:
    ours, folder = gmonfix(), work_folder("heap")
    if not (folder / "app").exists():
        make_program(folder)
    dump, tenfold = make_dump(folder, ALLOCATIONS), make_dump(folder, 10 * ALLOCATIONS)
    report: Command = [ours, "report", dump]
    plain, grouped, large = measure(
        [report, [*report, "--policy", make_policy(folder)], [ours, "report", tenfold]], folder
    )
    compare(f"a policy of {RULES} rules", grouped, "no policy", plain)
    compare(
        f"{stacks(tenfold) / stacks(dump):.1f} times the stacks", large, "the first dump", plain
    )
    converted, peer = measure(
        [[*report, "-o", "ours.pb.gz"], [make_peer(folder), dump, "peer.pb.gz"]], folder
    )
    compare("to pprof, with names", converted, "pprof_util, with none", peer)
    subprocess.run([*report, "-o", "report.html"], cwd=folder, check=True, capture_output=True)
    time_page("report.html", folder)
    many_files("dumps", [ours, "report", *make_many_dumps(folder)], folder)
    many_files("gmon.out", [ours, "report", *make_many_gmons(folder), "--dll", "app-pg"], folder)


if __name__ == "__main__":
    main()
