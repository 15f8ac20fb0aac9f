// LaunchProgram: integer arithmetic that the launcher does before it starts a kernel.
//
// Some facts that a fast path needs are known only at launch: that an index never goes below
// zero, that a stride is a multiple of 16 bytes. The compiler writes them as a straight-line
// program over the kernel's parameters and its grid. Each step yields an interval that holds its
// value in every program of the grid; a step that depends on parameters alone yields one number.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace despina {

/// The signed integers from `low` to `high`, both included.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;
};

struct LaunchStep {
  enum class Op : uint8_t {
    Constant,    ///< `immediate`
    Parameter,   ///< integer or pointer parameter number `immediate`
    NumPrograms, ///< the grid's extent along axis `immediate`
    Between,     ///< anything from the least value of `lhs` to the greatest of `rhs`
    Add,
    Subtract,
    Multiply,
    Divide,    ///< rounds toward zero
    Remainder, ///< takes the dividend's sign
    Min,
    Max,
  };

  Op op = Op::Constant;
  /// A result that may not fit this many signed bits has wrapped, and so may be anything.
  uint8_t bits = 64;
  /// Earlier steps.
  uint32_t lhs = 0;
  uint32_t rhs = 0;
  int64_t immediate = 0;

  bool operator==(const LaunchStep &) const = default;
};

using LaunchProgram = std::vector<LaunchStep>;

/// Writes each step's interval to `results`. Integer parameters arrive sign-extended.
void evaluate(const LaunchProgram &program, std::span<const int64_t> parameters,
              const std::array<uint32_t, 3> &grid, std::span<Interval> results);

} // namespace despina
