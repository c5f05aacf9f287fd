"""Results go to stdout, and progress to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import RenderableType


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")))


def print_rich(renderable: "RenderableType") -> None:
    from rich.console import Console

    # In a pipe nothing is wrapped, so that a row stays one line for grep.
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000).print(renderable)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of whole numbers are right-aligned."""
    from rich.table import Table

    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        numeric = any(isinstance(row[index], int) for row in rows)
        table.add_column(header, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    print_rich(table)
