"""The package as users get it, in a clean environment outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.servers import free_port, serving, wait_for
from tests.worlds import EXAMPLES, read

pytestmark = pytest.mark.install
CHECKOUT = EXAMPLES.parent


def wheel(folder):
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, folder / "clone"], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, folder / "clone"], check=True
    )
    shutil.rmtree(folder / "clone")
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("package", [wheel, lambda _: f"git+{CHECKOUT.as_uri()}"], ids=["wheel", "git"])
def test_a_table_job_a_graph_job_and_the_ui(package, tmp_path):
    """Both install the last commit."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    pip, command = (Path(tmp_path, "env/bin", name) for name in ("pip", "em-dagster"))
    subprocess.run([pip, "install", "-q", "--no-compile", "torch==2.13.0", package(tmp_path)], check=True)
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    for name, matches in (("suppliers", 9), ("places", 1)):
        subprocess.run([command, "run", f"examples/{name}/job.yaml"], cwd=tmp_path, check=True)
        assert len(read(tmp_path / "out" / name / "matches.csv")) >= matches
    assert (tmp_path / "out/places/matches.nt").stat().st_size

    ports = free_port(), free_port()
    with serving([command, "ui", "--port", str(ports[0]), "--mlflow-port", str(ports[1])], ports, tmp_path):
        jobs = f"http://127.0.0.1:{ports[0]}/graphql?query={{assetNodes{{groupName}}}}"
        wait_for(lambda: b'"places"' in urlopen(jobs).read())
        models = f"http://127.0.0.1:{ports[1]}/api/2.0/mlflow/registered-models/search"
        assert b'"suppliers"' in urlopen(models).read()
    shutil.rmtree(tmp_path / "env")
