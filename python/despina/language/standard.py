"""The names of the language under the module that some libraries import them from."""

import operator

from despina.language._elementwise import maximum as _elementwise_max
from despina.language._elementwise import minimum as _elementwise_min
from despina.language._functions import constexpr_function

__all__ = ["_elementwise_max", "_elementwise_min", "_log2", "_sum_combine"]

_sum_combine = operator.add


@constexpr_function
def _log2(i: int) -> int:
    return max(operator.index(i).bit_length() - 1, 0)
