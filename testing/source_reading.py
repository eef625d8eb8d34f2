"""Write records whose values are numbers, and read them back through a `RecordSource`."""

from itertools import chain

from testing.waiting import wait_until


def make_numbered_records(numbers):
    """Return a (key, value) record for each number, with its digits as both."""
    return [(str(number), str(number)) for number in numbers]


def read_numbers(source, min_count):
    """Poll and acknowledge until at least `min_count` records are read, and return their values."""
    numbers = []

    def poll_once():
        source.refresh_metadata()
        records = chain.from_iterable(source.poll().values())
        numbers.extend(int(record.value) for record in records)
        source.acknowledge()
        return len(numbers) >= min_count

    wait_until(poll_once)
    return numbers
