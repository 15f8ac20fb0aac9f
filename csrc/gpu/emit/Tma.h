// Tensor maps, and the copies that TMA makes through them.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emitTensorMapAddress(Emitter &emitter, TensorMapAddressOp op);
void emitGlobalTable(Emitter &emitter, GlobalTableOp op);
void emitBuildTensorMap(Emitter &emitter, BuildTensorMapOp op);
void emitPrefetchTensorMap(Emitter &emitter, PrefetchTensorMapOp op);
void emitTmaLoad(Emitter &emitter, TmaLoadOp op);
void emitTmaStore(Emitter &emitter, TmaStoreOp op);

} // namespace despina::gpu
