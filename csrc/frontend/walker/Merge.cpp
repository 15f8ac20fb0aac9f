#include "frontend/walker/Merge.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Shapes.h"

namespace despina::frontend {

/// Whether nothing after a branch can read what an arm that ends in `scope` left in `name`.
static bool isDead(py::handle name, const Scope &scope) {
  if (isTrue(scope.exits.returned))
    return true;
  return isTrue(scope.exits.skips) && scope.isInLoop() &&
         !isAvailable(find(scope.atLoopEntry, name)) && !isAvailable(find(scope.variables, name));
}

py::object Merge::join(py::handle whenTrue, py::handle whenFalse) {
  if (whenTrue.is(whenFalse))
    return py::reinterpret_borrow<py::object>(whenTrue);
  return zipLeaves(whenTrue, whenFalse,
                   [&](py::handle a, py::handle b) { return joinLeaves(a, b); });
}

py::object Merge::joinLeaves(py::handle whenTrue, py::handle whenFalse) {
  if (isSameConstant(whenTrue, whenFalse))
    return py::reinterpret_borrow<py::object>(whenTrue);
  std::array<py::handle, 2> leaves{whenTrue, whenFalse};
  if (!std::ranges::all_of(leaves,
                           [](py::handle leaf) { return isTensor(leaf) || isNumber(leaf); }))
    return {};

  std::array<Value, 2> values{toValue(toOperand(whenTrue)), toValue(toOperand(whenFalse))};
  if (isNumber(whenTrue) && isNumber(whenFalse))
    std::tie(values[0], values[1]) = promote(values[0], values[1]);
  for (size_t arm : {0, 1}) {
    const Value &other = values[1 - arm];
    Operand leaf = toOperand(leaves[arm]);
    if (leaf.literal() && isTensor(leaves[1 - arm]) && canHold(other.dtype, *leaf.literal())) {
      Builder::Inside inside(builder(), arms[arm].block);
      values[arm] = broadcastTo(constant(*leaf.literal(), other.dtype), other.shape);
    }
  }
  if (values[0].dtype != values[1].dtype ||
      (condition.isScalar() && values[0].shape != values[1].shape))
    return {};

  Shape shape = commonShape({condition, values[0], values[1]});
  joined.push_back(makeTensor({{}, values[0].dtype, shape}));
  yields[0].push_back(values[0]);
  yields[1].push_back(values[1]);
  return joined.back();
}

py::object Merge::joinWithPlaceholder(py::handle value, size_t live) {
  Builder::Inside inside(builder(), arms[1 - live].block);
  py::object placeholder = mapTensors(value, [&](const Value &leaf) {
    return Value{builder().placeholderFor(leaf.handle, arms[live].block), leaf.dtype, leaf.shape};
  });
  return live == 0 ? join(value, placeholder) : join(placeholder, value);
}

py::object Merge::joinVariable(py::handle name) {
  std::array<py::object, 2> values{find(arms[0].scope.variables, name),
                                   find(arms[1].scope.variables, name)};
  if (values[0].is(values[1]))
    return values[0];
  for (size_t live : {0, 1}) {
    if (isDead(name, arms[1 - live].scope))
      return isAvailable(values[live]) ? joinWithPlaceholder(values[live], live) : values[live];
  }
  for (const py::object &value : values)
    if (value && !isAvailable(value))
      return value;

  std::string variable = py::str(name);
  if (!values[0] || !values[1])
    return unavailable(sentence("'", variable,
                                "' is assigned in only one arm of the branch on line ", line,
                                "\nhelp: give it a value before the branch"));
  if (py::object both = join(values[0], values[1]))
    return both;
  return unavailable(sentence("Mismatched type for ", variable, " after the branch on line ", line,
                              ": ", describe(values[0]), " in one arm and ", describe(values[1]),
                              " in the other"));
}

py::object Merge::joinResults() {
  py::object first = arms[0].scope.exits.result, second = arms[1].scope.exits.result;
  if (!first && !second)
    return {};
  if (!first || !second)
    return first ? joinWithPlaceholder(first, 0) : joinWithPlaceholder(second, 1);
  if (py::object both = join(first, second))
    return both;
  throw Mistake("Inconsistent return types: ", describe(first), " and ", describe(second));
}

void Merge::selectElements() {
  for (const Arm &arm : arms) {
    if (!builder().onlyComputes(arm.block))
      throw Mistake("a branch on each element of ", condition, " may only compute and load\n",
                    "help: return the value, and store it outside tl.map_elementwise");
    builder().inlineBlock(arm.block);
  }
  for (size_t index = 0; index < joined.size(); ++index)
    valueIn(joined[index]) = where(condition, yields[0][index], yields[1][index]);
}

Scope Merge::finish() {
  const Exits &first = arms[0].scope.exits, &second = arms[1].scope.exits;
  Scope after{.atLoopEntry = arms[0].scope.atLoopEntry};
  after.exits = {join(first.skips, second.skips), join(first.stops, second.stops),
                 join(first.returned, second.returned), joinResults()};
  if (!isTrue(after.exits.returned)) {
    py::dict names = arms[0].scope.fork().variables;
    names.attr("update")(arms[1].scope.variables);
    for (auto [name, ignored] : names)
      if (py::object value = joinVariable(name))
        after.variables[name] = value;
  }

  if (!condition.isScalar()) {
    selectElements();
    return after;
  }
  Builder::Values results =
      builder().ifElse(condition.handle, {arms[0].block, handlesOf(yields[0])},
                       {arms[1].block, handlesOf(yields[1])});
  for (size_t index = 0; index < joined.size(); ++index)
    valueIn(joined[index]).handle = results[index];
  Session::current().settleLayouts();
  return after;
}

} // namespace despina::frontend
