#pragma once

#include <span>

namespace despina::cpu {

/// Library.cc, compiled.
std::span<const unsigned char> libraryBitcode();

} // namespace despina::cpu
