// DivergentCode: keeps barriers out of the code that only some of a program's threads run.
//
// A barrier there would wait for threads that never come. Under a branch on the thread's index,
// each thread is on its own, as in CUDA: nothing orders its accesses with another's, and an op that
// needs all threads is an error.
//
// A branch on any other result of inline PTX is mostly taken by all threads, whose accesses must
// then keep their order. So the threads vote, and its barriers run only if they all agree:
//
//   if flag:                      together = all threads have flag
//     store; barrier; load  ==>   if flag:
//                                   store; if together: barrier; load
#pragma once

#include "gpu/Context.h"
#include "tile/analysis/Divergence.h"

namespace despina::gpu {

class DivergentCode {
public:
  /// Lets each thread make its own volatile loads, where they differ from its neighbours'. Throws
  /// KernelError for an op that needs threads which will not be there.
  DivergentCode(mlir::func::FuncOp kernel, const Context &context);

  /// Whether `op` is a branch or a loop that must hold no barrier, or that may not reach its own.
  bool isPerThread(mlir::Operation *op) const { return perThread.contains(op); }
  bool needsVote(mlir::Operation *op) const { return voting.contains(op); }

  /// Makes those of `barriers` that are in branches and loops which need a vote depend on it.
  void addVotes(const llvm::DenseSet<mlir::Operation *> &barriers);

private:
  mlir::func::FuncOp kernel;
  unsigned ownWarps;
  llvm::DenseSet<mlir::Operation *> perThread, voting;
};

} // namespace despina::gpu
