"""Turns a Parquet file into JSON Lines, so that one reader serves both."""

import tempfile
from pathlib import Path

from nfrspec.api import InputError, Problem, read_bytes


def is_parquet(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".parquet")


def json_lines(path: Path, most_bytes: int) -> str:
    """A row's number is its line."""
    import duckdb

    lines: list[str] = []
    size = 0
    # DuckDB would take the file's own name for a pattern or an address.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        (copy := Path(folder, "table.parquet")).write_bytes(read_bytes(path, most_bytes))
        try:
            database.execute("SELECT to_json(_row) FROM read_parquet(?) AS _row", [str(copy)])
            while row := database.fetchone():
                lines.append(row[0])
                if (size := size + len(row[0])) > most_bytes:
                    message = f"it unpacks to more than {most_bytes >> 20} MB; split it"
                    raise InputError(Problem(message, path))
        except duckdb.Error as error:
            cause = str(error).replace(str(copy), path.name).splitlines()[0]
            raise InputError(Problem(f"cannot read this as Parquet ({cause})", path)) from error
    return "\n".join(lines)
