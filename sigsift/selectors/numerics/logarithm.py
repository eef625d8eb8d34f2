"""A natural logarithm that LLVM can inline and vectorise, unlike a call to the C library.

With `math.log` instead, entropy takes 3.2 times as long on full tables and 4.7 times on half-empty
ones, and significance scores 2.6 to 2.9 times (process time on an AMD EPYC with AVX2, numba 0.68,
best of 9).
"""

import math

import numpy as np

from sigsift.selectors.numerics.jit import jit_inline

_MANTISSA_BITS = 52
_SQRT_HALF_BIT_PATTERN = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_2 = math.log(2)


@jit_inline
def log(x: float) -> float:
    """Return log(x) to 13 digits. It is exactly 0 at 1, and finite at 0 so that 0 log 0 is 0.

    With x = 2^e m and m within a factor of sqrt(2) of 1, log m = 2 atanh(s) for
    s = (m - 1) / (m + 1). The Taylor series is summed in two halves, which run in parallel.
    """
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BIT_PATTERN) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    s2 = s * s
    s4 = s2 * s2
    low_terms = 2 + s2 * (2 / 3) + s4 * (2 / 5 + s2 * (2 / 7))
    high_terms = 2 / 9 + s2 * (2 / 11) + s4 * (2 / 13 + s2 * (2 / 15))
    return float(np.int32(exponent) * _LOG_2 + s * (low_terms + s4 * s4 * high_terms))
