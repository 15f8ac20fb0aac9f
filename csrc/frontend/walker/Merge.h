// Merge: joins the two arms of a run-time branch.
//
//   if c: x = a           %x = scf.if %c { yield %a } else { yield %b }
//   else: x = b     ==>
//
// A variable that the arms leave with different types, or that only one of them defines, becomes
// unavailable, which is a mistake only if it is read later.
#pragma once

#include "frontend/walker/Scope.h"

#include <array>

namespace despina::frontend {

class Merge {
public:
  /// A finished block, and what was known at its end.
  struct Arm {
    Builder::Block block;
    Scope scope;
  };

  /// A `condition` that is a tile runs both arms, and chooses element by element.
  Merge(Value condition, Arm whenTrue, Arm whenFalse, unsigned line)
      : condition(std::move(condition)), arms{std::move(whenTrue), std::move(whenFalse)},
        line(line) {}

  /// One value that is `whenTrue` or `whenFalse`, usable after `finish`. Null if none can be both.
  py::object join(py::handle whenTrue, py::handle whenFalse);
  /// Makes the branch, and gives the scope after it.
  Scope finish();

private:
  py::object joinLeaves(py::handle whenTrue, py::handle whenFalse);
  py::object joinVariable(py::handle name);
  py::object joinResults();
  /// Joins the value that arm `live` has with whatever suits the other arm, which never reads it.
  py::object joinWithPlaceholder(py::handle value, size_t live);
  void selectElements();

  Value condition;
  std::array<Arm, 2> arms;
  unsigned line;
  /// The tensors that `join` gave, and what each arm yields for them.
  std::vector<py::object> joined;
  std::array<std::vector<Value>, 2> yields;
};

} // namespace despina::frontend
