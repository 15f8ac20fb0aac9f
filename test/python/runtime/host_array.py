"""A tensor without PyTorch, for the many short processes that would spend seconds importing it."""

import array
import types


class HostArray(array.array):
    dtype = "int32"
    device = types.SimpleNamespace(type="cpu")

    def __new__(cls, size):
        return super().__new__(cls, "i", [0] * size)

    def data_ptr(self):
        return self.buffer_info()[0]
