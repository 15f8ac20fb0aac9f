"""NumPy's and CuPy's arrays, and others with their interfaces, seen as PyTorch's tensors are."""

from __future__ import annotations

from typing import Any


class ArrayTensor:
    """An array under the names of a tensor's attributes. It shares the array's memory."""

    def __init__(self, array: Any, interface: dict[str, Any], is_on_card: bool) -> None:
        self.array = array
        self.dtype = array.dtype
        self.shape: tuple[int, ...] = interface["shape"]
        self.is_on_card = is_on_card
        self._address: int = interface["data"][0]
        self._is_read_only: bool = interface["data"][1]
        self._element_bytes = int(array.dtype.itemsize)
        self._byte_strides: tuple[int, ...] | None = interface.get("strides")

    @property
    def card(self) -> int | None:
        """The number of the card that holds the array, if it says."""
        locate = getattr(self.array, "__dlpack_device__", None) if self.is_on_card else None
        return int(locate()[1]) if locate else None

    def data_ptr(self) -> int:
        return self._address

    def element_size(self) -> int:
        return self._element_bytes

    def stride(self) -> tuple[int, ...]:
        if self._byte_strides is not None:
            return tuple(stride // self._element_bytes for stride in self._byte_strides)
        strides = [1]
        for extent in reversed(self.shape):
            strides.insert(0, strides[0] * extent)
        return tuple(strides[1:])

    def problem(self) -> str | None:
        """Why a kernel cannot be given the array, if it cannot."""
        if self._is_read_only:
            return "is read-only"
        if any(part % self._element_bytes for part in (self._address, *(self._byte_strides or ()))):
            return f"has elements that are not aligned to their {self._element_bytes} bytes"
        return None

    def owner(self) -> ArrayTensor:
        """The array that this one is a view of, or else itself."""
        base = as_tensor(getattr(self.array, "base", None))
        return base.owner() if isinstance(base, ArrayTensor) else self

    def clone(self) -> ArrayTensor:
        copy: ArrayTensor = as_tensor(self.array.copy())
        return copy

    def copy_(self, other: ArrayTensor) -> None:
        self.array[...] = other.array

    def zero_(self) -> None:
        self.array[...] = 0


def as_tensor(value: Any) -> Any:
    """An ArrayTensor for an array. Anything else, a NumPy scalar included, is left as it is."""
    if hasattr(value, "data_ptr") or isinstance(value, type | str) or not hasattr(value, "dtype"):
        return value
    if interface := getattr(value, "__cuda_array_interface__", None):
        return ArrayTensor(value, interface, is_on_card=True)
    # A NumPy scalar has the interface too, for a temporary copy, but has no length.
    if hasattr(value, "__len__") and (interface := getattr(value, "__array_interface__", None)):
        return ArrayTensor(value, interface, is_on_card=False)
    return value
