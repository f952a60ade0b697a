"""Seconds of this checkout's command against another install's, such as an earlier release, in one run.

python benchmarks/against.py OTHER_COMMAND [CASE ...]        abt-buy and zh-en need EM_DAGSTER_DATA
"""

import os
import sys
import tempfile
from pathlib import Path

from inputs import write_inputs
from scale import timed

CASES = ("first-match", "abt-buy", "zh-en", "products")
EXAMPLE = Path(__file__).resolve().parents[1] / "examples/suppliers"


def arguments(case: str, folder: Path) -> list[str | Path]:
    data = Path(os.environ.get("EM_DAGSTER_DATA", "")).resolve()
    if case == "products":
        write_inputs(case, 1_000_000, folder)
    return {
        "first-match": [EXAMPLE / "crm.csv", EXAMPLE / "invoices.json"],
        "abt-buy": [data / "jedai/D2/abtclean.csv", data / "jedai/D2/buyclean.csv"],
        "zh-en": [data / "dbp15k/zh_en", data / "dbp15k/zh_en", "--labels", data / "dbp15k/zh_en/sup_ent_ids"],
        "products": [folder / "a.csv", folder / "b.csv"],
    }[case]


def main(other: str, *chosen: str) -> None:
    print("| Match, in a new home | The other | This one | Times as fast |\n|---|---|---|---|")
    for case in chosen or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            given, runs = arguments(case, Path(scratch)), []
            for name, command in (
                ("other", Path(other).absolute()),
                ("own", Path(sys.executable).with_name("em-dagster")),
            ):
                Path(scratch, name).mkdir()
                runs.append(timed([command, "match", *given, "--out", "out"], Path(scratch, name)))
        figures = " | ".join(f"{seconds:.1f} s, {peak:.1f} GB" for seconds, peak in runs)
        print(f"| {case} | {figures} | {runs[0][0] / runs[1][0]:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
