// Accesses to shared memory in which each element has an address of its own.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emitSharedGather(Emitter &emitter, SharedGatherOp op);
void emitSharedScatter(Emitter &emitter, SharedScatterOp op);
void emitClusterLoad(Emitter &emitter, ClusterLoadOp op);

} // namespace despina::gpu
