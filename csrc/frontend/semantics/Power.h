// The `**` operator.
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

/// Its type is that of `base * exponent`. Integers wrap, and a negative power of one is rounded
/// toward zero. Narrow floats are computed in `float32`.
Value power(const Operand &base, const Operand &exponent);

} // namespace despina::frontend
