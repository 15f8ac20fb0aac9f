#include "tile/analysis/Steps.h"

#include "support/IntervalArithmetic.h"

namespace despina::tile {

using enum LaunchStep::Op;

uint32_t anything(GuardBuilder &steps, unsigned bits) {
  const Interval all = anyInteger(bits);
  return steps.combine(Between, steps.constant(all.low), steps.constant(all.high));
}

uint32_t either(GuardBuilder &steps, uint32_t first, uint32_t second) {
  return steps.combine(Between, steps.combine(Min, first, second),
                       steps.combine(Max, first, second));
}

LaunchProgram stepsFor(const LaunchProgram &program, llvm::ArrayRef<uint32_t *> results) {
  LaunchProgram kept;
  llvm::DenseMap<uint32_t, uint32_t> renumbered;
  std::function<void(uint32_t *)> keep = [&](uint32_t *number) {
    if (!renumbered.contains(*number)) {
      LaunchStep step = program[*number];
      if (hasOperands(step)) {
        keep(&step.lhs);
        keep(&step.rhs);
      }
      renumbered[*number] = kept.size();
      kept.push_back(step);
    }
    *number = renumbered[*number];
  };
  llvm::for_each(results, keep);
  return kept;
}

} // namespace despina::tile
