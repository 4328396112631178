#!/usr/bin/env python3
"""bench/logs.py [FOLDER]: a LeakSanitizer log of 40 unloaded plugins, against 500 real libraries.

No other tool does this, so it prints processor time. Needs gcc with LeakSanitizer.
"""

import resource
import subprocess
from pathlib import Path

from timing import ROOT, gmonfix, work_folder

PLUGINS, LIBRARIES = 40, 500
SOURCES = ROOT / "samples" / "plugins"


def make_log(folder: Path) -> None:
    script = f"""{SOURCES}/generate.py c {PLUGINS}; mkdir -p plugins
        for source in plugin*.c; do
            gcc -O2 -g -fno-omit-frame-pointer -shared -fPIC $source -o plugins/${{source%.c}}.so
        done
        gcc -fsanitize=leak {SOURCES}/host.c -o host
        ./host plugins/*.so 2>lsan.log || test $? = 23"""
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True)


def link_libraries(folder: Path) -> int:
    """Links to the system's libraries, those at the top of its folder first, and returns their size in bytes."""
    system = Path("/usr/lib/x86_64-linux-gnu")
    found = sorted(system.rglob("*.so*"), key=lambda path: (len(path.parts), path))
    libraries = [path for path in found if path.is_file() and not path.is_symlink()][:LIBRARIES]
    if len(libraries) < LIBRARIES:
        raise SystemExit(f"this system has only {len(libraries)} libraries")
    folder.mkdir(exist_ok=True)
    for library in libraries:
        (folder / library.name).unlink(missing_ok=True)
        (folder / library.name).symlink_to(library)
    return sum(library.stat().st_size for library in libraries)


def processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    folder, command = work_folder("logs"), gmonfix()
    make_log(folder)
    print(f"{LIBRARIES} libraries of {link_libraries(folder / 'libraries') / 1e6:.0f} MB in all")
    for folders in (["libraries", "plugins"], ["libraries"]):
        flags = [f"--search-dir={name}" for name in folders]
        before = processor_time()
        done = subprocess.run(
            [command, "symbolize", "lsan.log", *flags], cwd=folder, capture_output=True, check=True
        )
        outcome = done.stderr.decode().splitlines()[-1]
        print(f"{' and '.join(folders)}: {processor_time() - before:.1f} s; {outcome}")


if __name__ == "__main__":
    main()
