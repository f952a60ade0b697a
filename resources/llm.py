"""The language model that judges a job's hard cases."""

import dagster as dg

from em_dagster.config.judges import Judging
from em_dagster.judging.endpoint import Endpoint


class ChatEndpoint(dg.ConfigurableResource[Endpoint]):
    """The openai client, for any compatible server. It holds the name of the key's variable, and never the key."""

    endpoint: str
    model: str
    key_variable: str | None = None
    reply_tokens: int
    concurrency: int
    timeout: float
    retries: int

    @classmethod
    def of(cls, spec: Judging) -> "ChatEndpoint":
        return cls(**spec.model_dump(include=set(cls.model_fields)))

    def create_resource(self, context: dg.InitResourceContext) -> Endpoint:
        return Endpoint(Judging.model_validate(self.model_dump()))
