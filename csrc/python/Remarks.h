#pragma once

#include "python/Paths.h"
#include "support/Remark.h"

namespace despina::python {

/// Each as the arguments of Python's `Remark`.
inline pybind11::list describeRemarks(const std::vector<Remark> &remarks) {
  pybind11::list described;
  for (const auto &[position, fastPath, id, message, declined, remedy] : remarks)
    described.append(pybind11::make_tuple(pathObject(position.file), position.line, position.column,
                                          fastPath, message, id, declined, remedy));
  return described;
}

} // namespace despina::python
