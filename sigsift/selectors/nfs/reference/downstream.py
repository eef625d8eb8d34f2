"""The six downstream models, with the layer sizes of the paper's appendix.

Each is built for one window length, and maps (windows, CHANNEL_COUNT, steps) to (windows, outputs).
Convolutions preserve the length and pooling rounds it up, so every window length is valid.
"""

from collections.abc import Callable
from math import ceil

import torch
from torch import Tensor, nn

from sigsift.selectors.nfs.config import Model
from sigsift.selectors.nfs.reference.head import CHANNEL_COUNT

_MAX_DENSE_STEPS = 16
"""A dense layer's input is pooled to this length, so its weights do not grow with the window."""


class Lstm(nn.Module):
    """One LSTM layer of 32 units, read at the last step."""

    def __init__(self, window_length: int, output_size: int) -> None:
        super().__init__()
        hidden_size = 32
        self.lstm = nn.LSTM(CHANNEL_COUNT, hidden_size, batch_first=True)
        self.output = nn.Linear(hidden_size, output_size)
        forget_gate_bias = self.lstm.get_parameter("bias_hh_l0")[hidden_size : 2 * hidden_size]
        nn.init.ones_(forget_gate_bias)  # The forget gate starts open.

    def forward(self, sequence: Tensor) -> Tensor:
        hidden_states, _ = self.lstm(sequence.mT)
        return self.output(hidden_states[:, -1])


class ResNet(nn.Module):
    """Three residual blocks of 64, 128 and 128 filters, averaged over time."""

    def __init__(self, window_length: int, output_size: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            _ResidualBlock(CHANNEL_COUNT, 64), _ResidualBlock(64, 128), _ResidualBlock(128, 128)
        )
        self.output = nn.Linear(128, output_size)

    def forward(self, sequence: Tensor) -> Tensor:
        return self.output(self.blocks(sequence).mean(2))


class _ResidualBlock(nn.Module):
    """Three convolutions of widths 8, 5 and 3, with a skip connection."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _create_conv_norm(in_channels, out_channels, kernel_size=8),
            nn.ReLU(),
            _create_conv_norm(out_channels, out_channels, kernel_size=5),
            nn.ReLU(),
            _create_conv_norm(out_channels, out_channels, kernel_size=3),
        )
        self.skip: nn.Module
        if in_channels == out_channels:
            self.skip = nn.BatchNorm1d(out_channels)
        else:
            self.skip = _create_conv_norm(in_channels, out_channels, kernel_size=1)

    def forward(self, sequence: Tensor) -> Tensor:
        return torch.relu(self.body(sequence) + self.skip(sequence))


class Mcnn(nn.Module):
    """A multi-scale CNN: original, smoothed and downsampled branches, then a joint convolution."""

    def __init__(self, window_length: int, output_size: int) -> None:
        super().__init__()
        filter_count = 256
        original = _create_conv_pool(CHANNEL_COUNT, filter_count, kernel_size=3, pool_size=2)
        smoothed = nn.Sequential(
            nn.Sequential(nn.ReplicationPad1d(1), nn.AvgPool1d(3, stride=1)),
            _create_conv_pool(CHANNEL_COUNT, filter_count, kernel_size=3, pool_size=2),
        )
        downsampled = nn.Sequential(
            nn.AvgPool1d(1, stride=2),
            _create_conv_pool(CHANNEL_COUNT, filter_count, kernel_size=3, pool_size=1),
        )
        self.branches = nn.ModuleList([original, smoothed, downsampled])
        self.joint = nn.Sequential(
            _create_conv_pool(3 * filter_count, filter_count, kernel_size=3, pool_size=2),
            _create_dense_layers(
                filter_count, ceil(window_length / 4), output_size, hidden_size=256
            ),
        )

    def forward(self, sequence: Tensor) -> Tensor:
        return self.joint(torch.cat([branch(sequence) for branch in self.branches], dim=1))


def create_mcdcnn(window_length: int, output_size: int) -> nn.Module:
    """Return a multi-channel deep CNN: two convolutions of 8 filters on each channel separately."""
    filter_count = 8 * CHANNEL_COUNT
    groups = CHANNEL_COUNT
    return nn.Sequential(
        _create_conv_pool(CHANNEL_COUNT, filter_count, kernel_size=5, pool_size=2, groups=groups),
        _create_conv_pool(filter_count, filter_count, kernel_size=5, pool_size=2, groups=groups),
        _create_dense_layers(filter_count, ceil(window_length / 4), output_size, hidden_size=732),
    )


def create_tlenet(window_length: int, output_size: int) -> nn.Module:
    """Return a time LeNet: convolutions of 5 and 20 filters, then a dense layer."""
    return nn.Sequential(
        _create_conv_pool(CHANNEL_COUNT, 5, kernel_size=5, pool_size=2),
        _create_conv_pool(5, 20, kernel_size=5, pool_size=4),
        _create_dense_layers(20, ceil(window_length / 8), output_size, hidden_size=500),
    )


class Transformer(nn.Module):
    """Two encoder blocks of 128 channels and 8 heads, averaged over time."""

    positions: Tensor
    """The sinusoidal position encoding, as (steps, channels)."""

    def __init__(self, window_length: int, output_size: int) -> None:
        super().__init__()
        hidden_size = 128
        frequency_count = hidden_size // 2
        frequencies = 1e-4 ** (torch.arange(frequency_count) / frequency_count)
        angles = torch.arange(window_length)[:, None] * frequencies
        self.register_buffer("positions", torch.cat([angles.sin(), angles.cos()], dim=1))
        self.embedding = nn.Linear(CHANNEL_COUNT, hidden_size)
        self.blocks = nn.Sequential()
        for _ in range(2):
            block = nn.TransformerEncoderLayer(
                hidden_size, nhead=8, dim_feedforward=hidden_size, dropout=0, batch_first=True
            )
            self.blocks.append(block)
        self.output = nn.Linear(hidden_size, output_size)

    def forward(self, sequence: Tensor) -> Tensor:
        embedded = self.embedding(sequence.mT) + self.positions
        return self.output(self.blocks(embedded).mean(1))


MODEL_FACTORIES: dict[Model, Callable[[int, int], nn.Module]] = {
    "lstm": Lstm,
    "resnet": ResNet,
    "mcnn": Mcnn,
    "mcdcnn": create_mcdcnn,
    "tlenet": create_tlenet,
    "transformer": Transformer,
}
"""Each takes the window length and the output size."""


def _create_conv_norm(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    return nn.Sequential(
        nn.ZeroPad1d(((kernel_size - 1) // 2, kernel_size // 2)),
        nn.Conv1d(in_channels, out_channels, kernel_size, bias=False),
        nn.BatchNorm1d(out_channels),
    )


def _create_conv_pool(
    in_channels: int, out_channels: int, kernel_size: int, pool_size: int, groups: int = 1
) -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, groups=groups),
        _create_max_pool(pool_size),
        nn.ReLU(),
    )


def _create_max_pool(pool_size: int) -> nn.Module:
    """Return pooling over the last axis. `MaxPool1d` would make an export's batch size static."""
    if pool_size == 1:
        return nn.Identity()
    return nn.MaxPool2d((1, pool_size), ceil_mode=True)


def _create_dense_layers(
    in_channels: int, input_length: int, output_size: int, hidden_size: int
) -> nn.Module:
    pool_size = ceil(input_length / _MAX_DENSE_STEPS)
    return nn.Sequential(
        _create_max_pool(pool_size),
        nn.Flatten(),
        nn.Linear(in_channels * ceil(input_length / pool_size), hidden_size),
        nn.ReLU(),
        nn.Linear(hidden_size, output_size),
    )
