"""The parts into which a cluster splits blocking and embedding."""

from em_dagster.config.job import Job


def shards_of(job: Job, stage: str) -> dict[str, slice]:
    """The asset name and the rows of each shard. A job on one machine has none."""
    count = job.cluster.shards if job.cluster else 1
    return {f"{stage}_{at + 1}": slice(at, None, count) for at in range(count)} if count > 1 else {}
