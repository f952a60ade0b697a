"""Latitude and longitude, by distance."""

from __future__ import annotations

import re

import numpy as np

from em_dagster.fields.amounts import as_number
from em_dagster.fields.base import DIFFERENT, Compared, FieldType, Level
from em_dagster.fields.values import number_key

EARTH_RADIUS = 6_371_000  # metres
POINT = re.compile(r"(point ?)?[(\[]?(-?\d{1,3}\.\d{3,})(?:[,; ] ?| \| )(-?\d{1,3}\.\d{3,})[)\]]?")
# Each level's largest distance in metres, and its prior share of matches (m) and of unrelated records (u).
DISTANCES = (
    (25, 0.4, 1e-5),
    (60, 0.25, 3e-5),
    (150, 0.17, 1e-4),
    (400, 0.1, 5e-4),
    (1000, 0.05, 2e-3),
    (3000, 0.02, 0.01),
    (10_000, 0.007, 0.05),
    (30_000, 0.003, 0.1),
)
CELLS = (0.004, 0.2)  # degrees: the sides of a street's and of a town's blocking cell


class Coordinates(FieldType):
    """A point on the earth, compared by great-circle distance."""

    levels = (
        *(
            Level(
                f"within {far} m" if far < 1000 else f"within {far // 1000} km", "agrees" if far < 100 else "near", m, u
            )
            for far, m, u in DISTANCES
        ),
        DIFFERENT,
    )
    changes, max_conflict_rate, levels_are_distances, of_a_place = 0.005, 0.01, True, True

    def read(self) -> None:
        whole = self.cells.part()
        parts = np.array([self.cells.part(name).numbers(as_number) for name in ("latitude", "longitude")])
        points = np.array([whole.numbers(lambda text, at=at: _point(text)[at]) for at in (0, 1)])  # type: ignore[misc]
        self._degrees = np.where(np.isnan(parts), points, parts)
        self._degrees[:, (self._degrees == 0).all(axis=0)] = np.nan  # what a geocoder gives when it fails
        self._degrees[np.abs(self._degrees) > 360] = np.nan

    def filled(self) -> np.ndarray:
        return np.isfinite(self._degrees.sum(axis=0))

    def keys(self) -> list[np.ndarray]:
        return [number_key(*(self._degrees / side + shift) // 1) for side in CELLS for shift in (0, 0.5)]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        (north, east), (other_north, other_east) = np.radians(self._degrees[:, a]), np.radians(self._degrees[:, b])
        across = np.cos(north) * np.cos(other_north) * np.sin((east - other_east) / 2) ** 2
        haversine = np.clip(np.sin((north - other_north) / 2) ** 2 + across, 0, 1)
        metres = 2 * EARTH_RADIUS * np.arcsin(np.sqrt(haversine))
        return np.searchsorted([far for far, _, _ in DISTANCES], metres).astype(np.int8), np.zeros(len(a))


def _point(text: str) -> tuple[float, float]:
    """Return a point's latitude and longitude, or NaNs. Well-known text (WKT) puts the longitude first."""
    found = POINT.fullmatch(text)
    if not found:
        return np.nan, np.nan
    return (float(found[3]), float(found[2])) if found[1] else (float(found[2]), float(found[3]))
