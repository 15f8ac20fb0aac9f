// The ladder of dot instructions, and the layouts that go with each rung.
#pragma once

#include "gpu/Context.h"
#include "gpu/layout/Fragments.h"

namespace despina::gpu {

struct DotChoice {
  DotInstruction instruction;
  /// Why the rung above was declined.
  const Reason *why = nullptr;
};

DotChoice chooseInstruction(tile::DotOp dot, const Context &context);

/// Whether it runs beside the threads, and reads its operands from shared memory.
inline bool isAsynchronous(DotInstruction instruction) {
  return instruction == DotInstruction::Tcgen05 || instruction == DotInstruction::Wgmma;
}

/// Why a block of this kernel must not reserve tensor memory; null if it may.
const Reason *whyNoTensorMemory(mlir::func::FuncOp kernel);

/// Whether `value` reaches the left or right operand of a `tile.dot` in the same region, through
/// any arithmetic.
bool feedsDot(mlir::Value value);

/// Whether a dot's operand is more than a loaded tile, perhaps transposed or reshaped.
bool isComputed(mlir::Value operand);

/// Whether `value` reaches the pointers or the mask of a load, as a gather's indices do.
bool feedsLoad(mlir::Value value);

/// The layout of the result of a `gpu.wgmma`, `gpu.mma` or `gpu.fma_dot`.
Layout accumulatorLayout(mlir::Operation *dot, unsigned numWarps);

/// The layout of a register operand, when the result has the layout `accumulator`.
Layout operandLayout(mlir::Operation *dot, Side side, const Layout &accumulator);

/// The scales of one operand of a `gpu.mma`, or null, and their layout.
mlir::OpOperand *scalesOf(mlir::Operation *dot, Side side);
Layout scalesLayout(mlir::Operation *dot, Side side, const Layout &accumulator);

inline bool isGpuDot(mlir::Operation *op) { return mlir::isa<WgmmaOp, MmaOp, FmaDotOp>(op); }

} // namespace despina::gpu
