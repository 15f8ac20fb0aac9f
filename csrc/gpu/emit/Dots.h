// The three rungs of the dot ladder.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emitWgmma(Emitter &emitter, WgmmaOp op);
void emitWgmmaWait(Emitter &emitter, WgmmaWaitOp op);
void emitMma(Emitter &emitter, MmaOp op);
void emitFmaDot(Emitter &emitter, FmaDotOp op);

} // namespace despina::gpu
