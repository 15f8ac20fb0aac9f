// Recomputation: which tiles are never held, but worked out again wherever they are read.
//
// They are the views, and the integer arithmetic behind addresses and masks. Keeping the latter as
// formulas is what lets a nest see that its lanes are adjacent and all in bounds.
#pragma once

#include "cpu/lower/Position.h"

namespace despina::cpu::lower {

class Recomputation {
public:
  /// Where an op needs a recomputed tile in memory, gives it a copy: a `tile.hint` of no promise.
  explicit Recomputation(mlir::func::FuncOp kernel);

  bool contains(mlir::Value value) const { return formulas.contains(value); }

  /// Calls `visit` with each scalar and each held element that `element` is computed from.
  void forEachSource(const Element &element, llvm::function_ref<void(const Element &)> visit) const;

  /// The held tile of which `element` is a view.
  Element viewed(const Element &element) const;

  /// How much an integer or a pointer changes with `counter`, supposing that nothing wraps around.
  /// This only steers choices. It is empty if the change is irregular, or known only at run time.
  std::optional<int64_t> likelyStride(const Element &element, unsigned counter) const;

private:
  struct Formula {
    /// The ops that it takes, counting shared ones each time.
    unsigned cost = 0;
    bool readsHeldTile = false;
  };

  void consider(mlir::Operation *op, bool feedsAccess);
  void insertCopies(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Formula> formulas;
};

/// The pointers and the mask of a load, a store or an atomic. Other ops have neither.
struct Access {
  explicit Access(mlir::Operation *op);

  mlir::Value pointers;
  mlir::Value mask;
};

} // namespace despina::cpu::lower
