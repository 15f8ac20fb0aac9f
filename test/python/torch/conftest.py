"""PyTorch's compiler over Despina: here `import triton` gives Despina, as in test/cases."""

import importlib
import logging

import pytest


@pytest.hookimpl(trylast=True)  # after the shared configuration has made Despina importable
def pytest_configure():
    importlib.import_module("despina").install_as_triton()


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path, monkeypatch, caplog):
    """Empty caches and no workers, with Inductor writing its CPU kernels for Despina too."""
    import torch._inductor.config
    import torch._inductor.utils

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    torch.compiler.reset()
    torch._inductor.utils.clear_caches()
    # PyTorch only logs a failure to learn what a kernel writes, or to run one of its configs.
    for name in ("torch._dynamo", "torch._inductor"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [caplog.handler])
    # Naming a vector width spares Inductor from compiling probes for one.
    settings = {"cpu_backend": "triton", "compile_threads": 1, "cpp.vec_isa_ok": False}
    with torch._inductor.config.patch(settings):
        yield
    for record in caplog.get_records("call"):
        assert record.levelno < logging.ERROR and "assuming every input" not in record.getMessage()
