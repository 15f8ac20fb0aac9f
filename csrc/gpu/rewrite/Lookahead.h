// Lookahead: computes a loop's addresses for an iteration that has not started yet.
//
// It copies the slice that some loads depend on, with its own loop index and its own copies of
// the carried values. Loads in the slice are masked off once the iteration is past the loop's
// end, so nothing is read that the program would not have read.
#pragma once

#include "gpu/Context.h"
#include "gpu/analysis/DependenceSlice.h"

namespace despina::gpu {

/// Whether something in `scope` orders later loads after itself, so that none may be issued early.
bool holdsLoadsBack(mlir::Operation *scope);

/// Why `load`, which is directly in `loop`'s body, may not be issued in an earlier iteration; null
/// if it may. What only the launcher can rule out is assumed through `guards`.
const Reason *whyNotAhead(tile::LoadOp load, mlir::scf::ForOp loop, tile::GuardBuilder &guards);

class Lookahead {
public:
  /// Runs ahead far enough to compute `wanted`, starting at the loop's first iteration.
  Lookahead(mlir::scf::ForOp loop, llvm::ArrayRef<mlir::Value> wanted);

  struct Iteration {
    /// From the body's values to this iteration's.
    mlir::IRMapping values;
    /// Whether the loop gets this far.
    mlir::Value exists;
  };

  /// Emits the slice for the next iteration.
  Iteration step(mlir::OpBuilder &builder);

  /// Makes the loop carry the state reached so far, followed by `extra`, so that the next `step`
  /// may be emitted in the body. Returns the body's arguments for `extra`.
  llvm::SmallVector<mlir::Value> enterLoop(mlir::ValueRange extra);
  /// Passes the state on to the loop's next iteration.
  void leaveLoop();

  mlir::scf::ForOp getLoop() const { return loop; }

private:
  void computeSlice();

  mlir::scf::ForOp loop;
  llvm::SmallVector<mlir::Value> wanted;
  std::optional<DependenceSlice> slice;
  /// The positions of the carried values that the slice reads.
  llvm::SmallVector<unsigned> carried;
  /// Whether the next iteration exists, its index, and its carried values.
  llvm::SmallVector<mlir::Value> state;
  llvm::SmallVector<mlir::Value> stateArguments;
};

} // namespace despina::gpu
