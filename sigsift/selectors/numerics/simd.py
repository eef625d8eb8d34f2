"""A numba type for SIMD vectors of 16 float32 lanes, so that kernels keep sums in registers.

LLVM vectorises only an innermost loop, and only a long one well. With this type a kernel handles
16 adjacent columns at once, so its inner loop can run down the rows and still read like scalar
code. LLVM lowers the vectors to the registers of any CPU.

Plain numba loops with bit-identical results take this much longer (process time on an AMD EPYC with
AVX2, numba 0.68, best of 9):

- Extra trees, with an inner loop over 15 to 120 features: 3.0 to 3.9 times.
- Window features, with an inner loop over the signals: 2.3 times at 24 signals, 1.1 times at 200.
- Window features, one signal at a time: 3.5 times at 24 signals, 2.7 times at 200.

Vectors support `+ - * /`, and comparisons that give 1 or 0 in each lane. Scalars are broadcast.

>>> from numba import njit
>>> @njit
... def double_positives(values):
...     for start in range(0, len(values), LANE_COUNT):
...         lanes = load_lanes(values, (start,))
...         store_lanes(values, (start,), where(lanes > 0, 2 * lanes, lanes))
>>> values = np.float32([1, -2, 3])
>>> double_positives(values)
>>> values
array([ 2., -2.,  6.], dtype=float32)

This is the only module that uses numba's extension API and llvmlite. Check it when raising their
upper bounds in pyproject.toml.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_cast, models, overload, register_model

from sigsift.batches import Values
from sigsift.selectors.numerics.jit import jit_inline

LANE_COUNT = 16
"""One 64-byte cache line of float32."""

Float32x16: TypeAlias = Any
ArrayIndex: TypeAlias = tuple[int, ...]


def to_lane_blocks(table: Values) -> Values:
    """Reshape (rows, columns) to (blocks, rows, `LANE_COUNT`), padded with 0 and cache-aligned."""
    row_count, column_count = table.shape
    block_count = math.ceil(column_count / LANE_COUNT)
    size = block_count * row_count * LANE_COUNT
    allocation = np.zeros(size + LANE_COUNT, np.float32)
    aligned_start = -allocation.ctypes.data // allocation.itemsize % LANE_COUNT
    aligned = allocation[aligned_start : aligned_start + size]
    blocks = aligned.reshape(block_count, row_count, LANE_COUNT)
    for block, start in zip(blocks, range(0, column_count, LANE_COUNT), strict=True):
        block[:, : column_count - start] = table[:, start : start + LANE_COUNT]
    return blocks


@jit_inline
def load_lanes(array: Values, start: ArrayIndex) -> Float32x16:
    """Load from `start` along the last axis of a C-ordered array. Lanes past its end are 0."""
    available_count = array.shape[-1] - start[-1]
    if available_count >= LANE_COUNT:
        return _load_masked(array, start, LANE_COUNT)  # LLVM removes a constant mask.
    return _load_masked(array, start, available_count)


@jit_inline
def store_lanes(array: Values, start: ArrayIndex, lanes: Float32x16) -> None:
    """Store at `start` along the last axis of a C-ordered array. Lanes past its end are dropped."""
    available_count = array.shape[-1] - start[-1]
    if available_count >= LANE_COUNT:
        _store_masked(array, start, LANE_COUNT, lanes)
    else:
        _store_masked(array, start, available_count, lanes)


@jit_inline
def min_lanes(current: Float32x16, other: Float32x16) -> Float32x16:
    """Return the minimum in each lane, or `current` where `other` is NaN."""
    return where(other < current, other, current)


@jit_inline
def max_lanes(current: Float32x16, other: Float32x16) -> Float32x16:
    """Return the maximum in each lane, or `current` where `other` is NaN."""
    return where(other > current, other, current)


# The rest registers the type with numba: its LLVM representation, and the IR of each operation.


class _VectorType(types.Type):  # type: ignore[misc]
    def unify(self, context: Any, other: Any) -> Any:
        """Let a variable start as a scalar and become a vector."""
        return self if isinstance(other, types.Number | types.Boolean) else None


_NUMBA_VECTOR = _VectorType("float32x16")
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_LLVM_INDEX_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_LANE_INDICES = ir.Constant(_LLVM_INDEX_VECTOR, list(range(LANE_COUNT)))
_ZERO_LANES = _LLVM_VECTOR(None)
_ALIGNMENT_BYTES = cgutils.int32_t(4)
"""A load or a store may start at any float32."""


@register_model(_VectorType)  # type: ignore[untyped-decorator]
def _create_data_model(manager: Any, numba_type: Any) -> Any:
    return models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    zeros = ir.VectorType(scalar.type, LANE_COUNT)(None)
    in_first_lane = builder.insert_element(zeros, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(in_first_lane, zeros, _LLVM_INDEX_VECTOR(None))


@lower_cast(types.Number, _VectorType)  # type: ignore[untyped-decorator]
def _cast_scalar(context: Any, builder: Any, from_type: Any, to_type: Any, scalar: Any) -> Any:
    return _emit_broadcast(builder, context.cast(builder, scalar, from_type, types.float32))


def _emit_call(builder: Any, name: str, return_type: Any, arguments: list[Any]) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def _emit_pointer_and_mask(
    context: Any, builder: Any, signature: Any, arguments: Any
) -> tuple[Any, Any]:
    """Return the address and the lane mask for arguments that begin (array, start, count)."""
    array_type = signature.args[0]
    array_value, start, count = arguments[:3]
    array = context.make_array(array_type)(context, builder, array_value)
    indices = cgutils.unpack_tuple(builder, start)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    mask = builder.icmp_signed("<", _LANE_INDICES, _emit_broadcast(builder, count))
    return builder.bitcast(pointer, _LLVM_VECTOR.as_pointer()), mask


def _get_access_types(array: Any) -> tuple[Any, Any]:
    """Return the numba types of the array and of the index in a load or a store."""
    array_type = types.Array(types.float32, array.ndim, "C", readonly=not array.mutable)
    return array_type, types.UniTuple(types.intp, array.ndim)


@intrinsic  # type: ignore[untyped-decorator]
def _load_masked(typing_context: Any, array: Any, start: Any, count: Any) -> Any:
    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, mask = _emit_pointer_and_mask(context, builder, signature, arguments)
        name = f"llvm.masked.load.v{LANE_COUNT}f32.p0"
        operands = [pointer, _ALIGNMENT_BYTES, mask, _ZERO_LANES]
        return _emit_call(builder, name, _LLVM_VECTOR, operands)

    array_type, index_type = _get_access_types(array)
    return _NUMBA_VECTOR(array_type, index_type, types.int32), emit_load


@intrinsic  # type: ignore[untyped-decorator]
def _store_masked(typing_context: Any, array: Any, start: Any, count: Any, lanes: Any) -> Any:
    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, mask = _emit_pointer_and_mask(context, builder, signature, arguments)
        name = f"llvm.masked.store.v{LANE_COUNT}f32.p0"
        operands = [arguments[3], pointer, _ALIGNMENT_BYTES, mask]
        _emit_call(builder, name, ir.VoidType(), operands)

    array_type, index_type = _get_access_types(array)
    return types.none(array_type, index_type, types.int32, _NUMBA_VECTOR), emit_store


def _define_elementwise(emit_operation: Callable[..., Any], operand_count: int) -> Any:
    """Return the signature and the code generator of an intrinsic from vectors to a vector."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return emit_operation(builder, *operands)

    operand_types = [_NUMBA_VECTOR] * operand_count
    return _NUMBA_VECTOR(*operand_types), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def where(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `condition` is neither 0 nor NaN, else `if_false`."""

    def emit_select(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
        is_true = builder.fcmp_ordered("!=", condition, _ZERO_LANES)
        return builder.select(is_true, if_true, if_false)

    return _define_elementwise(emit_select, operand_count=3)


@intrinsic  # type: ignore[untyped-decorator]
def sqrt(typing_context: Any, lanes: Any) -> Any:
    """Return the square root of each lane."""

    def emit_sqrt(builder: Any, lanes: Any) -> Any:
        return _emit_call(builder, f"llvm.sqrt.v{LANE_COUNT}f32", _LLVM_VECTOR, [lanes])

    return _define_elementwise(emit_sqrt, operand_count=1)


def _emit_comparison(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered(symbol, left, right), _LLVM_VECTOR)


def _overload_operator(
    python_operator: Callable[[Any, Any], Any], emit_operation: Callable[..., Any]
) -> None:
    """Make `python_operator` emit this operation if either operand is a vector."""

    @intrinsic  # type: ignore[untyped-decorator]
    def apply_operator(typing_context: Any, left: Any, right: Any) -> Any:
        return _define_elementwise(emit_operation, operand_count=2)

    # numba requires this signature to equal the implementation's, annotations included.
    def get_implementation(left, right):  # type: ignore[no-untyped-def]
        if _NUMBA_VECTOR not in (left, right):
            return None
        return lambda left, right: apply_operator(left, right)

    overload(python_operator, jit_options={"forceinline": True})(get_implementation)


_overload_operator(operator.add, ir.IRBuilder.fadd)
_overload_operator(operator.iadd, ir.IRBuilder.fadd)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)
_overload_operator(operator.truediv, ir.IRBuilder.fdiv)
_overload_operator(operator.lt, partial(_emit_comparison, "<"))
_overload_operator(operator.le, partial(_emit_comparison, "<="))
_overload_operator(operator.eq, partial(_emit_comparison, "=="))
_overload_operator(operator.gt, partial(_emit_comparison, ">"))
