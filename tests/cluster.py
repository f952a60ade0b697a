"""A real cluster on loopback: Redis, PostgreSQL, SeaweedFS as S3, an MLflow server, and workers."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from em_dagster.resources.upgrading import QUIET
from tests.servers import BIN, free_port, listening, postgres_server, program, serving, wait_for

HOST = "127.0.0.1"
SECRETS = {
    "BROKER_PASSWORD": "made-up br@ker/secret",
    "INSTANCE_PASSWORD": "made-up inst@nce/secret",
    "AWS_SECRET_ACCESS_KEY": "made-up-s3-secret",
}
ENVIRONMENT = {
    **SECRETS,
    **QUIET,
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "EM_DAGSTER_PRECISION": "float32",
    "OMP_NUM_THREADS": "1",
}


@contextmanager
def services(folder):
    """Gives the settings of a job that uses them. The caller has set ENVIRONMENT."""
    redis, mlflow, s3 = free_port(), free_port(), free_port()
    parts = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = [f"-{part}={s3 if part == 's3.port' else free_port()}" for part in parts]
    weed = [f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false", "-s3", "-s3.port.iceberg=0", *ports]
    stored = ["-dir=.", "-master.volumeSizeLimitMB=256", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    tracking = ["--backend-store-uri=sqlite:///mlflow.db", "--workers=1", f"--host={HOST}", f"--port={mlflow}"]
    lines = [
        [BIN / "mlflow", "server", *tracking],
        [program("redis-server"), "--bind", HOST, "--port", str(redis), "--requirepass", SECRETS["BROKER_PASSWORD"]],
        [program("weed"), "server", *weed, *stored],
    ]
    with ExitStack() as running, (folder / "services.log").open("w") as log:
        for line in lines:
            running.enter_context(serving(line, [], folder, signal.SIGKILL, stdout=log, stderr=log))
        postgres = running.enter_context(postgres_server(SECRETS["INSTANCE_PASSWORD"]))
        wait_for(lambda: all(map(listening, (redis, mlflow, s3))))
        cluster = {
            "broker": {"url": f"redis://{HOST}:{redis}/0", "password_variable": "BROKER_PASSWORD"},
            "instance": {
                "url": f"postgresql://me@{HOST}:{postgres}/postgres",
                "password_variable": "INSTANCE_PASSWORD",
            },
            "artifacts": "s3://artifacts/em",
            "s3_endpoint": f"http://{HOST}:{s3}",
            "shards": 3,
            "patience": 10,
        }
        wait_for(lambda: _has_bucket(cluster["s3_endpoint"]))
        yield {"cluster": cluster, "tracking_uri": f"http://{HOST}:{mlflow}"}


def _has_bucket(endpoint):
    import s3fs

    files = s3fs.S3FileSystem(endpoint_url=endpoint, key="made-up", secret=SECRETS["AWS_SECRET_ACCESS_KEY"])
    with suppress(FileExistsError):
        files.mkdir("artifacts")
    return files.exists("artifacts")


@contextmanager
def worker(settings, folder, *queues):
    """It has a home and a working folder of its own. Its name in Celery starts with its process id."""
    folder.mkdir()
    line = [BIN / "em-dagster", "worker", settings["cluster"]["broker"]["url"], "--password-variable=BROKER_PASSWORD"]
    options = {"env": os.environ | {"EM_DAGSTER_HOME": str(folder / "home")}, "stderr": subprocess.STDOUT}
    with (
        (folder / "log").open("w") as log,
        serving(
            [*line, *(f"--queue={q}" for q in queues)], [], folder, signal.SIGKILL, stdout=log, **options
        ) as process,
    ):
        wait_for(lambda: process.poll() is not None or "[queues]" in (folder / "log").read_text())
        assert process.poll() is None, (folder / "log").read_text()
        yield process
