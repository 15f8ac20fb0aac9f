"""The two names of Triton's extension that PyTorch and vLLM use."""

from types import SimpleNamespace

from despina.knobs import get_cache_invalidating_env_vars

__all__ = ["get_cache_invalidating_env_vars", "ir"]

#: PyTorch makes an MLIR context to pass to `ASTSource.make_ir`, which has no use for one here.
ir = SimpleNamespace(context=object, load_dialects=lambda context: None)
