from importlib.metadata import version

import pytest

from em_dagster.cli.doctor import Machine

CPU, GPU = {"faiss-cpu": "1.16"}, {"faiss-gpu": "1.15.1"}


@pytest.mark.parametrize(
    ("gpus", "builds", "seen", "words", "install"),
    [
        (["H200"], CPU, 0, "There is a GPU", "faiss-gpu"),
        ([], GPU, 0, "finds no GPU", "faiss-cpu"),
        (["H200"], CPU | GPU, 1, "both installed", "faiss-gpu"),
        ([], CPU, None, "does not import", "faiss-cpu"),
    ],
)
def test_a_clash_comes_with_its_remedy(gpus, builds, seen, words, install):
    clash = Machine(2, gpus, "cpu", "float32", builds, seen).clash()
    assert words in clash and clash.endswith(f"pip install {install}")


def test_a_build_that_suits_the_machine_is_no_clash():
    assert Machine(2, [], "cpu", "float32", CPU, 0).clash() is None
    assert Machine(2, ["H200"], "cuda", "bfloat16", GPU, 1).clash() is None


def test_the_command_reports_this_machine(command):
    done = command("doctor", CUDA_VISIBLE_DEVICES="", EM_DAGSTER_PRECISION="float32")
    assert "GPU     none\nModels  on cpu, in float32\n" in done.stdout
    build = "faiss-gpu" if done.returncode else "faiss-cpu"
    assert f"{build} {version(build)}, which sees 0 GPUs" in done.stdout
