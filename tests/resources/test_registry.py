import json

import numpy as np
import pandas as pd
import pytest

from em_dagster import InputError
from em_dagster.cli.running import run_job
from em_dagster.config.job import Job
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.resources.mlflow_client import open_client, store_uri
from em_dagster.resources.registry import Registry
from em_dagster.storage.home import Home
from tests.worlds import SMALL_MODEL, as_labels, code_book

URI = "models:/codes_encoder@champion"


def test_a_tuned_encoder_is_used_registered_once_and_gives_the_same_scores_by_its_alias(tmp_path):
    left, right, truth = code_book()
    for name, table in (("a", left), ("b", right), ("labels", as_labels(sorted(truth)[:120]))):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    home, files = Home.find(), {"left": "a.csv", "right": "b.csv", "labels": "labels.csv"}
    tuning = {"epochs": 3, "learning_rate": 2e-4}
    job = Job(name="codes", out="tuned", encoder=SMALL_MODEL, fine_tune=tuning, **files).anchored(tmp_path)
    assert "The tuned encoder was used" in run_job(job, home)
    assert "nothing was recomputed" in run_job(job, home)
    metrics = json.loads((job.out / "metrics.json").read_text())
    assert metrics["fine_tune"]["tuned_mrr"] > metrics["fine_tune"]["pretrained_mrr"] + 0.3

    client = open_client(home.folder("mlflow"))
    (registered,) = client.search_model_versions("name = 'codes_encoder'")
    losses = [point.value for point in client.get_metric_history(registered.run_id, "codes_encoder.supervised.loss")]
    assert losses[-1] < losses[0] / 2

    run_job(Job(name="reuse", out="reused", encoder=URI, **files).anchored(tmp_path), home)
    tuned, reused = (pd.read_parquet(tmp_path / out / "candidates.parquet") for out in ("tuned", "reused"))
    pd.testing.assert_frame_equal(reused, tuned)

    import mlflow

    mlflow.set_registry_uri(store_uri(home.folder("mlflow")))
    mlflow.set_tracking_uri(store_uri(home.folder("mlflow")))
    loaded = mlflow.pyfunc.load_model(URI).predict(["red north"])
    np.testing.assert_allclose(loaded, BiEncoder(metrics["encoder"]).encode(["red north"]), atol=1e-6)


@pytest.mark.parametrize(("uri", "message"), [(URI, "not in the registry"), ("models:/x", "should read")])
def test_a_model_that_is_not_there(uri, message):
    with pytest.raises(InputError, match=message):
        Registry(Home.find()).locate(uri)
