"""The sizes past which input is refused. All are far beyond real use."""

from __future__ import annotations

from em_dagster.core.errors import InputError

MAX_DEPTH = 100  # levels of nesting: well inside Python's stack
MAX_CELL = 10_000_000  # characters in one cell
MAX_COLUMNS = 10_000  # in a table, counting each nested field as a column
MAX_CELLS = 200_000_000  # rows times columns, blank or not
# A compressed file may unpack to the larger of these bytes and this multiple of its size.
UNPACKED_BYTES, UNPACKED_TIMES = 256 * 2**20, 100


def check_shape(source: object, rows: int, columns: int) -> None:
    """Refuse a table with too many columns or cells."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Check that it has a record in each row, and that no value stands as a key."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source} has more than {MAX_CELLS:,} cells. Leave out the columns that identify nothing.")


def check_unpacked(source: object, packed: int, unpacked: int) -> None:
    """Refuse a file of `packed` bytes if its `unpacked` size is past the limit."""
    if unpacked > max(UNPACKED_BYTES, UNPACKED_TIMES * packed):
        raise InputError(
            f"{source} unpacks to more than {UNPACKED_BYTES // 2**20} MB and {UNPACKED_TIMES} times its size. "
            "If that is right, save it in a plain format, such as CSV or N-Triples."
        )
