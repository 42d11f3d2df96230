"""Size limits, far above real use, that reject an input before it exhausts memory."""

from tuner.errors import TuneError

MAX_COLUMNS = 20_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 20_000_000
MAX_CELLS = 250_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 4_000_000_000


def check_limit(source: str, count: int, limit: int, unit: str, fix: str) -> None:
    if count > limit:
        raise TuneError(f"{source} has over {limit:,} {unit}, which is the limit. {fix}.")


def check_column_count(source: str, count: int) -> None:
    check_limit(source, count, MAX_COLUMNS, "columns", "Keep fewer, with one example in each row")
