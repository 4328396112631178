#!/usr/bin/env python3
"""Times reports of a large jemalloc dump: heap.py [WORK_FOLDER]

Needs gcc, libjemalloc2 and jeprof. jeprof runs once, for about two minutes.
"""

import os
import random
import subprocess
from pathlib import Path

from timing import Command, compare, gmonfix, measure, work_folder

FUNCTIONS = 5000
LAYERS = 20
ALLOCATIONS = 200_000
RULES = 200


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
    (jeprof,) = measure([["jeprof", "--text", "app", dump]], folder, runs=1)
    compare(f"report of {dump.stat().st_size / 1e6:.0f} MB", plain, "jeprof --text", jeprof)


if __name__ == "__main__":
    main()
