"""Aliases for the NumPy array types."""

from typing import Any

from numpy.typing import NDArray

FloatArray = NDArray[Any]  # float32 unless a comment says otherwise
