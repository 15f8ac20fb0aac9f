// A failed check on its way up to the scheduler, which knows the place and makes it a Fault.
#pragma once

#include "sim/Simulator.h"

namespace despina::sim {

struct Instruction;

struct Violation {
  Check check;
  std::string message;
  /// The other party, such as the earlier access of a race.
  const Instruction *other = nullptr;
  /// Further lines for the end of the report, each with its line break in front.
  std::string notes;
};

struct Hex {
  uint64_t value;
};

std::string toText(Hex number);
inline std::string_view toText(std::string_view text) { return text; }
std::string toText(std::integral auto number) { return std::to_string(number); }

std::string concat(const auto &...pieces) {
  std::string text;
  (text.append(toText(pieces)), ...);
  return text;
}

[[noreturn, gnu::cold, gnu::noinline]] void violate(Check check, const auto &...pieces) {
  throw Violation{check, concat(pieces...)};
}

} // namespace despina::sim
