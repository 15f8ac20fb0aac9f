// Asynchronous copies into shared memory.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emitAsyncCopy(Emitter &emitter, AsyncCopyOp op);

} // namespace despina::gpu
