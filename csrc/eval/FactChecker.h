// FactChecker: holds the address analysis, and the launcher's bounds, to the real values.
#pragma once

#include "eval/Frame.h"
#include "tile/analysis/FactAnalysis.h"
#include "tile/analysis/Guards.h"

namespace despina::eval {

class FactChecker {
public:
  explicit FactChecker(mlir::func::FuncOp kernel);

  /// The step that checks `value` once it is in `slot`; empty if nothing is claimed of it.
  Step check(mlir::Value value, Slot slot);

  /// Gives `Frame::launchBounds`, for the steps made so far.
  const LaunchProgram &launchProgram() const { return guards.program(); }

private:
  tile::FactAnalysis proved;
  /// With every assumption that the analysis would like to make.
  tile::FactAnalysis hoped;
  tile::GuardBuilder guards{true};
};

} // namespace despina::eval
