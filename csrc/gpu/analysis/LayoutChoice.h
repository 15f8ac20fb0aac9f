// LayoutChoice: decides the layout of every tile in a kernel, once.
//
// Index arithmetic, masks and small loads are *flexible*: they cost no communication in any
// layout, so they get none here and are recomputed for each use. The other tiles take their
// layouts from anchors, most important first: dots, then memory accesses by loop-weighted size.
// A layout spreads from its anchor along every edge that is free to cross, until it meets a tile
// that already has one. Only there is a conversion needed.
//
// In a kernel that was written by hand, the author's layouts are the first anchors. Until
// `split-clusters`, its blocks count as further warps.
#pragma once

#include "gpu/Context.h"
#include "gpu/layout/Coalescing.h"

#include <deque>

namespace despina::gpu {

/// A load, store or atomic on a tile of pointers.
bool isTileAccess(mlir::Operation *op);
/// Whether all of an op's tiles share one layout because it works position by position.
bool isPositionwise(mlir::Operation *op);

/// Whether `op` can make its tile in any layout, given its operands in layouts to match.
bool isRepeatable(mlir::Operation *op);

/// The layout of `tile.join`'s result, and the converse if the last axis is in registers.
Layout joinedLayout(const Layout &half);
std::optional<Layout> splitLayout(const Layout &whole);
/// The layout of a reduction's results.
Layout reducedLayout(tile::ReduceOp reduce, const Layout &source);

class LayoutChoice {
public:
  LayoutChoice(mlir::func::FuncOp kernel, Context &context);

  bool isFlexible(mlir::Value value) const { return flexible.contains(value); }
  /// The chosen layout; for a flexible tile, a plain one.
  Layout of(mlir::Value value) const;
  /// The layout in which an access, an asynchronous copy or a `TensorTransfer` touches memory.
  const Layout &ofAccess(mlir::Operation *access) const { return accesses.at(access); }

private:
  void findFlexible(mlir::Operation *op);
  void anchorTensorMemory(mlir::func::FuncOp kernel);
  void anchorPinned(mlir::Operation *op);
  void anchorDots(mlir::func::FuncOp kernel);
  void anchorStates(mlir::func::FuncOp kernel);
  void anchorAccess(mlir::Operation *access);
  Layout copyLayout(mlir::Operation *copy, const MemoryPattern &pattern);
  Layout layoutBeside(const Layout &data, mlir::Operation *access, const MemoryPattern &pattern);
  std::optional<Layout> freeLayout(mlir::Operation *access, const MemoryPattern &pattern);
  Layout plainLayout(mlir::Value value) const;
  const Layout *find(mlir::Value value) const;
  unsigned warpsIn(mlir::Region *region) const;

  /// Gives `value` this layout unless it has one, or needs none.
  void offer(mlir::Value value, const Layout &layout);
  void spread();
  void spreadThroughOp(mlir::Operation *op, mlir::Value from, const Layout &layout);

  Context &context;
  unsigned numWarps;
  unsigned blocksPerProgram;
  /// A kernel that speaks of threads may count on which of them holds an element.
  bool seesThreads;
  llvm::DenseSet<mlir::Value> flexible;
  llvm::DenseMap<mlir::Value, Layout> chosen;
  llvm::DenseMap<mlir::Operation *, Layout> accesses;
  /// Values that control flow passes to one another.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 2>> tied;
  std::deque<mlir::Value> frontier;
};

/// Calls `visit` with each operand that control flow passes on, and the value that receives it. A
/// loop's results count as its carried arguments, and a `while`'s as its body's.
void forEachPassedOperand(mlir::Operation *op,
                          llvm::function_ref<void(mlir::OpOperand &, mlir::Value)> visit);
/// The block argument that stands for `result` of a loop, if any.
mlir::Value carrierOf(mlir::OpResult result);

} // namespace despina::gpu
