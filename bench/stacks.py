#!/usr/bin/env python3
"""bench/stacks.py [FOLDER]: every backtrace of a core with 500 threads, against gdb and eu-stack.

The program is Debian's python3.11-dbg, which has full DWARF. Needs that, gdb, elfutils, and
`core` as the kernel's core_pattern.
"""

import subprocess

from timing import compare, gmonfix, measure, work_folder

PYTHON = "/usr/bin/python3.11-dbg"
PROGRAM = """
import os, threading, time
def descend(depth):
    list(map(descend, [depth - 1])) if depth else time.sleep(600)
threading.stack_size(1 << 20)
for number in range(500):
    threading.Thread(target=descend, args=[number % 10], daemon=True).start()
time.sleep(2)
os.abort()
"""


def main() -> None:
    folder = work_folder("stacks")
    if not (folder / "core").exists():
        script = 'ulimit -c unlimited; "$@"; test -e core'
        subprocess.run(
            ["bash", "-c", script, "bash", PYTHON, "-c", PROGRAM], cwd=folder, check=True
        )
    ours, gdb, elfutils = measure(
        [
            [gmonfix(), "stacks", "core"],
            ["gdb", "-batch", "-nx", "-ex", "thread apply all bt", PYTHON, "core"],
            ["eu-stack", "--source", "--inlines", "--core=core", f"--executable={PYTHON}"],
        ],
        folder,
        runs=3,
    )
    compare("stacks", ours, "gdb", gdb)
    compare("stacks", ours, "eu-stack", elfutils)


if __name__ == "__main__":
    main()
