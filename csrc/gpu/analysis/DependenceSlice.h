// DependenceSlice: the part of a region that some ops depend on, through data and control flow.
//
// Of an `scf.for` or `scf.if` it takes only the results that matter. It is how a pipeline finds
// the address arithmetic to run ahead, a producer warp finds its program, and dead code is found.
#pragma once

#include "gpu/ir/Gpu.h"

#include <llvm/ADT/DenseSet.h>
#include <mlir/IR/IRMapping.h>

namespace despina::gpu {

class DependenceSlice {
public:
  /// Values from outside `scope` are taken as given. If `scope` is a loop's body, the slice
  /// follows its carried values round the loop.
  explicit DependenceSlice(mlir::Region &scope) : scope(scope) {}

  void add(mlir::Operation *op);
  void add(mlir::Value value);

  bool contains(mlir::Operation *op) const { return ops.contains(op); }
  bool contains(mlir::Value value) const { return values.contains(value); }
  /// In program order, nested ones included.
  llvm::SmallVector<mlir::Operation *> operations() const;

  /// Copies the slice, without the scope's terminator, to the builder's insertion point.
  void clone(mlir::OpBuilder &builder, mlir::IRMapping &mapping) const;
  /// Deletes everything else in the scope.
  void eraseRest();

private:
  void visit(mlir::Operation *op);
  void visit(mlir::Value value);
  void drain();
  void cloneBlock(mlir::Block &block, mlir::OpBuilder &builder, mlir::IRMapping &mapping) const;
  void eraseIn(mlir::Block &block);
  /// Drops the results of a loop or conditional that are not `kept`, with all that goes with them.
  static void narrow(mlir::Operation *op, const llvm::BitVector &kept);
  llvm::BitVector keptResults(mlir::Operation *op) const;

  mlir::Region &scope;
  llvm::DenseSet<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> values;
  llvm::SmallVector<mlir::Value> worklist;
};

} // namespace despina::gpu
