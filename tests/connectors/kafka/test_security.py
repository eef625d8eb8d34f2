"""TLS, SASL and ACLs against Apache Kafka.

The tests are in one file so that they share one broker under `--dist loadfile`. Each test keeps
its users, topics and groups apart from the others' with `unique_name`.
"""

import json
import logging
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError
from confluent_kafka.admin import ScramMechanism

from sigsift.cli.commands.check import check_config
from sigsift.cli.commands.replay import replay_files
from sigsift.connectors.base import TopicOffsets
from sigsift.connectors.kafka.consumer_group import ConsumerGroupMember
from sigsift.connectors.kafka.selection_log import KafkaSelectionLog
from sigsift.errors import InputError, UnavailableError
from sigsift.message import Selection
from testing.certificates import CertificateAuthority
from testing.daemon_harness import DaemonHarness, generate_json_records
from testing.docs import read_code_example
from testing.external_tools import require_kafka_tools
from testing.kafka_clients import (
    BROKER_TIMEOUT_SECONDS,
    RECORD_VALUE,
    format_traceback,
    open_source,
    poll_until_session_expires,
    receive_values,
    send_record,
    wait_until_connected,
    write_windows_text,
)
from testing.secured_broker import PASSWORD, SecuredBroker
from testing.selection_messages import LEASE
from testing.token_issuer import TokenIssuer, make_jwt, serve_in_thread
from testing.waiting import wait_until

CLIENTS = ["kafka-python", "librdkafka"]
WRONG_PASSWORD = "wr0ng guess"


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    require_kafka_tools()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")  # Halves the startup cost.
        with SecuredBroker(tmp_path_factory.mktemp("secured")).run_broker() as kafka:
            kafka.set_password("ann")
            kafka.set_password("ann", mechanism=ScramMechanism.SCRAM_SHA_512)
            yield kafka


@pytest.fixture
def superuser(kafka):
    """A client factory to which no ACL applies."""
    return kafka.create_client_factory("plaintext")


@pytest.fixture
def issuer(kafka):
    with serve_in_thread(TokenIssuer(kafka.authority)) as issuer:
        yield issuer


@pytest.fixture
def unique_name():
    return f"t{uuid.uuid4().hex[:8]}"


# Valid configs


@pytest.fixture
def valid_configs(kafka, issuer, tmp_path):
    """Maps the name of each case to its listener and its `[kafka]` keys."""
    ca_keys = kafka.ca_keys
    client_pem = kafka.authority.issue_certificate("ann", password=PASSWORD)
    password_file = write_windows_text(tmp_path / "password", PASSWORD)
    token_file = write_windows_text(tmp_path / "token", make_jwt("ann"))
    crlf_certificate = kafka.authority.certificate_file.read_text().replace("\n", "\r\n")
    separate_file_keys = {
        "ssl_cert_file": client_pem.with_suffix(".crt"),
        "ssl_key_file": client_pem.with_suffix(".key"),
        "ssl_key_password_file": password_file,
    }
    single_file_keys = {"ssl_cert_file": client_pem, "ssl_key_password": PASSWORD}
    plain_keys = kafka.get_login_keys("PLAIN", password=None) | {
        "sasl_password_file": password_file
    }
    token_file_keys = {"sasl_mechanism": "OAUTHBEARER", "oauth_token_file": token_file}
    token_url_keys = issuer.config_keys | {"oauth_extensions": {"pool": "p-1"}}
    unencrypted_keys = kafka.get_login_keys("PLAIN") | {"security_protocol": "SASL_PLAINTEXT"}
    return {
        "tls": ("tls", {"ssl_ca_file": write_windows_text(tmp_path / "ca.crt", crlf_certificate)}),
        "no_hostname_check": ("misnamed", ca_keys | {"ssl_check_hostname": False}),
        "mutual_tls": ("mutual", ca_keys | separate_file_keys),
        "single_pem": ("mutual12", ca_keys | single_file_keys),
        "plain": ("sasl", ca_keys | plain_keys),
        "scram_256": ("sasl", ca_keys | kafka.get_login_keys("SCRAM-SHA-256")),
        "scram_512": ("sasl", ca_keys | kafka.get_login_keys("scram-sha-512")),
        "token_file": ("sasl", ca_keys | token_file_keys),
        "token_url": ("sasl", ca_keys | token_url_keys),
        "sasl_plaintext": ("unencrypted", unencrypted_keys),
    }


@pytest.mark.parametrize(
    "case",
    [
        "tls",
        "no_hostname_check",
        "mutual_tls",
        "single_pem",
        "plain",
        "scram_256",
        "scram_512",
        "token_file",
        "token_url",
        "sasl_plaintext",
    ],
)
def test_valid_config_writes_a_record_that_both_clients_read(
    kafka, valid_configs, case, unique_name
):
    listener, config_keys = valid_configs[case]
    client_factory = kafka.create_client_factory(listener, **config_keys)
    send_record(client_factory, unique_name)
    for client in CLIENTS:
        with open_source(client_factory, unique_name, client) as source:
            assert receive_values(source) == [RECORD_VALUE]


def test_system_authorities_are_trusted_by_default(kafka, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(kafka.authority.certificate_file))
    client_factory = kafka.create_client_factory("sasl", **kafka.get_login_keys())
    wait_until_connected(client_factory)
    settings = client_factory.get_librdkafka_settings() | {"group.id": "g"}
    with closing(Consumer(settings)) as consumer:
        assert consumer.list_topics(timeout=BROKER_TIMEOUT_SECONDS).brokers


def test_scram_username_may_contain_separators(kafka, unique_name):
    client_factory = kafka.create_user("CN=bo,O=fleet", [("describe", "topic", unique_name)])
    wait_until_connected(client_factory, absent_topic=unique_name)


# Invalid configs


@pytest.fixture
def invalid_configs(kafka, issuer, tmp_path):
    """Maps the name of each case to `[kafka]` keys that are wrong for some listener."""
    ca_keys = kafka.ca_keys
    other_ca = CertificateAuthority(tmp_path, "other")
    token_file = write_windows_text(tmp_path / "token", make_jwt("ann", lifetime_seconds=-60))
    expired_token_keys = {"sasl_mechanism": "OAUTHBEARER", "oauth_token_file": token_file}
    token_url_keys = ca_keys | issuer.config_keys
    return {
        "no_security": {},
        "tls": ca_keys,
        "system_ca": {"security_protocol": "SSL"},
        "other_ca": {"ssl_ca_file": other_ca.certificate_file, "ssl_check_hostname": False},
        "other_client_cert": ca_keys | {"ssl_cert_file": other_ca.issue_certificate("ann")},
        "plain": ca_keys | kafka.get_login_keys("PLAIN"),
        "plain_with_system_ca": kafka.get_login_keys("PLAIN"),
        "unencrypted_scram": kafka.get_login_keys() | {"security_protocol": "SASL_PLAINTEXT"},
        "wrong_plain": ca_keys | kafka.get_login_keys("PLAIN", password=WRONG_PASSWORD),
        "wrong_scram": ca_keys | kafka.get_login_keys(password=WRONG_PASSWORD),
        "wrong_user": ca_keys | kafka.get_login_keys(user="nobody"),
        "expired_token": ca_keys | expired_token_keys,
        "wrong_client_secret": token_url_keys | {"oauth_client_secret": WRONG_PASSWORD},
        "other_issuer_ca": token_url_keys | {"oauth_ca_file": other_ca.certificate_file},
    }


@pytest.mark.parametrize(
    ("listener", "case", "message"),
    [
        ("sasl", "wrong_plain", "rejects the credentials for SASL PLAIN"),
        ("sasl", "wrong_scram", "rejects the credentials for SASL SCRAM-SHA-256"),
        ("sasl", "wrong_user", "Check kafka.sasl_username"),
        ("sasl", "expired_token", "Check the token's expiry"),
        ("sasl", "wrong_client_secret", "HTTP 401. Check kafka.oauth_client_id"),
        ("sasl", "other_issuer_ca", "oauth_token_url is not trusted"),
        ("tls", "system_ca", "not trusted: unable to get local issuer.*ssl_ca_file"),
        ("tls", "other_ca", "not trusted: unable to get local issuer"),
        ("expired", "tls", "not trusted: certificate has expired"),
        ("misnamed", "tls", "not valid for '127.0.0.1'. Connect to it by a host name"),
        ("redirect", "tls", "not valid for '127.0.0.1'"),
        ("mutual", "tls", "without a client certificate"),
        ("mutual12", "tls", "without a client certificate"),
        ("mutual", "other_client_cert", "rejects the client certificate"),
        ("tls", "no_security", "expects TLS"),
        ("sasl", "unencrypted_scram", "expects TLS"),
        ("plaintext", "tls", "has no TLS on this port"),
        ("unencrypted", "plain_with_system_ca", 'has no TLS on this port.*"SASL_PLAINTEXT"'),
        ("tls", "plain", "has no SASL on this port"),
        ("sasl", "tls", "to OAUTHBEARER or PLAIN or SCRAM-SHA-256 or SCRAM-SHA-512"),
        ("unencrypted", "no_security", r"Set kafka.sasl_mechanism to PLAIN\."),
        ("unencrypted", "unencrypted_scram", r"Set kafka.sasl_mechanism to PLAIN\."),
    ],
)
def test_invalid_security_config_raises_input_error_with_the_remedy(
    kafka, invalid_configs, listener, case, message, caplog
):
    caplog.set_level(logging.INFO)
    with pytest.raises(InputError, match=message) as error:
        wait_until_connected(kafka.create_client_factory(listener, **invalid_configs[case]))
    output = format_traceback(error) + caplog.text
    token_prefix = make_jwt("ann")[:30]
    for secret in (PASSWORD, WRONG_PASSWORD, token_prefix):
        assert secret not in output


@pytest.mark.parametrize(
    ("listener", "case", "expected_code"),
    [
        ("sasl", "wrong_scram", KafkaError._AUTHENTICATION),
        ("tls", "system_ca", KafkaError._SSL),
        ("tls", "other_ca", KafkaError._SSL),
        ("misnamed", "tls", KafkaError._SSL),
    ],
)
def test_invalid_security_config_also_fails_with_librdkafka(
    kafka, invalid_configs, listener, case, expected_code
):
    error_codes = []
    settings = kafka.create_client_factory(
        listener, **invalid_configs[case]
    ).get_librdkafka_settings()
    settings |= {
        "group.id": "g",
        "log_level": 0,
        "error_cb": lambda error: error_codes.append(error.code()),
    }
    with closing(Consumer(settings)) as consumer:
        wait_until(lambda: consumer.poll(0.1) or error_codes, BROKER_TIMEOUT_SECONDS)
    assert expected_code in error_codes


# Rotation of credentials


def test_renewed_client_certificate_is_reloaded(kafka, unique_name):
    client_pem = kafka.authority.issue_certificate(unique_name, valid_days=-1)
    client_factory = kafka.create_client_factory(
        "mutual", **kafka.ca_keys, ssl_cert_file=client_pem
    )
    with pytest.raises(InputError, match="has not expired"):
        wait_until_connected(client_factory)
    client_pem.write_bytes(kafka.authority.issue_certificate("ann").read_bytes())
    wait_until_connected(client_factory)


@pytest.fixture
def password_file(tmp_path):
    return write_windows_text(tmp_path / "password", PASSWORD)


@pytest.fixture
def password_file_user(kafka, unique_name, password_file):
    """A client factory that logs in with `password_file`, and may read the topic `unique_name`."""
    kafka.create_topic(unique_name)
    kafka.create_user(unique_name, [("read", "topic", unique_name)])
    login_keys = kafka.get_login_keys(user=unique_name, password=None)
    return kafka.create_sasl_client_factory(**login_keys, sasl_password_file=password_file)


def test_running_consumer_reloads_a_rotated_password_and_fails_on_a_revoked_one(
    kafka, superuser, password_file_user, password_file, unique_name
):
    with open_source(password_file_user, unique_name) as source:
        write_windows_text(password_file, "second")
        kafka.set_password(unique_name, "second")
        poll_until_session_expires(source)
        send_record(superuser, unique_name)
        assert receive_values(source) == [RECORD_VALUE]

        kafka.set_password(unique_name, "third")
        with pytest.raises(InputError, match="rejects the credentials"):
            receive_values(source)


def test_librdkafka_source_is_unavailable_after_a_rotation_until_it_is_recreated(
    kafka, superuser, password_file_user, password_file, unique_name
):
    with open_source(password_file_user, unique_name, "librdkafka") as source:
        write_windows_text(password_file, "second")
        kafka.set_password(unique_name, "second")
        with pytest.raises(UnavailableError, match="AUTHENTICATION"):
            wait_until(source.poll, timeout_seconds=20)
    send_record(superuser, unique_name)
    with open_source(password_file_user, unique_name, "librdkafka") as source:
        assert receive_values(source) == [RECORD_VALUE]


def test_running_consumer_reloads_the_token_file_for_each_login(
    kafka, superuser, unique_name, tmp_path
):
    kafka.create_topic(unique_name)
    token_file = write_windows_text(tmp_path / "token", make_jwt("ann"))
    client_factory = kafka.create_sasl_client_factory(
        sasl_mechanism="OAUTHBEARER", oauth_token_file=token_file
    )
    with open_source(client_factory, unique_name) as source:
        poll_until_session_expires(source)
        send_record(superuser, unique_name)
        assert receive_values(source) == [RECORD_VALUE]

        write_windows_text(token_file, make_jwt("ann", lifetime_seconds=-60))
        with pytest.raises(InputError, match="token's expiry"):
            receive_values(source)


def test_token_is_shared_by_connections_and_replaced_once_it_is_rejected(
    kafka, issuer, unique_name
):
    expired_token = make_jwt("ann", lifetime_seconds=-60)
    issuer.queued_responses = [(200, {"access_token": expired_token, "expires_in": 600})]
    client_factory = kafka.create_sasl_client_factory(**issuer.config_keys, oauth_scope="a b")
    send_record(client_factory, unique_name)
    assert issuer.received_forms == [{"grant_type": "client_credentials", "scope": "a b"}] * 2


def test_unavailable_token_endpoint_is_retried_with_backoff(kafka, issuer):
    client_factory = kafka.create_sasl_client_factory(**issuer.config_keys)
    issuer.queued_responses = [(503, {})] * 100
    with pytest.raises(UnavailableError, match="oauth_token_url returned HTTP 503"):
        client_factory.describe_topic("absent")
    assert len(issuer.received_forms) < 12
    issuer.queued_responses = []
    wait_until_connected(client_factory)


# ACLs


def get_minimum_acls(user):
    """Return the ACLs that `perform_daemon_operations` needs, by name."""
    return {
        "read_input": ("read", "topic", f"{user}.in"),
        "create_output": ("create", "topic", f"{user}.out"),
        "read_output": ("read", "topic", f"{user}.out"),
        "write_output": ("write", "topic", f"{user}.out"),
        "read_group": ("read", "group", f"{user}.group"),
    }


def perform_daemon_operations(client_factory, user):
    """Do what any daemon role does: create, write and read its output, and read in a group."""
    input_topic = f"{user}.in"
    output_topic = f"{user}.out"
    selection = Selection.model_validate_json(read_code_example("docs/message.md", "json"))
    with closing(KafkaSelectionLog(client_factory, output_topic, selection.stream)) as output:
        assert output.read_latest() is None
        output.append_if_unchanged(selection, LEASE)
        assert output.read_latest() == (selection, LEASE)
    with open_source(client_factory, input_topic) as source:
        assert receive_values(source) == [RECORD_VALUE]
    member = ConsumerGroupMember(client_factory, [input_topic], f"{user}.group", session=30)
    with closing(member):
        wait_until(
            lambda: member.poll_for_rebalance(patient=True) and member.get_assignment(),
            BROKER_TIMEOUT_SECONDS,
        )
        assert member.commit({0: {input_topic: 1}})


def test_minimum_acls_are_sufficient(kafka, superuser, unique_name):
    send_record(superuser, f"{unique_name}.in")
    client_factory = kafka.create_user(unique_name, get_minimum_acls(unique_name).values())
    perform_daemon_operations(client_factory, unique_name)


@pytest.mark.parametrize(
    ("missing_acl", "message"),
    [
        ("read_input", 'Describe on topic "{}.in", which comes with Read'),
        ("create_output", 'Topic "{}.out" does not exist.*Allow Create on it'),
        ("read_output", 'Read on topic "{}.out"'),
        ("write_output", 'Write on topic "{}.out"'),
        ("read_group", 'Read on group "{}.group"'),
    ],
)
def test_missing_acl_is_named(kafka, superuser, unique_name, missing_acl, message):
    send_record(superuser, f"{unique_name}.in")
    acls = get_minimum_acls(unique_name)
    del acls[missing_acl]
    client_factory = kafka.create_user(unique_name, acls.values())
    with pytest.raises(InputError, match=message.format(unique_name)):
        perform_daemon_operations(client_factory, unique_name)


@pytest.mark.parametrize("client", CLIENTS)
def test_missing_read_acl_is_named_if_describe_is_allowed(kafka, superuser, unique_name, client):
    topic = f"{unique_name}.in"
    send_record(superuser, topic)
    client_factory = kafka.create_user(unique_name, [("describe", "topic", topic)])
    with (
        open_source(client_factory, topic, client) as source,
        pytest.raises(InputError, match=f'Read on topic "{topic}"'),
    ):
        receive_values(source)


def test_missing_write_acl_is_named_if_another_topic_is_writable(kafka, unique_name):
    topic = f"{unique_name}.out"
    kafka.create_topic(topic)
    acls = [("describe", "topic", topic), ("write", "topic", f"{unique_name}.other")]
    client_factory = kafka.create_user(unique_name, acls)
    with pytest.raises(InputError, match=f'Write on topic "{topic}"'):
        send_record(client_factory, topic)


def test_commit_for_lag_tools_fails_until_the_group_is_allowed(kafka, unique_name):
    topic = f"{unique_name}.in"
    group = f"{unique_name}.group"
    kafka.create_topic(topic)
    client_factory = kafka.create_user(unique_name, [("read", "topic", topic)])
    position = TopicOffsets(offsets={topic: {0: 0}})
    with open_source(client_factory, topic) as source:
        assert source.commit(group, position) is False
        kafka.grant_acls(unique_name, [("read", "group", group)])
        assert wait_until(lambda: source.commit(group, position), BROKER_TIMEOUT_SECONDS)


# Commands


@pytest.fixture
def csv_file(tmp_path):
    """A file with 40 rows."""
    rows = [f"v{index % 4},{index // 4},{index % 7},{index % 2}" for index in range(40)]
    return write_windows_text(tmp_path / "trip.csv", "\n".join(["unit,time,rpm,target", *rows]))


def test_replay_needs_only_environment_variables_and_the_write_acl(
    kafka, superuser, unique_name, csv_file, monkeypatch
):
    topic = f"{unique_name}.in"
    kafka.create_topic(topic)
    kafka.create_user(unique_name, [("write", "topic", topic)])
    config_keys = kafka.ca_keys | kafka.get_login_keys(user=unique_name) | {"input_topic": "other"}
    for key, value in config_keys.items():
        monkeypatch.setenv(f"SIGSIFT_KAFKA__{key.upper()}", str(value))
    replay_files([csv_file], kafka.get_address("sasl"), topic, "unit", None)
    with open_source(superuser, topic) as source:
        assert source.refresh_metadata() == (40, 0)


def get_topic_acls(topic, *operations):
    return [(operation, "topic", topic) for operation in operations]


@pytest.fixture
def harness(kafka, unique_name, tmp_path, monkeypatch):
    """A daemon whose user has the minimum ACLs, with its password in the environment."""
    harness = DaemonHarness(kafka.get_address("plaintext"), unique_name, tmp_path)
    kafka.create_topic(unique_name)
    selection_acls = get_topic_acls(f"{unique_name}.selection", "create", "read", "write")
    kafka.create_user(unique_name, [("read", "topic", unique_name), *selection_acls])
    config_keys = kafka.ca_keys | kafka.get_login_keys(user=unique_name, password=None)
    harness.write_config(kafka=config_keys | {"bootstrap_servers": kafka.get_address("sasl")})
    monkeypatch.setenv("SIGSIFT_KAFKA__SASL_PASSWORD", PASSWORD)
    yield harness
    harness.close()


def test_daemon_never_outputs_its_password_and_exits_2_once_it_is_revoked(
    kafka, harness, csv_file, unique_name, capsys
):
    kafka.grant_acls(unique_name, [("write", "topic", harness.topic)])
    replay_files([csv_file], kafka.get_address("sasl"), harness.topic, "unit", harness.config_path)
    check_config(harness.config_path)
    harness.start(SIGSIFT_LOG__LEVEL="debug")
    harness.wait_until_consumed(40)
    state_directory = harness.directory / "state"
    wait_until((state_directory / "checkpoint.npz").exists)
    http_paths = ("/", "/status", "/metrics", "/readyz", "/selection")
    http_bodies = [harness.get(path)[1] for path in http_paths]

    kafka.set_password(unique_name, "another")
    assert harness.process.wait(120) == 2
    assert "rejects the credentials" in harness.log
    assert "Traceback" not in harness.log

    command_output = "".join(capsys.readouterr())
    assert "40 records" in command_output
    state_files = list(state_directory.iterdir())
    state_contents = [path.read_bytes().decode("latin-1") for path in state_files]
    assert PASSWORD not in json.dumps([*http_bodies, harness.log, command_output, *state_contents])
    for path in (state_directory, *state_files):
        assert path.stat().st_mode & 0o077 == 0


def test_standby_takes_over_with_the_minimum_acls(harness):
    harness.send_records(generate_json_records(step_count=150))
    harness.start()
    harness.wait_for("/status", lambda status: status["version"])
    with closing(harness.create_peer("standby")) as standby:
        standby.start()
        standby.wait_for("/status", lambda status: status["standby"])
        assert harness.stop() == 0
        standby.wait_for("/status", lambda status: not status["standby"])
        assert standby.stop() == 0


@pytest.mark.soak
def test_reader_and_selector_each_need_only_their_own_acls(kafka, harness):
    reader_user = f"{harness.topic}-reader"
    selector_user = f"{harness.topic}-selector"
    selection_topic = f"{harness.topic}.selection"
    window_topic = f"{harness.topic}.selection.windows"
    reader_acls = [
        ("read", "topic", harness.topic),
        ("read", "group", harness.topic),
        *get_topic_acls(window_topic, "create", "write"),
    ]
    selector_acls = [
        ("read", "topic", window_topic),
        *get_topic_acls(selection_topic, "create", "read", "write"),
    ]
    kafka.create_user(reader_user, reader_acls)
    kafka.create_user(selector_user, selector_acls)
    harness.start("selector", SIGSIFT_KAFKA__SASL_USERNAME=selector_user)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIGSIFT_KAFKA__SASL_USERNAME", reader_user)
        reader = harness.start_reader()
    records = generate_json_records(step_count=270)
    harness.send_records(records)
    assert harness.wait_until_consumed(len(records))["records"] == len(records)
    assert wait_until(harness.read_published)
    assert reader.stop() == 0
    assert harness.stop() == 0


@pytest.mark.soak
def test_daemon_resumes_after_each_restart_of_a_secured_broker(tmp_path):
    require_kafka_tools()
    kafka = SecuredBroker(tmp_path)
    harness = DaemonHarness(kafka.get_address("plaintext"), "telemetry", tmp_path)
    config_keys = (
        kafka.ca_keys | kafka.get_login_keys() | {"bootstrap_servers": kafka.get_address("sasl")}
    )
    harness.write_config(kafka=config_keys)
    record = ("v1", json.dumps({"unit": "v1", "time": 1, "rpm": 1, "target": 0}))
    with closing(harness):
        for start_count in (1, 2, 3):
            with kafka.run_broker():
                if start_count == 1:
                    kafka.set_password("ann")
                    kafka.create_topic(harness.topic)
                    harness.start()
                harness.send_records([record])
                assert harness.wait_until_consumed(start_count)["records"] == start_count
            wait_until(lambda: "does not answer" in harness.get("/readyz")[1])
        assert harness.stop() == 0
