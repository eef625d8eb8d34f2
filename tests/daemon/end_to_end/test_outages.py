"""Broker outages and ACLs. Each test starts, stops and configures a broker of its own."""

import time

import psutil
import pytest
from confluent_kafka.admin import AclBinding

from testing.broker import get_free_port, run_dev_kafka
from testing.daemon_harness import DaemonHarness
from testing.external_tools import require_kafka_tools
from testing.waiting import wait_until

NO_BROKER_PROBLEM = "does not answer"


@pytest.fixture
def broker_port():
    """The port for the test's own broker, which is not running yet."""
    require_kafka_tools()
    return get_free_port()


@pytest.fixture
def harness(broker_port, tmp_path):
    harness = DaemonHarness(f"127.0.0.1:{broker_port}", "telemetry", tmp_path)
    yield harness
    harness.close()


def assert_becomes_unready(harness, expected_problem):
    wait_until(lambda: expected_problem in harness.get("/readyz")[1])
    assert harness.get("/readyz")[0] == 503


def measure_cpu_seconds(harness, duration_seconds):
    """Return the CPU time that the daemon uses during the next `duration_seconds`."""
    process = psutil.Process(harness.process.pid)
    before = process.cpu_times()
    time.sleep(duration_seconds)
    after = process.cpu_times()
    return (after.user + after.system) - (before.user + before.system)


def deny_topic_creation(harness):
    bindings = [
        AclBinding(resource, name, "literal", "User:*", "*", operation, permission)
        for resource, name in (("broker", "kafka-cluster"), ("topic", "*"))
        for operation, permission in (("all", "allow"), ("create", "deny"))
    ]
    for future in harness.admin.create_acls(bindings).values():
        future.result()


def test_daemon_waits_for_a_broker_and_a_topic_and_stops_cleanly_without_them(
    harness, broker_port, records
):
    harness.start()
    assert_becomes_unready(harness, NO_BROKER_PROBLEM)
    assert harness.get("/healthz")[0] == 200
    with run_dev_kafka(broker_port):
        assert_becomes_unready(harness, '"telemetry" does not exist')
        harness.create_topic()
        harness.send_records(records[:100])
        harness.wait_until_consumed(100)
        assert harness.get("/readyz")[0] == 200
    assert_becomes_unready(harness, NO_BROKER_PROBLEM)
    assert harness.get("/healthz")[0] == 200
    assert harness.stop() == 0
    assert "Traceback" not in harness.log


@pytest.mark.soak
def test_daemon_idles_through_minutes_without_a_broker_and_resumes_after_a_restart(
    harness, broker_port, records
):
    persistent_storage = f"log.dirs={harness.directory}/broker"
    with run_dev_kafka(broker_port, persistent_storage):
        harness.create_topic()
        harness.send_records(records[:150])
        harness.start()
        harness.wait_until_consumed(150)
        daemon = psutil.Process(harness.process.pid)
        connected_thread_count = daemon.num_threads()

    assert_becomes_unready(harness, NO_BROKER_PROBLEM)
    outage_seconds = 130
    assert measure_cpu_seconds(harness, outage_seconds) < 0.05 * outage_seconds
    assert daemon.num_threads() <= connected_thread_count + 2
    assert harness.get("/healthz")[0] == 200

    with run_dev_kafka(broker_port, persistent_storage):
        wait_until(lambda: harness.get("/readyz")[0] == 200)
        harness.send_records(records[150:400])
        assert harness.wait_until_consumed(400)["windows"] == 400


@pytest.mark.soak
def test_reader_and_selector_wait_for_a_broker_that_restarts(harness, broker_port, records):
    harness.write_config(kafka={"client": "librdkafka"}, scale={"session_timeout": "6s"})
    persistent_storage = f"log.dirs={harness.directory}/broker"
    with run_dev_kafka(broker_port, persistent_storage):
        harness.create_topic(partitions=2)
        harness.send_records(records[:150])
        harness.start("selector")
        reader = harness.start_reader()
        harness.wait_until_consumed(150)

    assert_becomes_unready(reader, NO_BROKER_PROBLEM)
    assert measure_cpu_seconds(reader, duration_seconds=10) < 1

    with run_dev_kafka(broker_port, persistent_storage):
        harness.send_records(records[150:400])
        status = harness.wait_for(
            "/status", lambda status: status["records"] + status["lost"] >= 400
        )
        assert status["windows"] == status["records"] == 400 - status["lost"]
    assert reader.stop() == 0


@pytest.mark.soak
def test_denied_topic_creation_reports_the_command_that_creates_it(
    harness, broker_port, run_sigsift
):
    authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
    with run_dev_kafka(broker_port, authorizer, "allow.everyone.if.no.acl.found=true"):
        deny_topic_creation(harness)
        result = run_sigsift("run", "--config", harness.config_path)
    assert result.returncode == 2
    assert "--create --topic telemetry.selection --partitions 1" in result.stderr
    assert "cleanup.policy=compact" in result.stderr
