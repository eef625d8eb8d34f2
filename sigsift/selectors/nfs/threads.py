"""Limits torch to one CPU thread."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def use_one_thread() -> Iterator[None]:
    """Run torch's CPU operations on one thread inside the context.

    The operations of a small network are so short that waking a second thread costs more than it
    saves. One thread also fixes the order of sums, so results do not depend on the core count.
    """
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)
