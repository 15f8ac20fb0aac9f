// Schedule: group a kernel's ops into loop nests, and put those in order.
//
// Each block is walked backward. An op on tiles joins the nest of its first reader, if that reads
// it element for element and no access in between conflicts with it. Its result then stays in a
// register, and goes to the scratch area only if a later step reads it too. Softmax becomes:
//
//   nest { x = load (held); peak = max x }
//   nest { e = exp(x - peak) (held); total = sum e }
//   nest { store e / total }
//
// A store or a reduction has no such reader, and joins the next nest of its shape where it can.
#pragma once

#include "cpu/Compile.h"
#include "cpu/lower/StoredPart.h"
#include "tile/analysis/Effects.h"

#include <list>

namespace despina::cpu::lower {

/// A loop nest, or one op that is lowered by itself.
struct Step {
  struct Read {
    Element element;
    /// Whether each element is read before that of a result is written, and never after.
    bool isElementwise;
  };

  bool isNest() const { return !extents.empty(); }

  /// Arithmetic on scalars, which runs first.
  llvm::SmallVector<mlir::Operation *, 0> scalars;
  /// In program order.
  llvm::SmallVector<mlir::Operation *, 1> ops;
  /// The held tiles that it reads, apart from those that only its nested blocks do.
  std::vector<Read> reads;

  /// A nest's counters.
  Extents extents;
  /// The counter whose consecutive values are the lanes of a vector.
  std::optional<unsigned> laneCounter;

  /// For a dot, the nests that load `a` and `b`. Each runs only if its tile is no plain matrix.
  std::array<std::unique_ptr<Step>, 2> operandLoads;
  /// For a dot, what bounds the part of it that is needed.
  StoredPart stored;

  mlir::Block *block = nullptr;
  Step *parent = nullptr;
  /// The number of steps after it in its block.
  size_t followers = 0;
  tile::Effects effects;
};

class Schedule {
public:
  Schedule(mlir::func::FuncOp kernel, const Recomputation &recomputation, const Options &options);

  std::list<Step> &stepsOf(mlir::Block &block) { return steps.at(&block); }
  const std::list<Step> &stepsOf(mlir::Block &block) const { return steps.at(&block); }
  bool isScheduled(mlir::Block &block) const { return steps.contains(&block); }

  /// Whether a result of an op in a nest is read outside that nest.
  bool escapes(mlir::Value result) const { return escaping.contains(result); }

  /// The pairs of parameters that were taken not to overlap.
  std::set<std::pair<uint32_t, uint32_t>> disjoint;

private:
  friend class Scheduler;

  std::map<mlir::Block *, std::list<Step>> steps;
  llvm::DenseSet<mlir::Value> escaping;
};

/// The shape of the nest that `op` can be part of; none if it is lowered by itself.
std::optional<llvm::ArrayRef<int64_t>> nestShapeOf(mlir::Operation *op);

} // namespace despina::cpu::lower
