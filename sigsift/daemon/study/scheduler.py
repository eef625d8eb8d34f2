"""Start studies when they are due, and apply their results to the pipeline."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from sigsift.config.schema import Config
from sigsift.daemon.monitoring.metrics import Metrics
from sigsift.daemon.study.retry_policy import get_next_options, get_retry_delay
from sigsift.daemon.study.subprocess_runner import StudyFailure, StudySubprocess
from sigsift.daemon.system import is_gpu_present
from sigsift.daemon.timer import Clock
from sigsift.errors import InputError
from sigsift.selectors.config import StudyOptions
from sigsift.selectors.pipeline import SelectionPipeline, find_gpu_problem, run_study
from sigsift.selectors.results import StudyResult

log = logging.getLogger(__name__)


class StudyScheduler:
    """Runs one study at a time: when the pipeline needs one, and every `study.interval`."""

    def __init__(
        self,
        config: Config,
        pipeline: SelectionPipeline,
        metrics: Metrics,
        clock: Clock = time.monotonic,
    ) -> None:
        self._config = config
        self._pipeline = pipeline
        self._metrics = metrics
        self._clock = clock
        self._subprocess: StudySubprocess[StudyResult] | None = None
        self._options = StudyOptions()
        self._start_time = clock()
        self._retry_time = clock()
        self._input_window_count: int | None = None
        """The window count at the last study input. Until it changes, a new input is identical."""

    @property
    def is_running(self) -> bool:
        """Whether a study has started and has not been collected."""
        return self._subprocess is not None

    def check_device(self) -> None:
        """Report a GPU that is present but unusable. If `nfs.device` is "cuda", raise `InputError`.

        The check takes seconds, and runs in a subprocess so that the daemon never imports torch.
        """
        device = self._config.nfs.device
        if device == "cpu" or (device == "auto" and not is_gpu_present()):
            return
        problem = StudySubprocess(_get_gpu_problem, self._config.study).wait_for_result()
        if not problem or not isinstance(problem, str):
            return
        if device == "cuda":
            raise InputError(f'nfs.device is "cuda", but {problem} Set it to "auto" or "cpu".')
        self._metrics.gpu_unusable.set(1)
        log.warning("A GPU is present, but %s Studies run on the CPU.", problem)

    def collect_result(self) -> bool:
        """Apply a finished study's result, and return whether there was one. It never blocks.

        A study whose input precedes the latest drift is cancelled.
        """
        if self._subprocess is None:
            return False
        if (self._input_window_count or 0) < self._pipeline.get_stats().epoch_start:
            self.close()
            return False
        result = self._subprocess.result
        if result is None:
            return False
        self.close()
        if isinstance(result, StudyFailure):
            self._schedule_retry(result)
            return False
        self._apply_result(result)
        return True

    def start_if_due(self, published_names: Sequence[str], is_idle: bool) -> None:
        """Start a study if none is running, any retry delay has elapsed, and one is due."""
        stats = self._pipeline.get_stats()
        now = self._clock()
        if self.is_running or now < self._retry_time:
            return
        if stats.window_count == self._input_window_count:
            return
        is_retry = self._options.failure_count > 0
        has_interval_elapsed = now - self._start_time >= self._config.study.interval
        last_result = stats.study_result
        has_new_windows = last_result is not None and stats.window_count > last_result.window_count
        is_periodic_study_due = has_new_windows and (is_retry or has_interval_elapsed)
        if not (is_periodic_study_due or self._pipeline.is_study_due(is_idle)):
            return

        self._input_window_count = stats.window_count
        study_input = self._pipeline.create_study_input(published_names, self._options)
        if study_input:
            self._subprocess = StudySubprocess(partial(run_study, study_input), self._config.study)
            self._start_time = now

    def close(self) -> None:
        """Kill the running study, if there is one. The scheduler remains usable."""
        if self._subprocess:
            self._subprocess.close()
            self._subprocess = None

    def _apply_result(self, result: StudyResult) -> None:
        duration_seconds = self._clock() - self._start_time
        self._pipeline.apply_study_result(result)
        self._options = get_next_options(self._options, "done")
        self._metrics.studies.labels("done").inc()
        self._metrics.study_duration.set(duration_seconds)
        log.info(
            "Studied %d windows in %.0f s, with NFS on %s.",
            result.validation.windows,
            duration_seconds,
            result.device,
        )

    def _schedule_retry(self, failure: StudyFailure) -> None:
        delay_seconds = get_retry_delay(self._options, max_seconds=self._config.study.interval)
        self._options = get_next_options(self._options, failure.outcome)
        self._retry_time = self._clock() + delay_seconds
        self._input_window_count = None
        self._metrics.studies.labels(failure.outcome).inc()
        log.error(
            "The study failed: %s. Retrying in %.0f s, at %.0f%% of full size%s.",
            failure.cause,
            delay_seconds,
            100 * self._options.size_fraction,
            ", on the CPU" if self._options.force_cpu else "",
        )


def _get_gpu_problem(thread_count: int) -> str:
    """Return why no GPU is usable, or "" if one is. Runs in the subprocess."""
    return find_gpu_problem() or ""
