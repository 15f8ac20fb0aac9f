"""The blocks of a cluster."""

from despina.language._gluon.roles import cluster_barrier as barrier
from despina.language._gluon.roles import cluster_rank as rank

__all__ = ["barrier", "rank"]
