"""The ensemble's downstream model: one LSTM layer for each member.

`torch.nn.LSTM` has one set of weights, so the recurrence is written here with batched products.
The gates are in torch's order: input, forget, cell, output.
"""

import torch
from torch import Tensor

from sigsift.selectors.nfs.ensemble.weights import Weights, create_linear_weights

_GATE_COUNT = 4


def create_lstm_weights(member_count: int, hidden_size: int, generator: torch.Generator) -> Weights:
    """Return the initial weights of an LSTM whose input also has `hidden_size` channels."""
    gate_size = _GATE_COUNT * hidden_size
    bias = torch.zeros(member_count, 1, gate_size)
    bias[..., hidden_size : 2 * hidden_size] = 1  # The forget gate starts open.
    return {
        "lstm_input": create_linear_weights(member_count, hidden_size, gate_size, generator),
        "lstm_hidden": create_linear_weights(member_count, hidden_size, gate_size, generator),
        "lstm_bias": bias,
    }


def run_lstm(weights: Weights, sequence: Tensor) -> Tensor:
    """Map (members, steps, windows, channels) to the last hidden state, without the step axis."""
    projected = torch.baddbmm(weights["lstm_bias"], sequence.flatten(1, 2), weights["lstm_input"])
    input_gates = torch.unflatten(projected, 1, sequence.shape[1:3]).unbind(1)
    hidden, cell = _apply_gates(input_gates[0], torch.zeros_like(sequence[:, 0]))
    for step_gates in input_gates[1:]:
        gates = torch.baddbmm(step_gates, hidden, weights["lstm_hidden"])
        hidden, cell = _apply_gates(gates, cell)
    return hidden


def _apply_gates(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next hidden state and cell state, given the gates before their activations."""
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(_GATE_COUNT, dim=2)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * cell_gate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell
