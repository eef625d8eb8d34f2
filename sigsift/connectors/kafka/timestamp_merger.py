"""Merge the records of co-partitioned topics in timestamp order.

A fetch returns megabytes of one topic and then of another. Without the merge, a backlog would
deliver a unit's simultaneous signals hours apart.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain, takewhile
from operator import attrgetter, length_hint
from typing import Any

from kafka import TopicPartition

from sigsift.connectors.kafka.fetchers.base import MAX_FETCH_BYTES, MAX_POLL_RECORDS

MAX_QUEUED_BYTES = 2 * MAX_FETCH_BYTES
"""Bounds the queues' memory if records are large, while a single fetch does not reach it."""

_get_timestamp = attrgetter("timestamp")
_get_value = attrgetter("value")


class TimestampMerger:
    """Queues each record until no earlier one can arrive from another topic's same partition."""

    def __init__(self) -> None:
        self._queues: defaultdict[TopicPartition, list[Any]] = defaultdict(list)

    def merge_records(
        self,
        fetched: Mapping[TopicPartition, list[Any]],
        lagging_partitions: Collection[TopicPartition],
    ) -> tuple[dict[int, list[Any]], dict[TopicPartition, int]]:
        """Queue `fetched`, and release the records that no unfetched record can precede.

        `lagging_partitions` are those that still have unfetched records. Returns the released
        records by partition number, in timestamp order, and the offsets that follow them.
        """
        for partition, records in fetched.items():
            self._queues[partition] += records
        watermarks = self._compute_watermarks(lagging_partitions)
        batches_by_number: defaultdict[int, list[list[Any]]] = defaultdict(list)
        next_offsets = {}
        for partition in self._queues:
            batch = self._dequeue_until(partition, watermarks[partition.partition])
            if batch:
                batches_by_number[partition.partition].append(batch)
                next_offsets[partition] = batch[-1].offset + 1
        merged = {
            number: list(heapq.merge(*batches_by_number[number], key=_get_timestamp))
            for number in {partition.partition for partition in next_offsets}
        }
        return merged, next_offsets

    def get_partitions_to_pause(self) -> set[TopicPartition]:
        """Return the partitions to pause because too many records or bytes are queued.

        This cannot deadlock: a partition that others wait for has an empty queue.
        """
        queued_records = chain.from_iterable(self._queues.values())
        # Unlike `len`, `length_hint` accepts a null value.
        queued_bytes = sum(map(length_hint, map(_get_value, queued_records)))
        max_queue_length = 0 if queued_bytes > MAX_QUEUED_BYTES else MAX_POLL_RECORDS
        return {
            partition for partition, queue in self._queues.items() if len(queue) > max_queue_length
        }

    def _compute_watermarks(
        self, lagging_partitions: Collection[TopicPartition]
    ) -> defaultdict[int, float]:
        """Return, by partition number, the timestamp up to which all topics have been fetched."""
        watermarks: defaultdict[int, float] = defaultdict(lambda: math.inf)
        for partition in lagging_partitions:
            latest_timestamp = max(map(_get_timestamp, self._queues[partition]), default=-math.inf)
            number = partition.partition
            watermarks[number] = min(watermarks[number], latest_timestamp)
        return watermarks

    def _dequeue_until(self, partition: TopicPartition, watermark: float) -> list[Any]:
        """Remove and return the leading records whose timestamp is at most `watermark`."""
        queue = self._queues[partition]
        batch = list(takewhile(lambda record: record.timestamp <= watermark, queue))
        del queue[: len(batch)]
        return batch
