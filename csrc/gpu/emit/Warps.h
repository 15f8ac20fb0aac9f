// Warp roles, and the mbarriers between them.
#pragma once

#include "gpu/emit/Emitter.h"
#include "gpu/emit/ptx/Shared.h"

namespace despina::gpu {

void emitPartitions(Emitter &emitter, PartitionsOp op);
void emitOneThread(Emitter &emitter, OneThreadOp op);

ptx::SharedAddress mbarrierAt(Emitter &emitter, mlir::TypedValue<BufferType> ring,
                              mlir::Value index);
void emitMbarrierInit(Emitter &emitter, MbarrierInitOp op);
void emitMbarrierInvalidate(Emitter &emitter, MbarrierInvalidateOp op);
void emitMbarrierWait(Emitter &emitter, MbarrierWaitOp op);
void emitMbarrierArrive(Emitter &emitter, MbarrierArriveOp op);
void emitMbarrierSignal(Emitter &emitter, MbarrierSignalOp op);

} // namespace despina::gpu
