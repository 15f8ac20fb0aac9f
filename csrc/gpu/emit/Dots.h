// The rungs of the dot ladder that add up in registers.
#pragma once

#include "gpu/emit/Emitter.h"
#include "gpu/emit/ptx/Matrix.h"

namespace despina::gpu {

/// Of an operand in registers or in any memory. A byte that `isPacked` holds two of e2m1.
ptx::MatrixType matrixTypeOf(mlir::Value operand, bool isPacked = false);

void emitWgmma(Emitter &emitter, WgmmaOp op);
void emitWgmmaWait(Emitter &emitter, WgmmaWaitOp op);
void emitMma(Emitter &emitter, MmaOp op);
void emitFmaDot(Emitter &emitter, FmaDotOp op);

} // namespace despina::gpu
