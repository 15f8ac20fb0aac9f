// Picking: a gather or slice whose elements all stay in their warps needs no shared memory.
#pragma once

#include "gpu/emit/DenseScratch.h"

namespace despina::gpu {

/// Sets the op's result. `originOf` gives the coordinates in the source for one of its registers.
void emitPicks(Emitter &emitter, mlir::Operation *op,
               llvm::function_ref<Coordinates(unsigned)> originOf);

} // namespace despina::gpu
