// Budget: counts what a walk has done, and throws Mistake when that passes one of the limits.
#pragma once

#include "frontend/Objects.h"

namespace despina::frontend {

class Budget {
public:
  void countStatement();
  /// `depth` is how many calls are being inlined already.
  void countCall(unsigned depth);

  /// Lives for one level of the walker's recursion, which runs on its caller's stack.
  class Recursion {
  public:
    explicit Recursion(Budget &budget);
    Recursion(const Recursion &) = delete;
    ~Recursion() { --budget.recursion; }

    Budget &budget;
  };

  /// Lives while the inside of a run-time branch or loop is walked.
  class Nesting {
  public:
    explicit Nesting(Budget &budget);
    Nesting(const Nesting &) = delete;
    ~Nesting() { --recursion.budget.nesting; }

  private:
    Recursion recursion;
  };

  /// The trips of a loop or a comprehension over a compile-time iterable.
  class Unrolling {
  public:
    Unrolling(Budget &budget, py::handle iterable);
    Unrolling(const Unrolling &) = delete;
    ~Unrolling();

    /// Begins a trip, and gives its item. Null after the last.
    py::object next();

  private:
    Budget &budget;
    py::object items;
    uint64_t outerTrips;
    unsigned outerCalls;
    uint64_t outerOverdue;
    bool isExhausted = false;
  };

private:
  uint64_t statements = 0;
  unsigned calls = 0;
  unsigned recursion = 0;
  unsigned nesting = 0;
  /// The product of the lengths of the loops that are being unrolled, up to one past its limit.
  uint64_t trips = 1;
  /// The statements walked while `trips` was too high, but for those of loops that left early.
  uint64_t overdue = 0;
};

} // namespace despina::frontend
