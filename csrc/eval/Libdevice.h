// Host versions of libdevice's mathematical functions, in double precision.
#pragma once

#include <string_view>

namespace despina::eval {

using UnaryFunction = double (*)(double);
using BinaryFunction = double (*)(double, double);

/// The function of this name, such as "tanh" or "erfinv"; null if there is none.
UnaryFunction unaryFunction(std::string_view name);

} // namespace despina::eval
