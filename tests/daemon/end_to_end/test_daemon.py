"""`sigsift run` as a process: selecting, counting, restarting and retrying a killed study."""

import json
import subprocess
from pathlib import Path

import psutil
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import ConfigResource

from testing.daemon_harness import get_selected_names
from testing.paths import SIGSIFT_COMMAND
from testing.pipelines import run_pipeline
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies
from testing.waiting import wait_until

CONSTANT_TURBOFAN_SIGNALS = {"setting3", "s1", "s5", "s10", "s16", "s18", "s19"}


@pytest.mark.soak
def test_replayed_turbofans_give_a_good_selection_on_the_topic_and_in_the_metrics(
    harness, run_sigsift, data_directory, score_turbofan_ranking
):
    path = data_directory / "yardstick" / "tasks" / "turbofan_fd001.train.parquet"
    destination = ["--bootstrap-servers", harness.broker, "--topic", harness.topic]
    assert "14,830 records" in run_sigsift("replay", path, *destination, "--unit", "unit").stdout
    harness.write_config(quick=False)
    harness.start()
    harness.wait_until_consumed(14_830)

    served = harness.wait_for(
        "/selection",
        lambda selection: selection["validation"] and selection["validation"]["groups"] >= 60,
    )
    wait_until(lambda: (b"fleet", served) in harness.read_published())
    selected_names = get_selected_names(served)
    assert set(harness.get_metric("sigsift_signal_selected")) == set(selected_names)
    assert harness.get_metric("sigsift_records_total") == {None: 14_830}
    assert len(served["rankings"]["nfs"]) == 8
    constant_names = {entry["name"] for entry in served["dropped"] if entry["reason"] == "constant"}
    assert constant_names == CONSTANT_TURBOFAN_SIGNALS
    assert harness.stop() == 0
    assert score_turbofan_ranking(selected_names) >= 0.81

    selection_topic = ConfigResource("topic", f"{harness.topic}.selection")
    [topic_config] = harness.admin.describe_configs([selection_topic]).values()
    assert topic_config.result()["cleanup.policy"].value == "compact"


def test_invalid_records_are_counted_by_reason_and_the_valid_ones_kept(harness, records):
    invalid = [b"\xff{", None, b"[1]", b'{"time": 1, "x": 2}', b'{"unit": "VIN1", "x": 2}']
    non_finite = b'{"unit": "VIN1", "time": 1, "level": NaN, "trend": -Infinity, "target": 0.5}'
    inserted_records = [(b"k", value) for value in [*invalid, non_finite]]
    harness.create_topic()
    harness.send_records(records[:500] + inserted_records + records[500:1000])
    harness.start()

    status = harness.wait_until_consumed(1006)
    assert (status["records"], status["rejected"], status["windows"]) == (1006, 5, 1001)
    counts_by_reason = harness.get_metric("sigsift_records_rejected_total")
    reasons = {reason for reason, count in counts_by_reason.items() if count}
    assert reasons == {"not_json", "tombstone", "not_object", "no_unit", "no_time"}
    assert harness.get("/readyz")[0] == 200
    assert "VIN" not in harness.get("/metrics")[1] + harness.get("/status")[1] + harness.log

    harness.send_records([(b"k", b"<xml/>")] * 2000)
    wait_until(lambda: harness.get("/readyz")[0] == 503)
    assert "rejected as not_json" in harness.get("/readyz")[1]
    assert "rejected as not_json" in json.loads(harness.get("/status")[1])["problem"]
    assert "rejected as not_json" in harness.log


def test_each_record_counts_once_across_a_stop_a_kill_and_new_partitions(harness, records):
    harness.create_topic()
    harness.send_records(records[:3000])
    harness.start()
    harness.wait_until_consumed(3000)
    assert harness.stop() == 0
    lag_monitor = Consumer(harness.client_settings | {"group.id": harness.topic})
    [committed] = lag_monitor.committed([TopicPartition(harness.topic, 0)], timeout=30)
    assert committed.offset == 3000

    harness.send_records(records[3000:6000])
    harness.start()
    harness.wait_until_consumed(6000)
    assert harness.get_metric("sigsift_records_total") == {None: 3000}
    harness.kill()

    harness.start()
    harness.wait_until_consumed(6000)
    harness.increase_partition_count(3)
    harness.send_records(records[6000:])
    status = harness.wait_until_consumed(9000)
    uninterrupted = run_pipeline(SyntheticFleet(step_count=150, decoy_count=1).generate_rows())
    assert status["records"] == 9000
    # The hop doubles partway through a step, so the order of the 60 units matters.
    assert abs(status["windows"] - uninterrupted.get_stats().window_count) < 60
    harness.wait_for(
        "/selection",
        lambda selection: resolve_copies(get_selected_names(selection)) == sorted(FIRST_CAUSES),
    )


def test_topic_that_is_sent_again_after_a_restart_adds_no_windows(harness, records):
    harness.create_topic()
    harness.send_records(records[:6000])
    harness.start()
    assert harness.wait_until_consumed(6000)["windows"] == 6000
    assert harness.stop() == 0

    harness.send_records(records[:6600])
    harness.start()
    assert harness.wait_until_consumed(12_600)["windows"] == 6600
    assert harness.get_metric("sigsift_rows_resent_total") == {None: 6000}


def test_slow_stream_shows_its_unit_at_once_and_its_step_follows_a_parked_start(harness):
    def send_readings(times):
        readings = [
            {"unit": "car", "time": time, "name": "rpm", "value": time % 7} for time in times
        ]
        harness.send_records([(b"car", json.dumps(reading).encode()) for reading in readings])

    harness.create_topic()
    harness.write_config(input={"signal": "name", "value": "value"}, target={"field": None})
    send_readings([0, 300, 600])
    harness.start()
    status = harness.wait_until_consumed(3)
    assert (status["units"], status["signals"], status["step"]) == (1, 1, None)
    send_readings(range(900, 30_000, 300))
    assert harness.wait_until_consumed(100)["step"] == 300
    send_readings(range(30_000, 31_000))
    status = harness.wait_until_consumed(1100)
    assert status["step"] == 1
    assert status["windows"] > 500


def test_version_never_repeats_even_when_the_state_is_lost(harness, records):
    harness.create_topic()
    harness.send_records(records)
    for k in (3, 1):
        harness.delete_state()
        harness.write_config(selection={"k": k, "method": "cmim"})
        harness.start()
        harness.wait_for("/selection", lambda selection, k=k: len(selection["signals"]) == k)
        assert harness.stop() == 0
    harness.assert_versions_identify_sets()
    _, last_selection = harness.read_published()[-1]
    assert len(last_selection["removed"]) == 2


def test_incompatible_state_stops_the_daemon_and_is_not_modified(harness, run_sigsift, records):
    harness.create_topic()
    harness.send_records(records[:100])
    harness.start()
    harness.wait_until_consumed(100)
    for command in ("run", "reset"):
        concurrent_run = run_sigsift(command, "--config", harness.config_path)
        assert concurrent_run.returncode == 2
        assert "another sigsift" in concurrent_run.stderr
    harness.stop()
    checkpoint_path = harness.directory / "state" / "checkpoint.npz"
    checkpoint_bytes = checkpoint_path.read_bytes()

    other_target_run = run_sigsift(
        "run", "--config", harness.config_path, SIGSIFT_TARGET__FIELD="level"
    )
    assert other_target_run.returncode == 2
    assert "target.field = 'target'" in other_target_run.stderr
    assert "sigsift reset" in other_target_run.stderr

    harness.delete_topic()
    harness.send_records(records[:200])
    recreated_topic_run = run_sigsift("run", "--config", harness.config_path)
    assert recreated_topic_run.returncode == 2
    assert "was recreated" in recreated_topic_run.stderr
    assert "sigsift reset" in recreated_topic_run.stderr
    assert checkpoint_path.read_bytes() == checkpoint_bytes

    assert run_sigsift("reset", "--config", harness.config_path).returncode == 0
    [archived_path] = checkpoint_path.parent.glob("reset-*/checkpoint.npz")
    assert archived_path.read_bytes() == checkpoint_bytes
    harness.start()
    assert harness.wait_until_consumed(200)["records"] == 200


def test_killed_study_is_counted_and_retried_while_ingest_continues(harness, records):
    harness.create_topic()
    harness.send_records(records[:4000])
    harness.start()
    harness.wait_for("/status", lambda status: status["studying"])
    children = psutil.Process(harness.process.pid).children()
    [study] = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
    study.kill()

    harness.send_records(records[4000:5000])
    harness.wait_until_consumed(5000)
    harness.wait_for("/selection", lambda selection: selection["validation"])
    assert harness.get_metric("sigsift_studies_total")["failed"] == 1
    assert "libtorch" not in Path(f"/proc/{harness.process.pid}/maps").read_text()

    command = [SIGSIFT_COMMAND, "watch", "--config", harness.config_path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        assert json.loads(watch.stdout.readline())["stream"] == "fleet"
        watch.terminate()
    assert watch.returncode == 0
