"""Has each real profiler watch Lua 5.4 at a usual amount of work, and at ten times that."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from timing import ROOT


@dataclass(frozen=True)
class Source:
    """A kind of input. In a command, FILE is its path and WORK is how much Lua does."""

    name: str
    work: int
    command: str
    sample: str
    flags: str = ""
    peer: str = ""
    is_text: bool = True


JOB = f"{ROOT}/bench/job.lua"
LUA = f"./lua {JOB} $WORK"
# For a long run that keeps little.
BUSY_LUA = f"{LUA} 100"
PPROF = "go tool pprof -top -symbolize=local lua $FILE"
LEAK_SANITIZER = (
    "for run in $(seq $((WORK / 100))); do LD_PRELOAD=liblsan.so.0 "
    "LSAN_OPTIONS=use_roots=0:use_globals=0:use_stacks=0:use_registers=0:use_tls=0:exitcode=0:"
    f"symbolize=0 ./lua {JOB} 100; done 2>$FILE"
)

SOURCES = [
    Source(
        "gmon.out",
        3000,
        f"./lua-pg {JOB} $WORK 100",
        "linux-so/gmon.out --dll linux-so/libwork.so",
        "--dll lua-pg",
        "gprof -b -p lua-pg $FILE",
        is_text=False,
    ),
    Source(
        "jemalloc",
        300,
        "LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0 "
        f"{LUA}; mv jeprof.*.heap $FILE",
        "heap/jemalloc.heap",
    ),
    Source(
        "gperftools-heap",
        300,
        f"LD_PRELOAD=libtcmalloc.so.4 HEAPPROFILE=dump {LUA}; mv dump.0001.heap $FILE",
        "heap/gperftools.0003.heap",
        peer=PPROF,
    ),
    Source(
        "gperftools-cpu",
        10_000,
        f"LD_PRELOAD=libprofiler.so.0 CPUPROFILE=$FILE CPUPROFILE_FREQUENCY=250 {BUSY_LUA}",
        "heap/gperftools.cpu",
        peer=PPROF,
        is_text=False,
    ),
    Source(
        "pprof",
        300,
        f"$GMONFIX record --heap -o heap -- {LUA}; mv $(ls heap/* | tail -1) $FILE; rm -r heap",
        "tools/go.heap",
        peer=PPROF,
        is_text=False,
    ),
    Source(
        "heaptrack.zst",
        1000,
        f"heaptrack -o trace {LUA}; mv trace.zst $FILE",
        "tools/heaptrack.zst",
        peer="heaptrack_print $FILE",
        is_text=False,
    ),
    Source(
        "heaptrack-raw",
        1000,
        f"heaptrack --raw -o trace {LUA}; zstd -dc trace.raw.zst >$FILE",
        "tools/heaptrack.raw.zst",
        peer="heaptrack_print heaptrack.zst",
    ),
    Source(
        "massif",
        3,
        f"valgrind --tool=massif --threshold=0 --massif-out-file=$FILE {LUA}",
        "tools/massif.out",
        peer="ms_print $FILE",
    ),
    Source(
        "valgrind",
        100,
        f"valgrind --leak-check=full --show-leak-kinds=all --num-callers=40 --log-file=$FILE {LUA}",
        "tools/valgrind.log",
    ),
    Source("lsan", 100, LEAK_SANITIZER, "tools/lsan.log"),
    Source(
        "mtrace",
        500,
        f"LD_PRELOAD=libc_malloc_debug.so.0 MALLOC_TRACE=$FILE {LUA}",
        "heap/mtrace.log",
        peer="mtrace $FILE || true",
    ),
    Source(
        "dmalloc",
        50,
        f"LD_PRELOAD=libdmalloc.so.5 DMALLOC_OPTIONS=log=$FILE,log-trans,log-non-free {LUA}",
        "heap/dmalloc.log",
    ),
    Source(
        "perf-script",
        5000,
        f"perf record -q -e cpu-clock -F 20000 -g -o data {BUSY_LUA}; perf script -i data >$FILE",
        "tools/perf.txt",
        peer="../bin/inferno-collapse-perf $FILE",
    ),
    Source("folded", 0, "$GMONFIX report perf-script --format folded -o $FILE", ""),
    Source(
        "core",
        3000,
        f"gdb -batch -nx -ex 'break exit' -ex run -ex 'gcore core' --args {LUA}",
        "",
        is_text=False,
    ),
]


def shell(script: str, folder: Path, **variables: str) -> None:
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | variables, capture_output=True
    )
    if done.returncode:
        raise SystemExit(f"{script} failed:\n{done.stderr.decode(errors='replace')}")


def make_inputs(folder: Path, scale: int, gmonfix: Path) -> None:
    """Leaves in `folder` a file with the name of each source, unless it is there."""
    folder.mkdir(exist_ok=True)
    if not (folder / "lua-pg").exists():
        build = f"""sources="-I$GMONFIX_LUA $GMONFIX_LUA/*.c {ROOT}/bench/lua_host.c -lm"
            gcc -O2 -g -fno-omit-frame-pointer $sources -o lua
            gcc -O2 -g -pg $sources -o lua-pg"""
        shell(build, folder)
    for source in SOURCES:
        if not (folder / source.name).exists():
            work = str(source.work * scale)
            shell(source.command, folder, FILE=source.name, WORK=work, GMONFIX=str(gmonfix))
