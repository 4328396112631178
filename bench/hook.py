#!/usr/bin/env python3
"""bench/hook.py [FOLDER]: what noting allocations costs a program, beside heaptrack and Valgrind.

Needs GCC, GNU time, heaptrack, Valgrind, sqlite3 and Debian's python3.
"""

import os
import shutil
import subprocess

from timing import ROOT, Command, compare, gmonfix, measure, work_folder

ROUNDS = 5
ALLOCATIONS_PER_THREAD = 20_000_000
LIVE_BLOCKS = 5_000_000

SQL = """with recursive numbers(n) as (values(1) union all select n + 1 from numbers where n < 2500000)
select count(distinct printf('%x', n * 7919 % 10007) || upper(hex(n % 7))) from numbers;"""
PYTHON = r"""import json, re
for n in range(400000): re.findall(r'\d+', json.dumps({'n': [n, n * n]}))"""


def main() -> None:
    command, folder = gmonfix(), work_folder("hook")
    record: Command = [command, "record", "--heap", "-o", "prof", "--"]
    os.environ["PYTHONMALLOC"] = "malloc"

    def remove_profiles() -> None:
        shutil.rmtree(folder / "prof", ignore_errors=True)

    (folder / "job.sql").write_text(SQL)
    (folder / "job.py").write_text(PYTHON)
    python = ["/usr/bin/python3", "job.py"]
    for job in (python, ["sqlite3", "-init", "job.sql", ":memory:", ".quit"]):
        commands: list[Command] = [job, [*record, *job], ["heaptrack", "-o", "theirs", *job]]
        alone, ours, theirs = measure(commands, folder, ROUNDS, remove_profiles)
        added, added_by_peer = ours.seconds - alone.seconds, theirs.seconds - alone.seconds
        print(f"{job[0]} ({alone}): record --heap adds {added:.2f} s,", end=" ")
        print(f"{added / added_by_peer:.0%} of heaptrack's {added_by_peer:.2f} s", flush=True)

    [ours] = measure([[command, "leaks", "--", *python]], folder, ROUNDS)
    [theirs] = measure([["valgrind", "--leak-check=full", *python]], folder, 1)
    compare("leaks -- python3", ours, "Valgrind", theirs)

    source = ROOT / "bench" / "threads.c"
    subprocess.run(["gcc", "-O2", "-pthread", source, "-o", "threads"], cwd=folder, check=True)
    for threads in ("1", "2"):
        job = ["./threads", threads, "1000"]
        alone, ours = measure([job, [*record, *job]], folder, ROUNDS, remove_profiles)
        cost = (ours.seconds - alone.seconds) / ALLOCATIONS_PER_THREAD
        print(f"on {threads} thread(s), an allocation and its free cost {cost * 1e9:.0f} ns")
    job = ["./threads", "1", str(LIVE_BLOCKS)]
    alone, ours = measure([job, [*record, *job]], folder, 1, remove_profiles)
    print(f"a live block takes {(ours.megabytes - alone.megabytes) * 1e6 / LIVE_BLOCKS:.1f} bytes")


if __name__ == "__main__":
    main()
