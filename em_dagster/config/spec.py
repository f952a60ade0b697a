"""The base class of all settings: strict YAML, and errors that name the key at fault."""

from __future__ import annotations

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from em_dagster.core.errors import InputError
from em_dagster.core.files import read_text
from em_dagster.core.limits import MAX_DEPTH

MOST_ALIASES = 30


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("give the name of an environment variable, in capitals, and not the secret itself")
    return name


Variable = Annotated[str, AfterValidator(_check_variable_name)]


class _StrictLoader(yaml.SafeLoader):
    """A YAML loader that refuses repeated keys, which silently override, and many aliases, which can blow up."""

    aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.aliases += self.check_event(yaml.AliasEvent)
        if self.aliases > MOST_ALIASES:
            raise yaml.YAMLError(f"it has more than {MOST_ALIASES} aliases")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} has '{key.value}' a second time. Keep one")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class Spec(BaseModel):
    """A frozen group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def checked(cls, values: dict[str, Any], where: str) -> Self:
        """Validate the values, or raise an InputError that starts with `where` and explains each fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                path = [str(part) for part in fault["loc"] if "[" not in str(part)]
                if fault["type"] == "extra_forbidden":
                    known = cls._keys_under(path[:-1])
                    close = difflib.get_close_matches(path[-1].lower(), known, 1)
                    hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(known)}"
                    faults.append(f"unknown key '{'.'.join(path)}'; {hint}")
                else:
                    faults.append(f"{'.'.join(path)}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": "))
            raise InputError(f"{where}: {'. '.join(faults)}") from None

    @classmethod
    def _keys_under(cls, path: list[str]) -> list[str]:
        """Return the valid keys of the nested settings at `path`."""
        for at, name in enumerate(path):
            if field := cls.model_fields.get(name):
                kinds = [field.annotation]
                for kind in kinds:
                    if isinstance(kind, type) and issubclass(kind, Spec):
                        return kind._keys_under(path[at + 1 :])
                    kinds += get_args(kind)
        return list(cls.model_fields)

    @classmethod
    def from_yaml(cls, path: Path) -> Self:
        try:
            values = yaml.load(read_text(path), _StrictLoader)
        except RecursionError:
            raise InputError(
                f"{path} is nested more than {MAX_DEPTH} levels deep. Check that it is the right file."
            ) from None
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        if not isinstance(values, dict):
            raise InputError(f"{path}: the file should hold keys and values, such as {next(iter(cls.model_fields))}.")
        return cls.checked(values, str(path))

    def as_yaml(self) -> str:
        """Return the version and the settings that differ from their defaults, as YAML."""
        values = self.model_dump(mode="json", include={"version"}) | self.model_dump(mode="json", exclude_defaults=True)
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)

    def but(self, **changes: Any) -> Self:
        """Return a copy with these changes, which are not validated."""
        return self.model_copy(update=changes)
