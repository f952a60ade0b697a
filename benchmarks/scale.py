"""Time, memory and F1 with default settings, of the command and the Python call, and of Splink in the same run.

python benchmarks/scale.py SPLINK_PYTHON [KIND:SIZE ...]        such as people:100000; with none, all of them
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inputs import f1, write_inputs

KINDS = ("people", "contacts", "companies", "addresses", "references", "products", "graphs")
ALL = [
    *(f"{kind}:{size}" for kind in KINDS for size in (1000, 100_000, 1_000_000)),
    *(f"{kind}:{size}" for kind in ("wide", "long-cells", "one-customer") for size in (10_000, 100_000)),
    *(f"{kind}:100000" for kind in ("one-town", "identical", "hub")),
    "historical:50578",
]
WITH_SPLINK = ("people", "contacts", "historical")
CALL = (
    "import sys, em_dagster; result = getattr(em_dagster, sys.argv[1])(*sys.argv[2:]); result.matches, result.clusters"
)
MEMORY_CAP = 16 * 2**30


def timed(line: list[str | Path], folder: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    started = time.monotonic()
    process = subprocess.Popen(
        line,
        cwd=folder,
        env=os.environ | {"EM_DAGSTER_HOME": str(folder / "home")},
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{line} failed")
    return time.monotonic() - started, usage.ru_maxrss / 2**20


def measured(kind: str, size: int, folder: Path, splink: Path) -> list[str]:
    arguments, true_pairs = write_inputs(kind, size, folder)
    command = [Path(sys.executable).with_name("em-dagster"), *arguments, "--out", "out"]
    runs = [timed(line, folder) for line in ([sys.executable, "-c", CALL, *arguments], command)]
    row = [kind, f"{size:,}", *(f"{seconds:.1f} s, {peak:.1f} GB" for seconds, peak in runs)]
    row.append(f"{f1(folder / 'out', true_pairs):.4f}")
    if kind not in WITH_SPLINK:
        return [*row, "", ""]
    theirs, peak = timed([splink, Path(__file__).resolve().with_name("with_splink.py"), kind, "rows.csv", "s"], folder)
    ratios = " and ".join(f"{seconds / theirs:.2f}" for seconds, _ in runs)
    return [*row, f"{theirs:.1f} s, {peak:.1f} GB, F1 {f1(folder / 's', 0):.4f}", ratios]


def main(splink: str, *chosen: str) -> None:
    header = ["Data", "Size", "Python call", "Command", "F1", "Splink", "Times Splink's time"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for kind, size in (name.split(":") for name in chosen or ALL):
        if kind != "historical" or "EM_DAGSTER_DATA" in os.environ:
            with tempfile.TemporaryDirectory() as folder:
                print(
                    "|", " | ".join(measured(kind, int(size), Path(folder), Path(splink).absolute())), "|", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
