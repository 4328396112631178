#!/usr/bin/env python3
"""generate.py c|cpp COUNT [SEED]: writes the sources of many plugins that resemble each other.

Each has two leaks, of sizes that no other has. expected.json gives, for each size, the plugin and
the function and line of each of its frames, innermost first.
"""

import json
import random
import sys
from pathlib import Path

Frame = tuple[str, int]


def add_chain(
    lines: list[str], name: str, size: int, is_cpp: bool, rng: random.Random
) -> list[Frame]:
    """Adds functions of which each calls the one before, and the first allocates."""
    frames: list[Frame] = []
    call = f"new char[{size}]" if is_cpp else f"malloc({size})"
    for depth in range(rng.randint(2, 7)):
        function = f"{name}_{depth}"
        linkage = rng.choice(["", "static "])
        lines.append(f"{linkage}__attribute__((noipa)) void *{function}(void) {{")
        lines += [f"    sink += {rng.randrange(1, 999)};" for _ in range(rng.randrange(12))]
        lines.append(f"    void *volatile block = {call};")
        frames.append((function, len(lines)))
        lines += ["    return block;", "}"]
        call = f"{function}()"
    return frames


def main() -> None:
    extension, count = sys.argv[1], int(sys.argv[2])
    is_cpp = extension == "cpp"
    rng = random.Random(int(sys.argv[3]) if len(sys.argv) > 3 else 1)
    expected = {}
    for number in range(count):
        plugin = f"plugin{number}"
        lines = ["#include <stdlib.h>", "static volatile int sink;"]
        sizes = [1000 + 2 * number, 1001 + 2 * number]
        chains = [add_chain(lines, f"{plugin}_{size}", size, is_cpp, rng) for size in sizes]
        lines.append(('extern "C" ' if is_cpp else "") + "void run_plugin(void) {")
        for size, frames in zip(sizes, chains, strict=True):
            lines.append(f"    sink += !{frames[-1][0]}();")
            expected[size] = {"plugin": plugin, "frames": [*frames, ("run_plugin", len(lines))]}
        lines.append("}")
        Path(f"{plugin}.{extension}").write_text("\n".join(lines) + "\n")
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
