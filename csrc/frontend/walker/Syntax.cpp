#include "frontend/walker/Syntax.h"

#include <array>
#include <unordered_map>

namespace despina::frontend {

namespace {

/// In the order of `Syntax`.
// clang-format off
constexpr std::array<std::string_view, static_cast<size_t>(Syntax::Other)> ClassNames{
  "AnnAssign", "Assert", "Assign", "AugAssign", "Break", "Continue", "Expr", "For", "If", "Import",
  "Pass", "Return", "While",
  "Attribute", "BinOp", "BoolOp", "Call", "Compare", "Constant", "FormattedValue", "GeneratorExp",
  "IfExp", "JoinedStr", "Lambda", "List", "ListComp", "Name", "NamedExpr", "Set", "Slice",
  "Starred", "Subscript", "Tuple", "UnaryOp",
  "Add", "BitAnd", "BitOr", "BitXor", "Div", "FloorDiv", "LShift", "MatMult", "Mod", "Mult", "Pow",
  "RShift", "Sub",
  "And", "Or", "Invert", "Not", "UAdd", "USub",
  "Eq", "Gt", "GtE", "In", "Is", "IsNot", "Lt", "LtE", "NotEq", "NotIn",
};
// clang-format on

void collectAssigned(py::handle tree, py::dict &names) {
  if (PyList_Check(tree.ptr())) {
    for (py::handle item : tree)
      collectAssigned(item, names);
  } else if (syntaxOf(tree) == Syntax::Name) {
    if (isInstance<"Store">(field<"ctx">(tree)))
      names[field<"id">(tree)] = py::none();
  } else if (isInstance<"AST">(tree)) {
    // `x[i] = y` gives `x` a new value.
    if (syntaxOf(tree) == Syntax::Subscript && isInstance<"Store">(field<"ctx">(tree))) {
      py::object tile = field<"value">(tree);
      while (syntaxOf(tile) == Syntax::Subscript)
        tile = field<"value">(tile);
      if (syntaxOf(tile) == Syntax::Name)
        names[field<"id">(tile)] = py::none();
    }
    for (py::handle name : field<"_fields">(tree))
      collectAssigned(py::getattr(tree, name, py::none()), names);
  }
}

} // namespace

Syntax syntaxOf(Node node) {
  static std::unordered_map<PyTypeObject *, Syntax> seen; // The GIL guards it.
  PyTypeObject *type = Py_TYPE(node.ptr());
  auto [entry, isNew] = seen.try_emplace(type);
  if (isNew) {
    std::string_view name = type->tp_name;
    name.remove_prefix(name.rfind('.') + 1);
    entry->second = static_cast<Syntax>(std::ranges::find(ClassNames, name) - ClassNames.begin());
  }
  return entry->second;
}

py::dict assignedNames(py::handle statements) {
  py::dict names;
  collectAssigned(statements, names);
  return names;
}

} // namespace despina::frontend
