"""`cp.async`, mbarriers and `mma.sync`."""

from despina.experimental.gluon.language.nvidia.ampere import async_copy, mbarrier
from despina.language._gluon.products import mma_v2
from despina.language._gluon.tiles import CachePolicy, FractionalEvictionPolicy

__all__ = ["CachePolicy", "FractionalEvictionPolicy", "async_copy", "mbarrier", "mma_v2"]
