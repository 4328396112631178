#!/usr/bin/env python3
"""bench/record.py [FOLDER]: what recording costs a program, beside perf and glibc's mcount.

Needs GCC, GNU time, perf, sqlite3 and Debian's python3.
"""

import resource
import shutil
import statistics
import subprocess
from pathlib import Path

from timing import ROOT, Command, compare, gmonfix, measure, work_folder

CALLS = 126_491_971
ROUNDS = 7

SQL = """with recursive numbers(n) as (values(1) union all select n + 1 from numbers where n < 5000000)
select count(distinct printf('%x', n * 7919 % 10007)) from numbers;"""
PYTHON = r"""import json, re
for n in range(400000): re.findall(r'\d+', json.dumps({'n': [n, n * n]}))"""
PERF = "perf record -q -e cpu-clock -F 1000 --call-graph dwarf -o perf.data"


def processor_time(script: str, folder: Path) -> float:
    """The median processor time of a shell script and all that it starts."""
    times = []
    for _ in range(3):
        shutil.rmtree(folder / "prof", ignore_errors=True)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return statistics.median(times)


def main() -> None:
    command, folder = gmonfix(), work_folder("record")
    record: Command = [command, "record", "-o", "prof", "--"]

    def remove_profiles() -> None:
        shutil.rmtree(folder / "prof", ignore_errors=True)

    def build(source: str, program: str, *flags: str) -> None:
        compiler: Command = ["gcc", "-O2", *flags, ROOT / "bench" / source, "-o", program]
        subprocess.run(compiler, cwd=folder, check=True)

    def print_slowdown(name: str, job: str) -> None:
        plain = job.split()
        alone, sampled = measure([plain, [*record, *plain]], folder, ROUNDS, remove_profiles)
        print(f"{name} takes {sampled.seconds / alone.seconds - 1:+.1%} longer ({alone})")

    (folder / "job.sql").write_text(SQL)
    (folder / "job.py").write_text(PYTHON)
    for name, job in {
        "sqlite3": "sqlite3 -init job.sql :memory: .quit",
        "python3": "/usr/bin/python3 job.py",
    }.items():
        print_slowdown(name, job)
        theirs = processor_time(f"{PERF} {job}; perf report --stdio -i perf.data", folder)
        ours = processor_time(f"{command} record -o prof -- {job}; {command} report prof", folder)
        size = sum(file.stat().st_size for file in (folder / "prof").iterdir())
        perf_size = (folder / "perf.data").stat().st_size
        print(f"  processor time up to the report: {ours:.2f} s, and {theirs:.2f} s with perf")
        print(f"  files: {size / 1e3:.0f} kB, and {perf_size / 1e3:.0f} kB with perf", flush=True)

    build("crowded.c", "crowded")
    build("crowded.c", "plugin.so", "-shared", "-fPIC")
    print_slowdown("a program with 2,000 threads", "./crowded 2000 0")
    print_slowdown("a program with 10,000 dlclose calls", "./crowded 0 10000")

    build("calls.c", "plain", "-fno-optimize-sibling-calls")
    build("calls.c", "hooked", "-fno-optimize-sibling-calls", "-pg")
    for threads in ("1", "2"):
        plain: Command = ["./plain", threads]
        hooked: Command = ["./hooked", threads]
        commands = [plain, [*record, *plain], hooked, [*record, *hooked]]
        alone, sampled, stock, counted = measure(commands, folder, ROUNDS, remove_profiles)
        print(f"on {threads} thread(s):")
        compare("  -pg under the recorder", counted, "under glibc's mcount", stock)
        print(f"  a call costs {(counted.seconds - alone.seconds) / CALLS * 1e9:.1f} ns")
        print(f"  without -pg it takes {sampled.seconds / alone.seconds - 1:+.1%} longer ({alone})")


if __name__ == "__main__":
    main()
