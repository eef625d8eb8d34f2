"""The complete reference model, from raw windows to predictions, and its export to an archive."""

import io
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from sigsift.batches import Floats, Values, WindowSample
from sigsift.selectors.nfs.config import Model
from sigsift.selectors.nfs.preprocessing import Normalizer
from sigsift.selectors.nfs.reference.downstream import MODEL_FACTORIES
from sigsift.selectors.nfs.reference.head import DifferenceHead, NfsHead

_MAX_STEPS_PER_BATCH = 2**15
"""Limits windows * steps in one forward pass, which bounds the downstream model's memory."""

_MAX_VALUES_PER_BATCH = 2**22
"""Limits windows * steps * signals in one forward pass, which bounds the head's memory."""


class Predictor(nn.Module):
    """Predicts the target from (windows, steps, signals) in raw units, with NaN for gaps."""

    def __init__(self, sample: WindowSample, model: Model, use_differences: bool = False) -> None:
        """Create an untrained model whose normalization is fitted to `sample`."""
        super().__init__()
        _, self.window_length, self.signal_count = sample.values.shape
        self.class_count = sample.class_count
        self.target_mean = float(sample.targets.mean())
        self.target_scale = float(sample.targets.std()) or 1.0
        max_step_count = min(_MAX_STEPS_PER_BATCH, _MAX_VALUES_PER_BATCH // self.signal_count)
        self.max_batch_size = max(2, max_step_count // self.window_length)
        self.normalizer = Normalizer(sample.values)
        self.head: NfsHead
        if use_differences:
            stride = 1 + len(sample) // self.max_batch_size
            self.head = DifferenceHead(self.normalizer(torch.tensor(sample.values[::stride])))
        else:
            self.head = NfsHead(self.signal_count)
        self.downstream = MODEL_FACTORIES[model](self.window_length, self.class_count or 1)

    def forward(self, windows: Tensor) -> Tensor:
        """Return class probabilities, (windows, classes), or the numeric target, (windows,)."""
        outputs = self.compute_outputs(self.normalizer(windows))
        if self.class_count:
            return outputs.softmax(1)
        return outputs[:, 0].double() * self.target_scale + self.target_mean

    def compute_outputs(self, normalized_windows: Tensor) -> Tensor:
        """Return logits or the standardized target, as (windows, classes or 1)."""
        return self.downstream(self.head(normalized_windows))

    def apply_in_batches(self, module: nn.Module, values: Values) -> Tensor:
        """Apply this model or one of its layers to any number of windows, on the model's device."""
        device = self.head.mask.device
        batches = torch.split(torch.from_numpy(values), self.max_batch_size)
        with torch.no_grad():
            return torch.cat([module(batch.to(device)) for batch in batches])

    def predict(self, values: Values) -> Floats:
        """Return the result of `forward` for any number of windows, as an array."""
        return self.apply_in_batches(self, values).cpu().numpy().astype(np.float64)

    def export_archive(self, extra_files: dict[str, str], offsets: Floats | None = None) -> bytes:
        """Return a `torch.export` archive for the CPU and any batch size, with `extra_files`.

        It first subtracts `offsets`, one for each signal.
        This moves the model to the CPU and freezes it.
        """
        # The archive stores its example input, which therefore must not be real data.
        example = torch.zeros(2, self.window_length, self.signal_count)
        model: nn.Module = self.cpu().requires_grad_(False)
        if offsets is not None and offsets.any():
            model = nn.Sequential(_OffsetLayer(offsets), model)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*_flat_weights")  # `nn.LSTM`'s own cache.
            program = torch.export.export(
                model, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
            )
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # It contains this machine's paths.
        archive = io.BytesIO()
        torch.export.save(program, archive, extra_files=extra_files)
        return archive.getvalue()


class _OffsetLayer(nn.Module):
    """Subtracts an offset from each signal in float64, and returns float32."""

    offsets: Tensor

    def __init__(self, offsets: Floats) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.from_numpy(offsets))

    def forward(self, windows: Tensor) -> Tensor:
        """Return the values on which the predictor was trained, from float32 or float64."""
        return (windows - self.offsets).float()
