// FactAnalysis: the address analysis. It finds the facts of every integer and pointer in a kernel.
#pragma once

#include "tile/analysis/Facts.h"
#include "tile/ir/Tile.h"

#include <llvm/ADT/SetVector.h>

namespace despina::tile {

class FactAnalysis {
public:
  /// Says whether the analysis may take it on trust that no element of a value is negative.
  using MayAssume = llvm::function_ref<bool(mlir::Value)>;

  /// The results describe the kernel as it is now.
  explicit FactAnalysis(mlir::func::FuncOp kernel, MayAssume mayAssume = nullptr);

  Facts of(mlir::Value value) const;
  /// Finds the facts of a new op that has no regions, from those of its operands.
  void include(mlir::Operation *op);
  /// The values that were taken to be non-negative. Each improved some fact.
  llvm::ArrayRef<mlir::Value> assumptions() const { return assumed.getArrayRef(); }

private:
  void visit(mlir::Block &block, mlir::Value knownTrue = nullptr);
  void visitRegions(mlir::Operation *op);
  void visitFor(mlir::scf::ForOp loop);
  void visitWhile(mlir::scf::WhileOp loop);
  void visitIf(mlir::scf::IfOp branch);
  /// Weakens the facts of `targets` to cover `sources` too. Returns whether any changed.
  bool widen(mlir::ValueRange targets, mlir::ValueRange sources);
  void assign(mlir::ValueRange targets, mlir::ValueRange sources);

  using Overridden = llvm::SmallVector<std::pair<mlir::Value, Facts>>;
  void learn(mlir::Value knownTrue, Overridden &overridden);

  Facts infer(mlir::OpResult result);
  Facts inferArithmetic(mlir::Operation *op, unsigned width);
  Facts inferDivision(mlir::Operation *op);
  Facts inferFromOperands(mlir::OpResult result) const;

  /// Valid only during construction.
  MayAssume mayAssume;
  llvm::DenseMap<mlir::Value, Facts> known;
  llvm::SetVector<mlir::Value> assumed;
};

} // namespace despina::tile
