"""Several blocking iterators as one."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

_BUFFERED_ITEMS = 10_000


class _End(NamedTuple):
    awaited: bool
    error: Exception | None


class Merge(Generic[T]):
    """Yields each source's items as they come, and raises the first error. Sources may be added on the way."""

    def __init__(self) -> None:
        self._items: queue.Queue[T | _End] = queue.Queue(_BUFFERED_ITEMS)
        self._awaited = 0
        self._closed = False

    def add(self, source: Iterator[T], awaited: bool = True) -> None:
        """The merge ends with its last awaited source."""
        self._awaited += awaited
        threading.Thread(target=self._pump, args=(source, awaited), daemon=True).start()

    def close(self) -> None:
        """Each source stops at its next item."""
        self._closed = True

    def __iter__(self) -> Iterator[T]:
        while self._awaited:
            item = self._items.get()
            if not isinstance(item, _End):
                yield item
            elif item.error:
                raise item.error
            else:
                self._awaited -= item.awaited

    def _pump(self, source: Iterator[T], awaited: bool) -> None:
        try:
            if all(map(self._offer, source)):
                self._offer(_End(awaited, None))
        except Exception as error:
            self._offer(_End(awaited, error))

    def _offer(self, item: T | _End) -> bool:
        while not self._closed:
            with suppress(queue.Full):
                self._items.put(item, timeout=1)
                return True
        return False
