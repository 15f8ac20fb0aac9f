"""Despina, under Triton's name. `despina.install_as_triton()` puts this package on the path."""

from typing import Any

import despina as _despina
from despina._alias import _redirect_submodules, _rename_language
from despina.language._rules import rules as _rules

from . import _C as _C

#: The level of Triton's API that Despina offers. Its own version is `despina.__version__`.
__version__ = _rules().version
__all__ = list(_despina.__all__)
_is_despina = True

globals().update({_name: getattr(_despina, _name) for _name in __all__})
_rename_language()
_redirect_submodules()


def __getattr__(name: str) -> Any:
    return getattr(_despina, name)
