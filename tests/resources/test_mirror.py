from pathlib import Path

import pytest

from em_dagster import InputError
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.resources.mirror import Mirror
from em_dagster.resources.store import Manifest, Store
from em_dagster.storage import formats

ASSET = "job/step"


@pytest.fixture
def machine(tmp_path):
    return lambda name, wanted=True: Store(
        tmp_path / name, Mirror((tmp_path / "shared").as_uri(), None, lambda: wanted)
    )


def put(store, version, value):
    store.put(ASSET, Manifest(version, {}, {}), lambda stem: formats.save(value, stem))


def latest(store, kind=None):
    return formats.load(kind, store.stem(ASSET, store.manifest(ASSET, store.latest(ASSET)).version))


def test_a_checkpoint_brings_its_files_to_another_machine(machine, write, tmp_path):
    weights = write("one/checkpoints/abc/model/weights", "tuned")
    put(machine("one"), "a1", Checkpoint("base", str(weights.parent), "labels", 1, {}, {}))
    folder = Path(latest(machine("two"), Checkpoint).folder)
    assert folder.is_relative_to(tmp_path / "two") and folder.parts[-2:] == ("abc", "model")
    assert (folder / "weights").read_text() == "tuned"


def test_an_upload_that_broke_off_is_absent(machine, tmp_path):
    put(machine("one"), "a1", 1)
    with pytest.raises(InputError, match="Could not use the artifacts"):
        put(machine("one"), "b2", Checkpoint("base", str(tmp_path / "gone"), "labels", 1, {}, {}))
    assert machine("two").manifest(ASSET, "b2") is None and latest(machine("two")) == 1


def test_all_but_the_last_two_versions_go(machine, tmp_path):
    for version in ("a1", "c3", "d4"):
        put(machine("two"), version, version)
    assert {path.name.split(".")[0] for path in (tmp_path / "shared" / ASSET).iterdir()} == {"c3", "d4", "latest"}


def test_a_step_that_outlives_its_run_does_not_become_the_latest(machine):
    put(machine("one"), "a1", 1)
    with pytest.raises(InputError, match="The run ended"):
        put(machine("late", wanted=False), "b2", 2)
    assert latest(machine("two")) == 1
