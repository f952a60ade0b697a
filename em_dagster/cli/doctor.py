"""What this machine computes on, and whether the FAISS build suits it."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import distributions

from em_dagster.blocking.indexes import HAS_FAISS
from em_dagster.encoders.devices import allows_int8, device, precision

REINSTALL = "pip uninstall --yes faiss-cpu faiss-gpu && pip install"


@dataclass(frozen=True)
class Machine:
    """`gpus` are those that PyTorch sees. `faiss` has the version of each FAISS package that is installed."""

    cores: int
    gpus: list[str]
    device: str
    precision: str
    faiss: dict[str, str]
    faiss_gpus: int | None  # None if it does not import

    def report(self) -> str:
        builds = ", ".join(f"{name} {version}" for name, version in self.faiss.items()) or "not installed"
        lines = {
            "CPU": f"{self.cores} cores",
            "GPU": ", ".join(self.gpus) or "none",
            "Models": f"on {self.device}, in {self.precision}",
            "FAISS": builds if self.faiss_gpus is None else f"{builds}, which sees {self.faiss_gpus} GPUs",
        }
        lines["FAISS"] = lines["FAISS"] if HAS_FAISS else "not used on macOS"
        return "\n".join(f"{name:8}{text}" for name, text in lines.items())

    def clash(self) -> str | None:
        remedy = f"{REINSTALL} {'faiss-gpu' if self.gpus else 'faiss-cpu'}"
        if len(self.faiss) > 1:
            return f"faiss-cpu and faiss-gpu are both installed, and overwrite each other. Run: {remedy}"
        if self.faiss_gpus is None:
            return f"FAISS does not import. Run: {remedy}"
        if self.gpus and "faiss-cpu" in self.faiss:
            return f"There is a GPU, but faiss-cpu cannot search on it. To use it, run: {remedy}"
        if "faiss-gpu" in self.faiss and not self.faiss_gpus:
            return (
                f"faiss-gpu finds no GPU, and so searches on the CPU. Check the driver, or run: {REINSTALL} faiss-cpu"
            )
        return None


def examine() -> Machine:
    import torch

    from em_dagster.core.compiled import CORES

    gpus = [torch.cuda.get_device_properties(at) for at in range(torch.cuda.device_count())]
    builds = {name: found.version for name in ("faiss-cpu", "faiss-gpu") for found in distributions(name=name)}
    try:
        seen = import_module("faiss").get_num_gpus() if HAS_FAISS else 0
    except (ImportError, AttributeError):  # the latter if an uninstall has left only its folder
        seen = None
    named = [f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB)" for gpu in gpus]
    precisions = str(precision()).removeprefix("torch.") + ", and the default encoders in int8" * allows_int8()
    return Machine(CORES, named, device(), precisions, builds, seen)
