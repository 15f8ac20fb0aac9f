// Telling a tile's real elements from its padding, which gpu/layout/Padding.h describes.
#pragma once

#include "gpu/emit/Emitter.h"
#include "gpu/layout/Padding.h"

namespace despina::gpu {

/// The coordinate along `axis` of the element in this thread's first register.
llvm::Value *threadCoordinate(Emitter &emitter, mlir::Value tile, unsigned axis);

/// Whether this thread holds a real element in that register of a tile or scalar: null if every
/// thread does, and a constant false if none does.
llvm::Value *holdsReal(Emitter &emitter, mlir::Value value, unsigned index);

/// The registers of a tile or scalar that are not idle.
llvm::SmallVector<unsigned> busyRegisters(mlir::Value value);

void emitPad(Emitter &emitter, PadOp op);

} // namespace despina::gpu
