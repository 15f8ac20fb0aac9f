// Steps: idioms for writing launch programs.
#pragma once

#include "tile/analysis/Guards.h"

namespace despina::tile {

/// The step that holds every signed integer of this width.
uint32_t anything(GuardBuilder &steps, unsigned bits);
/// The step that holds all that two others do.
uint32_t either(GuardBuilder &steps, uint32_t first, uint32_t second);

/// The part of `program` that the `results` need. Renumbers those to match.
LaunchProgram stepsFor(const LaunchProgram &program, llvm::ArrayRef<uint32_t *> results);

inline bool hasOperands(const LaunchStep &step) {
  using enum LaunchStep::Op;
  return step.op != Constant && step.op != Parameter && step.op != NumPrograms;
}

} // namespace despina::tile
