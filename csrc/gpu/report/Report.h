// Report: the decisions in a finished GPU kernel as JSON, which `explain` puts into words.
//
//   by_hand      whether the kernel is written in Gluon
//   places       [file, line] for each place that the entries below name by number
//   lines        for the listing of each level, pairs of a line of text and its place
//   ops          in program order, each op that holds a decision, with its tiles and attributes
//
// It is made only along with the listings, so an ordinary compilation pays nothing for it.
#pragma once

#include "gpu/Context.h"
#include "gpu/report/NarrowAccesses.h"

#include <llvm/Support/JSON.h>

namespace despina::gpu {

class Report {
public:
  /// Records where each line of the kernel's present text came from.
  void traceListing(mlir::func::FuncOp kernel, llvm::StringRef stage);
  /// Records why accesses are narrow, which later passes no longer show. Call it once they have
  /// been annotated.
  void noteAccesses(mlir::func::FuncOp kernel, const Context &context);
  /// Requires every pass to have run.
  std::string finish(mlir::func::FuncOp kernel, const Context &context);

private:
  class Describer;

  unsigned placeOf(mlir::Operation *op);

  llvm::json::Array places;
  std::map<std::pair<std::string, unsigned>, unsigned> placeNumbers;
  llvm::json::Object lines;
  std::vector<NarrowAccess> narrow;
};

} // namespace despina::gpu
