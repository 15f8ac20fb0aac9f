// The ops that feed shared memory asynchronously: cp.async, and a producer warp with TMA.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emitAsyncCopy(Emitter &emitter, AsyncCopyOp op);
void emitSpecialize(Emitter &emitter, SpecializeOp op);
void emitSignalWait(Emitter &emitter, SignalWaitOp op);
void emitSignalArrive(Emitter &emitter, SignalArriveOp op);
void emitAsyncArrive(Emitter &emitter, AsyncArriveOp op);
void emitTurn(Emitter &emitter, TurnOp op);
void emitTmaLoad(Emitter &emitter, TmaLoadOp op);

} // namespace despina::gpu
