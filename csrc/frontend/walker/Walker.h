// Walker: executes a kernel's syntax tree, leaving tile IR behind.
//
// Python itself applies the operators and calls the `tl` functions: on compile-time values they
// compute, and on tensors they reach the semantics, which add ops. What Python cannot do for
// tensors is the walker's job: names, control flow, and calls between `@jit` functions.
#pragma once

#include "frontend/walker/Budget.h"
#include "frontend/walker/Range.h"
#include "frontend/walker/Scope.h"
#include "frontend/walker/Syntax.h"

#include <functional>
#include <utility>

namespace despina::frontend {

/// A mistake that raises UnsupportedLanguageConstruct.
class Unsupported : public Mistake {
public:
  using Mistake::Mistake;
};

class Walker : public Session {
public:
  using Session::Session;
  static Walker &current() { return static_cast<Walker &>(Session::current()); }

  /// Walks the kernel. `bindArguments` gives its variables, adding its parameters to the IR.
  void walkKernel(py::handle function, const std::function<py::dict()> &bindArguments);
  /// Calls anything that a kernel may call. A `@jit` function is inlined.
  py::object call(py::handle callee, const py::tuple &arguments, const py::dict &keywords);
  /// Calls a function of scalars on tiles of one shape: each element follows its own path.
  py::object callElementwise(py::handle callee, const py::tuple &tiles);

  /// The calls being inlined, innermost first, each as `(function, node, variables)`.
  py::list stack() const;

  /// As in `Lowered`.
  py::set globals;

private:
  using Action = std::function<void()>;
  /// Whether a condition holds: known now, or a boolean tensor.
  using Truth = std::variant<bool, Value>;

  /// One call that is being inlined.
  struct Frame {
    py::handle function;
    std::string file;
    Frame *caller;
    Builder::Location callSite;
    Scope scope;
    /// What is being evaluated.
    Node node;
    /// How its lambdas know it, or the comprehension that it is in. Null until one may need to.
    py::object home;
    /// The homes around that comprehension, each with its variables.
    py::dict enclosing;
  };

  // Walker.cpp: frames, places and errors.
  py::object inlineFunction(py::handle function, const std::function<py::dict()> &bindArguments);
  py::object home();
  py::object makeLambda(Node node);
  py::object inlineLambda(py::handle lambda, const py::dict &arguments);
  /// Runs `work` as the evaluation of `node`: a mistake in it is reported there.
  template <typename Work>
  auto at(Node node, const Work &work);
  [[noreturn]] void report();
  /// Gives the ops that follow the place of the node being evaluated.
  Builder::Location locate();
  py::object lookUp(py::handle name);
  py::object attribute(py::handle object, py::handle name);

  // Expressions.cpp
  py::object evaluate(Node node);
  py::object evaluateExpression(Node node);
  py::tuple evaluateAll(py::handle nodes);
  py::object applyOperator(Node operation, py::handle left, py::handle right);
  py::object applyArithmetic(Node operation, py::handle left, py::handle right);
  py::object contains(py::handle container, py::handle item);
  py::object evaluateUnary(Node node);
  py::object evaluateComparison(Node node);
  py::object evaluateBoolean(Node node);
  py::object evaluateCall(Node node, bool isResultUsed);
  py::object evaluateComprehension(Node node);
  void comprehend(Node node, size_t clause, py::list &results);

  // Statements.cpp
  void executeAll(const py::list &statements, size_t first = 0);
  void executeStatement(Node node);
  void assign(Node target, py::handle value);
  /// A part of a tile gets the number as `written`, so that it takes the tile's type with no
  /// rounding on the way. A name gets the `variable` that it has decayed to.
  void assignWritten(Node target, py::handle written, py::handle variable);
  /// Gives `x` in `x[i][j]` a new value. `part` gets the old `x` and the indices, and gives what
  /// belongs there.
  void assignPart(Node target, const std::function<py::object(py::handle, py::handle)> &part);
  void executeAnnotatedAssign(Node node);
  void exitLoop(bool stops);
  void returnValue(const py::object &result);

  // Branches.cpp
  Truth truthOf(py::handle condition);
  void branch(const Value &condition, const Action &whenTrue, const Action &whenFalse);
  py::object choose(const Value &condition, const std::function<py::object()> &whenTrue,
                    const std::function<py::object()> &whenFalse);
  void unlessSkipped(const Action &work);
  void executeIf(Node node);
  py::object evaluateConditional(Node node);

  // Loops.cpp
  struct Loop;
  void executeFor(Node node);
  void executeWhile(Node node);
  void unroll(Node node, py::handle items);
  void executeRange(Node node, py::handle range);
  void executeForEachElement(Node node, const Range *bounds);
  Loop walkLoopBody(Node node, const py::dict &assigned,
                    const std::function<void(Builder::Block)> &bindIndex, const Action &body);
  void leaveLoop(const Loop &loop, const Builder::Values &results);
  void resumeAfterLoop();

  Scope &scope() { return frame->scope; }
  Exits &exits() { return frame->scope.exits; }
  unsigned line() const { return field<"lineno">(frame->node).cast<unsigned>(); }

  Frame *frame = nullptr;
  unsigned callDepth = 0;
  Budget budget;
  /// The shape of the tiles that `callElementwise` is working on; otherwise empty.
  Shape elementShape;
  /// Whether a debugger may want to stop before any statement.
  bool observesStatements = false;
};

/// Gives `variable` another value for as long as it lives.
template <typename T>
class Temporarily {
public:
  Temporarily(T &variable, T value)
      : variable(variable), saved(std::exchange(variable, std::move(value))) {}
  Temporarily(const Temporarily &) = delete;
  ~Temporarily() { variable = saved; }

private:
  T &variable;
  T saved;
};

template <typename Work>
auto Walker::at(Node node, const Work &work) {
  Temporarily<Node> evaluating(frame->node, node);
  try {
    Budget::Recursion deeper(budget);
    return work();
  } catch (const Mistake &) {
    report();
  } catch (const py::error_already_set &) {
    report();
  } catch (const py::builtin_exception &) {
    report();
  }
}

} // namespace despina::frontend
