#include "support/LaunchProgram.h"

#include "support/IntervalArithmetic.h"

namespace despina {

void evaluate(const LaunchProgram &program, std::span<const int64_t> parameters,
              const std::array<uint32_t, 3> &grid, std::span<Interval> results) {
  auto exactly = [](int64_t value) { return Interval{value, value}; };
  for (size_t i = 0; i < program.size(); ++i) {
    const LaunchStep &step = program[i];
    switch (step.op) {
    case LaunchStep::Op::Constant:
      results[i] = exactly(step.immediate);
      break;
    case LaunchStep::Op::Parameter:
      results[i] = exactly(parameters[step.immediate]);
      break;
    case LaunchStep::Op::NumPrograms:
      results[i] = exactly(grid[step.immediate]);
      break;
    default:
      results[i] = applyToIntervals(step.op, results[step.lhs], results[step.rhs], step.bits);
    }
  }
}

} // namespace despina
