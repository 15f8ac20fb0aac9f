// gpu.warp_store: from registers to global memory, through `stmatrix` and TMA.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emitWarpStore(Emitter &emitter, WarpStoreOp op);

} // namespace despina::gpu
