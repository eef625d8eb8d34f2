"""AgnoS (Doquet et al.): ranks signals without labels, by how much an autoencoder needs them.

Each input has a gate under an L1 penalty, and the autoencoder must reconstruct all signals from the
gated inputs. The penalty rises during training, and the longer a gate stays open, the higher its
signal ranks. The network is so small that numpy trains it in less time than torch takes to create
an optimiser. The paper gives no hyperparameters, so these are sigsift's own.
"""

import numpy as np

from sigsift.batches import Floats, Mask, Values

TRAINING_STEPS = 1000
"""More steps raise the penalty more slowly, which separates similar signals better."""
HIDDEN_UNIT_COUNT = 16
"""The bottleneck: twice the default k."""
WEIGHT_DECAY = 0.05
"""Without it, the encoder's weights would grow to undo what the penalty takes from a gate."""
INITIAL_WEIGHT_SCALE = 0.3
"""Starts the hidden units in the linear range of tanh."""
INITIAL_PENALTY = 0.02
"""The penalty rises geometrically from here, where gates stay open, to the number of signals."""

MAX_LEARNING_RATE = 0.02
FULL_RATE_SIGNAL_COUNT = 36
"""With more signals, the learning rate falls in proportion to the initial weights."""
RMSPROP_UPDATE_RATE = 0.1
RMSPROP_EPSILON = 1e-6

# Limits in values, which are rows x signals, bound the time for a wide input.
MAX_SAMPLE_VALUES = 2**20
MAX_SAMPLE_ROWS = 8192
MAX_BATCH_VALUES = 2**14
MIN_BATCH_ROWS = 16
MAX_BATCH_ROWS = 128

CLIP_QUANTILES = (0.01, 0.99)
"""Values are clipped to these, so that a glitch does not dominate the squared error."""


def rank_signals(windows: Values, seed: int) -> list[int]:
    """Return every signal of (windows, steps, signals), best first and constant ones last."""
    rng = np.random.default_rng(seed)
    window_count, step_count, signal_count = windows.shape
    row_count = min(MAX_SAMPLE_VALUES // signal_count, MAX_SAMPLE_ROWS)
    window_indices = rng.integers(window_count, size=row_count)
    step_indices = rng.integers(step_count, size=row_count)
    rows = _standardize_columns(windows[window_indices, step_indices])
    is_varying = (np.abs(rows) > 0).any(axis=0)
    scores = np.full(signal_count, -1.0)
    if is_varying.any():
        scores[is_varying] = _train_gates(np.ascontiguousarray(rows[:, is_varying]), rng)
    return np.argsort(-scores, kind="stable").tolist()


def compute_gradients(
    rows: Values, is_present: Mask, gates: Values, encoder: Values, decoder: Values, penalty: float
) -> tuple[Values, Values, Values]:
    """Return the gradients of the loss with respect to `gates`, `encoder` and `decoder`.

    The loss is half of the mean squared error of a row, plus `penalty` times the sum of the gates,
    plus half of `WEIGHT_DECAY` times the sum of the squared weights.
    """
    hidden = np.tanh(rows @ (gates[:, None] * encoder))
    errors = (hidden @ decoder.T - rows) * is_present / len(rows)
    gated_encoder_gradient = rows.T @ (errors @ decoder * (1 - hidden**2))
    gate_gradient = (gated_encoder_gradient * encoder).sum(axis=1) + penalty
    encoder_gradient = gated_encoder_gradient * gates[:, None] + WEIGHT_DECAY * encoder
    decoder_gradient = errors.T @ hidden + WEIGHT_DECAY * decoder
    return gate_gradient, encoder_gradient, decoder_gradient


def _standardize_columns(rows: Values) -> Values:
    """Return each column clipped and converted to z-scores. Missing values stay NaN."""
    columns = np.full(rows.shape[::-1], np.nan, np.float32)
    for column, values in zip(columns, rows.T.astype(np.float64), strict=True):
        is_finite = np.isfinite(values)
        if not is_finite.any():
            continue
        low, high = np.quantile(values[is_finite], CLIP_QUANTILES)
        clipped = values[is_finite].clip(low, high)
        column[is_finite] = (clipped - clipped.mean()) / clipped.std() if np.ptp(clipped) else 0
    return columns.T


def _train_gates(rows: Values, rng: np.random.Generator) -> Floats:
    """Train with RMSprop, and return the total penalty that each gate incurred."""
    signal_count = rows.shape[1]
    is_present = ~np.isnan(rows)
    rows = np.nan_to_num(rows)
    fan_in_scale = signal_count**-0.5
    initial_weights = rng.standard_normal((2, signal_count, HIDDEN_UNIT_COUNT), np.float32)
    encoder, decoder = INITIAL_WEIGHT_SCALE * fan_in_scale * initial_weights
    gates = np.ones(signal_count, np.float32)
    parameters = (gates, encoder, decoder)
    mean_squares = [np.zeros_like(parameter) for parameter in parameters]
    learning_rate = MAX_LEARNING_RATE * min(1, FULL_RATE_SIGNAL_COUNT**0.5 * fan_in_scale)
    batch_size = np.clip(MAX_BATCH_VALUES // signal_count, MIN_BATCH_ROWS, MAX_BATCH_ROWS)
    batches = rng.integers(len(rows), size=(TRAINING_STEPS, batch_size))
    penalties = np.geomspace(INITIAL_PENALTY, signal_count, TRAINING_STEPS).tolist()

    total_penalties = np.zeros(signal_count)
    for batch, penalty in zip(batches, penalties, strict=True):
        gradients = compute_gradients(
            rows[batch], is_present[batch], gates, encoder, decoder, penalty
        )
        for parameter, gradient, mean_square in zip(
            parameters, gradients, mean_squares, strict=True
        ):
            mean_square += RMSPROP_UPDATE_RATE * (gradient**2 - mean_square)
            parameter -= learning_rate * gradient / (np.sqrt(mean_square) + RMSPROP_EPSILON)
        np.maximum(gates, 0, out=gates)
        total_penalties += penalty * gates
    return total_penalties
