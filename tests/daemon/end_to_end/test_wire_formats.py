"""Every wire format from a real broker. The daemon runs in a thread, which starts faster."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest

from sigsift.daemon.components import create_components
from sigsift.daemon.roles.selector import SelectorRole
from sigsift.daemon.run_loop import run_role
from sigsift.daemon.wiring import KafkaConnectorFactory
from testing.broker import get_free_port
from testing.daemon_doubles import DisabledStudyScheduler
from testing.daemon_harness import get_selected_names, to_json_records
from testing.degrading_fleet import make_degrading_fleet
from testing.fleet_files import make_synthetic_table
from testing.input_forms import WIRE_FORMS, make_small_table
from testing.synthetic import FIRST_CAUSES
from testing.waiting import wait_until

CLOCK_SPEEDUP = 15
"""Shortens the daemon's 5-second idle timeout and refresh interval to a third of a second."""


@pytest.fixture(scope="module")
def table():
    return make_synthetic_table()


@contextmanager
def run_daemon_thread(harness, **sections):
    """Run a daemon with a fast clock and no studies until the block ends, and yield its role."""
    harness.write_config(checkpoint_interval=f"{CLOCK_SPEEDUP}s", **sections)
    config = harness.load_daemon_config()
    components = create_components(config, clock=lambda: CLOCK_SPEEDUP * time.monotonic())
    role = SelectorRole(components, KafkaConnectorFactory(config), studies=DisabledStudyScheduler())
    stop = Event()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(run_role, role, config, stop)
        try:
            yield role
        finally:
            stop.set()
            job.result()


def send_form_records(harness, records, topic=None, **settings):
    tuples = [(record.key, record.value, record.timestamp) for record in records]
    harness.send_records(tuples, topic, **settings)


def wait_for_selection(role, min_window_count):
    def get_complete_selection():
        selection = role.get_selection()
        return selection if selection and selection.windows >= min_window_count else None

    return wait_until(get_complete_selection, timeout_seconds=60)


@pytest.mark.parametrize("write_form", WIRE_FORMS.values(), ids=WIRE_FORMS)
def test_one_table_gives_one_selection_in_every_wire_form(harness, table, registry, write_form):
    form = write_form(table, harness.directory, registry.url)
    harness.create_topic()
    send_form_records(harness, form.records)
    with run_daemon_thread(
        harness, input=form.settings, target={"field": form.get_output_name("fault")}
    ) as role:
        selection = wait_for_selection(role, 5000)
    assert set(selection.names) == set(map(form.get_output_name, FIRST_CAUSES))
    assert (selection.windows, role.monitor.status.rejected) == (5000, 0)


def test_batches_in_every_compression_are_read(harness):
    records = WIRE_FORMS["flat"](make_small_table(400)).records
    harness.create_topic()
    for index, codec in enumerate(("gzip", "snappy", "lz4", "zstd")):
        settings = {"compression.type": codec, "linger.ms": 200}
        send_form_records(harness, records[100 * index : 100 * (index + 1)], **settings)
    with run_daemon_thread(harness, target={"field": "fault"}) as role:
        status = role.monitor.status
        wait_until(lambda: status.records == 400)
    assert (status.windows, status.rejected) == (400, 0)


def test_backlog_of_signals_and_labels_in_two_topics_is_aligned(harness, table):
    form = WIRE_FORMS["long"](table)
    records_by_topic = {
        harness.topic: [record for record in form.records if b'"fault"' not in record.value],
        f"{harness.topic}.labels": [
            record for record in form.records if b'"fault"' in record.value
        ],
    }
    for topic, records in records_by_topic.items():
        harness.create_topic(topic, partitions=2)
        send_form_records(harness, records, topic)
    kafka = {"input_topic": list(records_by_topic)}
    with run_daemon_thread(
        harness, kafka=kafka, input=form.settings, target={"field": "fault"}
    ) as role:
        selection = wait_for_selection(role, 5000)
    assert set(selection.names) == set(FIRST_CAUSES)
    assert selection.windows == 5000
    assert role.monitor.status.records == len(form.records)


def test_daemon_waits_for_an_unavailable_registry_and_rejects_no_record(harness, registry):
    form = WIRE_FORMS["avro"](make_small_table(), harness.directory, registry.url)
    harness.create_topic()
    send_form_records(harness, form.records)
    registry.outage = 503
    with run_daemon_thread(harness, input=form.settings, target={"field": "fault"}) as role:
        status = role.monitor.status
        wait_until(lambda: "registry" in (status.problem or "").lower(), timeout_seconds=60)
        assert status.records == 0
        registry.outage = None
        wait_until(lambda: status.records == 40)
    assert (status.windows, status.rejected) == (40, 0)


def test_check_shows_how_a_sample_decodes_and_suggests_a_mapping_that_works(harness, run_sigsift):
    form = WIRE_FORMS["tesla"](make_small_table())
    harness.create_topic()
    send_form_records(harness, form.records)
    harness.write_config(target={"field": "fault"})
    unmapped_check = run_sigsift("check", "--config", harness.config_path)
    assert unmapped_check.returncode == 2
    for key, value in form.settings.items():
        assert f"{key} = {json.dumps(value)}" in unmapped_check.stderr

    harness.write_config(input=form.settings, target={"field": "fault"})
    mapped_check = run_sigsift("check", "--config", harness.config_path)
    assert mapped_check.returncode == 0
    for expected in ("40 records of 2 units; 0 rejected", "0.1  rpm", "reads as a class", "memory"):
        assert expected in mapped_check.stdout
    assert f"{harness.topic}.selection" not in harness.admin.list_topics().topics


def test_check_fails_when_no_broker_answers(harness, run_sigsift):
    harness.write_config(kafka={"bootstrap_servers": f"127.0.0.1:{get_free_port()}"})
    result = run_sigsift("check", "--config", harness.config_path)
    assert result.returncode == 1
    assert "does not answer" in result.stderr


@pytest.mark.parametrize(("kind", "expected_context"), [("health", ["load"]), ("coverage", None)])
def test_daemon_selects_without_labels(harness, kind, expected_context):
    load = np.random.default_rng(1).integers(0, 3, (200, 30))
    harness.create_topic()
    harness.send_records(to_json_records(make_degrading_fleet(load)))
    with run_daemon_thread(
        harness, target={"field": None, "kind": kind}, selection={"exclude": ["target"], "k": 3}
    ) as role:
        wait_for_selection(role, 6000)
    _, message = harness.read_published()[-1]
    assert message["target"] == {"kind": kind, "name": None}
    assert "vibration" in get_selected_names(message)
    assert message.get("context") == expected_context
