"""Convert the arguments of `SelectSignals` to a pipeline config."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from sigsift.api.arguments import convert_arguments, get_argument_name, use_argument_names
from sigsift.config.errors import ConfigError, get_config_problems
from sigsift.config.loader import apply_overrides
from sigsift.errors import InputError
from sigsift.selectors.config import PipelineConfig


def create_pipeline_config(arguments: Mapping[str, Any], is_supervised: bool) -> PipelineConfig:
    """Return the config for `arguments`, or raise an `InputError` that names the invalid one.

    `SIGSIFT_*` variables are ignored, because river expects an estimator to depend only on its
    arguments.
    """
    _check_arguments(arguments)
    overrides = convert_arguments({**arguments, "target": "y" if is_supervised else None})
    # `unit` and `time` set keys of `[input]`, which the row builder handles without a config.
    overrides = {key: value for key, value in overrides.items() if not key.startswith("input.")}
    values = {
        "selection": {"half_life": arguments["half_life"]},
        "memory_limit": arguments["memory_limit"],
    }

    def format_key(key: str) -> str:
        return "half_life" if key == "selection.half_life" else get_argument_name(key, overrides)

    with use_argument_names(format_key):
        try:
            return PipelineConfig.model_validate(apply_overrides(values, overrides))
        except ValidationError as error:
            raise ConfigError(get_config_problems(PipelineConfig, error)) from None


def _check_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` for the mistakes that `PipelineConfig` does not detect."""
    method = arguments["method"]
    k = arguments["k"]
    if method not in ("cmim", "mrmr") or isinstance(k, str):
        raise InputError(
            'SelectSignals runs no study, so k must be a number and method "cmim" or "mrmr". '
            f"Received k={k!r} and method={method!r}."
        )
    refresh = arguments["refresh"]
    if not isinstance(refresh, int) or refresh < 1:
        raise InputError(f"refresh: should be a number of rows, at least 1, not {refresh!r}.")
