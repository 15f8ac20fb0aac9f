// A program's place in the grid, the user's promises, and debugging.
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

Value programId(int64_t axis);
Value numPrograms(int64_t axis);

/// `value`, with a promise of "divisibility", "contiguity" or "constancy" along each axis.
Value hint(const Value &value, const std::string &promise, const std::vector<int64_t> &perAxis);
void assume(const Value &condition);

/// Does nothing unless the kernel is compiled for debugging.
void deviceAssert(const Value &condition, const std::string &message);
void devicePrint(const std::string &prefix, const std::vector<Value> &values, bool hex);

} // namespace despina::frontend
