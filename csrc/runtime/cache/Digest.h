// Digests, which name cache entries and check their contents.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace despina::runtime {

inline constexpr size_t digestLength = 40;

/// 160 bits of BLAKE3, in hexadecimal. Moving a byte from one part to the next changes it.
std::string digest(std::initializer_list<std::string_view> parts);

/// Bytes that differ between any two builds of Despina.
const std::string &buildId();

} // namespace despina::runtime
