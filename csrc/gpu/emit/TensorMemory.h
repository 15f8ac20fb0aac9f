// The ops of TensorMemoryOps.td. A buffer in tensor memory is its `i32` address.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emit(Emitter &emitter, TensorReserveOp op);
void emit(Emitter &emitter, TensorReleaseOp op);
void emit(Emitter &emitter, TensorAllocOp op);
void emit(Emitter &emitter, TensorIndexOp op);
void emit(Emitter &emitter, TensorViewOp op);
void emit(Emitter &emitter, TensorLoadOp op);
void emit(Emitter &emitter, TensorStoreOp op);
void emit(Emitter &emitter, TensorMmaOp op);
void emit(Emitter &emitter, TensorCommitOp op);
void emit(Emitter &emitter, TensorWaitOp op);

} // namespace despina::gpu
