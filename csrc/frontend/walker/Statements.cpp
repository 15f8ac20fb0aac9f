#include "frontend/walker/Walker.h"

#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Program.h"

namespace despina::frontend {

void Walker::executeAll(const py::list &statements, size_t first) {
  for (size_t index = first; index < statements.size(); ++index) {
    if (!isFalse(exits().skips))
      return unlessSkipped([&] { executeAll(statements, index); });
    Node statement = statements[index];
    at(statement, [&] { executeStatement(statement); });
  }
  // Running off the end returns. Saying so here spares each guard the merging of dead variables.
  if (statements.is(field<"body">(field<"_definition">(frame->function))))
    unlessSkipped([&] { returnValue(py::object()); });
}

void Walker::executeStatement(Node node) {
  budget.countStatement();
  if (observesStatements && elementShape.empty())
    call(hook<"observe_statement">(), py::tuple(), py::dict());
  switch (syntaxOf(node)) {
  case Syntax::Expr: {
    py::object value = field<"value">(node);
    if (syntaxOf(value) == Syntax::Call)
      at(value, [&] { evaluateCall(value, /*isResultUsed=*/false); });
    else
      evaluate(value);
    return;
  }
  case Syntax::Assign: {
    py::object value = evaluate(field<"value">(node)), variable = decay(value);
    for (Node target : field<"targets">(node))
      assignWritten(target, value, variable);
    return;
  }
  case Syntax::AugAssign: {
    py::object target = field<"target">(node);
    auto changed = [&](const py::object &before) {
      return decay(applyArithmetic(field<"op">(node), before, evaluate(field<"value">(node))));
    };
    if (syntaxOf(target) != Syntax::Subscript)
      return assign(target, changed(evaluate(target)));
    return assignPart(target, [&](py::handle tile, py::handle indices) {
      return changed(hook<"part_of">()(tile, indices));
    });
  }
  case Syntax::AnnAssign:
    return executeAnnotatedAssign(node);
  case Syntax::If:
    return executeIf(node);
  case Syntax::For:
    return executeFor(node);
  case Syntax::While:
    return executeWhile(node);
  case Syntax::Break:
    return exitLoop(/*stops=*/true);
  case Syntax::Continue:
    return exitLoop(/*stops=*/false);
  case Syntax::Return: {
    py::object value = field<"value">(node);
    return returnValue(value.is_none() ? value : evaluate(value));
  }
  case Syntax::Assert: {
    if (!options.debug)
      return;
    py::object condition = evaluate(field<"test">(node)), message = field<"msg">(node);
    std::string text = message.is_none() ? std::string() : std::string(py::str(evaluate(message)));
    locate();
    return deviceAssert(toValue(toOperand(isTensor(condition) ? condition : py::bool_(condition))),
                        text);
  }
  case Syntax::Import:
    scope().variables.attr("update")(hook<"import_modules">()(node));
    return;
  case Syntax::Pass:
    return;
  default:
    throw Unsupported(hook<"explain_unsupported">()(node).cast<std::string>());
  }
}

void Walker::assign(Node target, py::handle value) {
  Syntax syntax = syntaxOf(target);
  if (syntax == Syntax::Name) {
    scope().variables[field<"id">(target)] = value;
    return;
  }
  if (syntax == Syntax::Starred)
    return assign(field<"value">(target), value);
  if (syntax == Syntax::Subscript)
    return assignPart(
        target, [&](py::handle, py::handle) { return py::reinterpret_borrow<py::object>(value); });
  if (syntax != Syntax::Tuple && syntax != Syntax::List)
    throw Unsupported("cannot assign to an attribute: values in a kernel are immutable\n"
                      "help: build a new value, for an aggregate with tl.aggregate_replace");
  py::list targets = field<"elts">(target);
  py::tuple parts = hook<"unpack">()(targets, value);
  for (size_t index = 0; index < targets.size(); ++index)
    assign(targets[index], parts[index]);
}

void Walker::assignWritten(Node target, py::handle written, py::handle variable) {
  Syntax syntax = syntaxOf(target);
  if ((syntax != Syntax::Tuple && syntax != Syntax::List) || written.is(variable))
    return assign(target, syntax == Syntax::Subscript ? written : variable);
  py::list targets = field<"elts">(target);
  py::tuple writtenParts = hook<"unpack">()(targets, written),
            variableParts = hook<"unpack">()(targets, variable);
  for (size_t index = 0; index < targets.size(); ++index)
    assignWritten(targets[index], writtenParts[index], variableParts[index]);
}

void Walker::assignPart(Node target,
                        const std::function<py::object(py::handle, py::handle)> &part) {
  py::list subscripts, indices;
  auto variable = py::reinterpret_borrow<py::object>(target);
  for (; syntaxOf(variable) == Syntax::Subscript; variable = field<"value">(variable))
    subscripts.insert(0, field<"slice">(variable));
  py::object tile = evaluate(variable);
  if (syntaxOf(variable) != Syntax::Name || !isTensor(tile))
    throw Unsupported("cannot assign to an element of anything but a tile in a variable\n"
                      "help: build a new value, since tuples and aggregates are immutable");
  for (Node subscript : subscripts)
    indices.append(evaluate(subscript));
  locate();
  py::object value = part(tile, indices);
  locate();
  assign(variable, hook<"with_part">()(tile, indices, value));
}

void Walker::executeAnnotatedAssign(Node node) {
  py::object expression = field<"value">(node);
  if (expression.is_none())
    return;
  bool staysConstant = evaluate(field<"annotation">(node)).is(hook<"constexpr">());
  py::object value = evaluate(expression);
  assignWritten(field<"target">(node), value, staysConstant ? value : decay(value));
}

void Walker::exitLoop(bool stops) {
  exits().skips = py::bool_(true);
  exits().stops = py::bool_(stops);
}

void Walker::returnValue(const py::object &result) {
  exitLoop(/*stops=*/scope().isInLoop());
  exits().returned = py::bool_(true);
  exits().result = result;
}

} // namespace despina::frontend
