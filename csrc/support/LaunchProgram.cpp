#include "support/LaunchProgram.h"

#include "support/Error.h"
#include "support/IntervalArithmetic.h"
#include "support/LaunchRules.h"

#include <cstddef>

namespace despina {

#define SAME_FIELD(Ours, Cs, field)                                                                \
  static_assert(offsetof(Ours, field) == offsetof(Cs, field) &&                                    \
                sizeof(Ours::field) == sizeof(Cs::field) && sizeof(Ours) == sizeof(Cs))
SAME_FIELD(Interval, rules::interval, low);
SAME_FIELD(Interval, rules::interval, high);
SAME_FIELD(LaunchStep, rules::step, op);
SAME_FIELD(LaunchStep, rules::step, bits);
SAME_FIELD(LaunchStep, rules::step, lhs);
SAME_FIELD(LaunchStep, rules::step, rhs);
SAME_FIELD(LaunchStep, rules::step, immediate);

#define SAME_OP(Ours, CS) static_assert(int(LaunchStep::Op::Ours) == rules::STEP_##CS)
SAME_OP(Constant, CONSTANT);
SAME_OP(Parameter, PARAMETER);
SAME_OP(NumPrograms, NUM_PROGRAMS);
SAME_OP(Between, BETWEEN);
SAME_OP(Add, ADD);
SAME_OP(Subtract, SUBTRACT);
SAME_OP(Multiply, MULTIPLY);
SAME_OP(Divide, DIVIDE);
SAME_OP(Remainder, REMAINDER);
SAME_OP(Min, MIN);
SAME_OP(Max, MAX);

Interval applyToIntervals(LaunchStep::Op op, Interval lhs, Interval rhs, unsigned bits) {
  require(op >= LaunchStep::Op::Between, "this launch step takes no operands");
  const auto [low, high] = rules::combine(unsigned(op), *rules::inC(&lhs), *rules::inC(&rhs), bits);
  return {low, high};
}

void evaluate(const LaunchProgram &program, std::span<const int64_t> parameters,
              const std::array<uint32_t, 3> &grid, std::span<Interval> results) {
  rules::evaluate(rules::inC(program.data()), program.size(),
                  reinterpret_cast<const uint64_t *>(parameters.data()), grid.data(),
                  rules::inC(results.data()));
}

std::string_view rules::source() {
#pragma clang diagnostic ignored "-Wc23-extensions"
  static constexpr char text[] = {
#embed "LaunchRules.inc"
  };
  return {text, sizeof text};
}

} // namespace despina
