// What PlanProducer and PlanConsumerTma both ask of a load, and how either gives it to TMA.
#pragma once

#include "gpu/Context.h"
#include "tile/analysis/Effects.h"

namespace despina::gpu {

/// Whether `op` reads a tile that gains from going straight to shared memory.
bool suitsSharedMemory(mlir::Operation *op);
/// Whether it also lies in a loop, and is so large that waiting for it would stall the tensor
/// cores.
bool isLargeLoopLoad(mlir::Operation *op);

/// Whether `op` reads a vector, such as a bias or scales, after a loop of dots. The tensor cores
/// would be idle while it arrives.
bool isEpilogueVector(mlir::Operation *op);

/// The first loop that asks for a producer, reads through descriptors, or runs the chip's
/// fastest dots; or null.
mlir::scf::ForOp findLoopForTma(mlir::func::FuncOp kernel, const Context &context);

/// Why no load of the kernel may leave the program's order; null if loads may.
const Reason *whyKeptInOrder(mlir::func::FuncOp kernel, const Context &context);

class Transports {
public:
  Transports(mlir::func::FuncOp kernel, Context &context);

  /// Why `load` may not be issued apart from the rest of the kernel; null if it may. `address` is
  /// what it needs, and may be computed from tiles if `allowTiles`.
  const Reason *whyNotApart(mlir::Operation *load, mlir::ValueRange address, bool allowTiles,
                            tile::GuardBuilder &guards) const;

  /// Replaces `read` with a `gpu.mapped_read`, or returns why not.
  const Reason *useTma(tile::ReadOp read, Issuer issuer);

  /// Whether a tile at a tensor's edge may be loaded in pieces. See Edges.h.
  bool cutsEdges = true;

private:
  unsigned intern(const TensorMapRecipe &recipe);

  mlir::func::FuncOp kernel;
  Context &context;
  llvm::SmallVector<std::pair<mlir::Operation *, tile::Targets>> writes;
};

} // namespace despina::gpu
