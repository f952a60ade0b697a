"""Texts a second for each model on the CPU and, if there is one, the GPU, in float32 and in bfloat16."""

import os
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import torch

from em_dagster.config.encoders import FineTuning
from em_dagster.config.judges import CROSS_ENCODER
from em_dagster.encoders.choice import ENGLISH
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.encoders.devices import DEVICE_VARIABLE, PRECISION_VARIABLE, precision
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.encoders.training import train

WORDS = "black steel cordless drill with case and two batteries for home or trade use".split()


def rate(count: int, work: partial[object]) -> float:
    work()
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def main() -> None:
    draw = random.Random(0)
    for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]:
        count = 256 if device == "cpu" else 8192
        a, b = ([" ".join(draw.choices(WORDS, k=draw.randint(20, 60))) for _ in range(count)] for _ in "ab")
        pairs, triples = pd.DataFrame({"a": a, "b": b}), pd.DataFrame({"anchor": a, "positive": b})[: count // 4]
        for wanted in ("float32", "bfloat16"):
            os.environ.update({DEVICE_VARIABLE: device, PRECISION_VARIABLE: wanted})
            encoder, spec = BiEncoder(ENGLISH), FineTuning(epochs=1)
            embedding = rate(2 * count, partial(encoder.scores, pairs))
            scoring = rate(count, partial(CrossEncoder(CROSS_ENCODER).scores, pairs))
            module, loss = encoder.for_training("supervised", spec)
            with tempfile.TemporaryDirectory() as folder:
                training = rate(len(triples), partial(train, module, triples, loss, None, spec, Path(folder)))
            print(
                f"{device} {precision()}: {embedding:,.0f} texts, {scoring:,.0f} pairs, {training:,.0f} trained pairs"
            )


if __name__ == "__main__":
    main()
