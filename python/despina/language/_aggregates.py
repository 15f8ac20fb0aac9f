"""Values made of other values, which pass through calls, branches and loops as one."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from despina._base.source import SourceFunction
from despina.language import _semantics
from despina.language._constexpr import constexpr_type
from despina.language._functions import primitive
from despina.language._tensor import tensor, to_tensor


class _AnyTuple(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, builtins.tuple)


class tuple(metaclass=_AnyTuple):
    """A kernel's tuples and lists are all Python tuples, and this makes one."""

    def __new__(cls, args: Iterable[Any], type: object = None) -> Any:
        return builtins.tuple(args)


class tuple_type:
    """The type of a tuple: its members' `types`, and their names as `fields` if they have any."""

    def __init__(self, types: Iterable[Any], fields: Iterable[str] | None = None) -> None:
        self.types = list(types)
        self.fields = None if fields is None else list(fields)

    @property
    def name(self) -> str:
        """The members' types, in brackets."""
        labels = [f"{field}:" for field in self.fields] if self.fields else [""] * len(self.types)
        return f"[{','.join(f'{a}{b}' for a, b in zip(labels, self.types, strict=True))}]"

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __getitem__(self, index: int) -> Any:
        return self.types[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, constexpr_type):
            return self._as_constant() == other
        return isinstance(other, tuple_type) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self._as_constant() or self.name)

    def _as_constant(self) -> constexpr_type | None:
        """A tuple of constants is itself a constant, so it has that type too."""
        members = [each._as_constant() if isinstance(each, tuple_type) else each for each in self]
        values = [each.value for each in members if isinstance(each, constexpr_type)]
        return constexpr_type(builtins.tuple(values)) if len(values) == len(members) else None

    def __repr__(self) -> str:
        return self.name


class Aggregate:
    """An immutable record. The frontend takes it apart to carry its tensors."""

    #: `tensor * aggregate` is left to the aggregate's `__rmul__`.
    _outranks_tensors = True

    def _parts(self) -> builtins.tuple[Any, ...]:
        fields = vars(self)
        return builtins.tuple([fields[name] for name in sorted(fields)])

    def _with_parts(self, parts: Iterable[Any]) -> Aggregate:
        other = object.__new__(type(self))
        vars(other).update(zip(sorted(vars(self)), parts, strict=True))
        return other

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


def aggregate(cls: type) -> type:
    """Makes a class with annotated fields usable in kernels. Its methods may be `@jit` functions.

    Without an `__init__`, it takes its fields in order.
    """
    fields: dict[str, Any] = {}
    for ancestor in reversed(cls.__mro__):
        fields.update(getattr(ancestor, "__annotations__", {}))
    own_init = getattr(cls, "_own_init", None) if "__init__" not in vars(cls) else cls.__init__  # type: ignore[misc]

    def initialize(self: Any, *args: Any, _semantic: Any = None, **kwargs: Any) -> None:
        if own_init is not None:
            _run_initializer(own_init, self, args, kwargs)
        elif len(args) > len(fields):
            raise TypeError(f"{cls.__name__} has {len(fields)} fields, got {len(args)} values")
        else:
            for name, value in [*zip(fields, args, strict=False), *kwargs.items()]:
                setattr(self, name, value)
        for name in fields:
            if not hasattr(self, name):
                raise TypeError(f"{cls.__name__} was made without its field '{name}'")
            setattr(self, name, getattr(self, name))  # A default becomes the instance's own.

    def set_field(self: Any, name: str, value: Any) -> None:
        if name not in fields:
            raise AttributeError(f"{cls.__name__} has no field '{name}'")
        value = _semantics.normalize(value)
        is_tensor = fields[name] is tensor or str(fields[name]).rpartition(".")[2] == "tensor"
        vars(self)[name] = to_tensor(value) if is_tensor else value

    members: dict[str, Any] = {
        name: _as_method(member)
        for name, member in vars(cls).items()
        if isinstance(member, SourceFunction)
    }
    members.update(
        __init__=initialize,
        __setattr__=set_field,
        __module__=cls.__module__,
        __qualname__=cls.__qualname__,
        __doc__=cls.__doc__,
        _own_init=own_init,
    )
    return type(cls.__name__, (cls,) if issubclass(cls, Aggregate) else (cls, Aggregate), members)


@primitive
def aggregate_replace(instance: Any, **changes: Any) -> Any:
    """A copy of an aggregate, with the fields that `changes` names set to other values."""
    if not isinstance(instance, Aggregate):
        raise TypeError(f"tl.aggregate_replace needs an aggregate, got {instance!r}")
    copy = instance._with_parts(instance._parts())
    for name, value in changes.items():
        setattr(copy, name, value)
    return copy


def _run_initializer(init: Any, instance: Any, args: Any, kwargs: dict[str, Any]) -> None:
    if hasattr(init, "__triton_builtin__") or isinstance(init, SourceFunction):
        _semantics.call(init, (instance, *args), kwargs)
    else:
        init(instance, *args, **kwargs)


def _as_method(function: SourceFunction) -> Callable[..., Any]:
    @primitive
    def inline(*args: Any, **kwargs: Any) -> Any:
        return _semantics.call(function, args, kwargs)

    if hasattr(function, "_must_use_result"):
        vars(inline).update(_must_use_result=function._must_use_result)
    return inline
