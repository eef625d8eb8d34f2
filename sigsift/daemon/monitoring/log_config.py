"""Configure the log on stderr: text for a terminal or journald, or one JSON object per line."""

import json
import logging
import os
import sys
from datetime import UTC, datetime
from types import TracebackType

from sigsift.config.schema import LogConfig
from sigsift.errors import SigsiftError
from sigsift.message import Selection
from sigsift.report.terminal import escape_control_characters

log = logging.getLogger(__name__)
_exit_log = log.getChild("exit")

_STANDARD_RECORD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_SYSLOG_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
_STDERR_FILE_DESCRIPTOR = 2


def start_logging(config: LogConfig) -> None:
    """Send the log, Python's warnings and uncaught exceptions to stderr, all in `config.format`.

    Other libraries log at warning level and above. kafka-python is silenced, because it logs every
    retry and raises the errors that matter.
    """
    level = logging.getLevelNamesMapping()[config.level.upper()]
    formatter = _LogFormatter(is_json=config.format == "json", is_journal=_is_stderr_journal())
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.getLogger("sigsift").setLevel(level)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught_exception


def log_change(selection: Selection, cause: str) -> None:
    """Log a new version of the selection on one line."""
    changes = []
    if selection.added:
        changes.append(f"added {_quote_names(selection.added)}")
    if selection.removed:
        changes.append(f"removed {_quote_names(selection.removed)}")
    log.info(
        "Version %d (%s): %s.",
        selection.version,
        cause,
        "; ".join(changes) or "no signal is selected",
        extra={
            "stream": selection.stream,
            "version": selection.version,
            "cause": cause,
            "added": selection.added,
            "removed": selection.removed,
            "signals": selection.names,
        },
    )


def log_failure(error: SigsiftError) -> None:
    """Log the error that ends a command, one record per line. It works before `start_logging`."""
    for line in str(error).split("\n"):
        _exit_log.error(escape_control_characters(line), extra={"exit_status": error.exit_status})


def _quote_names(names: list[str]) -> str:
    return ", ".join(json.dumps(name, ensure_ascii=False) for name in names)


def _log_uncaught_exception(
    error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    log.critical("Stopped by an unexpected error.", exc_info=(error_type, error, traceback))


class _LogFormatter(logging.Formatter):
    """Formats a record as text or JSON.

    journald adds its own timestamp, and reads each line's priority from a prefix such as `<4>`.
    """

    def __init__(self, is_json: bool, is_journal: bool) -> None:
        super().__init__()
        self._is_json = is_json
        self._is_journal = is_journal

    def format(self, record: logging.LogRecord) -> str:
        lines = [self._format_json(record)] if self._is_json else self._format_text_lines(record)
        if self._is_journal:
            priority = _SYSLOG_PRIORITIES.get(record.levelname, _SYSLOG_PRIORITIES["INFO"])
            lines = [f"<{priority}>{line}" for line in lines]
        return "\n".join(lines)

    def _format_text_lines(self, record: logging.LogRecord) -> list[str]:
        message = record.getMessage()
        if not self._is_journal and record.name != _exit_log.name:
            timestamp = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
            message = f"{timestamp} {record.levelname:<7} {message}"
        # The traceback is indented, so that none of its lines can be mistaken for a record.
        traceback_lines = [f"    {line}" for line in self._format_traceback(record).splitlines()]
        return [escape_control_characters(line) for line in [message, *traceback_lines]]

    def _format_json(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self._format_traceback(record)
        reserved_keys = _STANDARD_RECORD_FIELDS | fields.keys()
        extra = {key: value for key, value in vars(record).items() if key not in reserved_keys}
        return json.dumps(fields | extra, default=str)

    def _format_traceback(self, record: logging.LogRecord) -> str:
        return self.formatException(record.exc_info) if record.exc_info else ""


def _is_stderr_journal() -> bool:
    """Return whether stderr is journald's stream, by the check in systemd.exec(5).

    The presence of JOURNAL_STREAM is not enough, because it is inherited across a redirection.
    """
    stderr_stat = os.fstat(_STDERR_FILE_DESCRIPTOR)
    return os.environ.get("JOURNAL_STREAM") == f"{stderr_stat.st_dev}:{stderr_stat.st_ino}"
