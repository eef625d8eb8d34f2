"""The reference model's layers and penalty, against the paper."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from sigsift.selectors.nfs.reference.downstream import MODEL_FACTORIES
from sigsift.selectors.nfs.reference.head import NfsHead
from sigsift.selectors.nfs.reference.predictor import Predictor
from sigsift.selectors.nfs.reference.presets import PRESETS
from tests.selectors.nfs.samples import make_sample_with_cause


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_head_equals_one_convolution_for_each_signal_and_width_as_in_table_5():
    torch.manual_seed(0)
    head = NfsHead(3)
    windows = torch.randn(6, 9, 3)
    nn.init.normal_(head.biases)
    nn.init.normal_(head.norm.weight)
    responses = []
    for signal in range(3):
        series = windows[:, None, :, signal]
        for index, width in enumerate((2, 3, 4, 5)):
            taps = head.filters[signal, index]
            kernel = taps[taps != 0].view(1, 1, width)
            bias = head.biases[signal, index]
            responses.append(functional.conv1d(series, kernel, bias, padding="same").relu())
    features = head.norm(torch.cat(responses, dim=1))
    expected = functional.conv1d(features, head.aggregator.weight[..., None], head.aggregator.bias)
    assert expected.shape == (6, 32, 9)
    torch.testing.assert_close(head(windows), expected.relu())


@pytest.mark.parametrize(
    ("model", "expected_filters"),
    [
        ("resnet", [(count, width) for count in (64, 128, 128) for width in (8, 5, 3)]),
        ("mcnn", [(256, 3)] * 4),
        ("mcdcnn", [(8, 5), (8, 5)]),
        ("tlenet", [(5, 5), (20, 5)]),
    ],
)
def test_filter_counts_and_widths_are_those_of_table_6(model, expected_filters):
    filters = [
        (layer.out_channels // layer.groups, layer.kernel_size[0])
        for layer in MODEL_FACTORIES[model](48, 2).modules()
        if isinstance(layer, nn.Conv1d) and layer.kernel_size[0] > 1
    ]
    assert filters == expected_filters


def test_penalty_of_the_paper_preset_is_that_of_the_paper():
    predictor = Predictor(make_sample_with_cause("a"), "lstm")
    for weight in predictor.parameters():
        nn.init.constant_(weight, -2)
    scale_l1 = 2 * (5 * 4)
    filter_l2 = 4 * (5 * 4 * 5)
    aggregator_l1 = 2 * (5 * 4 * 32)
    lstm_l1_and_l2 = (2 + 4) * (32 * 4 * 32)
    expected = 0.001 * scale_l1 + 0.01 * (filter_l2 + aggregator_l1 + lstm_l1_and_l2)
    assert PRESETS["paper"].compute_penalty(predictor).item() == pytest.approx(expected)
