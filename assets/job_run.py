"""What an asset can know of the run that it is part of."""

from dataclasses import dataclass

from em_dagster.judging.chat import Chat
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.storage.formats import StoredParts


@dataclass(frozen=True)
class JobRun:
    """What an asset gets of the run, by a parameter named `run`. `seconds` has the time of each stage upstream.

    `stored` knows the files of the values that the run has stored or loaded.
    """

    tracked: TrackedRun
    chat: Chat | None
    seconds: dict[str, float]
    stored: StoredParts
