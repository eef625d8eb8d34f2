"""Buffer a reader's windows, and downsample them to a rate in bytes per second."""

from collections.abc import Iterable

from sigsift.batches import WindowBatch
from sigsift.daemon.timer import Clock
from sigsift.selectors.reader_pipeline import downsample_windows

BURST_SECONDS = 30.0
"""How much unused rate may accumulate, so that a small input is not downsampled at all."""

MAX_DEBT_SECONDS = 1.0
"""How much of an overrun is deducted later. Downsampling meets its capacity only approximately."""

MAX_PENDING_BYTES = 64 << 20
"""Larger groups of windows give a more even sample, and smaller ones need less memory."""


class RateLimitedBuffer:
    """A token bucket for windows: those beyond the allowance are dropped, and the rest reweighted.

    It downsamples when it is drained, and whenever more than `max_pending_bytes` are pending.
    """

    def __init__(
        self, bytes_per_second: float, clock: Clock, max_pending_bytes: int = MAX_PENDING_BYTES
    ) -> None:
        self._bytes_per_second = bytes_per_second
        self._clock = clock
        self._max_pending_bytes = max_pending_bytes
        self._allowance_bytes = BURST_SECONDS * bytes_per_second
        self._last_refill_time = clock()
        self._pending: list[WindowBatch] = []
        self._downsampled: list[WindowBatch] = []
        self._added_count = 0

    @property
    def nbytes(self) -> int:
        """The size of the buffered windows' values."""
        return _count_bytes(self._pending) + _count_bytes(self._downsampled)

    def add_windows(self, batches: Iterable[WindowBatch]) -> None:
        """Buffer `batches`."""
        for batch in batches:
            self._pending.append(batch)
            self._added_count += len(batch)
            if _count_bytes(self._pending) > self._max_pending_bytes:
                self._downsample_pending()

    def drain_windows(self) -> tuple[WindowBatch, int]:
        """Empty the buffer, and return the kept windows and the count of dropped ones."""
        self._downsample_pending()
        windows = WindowBatch.concatenate(self._downsampled)
        dropped_count = self._added_count - len(windows)
        self._downsampled = []
        self._added_count = 0
        return windows, dropped_count

    def _downsample_pending(self) -> None:
        if not self._pending:
            return
        self._refill_allowance()
        window_bytes = self._pending[-1].values[0].nbytes
        capacity = int(max(self._allowance_bytes, 0) // window_bytes)
        kept = downsample_windows(self._pending, capacity)
        max_debt_bytes = MAX_DEBT_SECONDS * self._bytes_per_second
        self._allowance_bytes = max(self._allowance_bytes - kept.values.nbytes, -max_debt_bytes)
        self._downsampled.append(kept)
        self._pending = []

    def _refill_allowance(self) -> None:
        now = self._clock()
        refill_bytes = (now - self._last_refill_time) * self._bytes_per_second
        max_bytes = BURST_SECONDS * self._bytes_per_second
        self._allowance_bytes = min(self._allowance_bytes + refill_bytes, max_bytes)
        self._last_refill_time = now


def _count_bytes(batches: list[WindowBatch]) -> int:
    return sum(batch.values.nbytes for batch in batches)
