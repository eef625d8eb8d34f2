"""Test `sigsift.subscribe`. The messages are written by librdkafka, not the client under test."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import sigsift
from sigsift.connectors.kafka.config import KafkaConnectionConfig
from sigsift.connectors.kafka.selection_log import KafkaSelectionLog
from testing.broker import get_free_port, run_dev_kafka
from testing.daemon_harness import DaemonHarness
from testing.docs import read_code_examples
from testing.secured_broker import SecuredBroker
from testing.selection_messages import (
    LEASE,
    add_future_fields,
    make_message,
    make_selection,
    publish_messages,
)
from testing.waiting import wait_until

TIMEOUT_SECONDS = 60
"""How long to wait for a selection on a loaded machine. Only a failing test waits this long."""


@pytest.fixture
def request_next():
    """A function that calls `next` on a subscription in a thread, so that no test can hang.

    It returns a future, whose result is None if the iteration ends.
    """
    subscriptions = []
    with ThreadPoolExecutor() as pool:

        def submit_next(subscription):
            subscriptions.append(subscription)
            return pool.submit(next, subscription, None)

        yield submit_next
        for subscription in subscriptions:
            subscription.close()


def get_threads_outside_pools():
    return {thread for thread in threading.enumerate() if "ThreadPool" not in thread.name}


def test_starts_with_the_current_selection_follows_its_stream_and_closes(harness, request_next):
    publish_messages(
        harness, make_message(1), make_message(2), make_message(7, "trucks"), create=True
    )
    threads_before = get_threads_outside_pools()
    with sigsift.subscribe(harness.config_path) as selections:
        first = request_next(selections).result(TIMEOUT_SECONDS)
        assert isinstance(first, sigsift.Selection)
        assert (first.version, first.names) == (2, ["s2"])
        publish_messages(
            harness, make_message(8, "trucks"), make_message(3), add_future_fields(make_message(4))
        )
        assert request_next(selections).result(TIMEOUT_SECONDS).version == 3
        assert request_next(selections).result(TIMEOUT_SECONDS).dropped[0].reason == "too_slow"
        assert get_threads_outside_pools() - threads_before
    assert list(selections) == []
    assert wait_until(lambda: get_threads_outside_pools() <= threads_before, 10)


def test_waits_for_the_topic_and_does_not_create_it(harness, request_next, caplog):
    topic = f"{harness.topic}.selection"
    first = request_next(
        sigsift.subscribe(bootstrap_servers=harness.broker, selection_topic=topic, stream="fleet")
    )
    wait_until(lambda: "does not exist yet" in caplog.text)
    assert topic not in harness.admin.list_topics(timeout=30).topics
    publish_messages(harness, make_message(1), create=True)
    assert first.result(TIMEOUT_SECONDS).version == 1


def test_close_from_another_thread_ends_a_blocked_next(harness, request_next):
    publish_messages(harness, make_message(5, "trucks"), create=True)
    selections = sigsift.subscribe(harness.config_path, stream="trucks")
    assert request_next(selections).result(TIMEOUT_SECONDS).version == 5
    waiting = request_next(selections)
    wait_until(waiting.running)
    selections.close()
    assert waiting.result(TIMEOUT_SECONDS) is None


def test_topic_with_other_data_raises_input_error(harness, request_next):
    publish_messages(harness, {"stream": "fleet", "rpm": 812.5}, create=True)
    with pytest.raises(sigsift.InputError, match="something other than a selection"):
        request_next(sigsift.subscribe(harness.config_path)).result(TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    ("old_versions", "polls_per_check"),
    [([3], 4), ([1, 2, 3], 10**6)],
    ids=["same_offset", "offset_out_of_range"],
)
def test_iteration_resumes_when_the_topic_is_recreated(
    harness, request_next, monkeypatch, old_versions, polls_per_check
):
    monkeypatch.setattr("sigsift.daemon.subscriber.POLLS_PER_METADATA_CHECK", polls_per_check)
    publish_messages(harness, *map(make_message, old_versions), create=True)
    selections = sigsift.subscribe(harness.config_path)
    assert request_next(selections).result(TIMEOUT_SECONDS).version == 3
    topic = f"{harness.topic}.selection"
    harness.admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in harness.admin.list_topics(timeout=30).topics)
    publish_messages(harness, make_message(4), create=True)
    assert request_next(selections).result(TIMEOUT_SECONDS).version == 4


def test_documented_examples_receive_the_published_selection(harness, monkeypatch, capsys):
    publish_messages(harness, make_message(1), create=True)
    publish_messages(harness, add_future_fields(make_message(2)))
    monkeypatch.chdir(harness.directory)
    code = "".join(read_code_examples("docs/python.md", "python"))
    code = code.replace("127.0.0.1:9092", harness.broker).replace("telemetry", harness.topic)
    namespace = {}
    exec(code, namespace)
    assert capsys.readouterr().out == "2 ['s2']\n"
    assert namespace["current"].version == 2


@pytest.mark.soak
def test_waits_for_a_broker_that_is_absent_and_then_for_its_replacement(
    request_next, tmp_path, caplog
):
    port = get_free_port()
    harness = DaemonHarness(f"127.0.0.1:{port}", "telemetry", tmp_path)
    selections = sigsift.subscribe(harness.config_path)
    for version in (1, 2):
        next_selection = request_next(selections)
        wait_until(lambda: "does not answer" in caplog.text)
        with run_dev_kafka(port):
            harness = DaemonHarness(harness.broker, harness.topic, tmp_path)
            publish_messages(harness, make_message(version), create=True)
            assert next_selection.result(2 * TIMEOUT_SECONDS).version == version
            caplog.clear()


@pytest.mark.soak
@pytest.mark.usefixtures("broker")
def test_authenticates_over_tls_and_does_not_retry_a_wrong_password(request_next, tmp_path):
    with SecuredBroker(tmp_path).run_broker() as kafka:
        kafka.set_password("ann")
        keys = kafka.ca_keys | kafka.get_login_keys()
        client_factory = kafka.create_client_factory("sasl", **keys)
        with closing(KafkaSelectionLog(client_factory, "out", "sigsift")) as selection_log:
            selection_log.read_latest()
            selection_log.append_if_unchanged(make_selection(3, "sigsift"), LEASE)
        keys |= {"bootstrap_servers": kafka.get_address("sasl"), "selection_topic": "out"}
        with sigsift.subscribe(**keys) as selections:
            assert request_next(selections).result(TIMEOUT_SECONDS).version == 3
        keys["sasl_password"] = "wrong"
        with pytest.raises(sigsift.InputError, match="password"):
            request_next(sigsift.subscribe(**keys)).result(TIMEOUT_SECONDS)


@pytest.mark.soak
def test_program_that_never_closes_exits_without_errors(harness):
    publish_messages(harness, make_message(1), create=True)
    code = "import sys, sigsift; unclosed = sigsift.subscribe(sys.argv[1]); "
    code += "print(next(unclosed).names)"
    result = subprocess.run(
        [sys.executable, "-c", code, harness.config_path],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "['s1']\n", "")


@pytest.mark.parametrize("key", KafkaConnectionConfig.model_fields)
def test_every_key_of_the_connection_is_a_keyword(key):
    keywords = {"bootstrap_servers": "127.0.0.1:1", "selection_topic": "t", key: object()}
    with pytest.raises(sigsift.InputError, match=f"^{key}: "):
        sigsift.subscribe(**keywords)


def test_missing_and_unknown_keywords_are_rejected_before_any_connection():
    with pytest.raises(sigsift.InputError, match='"bootstrap_servers" is required'):
        sigsift.subscribe()
    with pytest.raises(sigsift.InputError, match=r'"topic". Closest: "\w+_topic"'):
        sigsift.subscribe(bootstrap_servers="127.0.0.1:1", topic="t")
