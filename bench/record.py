#!/usr/bin/env python3
"""bench/record.py [FOLDER]: what the recorder costs a program, beside glibc's mcount.

Needs GCC and GNU time.
"""

import shutil
import subprocess

from timing import ROOT, Command, compare, gmonfix, measure, work_folder

CALLS = 126_491_971
ROUNDS = 7


def main() -> None:
    command, folder = gmonfix(), work_folder("record")
    compiler: Command = ["gcc", "-O2", "-fno-optimize-sibling-calls", ROOT / "bench" / "calls.c"]
    subprocess.run([*compiler, "-o", "plain"], cwd=folder, check=True)
    subprocess.run([*compiler, "-pg", "-o", "hooked"], cwd=folder, check=True)
    record: Command = [command, "record", "-o", "prof", "--"]

    def remove_profiles() -> None:
        shutil.rmtree(folder / "prof", ignore_errors=True)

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
