// LaunchRules: the guards and the packing of parameters, which exported launchers share as C.
#pragma once

#include "support/LaunchProgram.h"

#include <string_view>

namespace despina::rules {

#include "support/LaunchRules.inc"

/// The same file as text, for an export to hold.
std::string_view source();

// LaunchProgram.cpp checks that the compiler's types have the layouts of C's.
inline const interval *inC(const Interval *each) {
  return reinterpret_cast<const interval *>(each);
}
inline interval *inC(Interval *each) { return reinterpret_cast<interval *>(each); }
inline const step *inC(const LaunchStep *each) { return reinterpret_cast<const step *>(each); }

} // namespace despina::rules
