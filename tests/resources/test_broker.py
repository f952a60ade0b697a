import subprocess

import pytest
from celery import Celery

from em_dagster import InputError
from em_dagster.config.cluster import Broker
from em_dagster.resources.broker import celery_arguments
from tests.servers import free_port, program, serving

pytestmark = pytest.mark.cluster


def test_a_plain_rediss_url_works_and_verifies_the_server(tmp_path, monkeypatch):
    port, subject = free_port(), ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "cert"]
    subprocess.run([*make, *subject], cwd=tmp_path, check=True, capture_output=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} "
    options += "--tls-cert-file cert --tls-key-file key --tls-auth-clients no"
    with serving([program("redis-server"), *options.split()], [port], tmp_path):
        broker = Broker(url=f"rediss://127.0.0.1:{port}/0")
        with pytest.raises(InputError, match="certificate"):
            celery_arguments(broker)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        with Celery(set_as_current=False, **celery_arguments(broker)) as app, app.connection() as connection:
            assert app.backend.client.ping() and connection.ensure_connection(max_retries=1).connected
