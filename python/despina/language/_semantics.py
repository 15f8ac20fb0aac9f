"""The language's typing rules, which are in C++. They work only while a kernel is compiled."""

from despina._C import semantics

globals().update((name, value) for name, value in vars(semantics).items() if name[0] != "_")
