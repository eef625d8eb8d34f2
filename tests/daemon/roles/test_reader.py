"""The reader role, on an in-memory broker and a manual clock."""

from sigsift.connectors.formats.records import PlainRecord
from sigsift.daemon.components import create_components
from sigsift.daemon.roles.reader import PRODUCE_INTERVAL_SECONDS, ReaderRole
from testing.daemon_harness import generate_json_records
from testing.daemon_inputs import make_scaled_config
from testing.in_memory_connectors import InMemoryConnectorFactory
from testing.input_forms import WIRE_FORMS, make_small_table


def run_iterations(reader, clock, count):
    """Run `count` iterations, in each of which the reader is due to produce."""
    for _ in range(count):
        clock.now += PRODUCE_INTERVAL_SECONDS
        reader.run_once()


def test_reader_stays_in_its_group_while_the_schema_registry_is_unavailable(
    memory_broker, clock, registry, tmp_path
):
    form = WIRE_FORMS["avro"](make_small_table(100), tmp_path, registry.url)
    memory_broker.send_records((record.key, record.value) for record in form.records)
    config = make_scaled_config(input=form.settings, **{"target.field": "fault"})
    reader = ReaderRole(config, InMemoryConnectorFactory(memory_broker, config), clock)
    status = reader.monitor.status

    with reader.open_connections():
        [member] = memory_broker.members_by_group[config.group]
        registry.outage = 503
        run_iterations(reader, clock, 2)
        assert "registry" in status.problem.lower()
        assert status.records == 0
        registry.outage = None
        run_iterations(reader, clock, 2)
        assert memory_broker.members_by_group[config.group] == [member]
    assert (status.records, status.windows, status.problem) == (100, 100, None)


def test_range_whose_commit_is_rejected_is_produced_again_and_counted_once(memory_broker, clock):
    config = make_scaled_config(selection={"hop": 1})
    connectors = InMemoryConnectorFactory(memory_broker, config)
    reader = ReaderRole(config, connectors, clock)
    memory_broker.send_records(generate_json_records(step_count=2))
    with reader.open_connections():
        run_iterations(reader, clock, 1)  # It is assigned the partition.
        connectors.join_group()  # The rebalance makes its next commit fail.
        run_iterations(reader, clock, 2)

    selector = create_components(config, "selector")
    messages = memory_broker.read_messages(config.window_topic)
    selector.intake.add_records([PlainRecord(value) for _, value in messages])
    status = selector.monitor.status
    assert (status.records, status.windows, status.repeated, status.lost) == (120, 120, 120, 0)
