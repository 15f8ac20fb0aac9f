// Reading Python's syntax tree.
#pragma once

#include "frontend/Objects.h"

namespace despina::frontend {

/// An instance of one of the `ast` module's classes.
using Node = py::handle;

/// The classes that the walker knows, under their names in `ast`.
// clang-format off
enum class Syntax {
  AnnAssign, Assert, Assign, AugAssign, Break, Continue, Expr, For, If, Import, Pass, Return, While,
  Attribute, BinOp, BoolOp, Call, Compare, Constant, FormattedValue, GeneratorExp, IfExp, JoinedStr,
  Lambda, List, ListComp, Name, NamedExpr, Set, Slice, Starred, Subscript, Tuple, UnaryOp,
  Add, BitAnd, BitOr, BitXor, Div, FloorDiv, LShift, MatMult, Mod, Mult, Pow, RShift, Sub,
  And, Or, Invert, Not, UAdd, USub,
  Eq, Gt, GtE, In, Is, IsNot, Lt, LtE, NotEq, NotIn,
  Other,
};
// clang-format on

Syntax syntaxOf(Node node);

/// Each name that `statements` may assign, once, as the keys of a dictionary in source order.
py::dict assignedNames(py::handle statements);

} // namespace despina::frontend
