"""Gluon: the kernel language, with layouts, shared memory and synchronisation left to its author.

`despina.experimental.gluon` gives these names their public places. A function here checks its
arguments, and then builds ops of the `gpu` dialect's explicit level.
"""
