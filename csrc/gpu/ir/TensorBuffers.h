// What passes ask of tiles in tensor memory.
#pragma once

#include "gpu/ir/Gpu.h"
#include "gpu/layout/TensorMemory.h"

namespace despina::gpu {

/// The type in which `tile` is an accumulator or a left operand, and that in which it is scales.
TensorBufferType tensorMatrixType(mlir::Type tile);
TensorBufferType tensorScalesType(mlir::Type tile);

inline LinearMap placesOf(mlir::Value buffer) {
  return LinearMap(mlir::cast<TensorBufferType>(buffer.getType()).getPlaces());
}

/// The tile that a `gpu.tensor_load` or `gpu.tensor_store` moves, at both of its ends.
struct TensorTransfer {
  mlir::Value tile, buffer;

  /// Nothing for any other op.
  static std::optional<TensorTransfer> of(mlir::Operation *op);

  Layout usualLayout(unsigned numWarps) const;
  bool isPossible() const;
};

/// The allocation that `buffer` is, or is a stage or view of. Null for any other value.
TensorAllocOp tensorAllocationOf(mlir::Value buffer);

/// Whether `operand` of a dot that has `scales` holds two 4-bit floats in each byte.
inline bool isPacked(mlir::Value operand, mlir::ValueRange scales) {
  return !scales.empty() && tileTypeOf(operand).getElementType().isInteger();
}

/// Nothing if `gpu.tensor_mma` cannot read that operand from a buffer of `type`.
std::optional<MatrixDescriptor> describeTensorOperand(BufferType type, unsigned kAxis,
                                                      bool isPacked);

/// What the kernel reserves; 0 if it has no tensor memory.
uint32_t tensorColumnsOf(mlir::func::FuncOp kernel);

} // namespace despina::gpu
