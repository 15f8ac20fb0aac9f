"""What the launcher needs to know of a tensor, found through its Python attributes.

A tensor is anything with `data_ptr()` and `dtype`, or an array such as NumPy's. The extension reads
PyTorch's own through DLPack instead, which is several times faster.
"""

from __future__ import annotations

import mmap
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from despina._base.arrays import ArrayTensor, as_tensor
from despina._base.messages import at_caller, quote
from despina._base.scalars import SCALARS
from despina._device.descriptor import TensorDescriptor
from despina._device.driver import driver

#: Devices are CUDA's numbers, or one of these.
HOST = -1
NO_DEVICE = -2
#: The addresses from the first up to, but not including, the second.
Range = tuple[int, int]
_ANY_MEMORY = (0, 2**64 - 1)

#: The spelling in a signature for each name of a tensor's type.
type_canonicalisation_dict = {
    name: each.spelling
    for each in SCALARS.values()
    if each.torch_name
    for name in (each.spelling, each.torch_name, each.name)
}


def type_spelling(dtype: object) -> str | None:
    """A dtype of PyTorch, NumPy or the language, as a signature spells it."""
    return type_canonicalisation_dict.get(str(dtype).rpartition(".")[2])


def dtype_text(spelling: str) -> str:
    """What `str` makes of PyTorch's dtype."""
    return f"torch.{SCALARS[type_canonicalisation_dict[spelling]].torch_name}"


def element_bytes(dtype: object) -> int:
    spelling = type_spelling(dtype)
    if spelling is None:
        raise TypeError(at_caller(f"a kernel cannot take a tensor of {dtype}"))
    return SCALARS[spelling].bytes


class TensorWrapper:
    """A tensor that a kernel sees with another element type. `reinterpret` makes one."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        if name not in ("data", "data_ptr", "device", "element_size", "shape", "stride"):
            raise AttributeError(f"'TensorWrapper' object has no attribute {name!r}")
        return getattr(self.base, name)

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"

    def cpu(self) -> TensorWrapper:
        """The same on the CPU."""
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: Any) -> TensorWrapper:
        """The same on `device`."""
        return TensorWrapper(self.base.to(device), self.dtype)

    def clone(self) -> TensorWrapper:
        """A copy."""
        return TensorWrapper(self.base.clone(), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        """An uninitialised tensor of the same types and device."""
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def copy_(self, other: TensorWrapper) -> None:
        """Overwrites the elements with those of `other`."""
        self.base.copy_(other.base)


class MockTensor:
    """Stands in for an aligned tensor of `dtype`, to compile a kernel without any memory."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(value: Any) -> Any:
        """Turns one of PyTorch's dtypes into a MockTensor, and leaves anything else alone."""
        is_dtype = type(value).__name__ == "dtype" and type(value).__module__ == "torch"
        return MockTensor(value) if is_dtype else value

    @staticmethod
    def data_ptr() -> int:
        """An address that has every alignment."""
        return 0

    def element_size(self) -> int:
        """The bytes of one element."""
        return element_bytes(self.dtype)

    def stride(self) -> tuple[int, ...]:
        """The strides of a contiguous tensor of this shape."""
        strides = [1]
        for extent in reversed(self.shape[1:]):
            strides.insert(0, strides[0] * extent)
        return tuple(strides)


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """`tensor`, as a kernel's argument whose elements are of `dtype`."""
    if isinstance(tensor, TensorWrapper):
        return tensor.base if dtype == tensor.base.dtype else TensorWrapper(tensor.base, dtype)
    tensor = as_tensor(tensor)
    if not is_tensor(tensor):
        raise TypeError(f"reinterpret() takes a tensor, got {quote(tensor)}")
    return TensorWrapper(tensor, dtype)


def is_tensor(value: object) -> bool:
    return hasattr(value, "data_ptr") and hasattr(value, "dtype")


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    """The tensors that hold the memory of `values`, through tuples, descriptors and wrappers."""
    for value in values:
        if isinstance(value, tuple | list):
            yield from tensors_in(value)
        elif isinstance(value, TensorDescriptor | TensorWrapper):
            yield from tensors_in([value.base])
        elif is_tensor(tensor := as_tensor(value)):
            yield tensor


def exchange_api(kind: type) -> object:
    """The capsule of DLPack's C exchange API, if it tells the truth about objects of this type."""
    owner = next((base for base in kind.__mro__ if "__dlpack_c_exchange_api__" in vars(base)), None)
    if owner is None:
        return None
    overridable = ("data_ptr", "dtype", "device", "__torch_dispatch__")
    if any(getattr(kind, name, None) is not getattr(owner, name, None) for name in overridable):
        return None
    return vars(owner)["__dlpack_c_exchange_api__"]


def describe_tensor(value: Any) -> tuple[int, str, int, Range, Range, bool] | None:
    """A tensor's address, type, device, span and storage, and whether it is a borrowed array.

    None for anything else.
    """
    value = as_tensor(value)
    if not is_tensor(value):
        return None
    spelling = type_spelling(value.dtype) or ""
    element_bytes(spelling or value.dtype)  # it raises, and NumPy is slow to print a dtype
    (holder,) = tensors_in([value])
    if not isinstance(holder, ArrayTensor):
        if _lack_of_memory(holder):
            return 0, spelling, NO_DEVICE, (0, 0), (0, 0), False
        _require_resolved(holder)
        return value.data_ptr(), spelling, _device_of(value), span(value), _storage(holder), False
    if problem := holder.problem():
        raise ValueError(at_caller(f"{quote(holder)} {problem}. Give the kernel a copy of it"))
    card = NO_DEVICE if holder.card is None else holder.card
    elements = span(holder)
    storage, is_borrowed = elements, holder.is_on_card
    if getattr(holder.array, "base", None) is not None:
        owner = _owner(holder)
        is_array = isinstance(owner, ArrayTensor)
        storage = span(owner) if is_array else _storage(owner)
        is_borrowed |= not is_array or getattr(owner.array, "base", None) is not None
    device = card if holder.is_on_card else HOST
    return holder.data_ptr(), spelling, device, elements, storage, is_borrowed


def span(tensor: Any) -> Range:
    """The addresses from a tensor's first element to the end of its last."""
    if not all(hasattr(tensor, name) for name in ("shape", "stride", "element_size")):
        return _ANY_MEMORY
    address, size = tensor.data_ptr(), tensor.element_size()
    if 0 in tensor.shape:
        return address, address
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    reaches = [(extent - 1) * stride * size for extent, stride in steps]
    behind, ahead = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
    return address + behind, address + ahead + size


def storage_range(tensor: Any) -> Range:
    """All the memory that a kernel may reach through a tensor."""
    (holder,) = tensors_in([tensor])
    return _storage(holder)


def is_private(tensor: Any) -> bool:
    """Whether its own library allocated its memory, so that no other process has it mapped."""
    (holder,) = tensors_in([tensor])
    owner = _owner(holder) if isinstance(holder, ArrayTensor) else holder
    if isinstance(owner, ArrayTensor):
        return getattr(getattr(owner.array, "flags", None), "owndata", False) is True
    storage = owner.untyped_storage() if _is_torchs(owner) else None
    return storage is not None and storage.resizable() and not storage.is_shared()


def _storage(holder: Any) -> Range:
    owner = _owner(holder) if isinstance(holder, ArrayTensor) else holder
    if isinstance(owner, ArrayTensor):
        return span(owner)
    if not hasattr(owner, "untyped_storage"):
        return _wrapped_storage(owner, owner.data_ptr(), depth=2) or _ANY_MEMORY
    storage = owner.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()


def _wrapped_storage(wrapper: Any, address: int, depth: int) -> Range | None:
    """Libraries wrap PyTorch's tensors in types of their own. One of those may hold `address`."""
    for part in getattr(wrapper, "__dict__", {}).values():
        if _is_torchs(part):
            begin, end = (0, 0) if _lack_of_memory(part) else _storage(part)
            if begin <= address < end:
                return begin, end
        elif depth > 1 and (found := _wrapped_storage(part, address, depth - 1)):
            return found
    return None


def _owner(view: ArrayTensor) -> Any:
    """The tensor that has all the memory of which an array is a view."""
    owner = view.array
    while (
        base := getattr(owner, "obj" if type(owner) is memoryview else "base", None)
    ) is not None:
        owner = base
    if isinstance(owner, bytearray | mmap.mmap) and "numpy" in sys.modules:
        owner = sys.modules["numpy"].frombuffer(owner, "u1")
    # Anything else, such as a capsule, keeps its extent hidden.
    return owner if is_tensor(owner := as_tensor(owner)) else view.owner()


def is_reachable_anywhere(tensor: Any) -> bool:
    """Whether a kernel on another device may be given `tensor`: it is pinned, or has no memory."""
    (holder,) = tensors_in([tensor])
    is_empty = holder.data_ptr() == 0 or 0 in getattr(holder, "shape", ())
    return is_empty or (hasattr(holder, "is_pinned") and holder.is_pinned())


def has_memory(tensor: Any) -> bool:
    """Whether `tensor`, which is no wrapper, has an address that is not null."""
    return not _lack_of_memory(tensor) and tensor.data_ptr() != 0


def require_memory(tensor: Any, parameter: str, kernel: str) -> None:
    (holder,) = tensors_in([tensor])
    if problem := _lack_of_memory(holder):
        subject = f"argument '{parameter}' of kernel '{kernel}'"
        raise ValueError(at_caller(f"{subject} has no memory{problem}"))


def default_device() -> int:
    """Where a kernel runs when none of its arguments says."""
    active = driver.active
    return active.get_current_device() if active._runs_on_cards else HOST


def current_stream(device: int) -> int:
    """PyTorch's, for a launch whose tensors cannot say."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return 0
    return int(torch._C._cuda_getCurrentRawStream(device))


def cupy_stream(tensors: Iterable[Any], device: int) -> int:
    """The stream that CuPy has been set to, if the launch is CuPy's to order. Otherwise 0."""
    if (cupy := sys.modules.get("cupy")) is None:
        return 0
    are_arrays = [isinstance(tensor, ArrayTensor) for tensor in tensors_in(tensors)]
    is_cupys = all(are_arrays) if are_arrays else not current_stream(device)
    return int(cupy.cuda.get_current_stream(device).ptr) if is_cupys else 0


def launch_stream(values: Iterable[Any], device: int) -> int:
    """Where a launch on these arguments is queued."""
    return cupy_stream(values, device) or current_stream(device)


def _lack_of_memory(tensor: Any) -> str | None:
    """How to go on from "has no memory", if the tensor has elements and no address."""
    kind = type(tensor)
    is_traced = kind.__module__.startswith("torch._subclasses")
    if is_traced or isinstance(tensor, MockTensor) or getattr(tensor, "is_meta", False) is True:
        return f", so it will do only for warmup(). Got {quote(tensor)}"
    if not _is_torchs(tensor):
        return None
    if tensor.is_nested or tensor.layout is not sys.modules["torch"].strided:
        return ": it is nested or sparse. Pass the tensors that it is made of, such as `.values()`"
    try:
        if not tensor.numel() or tensor.data_ptr() > tensor.storage_offset() * tensor.itemsize:
            return None
    except RuntimeError:  # it has no storage at all
        return ": a transform such as `vmap` has wrapped it"
    if kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        return f" of its own. Pass the plain tensor that this {kind.__name__} wraps"
    return ": its storage has been freed, or it only stands for a value"


def _require_resolved(tensor: Any) -> None:
    if _is_torchs(tensor) and (tensor.is_neg() or tensor.is_conj()):
        action, method = ("negated", "neg") if tensor.is_neg() else ("conjugated", "conj")
        problem = f"{quote(tensor)} is lazily {action}, so its memory does not hold its values"
        raise ValueError(at_caller(f"{problem}. Give the kernel its `.resolve_{method}()`"))


def _is_torchs(tensor: Any) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ()))


def _device_of(tensor: Any) -> int:
    device = getattr(tensor, "device", None)
    kind = getattr(device, "type", None)
    if kind == "cuda":
        return int(getattr(device, "index", None) or 0)
    if kind not in ("cpu", None):
        raise ValueError(at_caller(f"a kernel's tensors must be on cpu or cuda, got {device}"))
    return HOST if kind else NO_DEVICE
