"""Run the daemon as a process against Kafka, and observe it through HTTP and librdkafka.

librdkafka is not the daemon's default client, so a fault in that client cannot hide itself.
"""

import copy
import json
import os
import shutil
import subprocess
import urllib.error
import urllib.request
from http import HTTPStatus

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig
from sigsift.daemon.stored_state import load_stored_components
from testing.broker import get_free_port
from testing.paths import SIGSIFT_COMMAND
from testing.synthetic import SyntheticFleet
from testing.waiting import wait_until

REQUEST_TIMEOUT_SECONDS = 30
"""For one HTTP or Kafka request on a loaded machine. Only a failing test waits this long."""

SHUTDOWN_TIMEOUT_SECONDS = 60
"""For a producer's flush or the daemon's last checkpoint, each of which takes several requests."""


def create_topics(admin, topics):
    """Create `topics`, and wait until the broker lists them, which follows the admin's reply."""
    for future in admin.create_topics(topics).values():
        future.result()
    names = {topic.topic for topic in topics}
    wait_until(lambda: names <= admin.list_topics(timeout=REQUEST_TIMEOUT_SECONDS).topics.keys())


def to_json_records(rows):
    """Yield a (key, JSON value) pair for each row of a `RowBatch`, keyed by unit."""
    for unit, time, values, target in zip(
        rows.units.tolist(),
        rows.times.tolist(),
        rows.values.tolist(),
        rows.targets.tolist(),
        strict=True,
    ):
        key = f"VIN{unit}"
        readings = dict(zip(rows.names, values, strict=True))
        yield key, json.dumps({"unit": key, "time": time, **readings, "target": target})


def generate_json_records(step_count):
    """Return the (key, value) records of a synthetic fleet with `step_count` rows per unit."""
    fleet = SyntheticFleet(step_count=step_count, decoy_count=1)
    return list(to_json_records(fleet.generate_rows()))


def get_selected_names(selection):
    """Return the signal names in a parsed selection message."""
    return [signal["name"] for signal in selection["signals"]]


class DaemonHarness:
    """One daemon process, with its input topic, and its config, state and log in `directory`."""

    def __init__(self, broker, topic, directory):
        self.broker = broker
        self.topic = topic
        self.directory = directory
        self.port = get_free_port()
        self.process = None
        self.readers = []
        self.client_settings = {"bootstrap.servers": broker, "log_level": 0}
        """The settings for a librdkafka client."""
        self.admin = AdminClient(self.client_settings)
        self.config_path = directory / "sigsift.toml"
        self.write_config()

    # Config and state

    def write_config(self, quick=True, checkpoint_interval="1s", **sections):
        """Write the config file, with `sections` merged over the defaults.

        With `quick`, NFS trains for only a few steps. A key with a false value is omitted.
        """
        defaults = {
            "kafka": {
                "bootstrap_servers": self.broker,
                "input_topic": self.topic,
                "group": self.topic,
                "selection_topic": f"{self.topic}.selection",
            },
            "target": {"field": "target"},
            "nfs": {"steps": 10, "members": 1} if quick else {},
            "http": {"listen": f"127.0.0.1:{self.port}"},
        }
        lines = [
            'stream = "fleet"',
            f'state_dir = "{self.directory}/state"',
            f'checkpoint_interval = "{checkpoint_interval}"',
        ]
        for name in defaults | sections:
            lines.append(f"[{name}]")
            section = defaults.get(name, {}) | sections.get(name, {})
            for key, value in section.items():
                if value:
                    lines.append(f"{key} = {json.dumps(value, default=str)}")
        self.config_path.write_text("\n".join(lines))

    def load_daemon_config(self):
        """Return the config as the daemon would load it."""
        return load_config(DaemonConfig, self.config_path)

    def load_stored_components(self):
        """Return the daemon's components as of its last checkpoint."""
        return load_stored_components(self.load_daemon_config())

    def delete_state(self):
        """Delete the state directory, if it exists."""
        shutil.rmtree(self.directory / "state", ignore_errors=True)

    # Topics

    def create_topic(self, topic=None, partitions=1):
        """Create `topic`, by default the input topic, with unlimited retention."""
        new_topic = NewTopic(topic or self.topic, partitions, config={"retention.ms": "-1"})
        create_topics(self.admin, [new_topic])

    def delete_topic(self):
        """Delete the input topic."""
        self.admin.delete_topics([self.topic])[self.topic].result()

    def increase_partition_count(self, partition_count):
        """Add empty partitions to the input topic, up to `partition_count`."""
        futures = self.admin.create_partitions([NewPartitions(self.topic, partition_count)])
        futures[self.topic].result()

    def delete_records(self, before_offset):
        """Delete the first records of the input topic's partition 0."""
        partition = TopicPartition(self.topic, 0, before_offset)
        [future] = self.admin.delete_records([partition]).values()
        future.result()

    def send_records(self, records, topic=None, **settings):
        """Produce (key, value) or (key, value, timestamp) tuples in order, and wait for them."""
        ordered_delivery = {"queue.buffering.max.messages": 0, "enable.idempotence": True}
        producer = Producer(self.client_settings | ordered_delivery | settings)

        def produce_record(key, value, timestamp=0):  # For 0, librdkafka uses the current time.
            producer.produce(topic or self.topic, value, key, timestamp=timestamp)
            producer.poll(0)

        for record in records:
            produce_record(*record)
        assert producer.flush(SHUTDOWN_TIMEOUT_SECONDS) == 0

    def read_messages(self, topic):
        """Return the (key, value) of every record in partition 0 of `topic`."""
        consumer = Consumer(
            self.client_settings | {"group.id": "reader", "enable.auto.commit": False}
        )
        partition = TopicPartition(topic, 0, 0)
        consumer.assign([partition])
        _, end_offset = consumer.get_watermark_offsets(partition, timeout=REQUEST_TIMEOUT_SECONDS)
        messages = consumer.consume(end_offset, REQUEST_TIMEOUT_SECONDS) if end_offset else []
        consumer.close()
        return [(message.key(), message.value()) for message in messages]

    def read_published(self):
        """Return every message on the selection topic, as (key, parsed selection)."""
        messages = self.read_messages(f"{self.topic}.selection")
        return [(key, json.loads(value)) for key, value in messages]

    def assert_versions_identify_sets(self):
        """Assert that there are several versions, in order, each with one set of signals."""
        selections = [selection for _, selection in self.read_published()]
        versions = [selection["version"] for selection in selections]
        assert versions == sorted(versions), versions
        versioned_sets = {
            (selection["version"], frozenset(get_selected_names(selection)))
            for selection in selections
        }
        assert len(versioned_sets) == len(set(versions)) > 1, versioned_sets

    # The process

    def start(self, role="all", **environment):
        """Start `sigsift run --role role`, without waiting for it."""
        command = [SIGSIFT_COMMAND, "run", "--config", self.config_path, "--role", role]
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | environment)

    def start_reader(self):
        """Start a reader with the same config, and return a harness for it."""
        reader = copy.copy(self)
        reader.port = get_free_port()
        reader.readers = []
        reader.directory = self.directory / f"reader-{len(self.readers)}"
        reader.directory.mkdir()
        reader.start("reader", SIGSIFT_HTTP__LISTEN=f"127.0.0.1:{reader.port}")
        self.readers.append(reader)
        return reader

    def create_peer(self, name):
        """Return a harness for a daemon with the same config, but its own state, port and log."""
        directory = self.directory / name
        directory.mkdir()
        peer = DaemonHarness(self.broker, self.topic, directory)
        config_text = self.config_path.read_text().replace(f':{self.port}"', f':{peer.port}"')
        config_text = config_text.replace(f"{self.directory}/state", f"{peer.directory}/state")
        peer.config_path.write_text(config_text)
        return peer

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(SHUTDOWN_TIMEOUT_SECONDS)

    def kill(self):
        """Send SIGKILL, and wait for the exit."""
        self.process.kill()
        self.process.wait()

    def close(self):
        """Kill the daemon and its readers, and print their logs for pytest to show on a failure."""
        for reader in self.readers:
            reader.close()
        if self.process:
            self.kill()
            print(self.log)

    @property
    def log(self):
        """Everything that the daemon has written to stderr, across restarts."""
        return (self.directory / "log").read_text()

    # HTTP

    def get(self, path):
        """Return the status code and body for `path`, or (None, "") if nothing listens yet."""
        assert self.process.poll() is None, f"exit status {self.process.returncode}:\n{self.log}"
        url = f"http://127.0.0.1:{self.port}{path}"
        try:
            with urllib.request.urlopen(url, timeout=REQUEST_TIMEOUT_SECONDS) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def wait_for(self, path, condition):
        """Wait until the JSON document at `path` satisfies `condition`, and return it."""

        def get_matching_document():
            status_code, body = self.get(path)
            if status_code != HTTPStatus.OK:
                return None
            document = json.loads(body)
            return document if condition(document) else None

        return wait_until(get_matching_document)

    def wait_until_consumed(self, record_count):
        """Wait until the daemon has consumed `record_count` records, and return its status."""
        return self.wait_for("/status", lambda status: status["records"] >= record_count)

    def get_metric(self, name):
        """Return the samples of a metric by the value of its only label, or by None without one."""
        _, text = self.get("/metrics")
        return {
            next(iter(sample.labels.values()), None): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name
        }
