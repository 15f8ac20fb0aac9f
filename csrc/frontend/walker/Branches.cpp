// Conditionals. One on a compile-time value walks only the arm that is taken.
#include "frontend/walker/Walker.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Shapes.h"
#include "frontend/walker/Merge.h"
#include "frontend/walker/Uses.h"

namespace despina::frontend {

/// Runs `work`, the arm for `condition == when`, in a block of its own and on a copy of `scope`.
static Merge::Arm walkArm(Scope &scope, const Value &condition, bool when,
                          const std::function<void()> &work) {
  Builder::Block block = builder().newBlock();
  Builder::Inside inside(builder(), block);
  std::optional<Value> &active = Session::current().activeElements;
  Temporarily<std::optional<Value>> narrowed(active, active);
  if (!condition.isScalar()) {
    Value takers = when ? condition : logicalNot(condition);
    active = active ? bitwiseAnd(*active, takers) : takers;
  }
  Temporarily<Scope> forked(scope, scope.fork());
  work();
  return {block, scope};
}

Walker::Truth Walker::truthOf(py::handle condition) {
  if (!isTensor(condition))
    return truthNoted(condition);
  locate();
  Value value = valueIn(condition);
  if (elementCount(value.shape) == 1)
    value = reshape(value, {});
  else if (elementShape.empty())
    throw Unsupported("a condition must be a scalar, got ", value,
                      "\nhelp: use tl.where to choose element by element");
  value = cast(value, Scalar::Bool);
  if (std::optional<Literal> known = knownValue(value))
    return known->integer != 0;
  return value;
}

void Walker::branch(const Value &condition, const Action &whenTrue, const Action &whenFalse) {
  Budget::Nesting deeper(budget);
  Merge merge{condition, walkArm(scope(), condition, true, whenTrue),
              walkArm(scope(), condition, false, whenFalse), line()};
  locate();
  scope() = merge.finish();
}

py::object Walker::choose(const Value &condition, const std::function<py::object()> &whenTrue,
                          const std::function<py::object()> &whenFalse) {
  Budget::Nesting deeper(budget);
  py::object first, second;
  Merge merge{condition, walkArm(scope(), condition, true, [&] { first = whenTrue(); }),
              walkArm(scope(), condition, false, [&] { second = whenFalse(); }), line()};
  locate();
  py::object chosen = merge.join(first, second);
  if (!chosen)
    throw Mistake("Ternary expression with dynamic condition has inconsistent types ",
                  describe(first), " and ", describe(second));
  scope() = merge.finish();
  return chosen;
}

void Walker::unlessSkipped(const Action &work) {
  Truth skips = truthOf(exits().skips);
  auto run = [&] {
    exits() = {};
    work();
  };
  auto skip = [&] {
    // A flag that is this very condition is known here too, and so stays one value with it.
    for (py::object *flag : {&exits().stops, &exits().returned})
      if (isTensor(*flag) && isTensor(exits().skips) &&
          valueIn(*flag).handle == valueIn(exits().skips).handle)
        *flag = py::bool_(true);
    exits().skips = py::bool_(true);
    if (!scope().isInLoop())
      exits().returned = py::bool_(true);
  };
  if (const bool *known = std::get_if<bool>(&skips))
    return *known ? skip() : run();
  branch(logicalNot(std::get<Value>(skips)), run, skip);
}

void Walker::executeIf(Node node) {
  py::object test = field<"test">(node), condition = evaluate(test);
  Truth truth = at(test, [&] { return truthOf(condition); });
  auto whenTrue = [&] { executeAll(field<"body">(node)); };
  auto whenFalse = [&] { executeAll(field<"orelse">(node)); };
  if (const bool *known = std::get_if<bool>(&truth))
    return *known ? whenTrue() : whenFalse();
  branch(std::get<Value>(truth), whenTrue, whenFalse);
}

py::object Walker::evaluateConditional(Node node) {
  py::object condition = evaluate(field<"test">(node));
  Truth truth = truthOf(condition);
  auto whenTrue = [&] { return evaluate(field<"body">(node)); };
  auto whenFalse = [&] { return evaluate(field<"orelse">(node)); };
  const bool *known = std::get_if<bool>(&truth);
  py::object chosen = !known   ? choose(std::get<Value>(truth), whenTrue, whenFalse)
                      : *known ? whenTrue()
                               : whenFalse();
  return isTensor(condition) ? decay(chosen) : chosen;
}

} // namespace despina::frontend
