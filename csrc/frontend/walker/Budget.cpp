#include "frontend/walker/Budget.h"

#include "frontend/Limits.h"
#include "support/Stack.h"

namespace despina::frontend {

namespace {

/// How many statements a loop with too many trips has, in which to end by a compile-time `break`.
constexpr uint64_t GraceStatements = 2048;
/// Ordinary kernels stay above this level, and never ask how large the stack is.
constexpr unsigned UncheckedRecursion = 48;
/// Room for the Python code that the deepest level calls, and for reporting a mistake.
constexpr size_t SpareStackBytes = 96 << 10;

/// What verifying, printing, parsing or evaluating the IR takes for each region that it is inside.
constexpr size_t StackBytesPerRegion = 3 << 10;

} // namespace

void Budget::countStatement() {
  overdue += trips > MaxUnrolledTrips;
  if (++statements > MaxStatements)
    throw Mistake("the kernel is past the limit on size: at most ", MaxStatements,
                  " statements, once loops are unrolled and calls inlined");
}

void Budget::countCall(unsigned depth) {
  if (depth == MaxCallDepth)
    throw Mistake("calls are nested more than ", MaxCallDepth, " deep, the limit on inlining\n",
                  "help: calls are inlined, so recursion must end on a compile-time condition");
  if (++calls > MaxInlinedCalls)
    throw Mistake("the kernel is past the limit on inlining: at most ", MaxInlinedCalls,
                  " calls\nhelp: every call is inlined, so use a loop in place of recursion");
}

Budget::Recursion::Recursion(Budget &budget) : budget(budget) {
  if (budget.recursion >= UncheckedRecursion &&
      stackBytesLeft() < SpareStackBytes + budget.nesting * StackBytesPerRegion)
    throw Mistake("the kernel is past the limit on nesting that this thread's stack allows\n",
                  "help: nest less deeply, or raise threading.stack_size()");
  ++budget.recursion;
}

Budget::Nesting::Nesting(Budget &budget) : recursion(budget) {
  if (budget.nesting == MaxNesting)
    throw Mistake("the kernel is past the limit on nesting: at most ", MaxNesting,
                  " run-time branches and loops inside one another\n",
                  "help: an 'elif', and what follows an early exit, is one level deeper");
  ++budget.nesting;
}

Budget::Unrolling::Unrolling(Budget &budget, py::handle iterable)
    : budget(budget), outerTrips(budget.trips), outerCalls(budget.calls),
      outerOverdue(budget.overdue) {
  py::tuple measured = hook<"measure_iterable">()(iterable, MaxUnrolledTrips + 1);
  items = measured[0];
  budget.trips = std::min(outerTrips * measured[1].cast<uint64_t>(), MaxUnrolledTrips + 1);
}

Budget::Unrolling::~Unrolling() {
  budget.trips = outerTrips;
  if (!isExhausted)
    budget.overdue = outerOverdue;
}

py::object Budget::Unrolling::next() {
  auto item = py::reinterpret_steal<py::object>(PyIter_Next(items.ptr()));
  if (PyErr_Occurred())
    throw py::error_already_set();
  isExhausted = !item;
  if (isExhausted)
    return item;
  if (budget.trips > MaxUnrolledTrips && budget.overdue > GraceStatements)
    throw Mistake("the loop is past the limit on unrolling: at most ", MaxUnrolledTrips,
                  " iterations, counting the unrolled loops around it\n",
                  "help: a loop over range() or tl.range() is not unrolled");
  budget.calls = outerCalls;
  budget.countStatement();
  if (PyErr_CheckSignals() != 0)
    throw py::error_already_set();
  return item;
}

} // namespace despina::frontend
