#include "frontend/walker/Walker.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Shapes.h"
#include "frontend/walker/Uses.h"

namespace despina::frontend {

namespace {

py::object checked(PyObject *result) {
  if (!result)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::object negated(const py::object &condition) {
  if (isTensor(condition))
    return makeTensor(logicalNot(valueIn(condition)));
  return py::bool_(!truthNoted(condition));
}

/// The `and`, or the `or`, of operands that arrive one by one. A compile-time operand
/// short-circuits; tensors combine element by element.
class Connective {
public:
  explicit Connective(bool isAnd) : isAnd(isAnd) {}

  /// Gives false once later operands cannot matter.
  bool add(const py::object &operand) {
    if (!isTensor(operand)) {
      bool decides = truthNoted(operand) != isAnd;
      if (decides || !result || !isTensor(result))
        result = operand;
      return !decides;
    }
    if (!result || !isTensor(result)) {
      result = operand;
      return true;
    }
    Value left = cast(valueIn(result), Scalar::Bool), right = cast(valueIn(operand), Scalar::Bool);
    result = makeTensor(isAnd ? bitwiseAnd(left, right) : bitwiseOr(left, right));
    return true;
  }

  py::object result;

private:
  bool isAnd;
};

} // namespace

py::object Walker::evaluate(Node node) {
  return at(node, [&] { return evaluateExpression(node); });
}

py::object Walker::evaluateExpression(Node node) {
  switch (syntaxOf(node)) {
  case Syntax::Constant:
    return field<"value">(node);
  case Syntax::Name:
    return lookUp(field<"id">(node));
  case Syntax::Attribute: {
    py::object holder = field<"value">(node), name = field<"attr">(node), owner = evaluate(holder);
    // In Triton the variable holds a `tl.constexpr`, whose `value` is the enumeration's member.
    if (syntaxOf(holder) == Syntax::Name && isInstance<"Enum">(owner) &&
        name.equal(py::handle(interned<"value">())))
      return owner;
    return attribute(owner, name);
  }
  case Syntax::Call:
    return evaluateCall(node, /*isResultUsed=*/true);
  case Syntax::BinOp: {
    py::object left = evaluate(field<"left">(node));
    return applyArithmetic(field<"op">(node), left, evaluate(field<"right">(node)));
  }
  case Syntax::UnaryOp:
    return evaluateUnary(node);
  case Syntax::Compare:
    return evaluateComparison(node);
  case Syntax::BoolOp:
    return evaluateBoolean(node);
  case Syntax::IfExp:
    return evaluateConditional(node);
  case Syntax::Tuple:
  case Syntax::List:
    return evaluateAll(field<"elts">(node));
  case Syntax::Subscript: {
    py::object container = evaluate(field<"value">(node));
    py::object index = evaluate(field<"slice">(node));
    locate();
    noteUse("getitem", container, index);
    return normalize(container[index]);
  }
  case Syntax::Slice: {
    auto bound = [&](Node part) { return part.is_none() ? py::none() : evaluate(part); };
    return py::slice{bound(field<"lower">(node)), bound(field<"upper">(node)),
                     bound(field<"step">(node))};
  }
  case Syntax::NamedExpr: {
    py::object value = decay(evaluate(field<"value">(node)));
    assign(field<"target">(node), value);
    return value;
  }
  case Syntax::Lambda:
    return makeLambda(node);
  case Syntax::JoinedStr:
    return hook<"join_text">()(evaluateAll(field<"values">(node)));
  case Syntax::FormattedValue: {
    py::object value = evaluate(field<"value">(node)), format = field<"format_spec">(node);
    noteUse("format", value);
    return hook<"format_value">()(value, field<"conversion">(node),
                                  format.is_none() ? py::str() : py::str(evaluate(format)));
  }
  case Syntax::ListComp:
  case Syntax::GeneratorExp:
    return evaluateComprehension(node);
  default:
    throw Unsupported(hook<"explain_unsupported">()(node).cast<std::string>());
  }
}

py::tuple Walker::evaluateAll(py::handle nodes) {
  py::list values;
  for (Node node : nodes) {
    if (syntaxOf(node) != Syntax::Starred) {
      values.append(evaluate(node));
      continue;
    }
    Budget::Unrolling items(budget, evaluate(field<"value">(node)));
    while (py::object item = items.next())
      values.append(item);
  }
  return values;
}

py::object Walker::applyOperator(Node operation, py::handle left, py::handle right) {
  locate();
  noteUse(operation, left, right);
  PyObject *a = left.ptr(), *b = right.ptr();
  switch (syntaxOf(operation)) {
    // clang-format off
  case Syntax::Add:      return checked(PyNumber_Add(a, b));
  case Syntax::Sub:      return checked(PyNumber_Subtract(a, b));
  case Syntax::Mult:     return checked(PyNumber_Multiply(a, b));
  case Syntax::MatMult:  return checked(PyNumber_MatrixMultiply(a, b));
  case Syntax::Div:      return checked(PyNumber_TrueDivide(a, b));
  case Syntax::FloorDiv: return checked(PyNumber_FloorDivide(a, b));
  case Syntax::Mod:      return checked(PyNumber_Remainder(a, b));
  case Syntax::Pow:      return checked(PyNumber_Power(a, b, Py_None));
  case Syntax::LShift:   return checked(PyNumber_Lshift(a, b));
  case Syntax::RShift:   return checked(PyNumber_Rshift(a, b));
  case Syntax::BitAnd:   return checked(PyNumber_And(a, b));
  case Syntax::BitOr:    return checked(PyNumber_Or(a, b));
  case Syntax::BitXor:   return checked(PyNumber_Xor(a, b));
  case Syntax::Eq:       return checked(PyObject_RichCompare(a, b, Py_EQ));
  case Syntax::NotEq:    return checked(PyObject_RichCompare(a, b, Py_NE));
  case Syntax::Lt:       return checked(PyObject_RichCompare(a, b, Py_LT));
  case Syntax::LtE:      return checked(PyObject_RichCompare(a, b, Py_LE));
  case Syntax::Gt:       return checked(PyObject_RichCompare(a, b, Py_GT));
  case Syntax::GtE:      return checked(PyObject_RichCompare(a, b, Py_GE));
  case Syntax::Is:       return py::bool_(a == b);
  case Syntax::IsNot:    return py::bool_(a != b);
    // clang-format on
  case Syntax::In:
    return contains(right, left);
  case Syntax::NotIn:
    return negated(contains(right, left));
  default:
    throw CompilerBug("unknown Python operator");
  }
}

/// With a tensor on either side, `x in (a, b)` is `x == a or x == b`.
py::object Walker::contains(py::handle container, py::handle item) {
  if (isTensor(container))
    throw Mistake("'in' needs a tuple or another compile-time collection, got ",
                  describe(container),
                  "\nhelp: compare with ==, and reduce the result with tl.any");
  bool holdsTensor =
      PyTuple_Check(container.ptr()) && std::any_of(container.begin(), container.end(), isTensor);
  if (!holdsTensor && !isTensor(item))
    return py::bool_(container.contains(item));

  Connective any(/*isAnd=*/false);
  any.add(py::bool_(false));
  Budget::Unrolling members(budget, hook<"in_fixed_order">()(container));
  bool isScalar = !isTensor(item) || valueIn(item).shape.empty();
  while (py::object member = members.next()) {
    py::object equal =
        isScalar && member.is(item)
            ? py::bool_(true)
            : checked(PyObject_RichCompare(item.ptr(), normalize(member).ptr(), Py_EQ));
    // What is known now stays a Python bool, and so can short-circuit.
    if (isTensor(equal) && valueIn(equal).shape.empty())
      if (std::optional<Literal> known = knownValue(valueIn(equal)))
        equal = py::bool_(known->integer != 0);
    if (!any.add(equal))
      break;
  }
  if (isScalar || isTensor(any.result))
    return any.result;
  return makeTensor(broadcastTo(toValue(toOperand(any.result)), valueIn(item).shape));
}

py::object Walker::applyArithmetic(Node operation, py::handle left, py::handle right) {
  py::object result = applyOperator(operation, left, right);
  if (options.checksOverflow && isTensor(result))
    hook<"check_overflow">()(py::type::handle_of(operation), left, right, result);
  return result;
}

py::object Walker::evaluateUnary(Node node) {
  py::object operand = evaluate(field<"operand">(node));
  locate();
  noteUse(field<"op">(node), operand);
  switch (syntaxOf(field<"op">(node))) {
  case Syntax::USub:
    return -operand;
  case Syntax::Invert:
    return ~operand;
  case Syntax::UAdd:
    return checked(PyNumber_Positive(operand.ptr()));
  default:
    return negated(operand);
  }
}

py::object Walker::evaluateComparison(Node node) {
  py::object left = evaluate(field<"left">(node));
  py::list operations = field<"ops">(node), operands = field<"comparators">(node);
  Connective chain(/*isAnd=*/true);
  for (size_t index = 0; index < operations.size(); ++index) {
    Syntax relation = syntaxOf(operations[index]);
    bool listsMembers = (relation == Syntax::In || relation == Syntax::NotIn) &&
                        syntaxOf(operands[index]) == Syntax::Set;
    py::object right =
        listsMembers ? evaluateAll(field<"elts">(operands[index])) : evaluate(operands[index]);
    if (!chain.add(applyOperator(operations[index], left, right)))
      break;
    left = right;
  }
  return chain.result;
}

py::object Walker::evaluateBoolean(Node node) {
  Connective connective(syntaxOf(field<"op">(node)) == Syntax::And);
  for (Node operand : field<"values">(node)) {
    py::object value = evaluate(operand);
    locate();
    if (!connective.add(value))
      break;
  }
  return connective.result;
}

py::object Walker::evaluateCall(Node node, bool isResultUsed) {
  py::object callee = evaluate(field<"func">(node));
  if (!isResultUsed && py::hasattr(callee, interned<"_must_use_result">()))
    hook<"reject_unused_result">()(callee);

  py::list positional = field<"args">(node);
  // The message of an assertion that holds is never evaluated, and may well be invalid.
  if (callee.is(hook<"static_assert">()) && !positional.empty() &&
      syntaxOf(positional[0]) != Syntax::Starred && isTrue(evaluate(positional[0])))
    return py::none();

  py::tuple arguments = evaluateAll(positional);
  py::dict keywords;
  for (Node keyword : field<"keywords">(node)) {
    if (field<"arg">(keyword).is_none())
      throw Unsupported("a kernel cannot unpack keyword arguments with **");
    keywords[field<"arg">(keyword)] = evaluate(field<"value">(keyword));
  }
  return call(callee, arguments, keywords);
}

py::object Walker::evaluateComprehension(Node node) {
  Temporarily<py::dict> around(frame->enclosing, field<"copy">(frame->enclosing)());
  frame->enclosing[home()] = scope().variables;
  Temporarily<py::object> ownHome(frame->home, field<"within">(home())(node));
  Temporarily<py::dict> ownNames(scope().variables, scope().fork().variables);
  py::list results;
  comprehend(node, 0, results);
  field<"close">(frame->home)(scope().variables);
  return py::tuple(results);
}

void Walker::comprehend(Node node, size_t clause, py::list &results) {
  py::list clauses = field<"generators">(node);
  if (clause == clauses.size())
    return results.append(evaluate(field<"elt">(node)));
  py::object generator = clauses[clause];
  Budget::Unrolling trips(budget, evaluate(field<"iter">(generator)));
  while (py::object item = trips.next()) {
    assign(field<"target">(generator), item);
    bool isKept = true;
    for (Node filter : field<"ifs">(generator))
      isKept = isKept && truthNoted(evaluate(filter));
    if (isKept)
      comprehend(node, clause + 1, results);
  }
}

} // namespace despina::frontend
