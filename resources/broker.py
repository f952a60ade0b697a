"""Celery on a cluster's Redis, as both the coordinator and the workers set it up."""

import os
from typing import Any
from urllib.parse import quote, urlsplit

import redis
from celery import Celery

from em_dagster.config.cluster import Broker
from em_dagster.core.errors import InputError

SETTINGS = {
    "accept_content": ["json"],  # so that nothing is unpickled
    "task_serializer": "json",
    "result_serializer": "json",
    "task_track_started": True,  # which tells the coordinator the worker that has a step
    "worker_max_tasks_per_child": 1,  # a process caches a job's definition, and a later run may have changed it
    "worker_prefetch_multiplier": 1,
    "worker_disable_prefetch": True,  # a step waits in Redis for the first free worker, and not behind a busy one
    # A step is acknowledged as it starts. One that a worker took and died before starting goes back this soon.
    "broker_transport_options": {"visibility_timeout": 60},
    "broker_connection_retry_on_startup": True,
}
CONNECT_SECONDS = 10


def celery_arguments(broker: Broker) -> dict[str, Any]:
    """Return Celery's settings. They hold the password, so keep them out of the run configuration that is stored."""
    for variable in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        os.environ.pop(f"CELERY_{variable}", None)  # Celery would prefer them to the job's own
    connection(broker).close()
    return {"broker": _url(broker), "backend": _url(broker), "config_source": SETTINGS}


def celery_app(broker: Broker) -> Celery:
    return Celery(set_as_current=False, **celery_arguments(broker))


def queues_by_worker(app: Celery) -> dict[str, list[str]]:
    """The queues of each worker that answers within a second."""
    answers = app.control.inspect().active_queues() or {}
    return {worker: [queue["name"] for queue in queues] for worker, queues in answers.items()}


def connection(broker: Broker) -> Any:
    """A Redis client whose server has answered."""
    try:
        server = redis.Redis.from_url(_url(broker), socket_connect_timeout=CONNECT_SECONDS)
        server.ping()
    except (redis.RedisError, ValueError) as error:
        raise InputError(f"Could not use the broker {broker.url}: {error}") from None
    return server


def _url(broker: Broker) -> str:
    parts, password = urlsplit(broker.url), broker.password(broker.url)
    if parts.scheme == "rediss" and "ssl_cert_reqs" not in parts.query:  # for which Celery has no default
        parts = parts._replace(query=f"{parts.query}&ssl_cert_reqs=required".lstrip("&"))
    user, _, host = parts.netloc.rpartition("@")
    return (parts._replace(netloc=f"{user}:{quote(password, safe='')}@{host}") if password else parts).geturl()
