// Layouts: the layout of each tile of a Gluon kernel, as its author would spell it.
//
// The typing rules know nothing of layouts. They leave ops in the builder's journal, and from each
// op and its operands' layouts, `despina.language._gluon` derives that of its results. A mistake is
// raised before the result reaches Python, and so at its own line.
#pragma once

#include "frontend/semantics/Types.h"

#include <pybind11/pybind11.h>

#include <unordered_map>

namespace despina::frontend {

class Layouts {
public:
  /// `program` is a `despina.language._gluon.program.Program`.
  Layouts(Builder &builder, pybind11::object program);

  /// Derives the layouts of the ops that have been made since the last call.
  void settle();
  /// None for a scalar, and for a tile whose layout is left to the compiler.
  pybind11::object of(Builder::Value tile);
  void set(Builder::Value tile, pybind11::object layout);

  const pybind11::object program;

private:
  pybind11::object find(Builder::Value tile) const;
  pybind11::object derive(const Builder::Step &step);

  Builder &builder;
  std::unordered_map<const void *, pybind11::object> known;
};

} // namespace despina::frontend
