// DenseScratch: an op's scratch as a tile in row-major order, with no room for padding.
#pragma once

#include "gpu/emit/ScratchArrays.h"
#include "gpu/emit/ptx/Memory.h"

namespace despina::gpu {

class DenseScratch {
public:
  DenseScratch(Emitter &emitter, mlir::Operation *op);

  /// Each moves the real elements of a tile. The two may differ in shape, as a reshape's do.
  void store(mlir::Value tile);
  void load(mlir::Value tile);

  /// Stores `values` from the element at `coordinates` on, in a tile of `axes`.
  void store(const Axes &axes, llvm::ArrayRef<llvm::Value *> coordinates, const Registers &values,
             llvm::Value *enabled);
  /// The converse, for `count` values. They are zero where it is not enabled.
  Registers load(const Axes &axes, llvm::ArrayRef<llvm::Value *> coordinates, unsigned count,
                 llvm::Value *enabled);

  /// The coordinates of the element in one of this thread's registers.
  Registers coordinatesOf(mlir::Value tile, unsigned index);

private:
  ptx::Access accessTo(const Axes &axes, llvm::ArrayRef<llvm::Value *> coordinates, unsigned count,
                       llvm::Value *enabled);

  Emitter &emitter;
  ScratchArrays scratch;
  mlir::Type element;
};

} // namespace despina::gpu
