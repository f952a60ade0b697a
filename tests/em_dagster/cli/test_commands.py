import json
import shutil

import pandas as pd
import pytest

from em_dagster import match
from tests.worlds import EXAMPLES, pairs

SUPPLIERS = EXAMPLES / "suppliers"


def test_flags_a_job_file_and_python_give_the_same_pairs(command, tmp_path):
    shutil.copytree(SUPPLIERS, tmp_path / "my files/café")
    files = SUPPLIERS / "crm.csv", SUPPLIERS / "invoices.json"
    by_flags, by_file = command("match", *files, "--out", "flags"), command("run", "my files/café/job.yaml")
    assert (by_flags.returncode, by_flags.stderr, by_file.returncode) == (0, "", 0)
    assert by_flags.stdout.startswith("9 matches between 12 left and 11 right records")
    assert json.loads((tmp_path / "flags/metrics.json").read_text())["counts"]["embedded"] == 0

    in_python = match(*files)
    assert pairs(in_python.matches) == pairs(pd.read_csv(SUPPLIERS / "truth.csv", dtype=str))
    for folder in ("flags", "out/suppliers"):
        assert pairs(pd.read_csv(tmp_path / folder / "matches.csv", dtype=str)) == pairs(in_python.matches)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / folder / "candidates.parquet"), in_python.candidates)


@pytest.mark.parametrize(
    ("left", "flags", "words"),
    [
        ("id,name\nX41,a\nX41,b\n", [], ["a.csv", "rows 2 and 3", "X41", "--id"]),
        ("id,name\n1,a\n", ["--labels", "nowhere.csv"], ["nowhere.csv"]),
        ("id,name\n1,a\n", ["--encoder", "nobody/no-such-model"], ["no-such-model", "--encoder none"]),
    ],
)
def test_an_error_is_one_message_and_no_output(command, write, tmp_path, left, flags, words):
    files = write("a.csv", left), write("b.csv", "id,name\n1,a\n")
    done = command("match", *files, "--out", "out", *flags, HF_HUB_OFFLINE="1", HF_ENDPOINT="http://127.0.0.1:9")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1, done.stderr
    assert all(word in done.stderr for word in words)
    assert not (tmp_path / "out").exists()
