// Divergence: where the threads of a program may part ways.
//
// Every thread holds its own copy of a scalar. The copies are equal unless inline PTX made one, and
// then a branch or a loop that depends on it may be run by only some threads:
//
//   if thread_index() < peers:      # the handshake of kernels that span several GPUs
//       signal(peer); wait(peer)
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

/// Whether inline PTX in `op` can see how programs are made of blocks, warps and threads. Such a
/// kernel must get exactly the warps that it asks for, and a block for each program.
bool speaksOfThreads(mlir::Operation *op);

/// From the least divergent to the most.
enum class Agreement : uint8_t {
  /// All threads have the same value.
  Uniform,
  /// It comes from inline PTX, such as a poll of a flag, so only running it can tell.
  Unknown,
  /// It is computed from the thread's index.
  PerThread
};

class Divergence {
public:
  explicit Divergence(mlir::func::FuncOp kernel);

  Agreement of(mlir::Value value) const { return values.lookup(value); }
  /// Of what decides whether, and how often, the regions of a branch or a loop run.
  Agreement ofControl(mlir::Operation *op) const;
  /// Of all the branches and loops that hold `op`.
  Agreement around(mlir::Operation *op) const;

private:
  Agreement ofAll(mlir::ValueRange range) const;
  Agreement infer(mlir::Value value, mlir::Operation *owner) const;

  llvm::DenseMap<mlir::Value, Agreement> values;
};

} // namespace despina::tile
