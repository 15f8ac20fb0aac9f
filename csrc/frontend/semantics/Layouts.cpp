#include "frontend/semantics/Layouts.h"

#include "frontend/Objects.h"

#include <pybind11/stl.h>

namespace despina::frontend {

Layouts::Layouts(Builder &builder, py::object program)
    : program(std::move(program)), builder(builder) {
  builder.startJournal();
}

void Layouts::settle() {
  for (const Builder::Step &step : builder.takeJournal()) {
    const py::object layout = derive(step);
    for (Builder::Value result : step.results)
      known[result.pointer] = layout;
  }
}

py::object Layouts::of(Builder::Value tile) {
  settle();
  return find(tile);
}

void Layouts::set(Builder::Value tile, py::object layout) {
  settle();
  known[tile.pointer] = std::move(layout);
}

py::object Layouts::find(Builder::Value tile) const {
  auto found = known.find(tile.pointer);
  return found == known.end() ? py::none() : found->second;
}

py::object Layouts::derive(const Builder::Step &step) {
  py::list layouts;
  py::object only = py::none();
  bool isOnly = true;
  for (Builder::Value operand : step.operands) {
    py::object layout = find(operand);
    isOnly &= layout.is_none() || only.is_none() || layout.is(only);
    only = only.is_none() ? layout : only;
    layouts.append(layout);
  }
  if (step.operands.empty() || (step.isElementwise && isOnly))
    return only;

  const Shape result = step.results.empty() ? Shape() : builder.shapeOfValue(step.results[0]);
  const auto [layout, attributes] =
      field<"derive">(program)(step.name, layouts, builder.shapeOfValue(step.operands[0]), result,
                               step.axes)
          .cast<std::pair<py::object, std::string>>();
  if (!attributes.empty())
    builder.addAttributes(step.op, attributes);
  return layout;
}

} // namespace despina::frontend
