"""`--role all` and `--role selector`: ingest records, select, publish and checkpoint."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from itertools import chain

from sigsift.connectors.base import ConnectorFactory, RecordSource, TopicOffsets
from sigsift.daemon.checkpointer import Checkpointer
from sigsift.daemon.components import SelectorComponents
from sigsift.daemon.election import (
    PeriodicRunner,
    PublisherElection,
    get_directory_id,
    run_on_thread,
)
from sigsift.daemon.ingest import report_pipeline_changes
from sigsift.daemon.monitoring.log_config import log_change
from sigsift.daemon.roles.idle_detector import IdleDetector
from sigsift.daemon.study.scheduler import StudyScheduler
from sigsift.daemon.timer import Timer
from sigsift.errors import SigsiftError
from sigsift.message import Selection

log = logging.getLogger(__name__)

MIN_SELECTION_INTERVAL_SECONDS = 1.0
"""Between two computations of the selection: a change of the set is published this promptly."""

SELECTION_TIME_FRACTION = 0.02
"""The share of the run loop's time for computing selections, so that ingest keeps the rest."""

MAX_SELECTION_INTERVAL_SECONDS = 10.0
"""Overrides `SELECTION_TIME_FRACTION` on wide streams, so that a change is never long delayed."""

REFRESH_INTERVAL_SECONDS = 5.0
"""Between messages that change only the scores. It limits the traffic on the selection topic."""


class SelectorRole:
    """Implements `Role` for a daemon that owns a pipeline and its checkpoint.

    A standby ingests, studies and checkpoints like the publisher, so that it can take over with
    current state. It neither publishes nor commits, and its selection is the published one.
    """

    # Set by `open_state` and `open_connections`.
    _checkpointer: Checkpointer
    _election: PublisherElection
    _source: RecordSource

    def __init__(
        self,
        components: SelectorComponents,
        connectors: ConnectorFactory,
        *,
        studies: StudyScheduler | None = None,
        checkpoint_executor: Executor | None = None,
        election_runner: PeriodicRunner = run_on_thread,
    ) -> None:
        """Create the role. By default, studies run in subprocesses, and the rest on threads."""
        config = components.config
        clock = components.clock
        self.monitor = components.monitor
        self.page = components.page
        self._components = components
        self._service = components.service
        self._connectors = connectors
        self._checkpoint_executor = checkpoint_executor
        self._election_runner = election_runner
        self._studies = studies or StudyScheduler(
            config, components.pipeline, self.monitor.metrics, clock
        )
        self._idle_detector = IdleDetector(clock)

        self._selection_timer = Timer(MIN_SELECTION_INTERVAL_SECONDS, clock)
        self._refresh_timer = Timer(REFRESH_INTERVAL_SECONDS, clock)
        self._unpublished: Selection | None = None
        self._last_selection_window_count = -1
        self._last_read_selection: Selection | None = None
        self._foreign_record_count = 0
        """The election's count when this daemon last took over."""
        self._takeover_backlog_count = 0
        """The records that it has yet to read of those that were waiting when it took over."""

        # With readers, the configured group is theirs.
        has_readers = components.role_name == "selector"
        self._group = f"{config.group}-selector" if has_readers else config.group
        self._commit_retry_timer = Timer(config.checkpoint_interval, clock)
        self._committed_offsets: TopicOffsets | None = None
        self._is_input_verified = True
        """Whether all consumed records are known to come from the topics that the offsets name."""

    def get_selection(self) -> Selection | None:
        """Return the current selection, or None before the first."""
        return self._service.selection

    @contextmanager
    def open_state(self) -> Iterator[None]:
        """Restore the checkpoint. On a clean exit, save one if the input is verified."""
        checkpointer = Checkpointer(self._components, self._checkpoint_executor)
        with closing(checkpointer) as self._checkpointer, closing(self._studies):
            self._studies.check_device()
            checkpointer.restore_latest()
            self._election = PublisherElection(
                get_directory_id(self._components.config.state_dir),
                self.get_selection,
                self._components.clock,
                self._election_runner,
            )
            yield
            if not self._is_input_verified:
                log.warning(
                    "Stopped while Kafka was unavailable. The next start reads the records since "
                    "the last checkpoint again."
                )
                return
            checkpointer.save_now()
            if checkpointer.has_unsaved_changes:
                raise SigsiftError(
                    "Stopped without a checkpoint, because it could not be written. The next start "
                    "reads the records since the last checkpoint again."
                )

    @contextmanager
    def open_connections(self) -> Iterator[None]:
        """Join the election and open the source. On a clean exit, checkpoint and hand over."""
        components = self._components
        with self._election.open_connection(self._connectors.open_selection_log()):
            state = self._election.get_state()
            self._adopt_selection(state.selection)
            self.monitor.set_standby(state.is_standby)
            source = self._connectors.create_source(components.intake.topics, components.offsets)
            with closing(source) as self._source:
                self._is_input_verified = True  # Creating a source verifies the topic ids.
                self.monitor.refresh_lag(source)
                yield
                self._studies.close()
                self._checkpoint_and_commit(is_final=True)

    def run_once(self) -> None:
        """Poll once, and then do whichever of selecting, publishing and saving is due."""
        self.monitor.refresh_lag_if_due(self._source)
        self._ingest_records()
        self._follow_election()
        self._update_selection()
        self._checkpoint_and_commit(is_final=False)

    def run_once_disconnected(self) -> None:
        """Keep checkpointing verified input, and compute the selection anew after the outage."""
        self._discard_unpublished()
        if self._is_input_verified and self._checkpointer.is_save_due:
            self._checkpointer.start_save()
        self._checkpointer.poll()

    def _ingest_records(self) -> None:
        components = self._components
        records = list(chain.from_iterable(self._source.poll().values()))
        if records:
            components.intake.add_records(records)
            self._is_input_verified = False
            self._source.acknowledge()
            self._takeover_backlog_count = max(self._takeover_backlog_count - len(records), 0)
            self._checkpointer.has_unsaved_changes = True
            self.monitor.report_input_readable()
            self._idle_detector.reset(self.monitor.status.step)
        elif self._idle_detector.detect_idle_start(self.monitor.status.lag):
            with report_pipeline_changes(components.pipeline, components.intake, self.monitor):
                components.pipeline.flush()
            self._checkpointer.has_unsaved_changes = True

    def _checkpoint_and_commit(self, is_final: bool) -> None:
        """Run the commit protocol, under which each record is counted exactly once.

        The offsets advance only after the pipeline has counted the records, and a restart resumes
        from the offsets in the checkpoint. With `is_final`, it ignores the timers and blocks.
        """
        checkpointer = self._checkpointer
        if is_final or checkpointer.is_save_due:
            # 1. Verify the topic ids. A client keeps reading a recreated topic from the old
            #    offset, and state that includes such records must not be saved.
            self._source.verify_topics()
            self._is_input_verified = True

            # 2. Write the state and its offsets to one file, atomically.
            if is_final:
                checkpointer.save_now()
            else:
                checkpointer.start_save()

        # 3. Take the offsets of the last write that has finished, in this call or an earlier one.
        checkpointer.poll()
        saved_offsets = checkpointer.saved_offsets
        if saved_offsets is None or saved_offsets is self._committed_offsets:
            return
        if self.monitor.status.standby:  # The group shows the publisher's lag.
            return

        # 4. Commit them to the consumer group, which only lag monitoring tools read. A failing
        #    commit blocks ingest until it times out, so it is retried only once an interval.
        if is_final or self._commit_retry_timer.is_due:
            if self._source.commit(self._group, saved_offsets):
                self._committed_offsets = saved_offsets
            else:
                self._commit_retry_timer.reset()

    def _follow_election(self) -> None:
        """Adopt the published selection, report any change of role, and track a takeover."""
        state = self._election.get_state()
        status = self.monitor.status
        self._adopt_selection(state.selection)
        if not state.is_standby and state.foreign_record_count > self._foreign_record_count:
            # The previous publisher may have read further, and older evidence must not replace its
            # selection.
            self.monitor.refresh_lag(self._source)
            self._takeover_backlog_count = status.lag or 0
            self._foreign_record_count = state.foreign_record_count
            log.info(
                "Took over as the publisher, with %d records to read before it publishes.",
                self._takeover_backlog_count,
            )
        if status.lag == 0:  # Transaction markers and compaction make the lag an overestimate.
            self._takeover_backlog_count = 0
        self.monitor.set_standby(state.is_standby)

    def _adopt_selection(self, published: Selection | None) -> None:
        """Make `published` the current selection, unless the current one has a higher version."""
        current = self._service.selection
        if published is None or published is self._last_read_selection:
            return
        self._last_read_selection = published
        if current and (published == current or published.version < current.version):
            return
        self._discard_unpublished()
        self._service.set_current_selection(published, "found on the topic")

    def _discard_unpublished(self) -> None:
        """Make the next selection be computed anew, even without new evidence."""
        self._unpublished = None
        self._last_selection_window_count = -1

    def _update_selection(self) -> None:
        """Collect a finished study. When it is due, select, publish and start the next study."""
        window_count = self._components.pipeline.get_stats().window_count
        has_new_study = self._studies.collect_result()
        # Until a signal is selected, each doubling of the evidence is used without waiting.
        has_doubled = window_count > 2 * self._last_selection_window_count
        is_urgent = has_new_study or (has_doubled and not self._service.published_names)
        may_publish = not self.monitor.status.standby and self._takeover_backlog_count == 0
        if not may_publish:
            self._discard_unpublished()
        if (is_urgent and may_publish) or self._selection_timer.is_due:
            start_time = self._components.clock()
            if may_publish:
                self._select_and_publish(window_count, has_new_study)
            self._studies.start_if_due(self._service.published_names, self._idle_detector.is_idle)
            interval_seconds = (self._components.clock() - start_time) / SELECTION_TIME_FRACTION
            self._selection_timer.reset(min(interval_seconds, MAX_SELECTION_INTERVAL_SECONDS))
        self.monitor.status.studying = self._studies.is_running

    def _select_and_publish(self, window_count: int, has_new_study: bool) -> None:
        if has_new_study or window_count != self._last_selection_window_count:
            self._unpublished = self._service.build_message(self._components.intake.get_warnings())
            self._last_selection_window_count = window_count
        selection = self._unpublished
        if selection is None:
            return
        is_new_version = self._service.is_new_version(selection)
        if not (is_new_version or has_new_study or self._refresh_timer.is_due):
            return

        if not self._election.publish(selection, previous=self._service.selection):
            return
        cause = self._service.get_change_cause(selection, has_new_study)
        if is_new_version:
            log_change(selection, cause)
        self._service.set_current_selection(selection, cause)
        self._unpublished = None
        self._checkpointer.has_unsaved_changes = True
        self._refresh_timer.reset()
