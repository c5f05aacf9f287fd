"""A container's output, as a file of timestamped lines."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO


class ContainerLog:
    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, output: IO[bytes]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as log:
            for line in output:
                timestamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z ")
                log.write(timestamp.encode() + line.removesuffix(b"\n") + b"\n")

    def lines(self, more_may_come: Callable[[], bool] = lambda: False) -> Iterator[tuple[str, bytes]]:
        position = 0
        while True:
            is_last_pass = not more_may_come()
            if self._path.exists():
                with self._path.open("rb") as log:
                    log.seek(position)
                    for line in log:
                        if line.endswith(b"\n"):
                            position += len(line)
                            timestamp, _, text = line.partition(b" ")
                            yield timestamp.decode(), text
            if is_last_pass:
                return
            time.sleep(0.1)
