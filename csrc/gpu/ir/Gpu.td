include "gpu/ir/BufferOps.td"
include "gpu/ir/DotOps.td"
include "gpu/ir/RegisterOps.td"
include "gpu/ir/WarpOps.td"
