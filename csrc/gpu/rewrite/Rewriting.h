// Small pieces of IR that several passes build.
#pragma once

#include "gpu/ir/Gpu.h"
#include "gpu/layout/Coalescing.h"

namespace despina::gpu {

/// `value` as an `i32`, or as an `i1`.
mlir::Value constantIndex(mlir::OpBuilder &builder, mlir::Location loc, int64_t value);
mlir::Value constantFlag(mlir::OpBuilder &builder, mlir::Location loc, bool value);

/// A swizzled shared tile like `tile` whose axes lie in `order`, fastest first.
BufferType bufferTypeFor(mlir::Type tile, llvm::ArrayRef<int32_t> order);

/// Row-major order.
llvm::SmallVector<int32_t, 4> lastAxisFirst(unsigned rank);

/// The pattern of a tile load, store, atomic or asynchronous copy.
MemoryPattern memoryPatternOf(mlir::Operation *access);

/// Whether cp.async, which moves at least 4 bytes, can do an annotated load.
bool isCopyable(tile::LoadOp load);

/// How many instructions each thread takes for an annotated access or copy.
unsigned vectorsPerThread(mlir::Operation *access, unsigned numWarps);

template <typename... Ops>
bool holds(mlir::Region &region) {
  auto find = [](mlir::Operation *op) {
    return mlir::WalkResult(mlir::failure(mlir::isa<Ops...>(op)));
  };
  return region.walk(find).wasInterrupted();
}

bool hasInnerLoop(mlir::scf::ForOp loop);
/// Whether `op` is a loop that copies its own tiles ahead. Its only barriers are then the
/// pipeline's. An outer loop may hold copies too, those of an inner loop's prologue.
bool isPipelined(mlir::Operation *op);

/// Adds loop-carried values, which at first go round unchanged. Returns the new loop, whose body
/// is the old one.
mlir::scf::ForOp carryAlso(mlir::scf::ForOp loop, mlir::ValueRange initial);
/// Sets what the next iteration gets for `carried`, an argument of a loop's body.
void yieldFor(mlir::Value carried, mlir::Value next);

/// Erases the ops that have no use and no effect, and the loop-carried values that only feed
/// themselves.
void eraseDeadCode(mlir::func::FuncOp kernel);

} // namespace despina::gpu
