#include "sim/Violation.h"

#include <charconv>

namespace despina::sim {

std::string_view nameOf(Check check) {
  static constexpr std::string_view names[] = {
      "invalid-ptx",   "invalid-launch", "invalid-tensor-map",  "out-of-resources",
      "out-of-bounds", "misaligned",     "shared-race",         "uninitialized",
      "wgmma-hazard",  "proxy-fence",    "illegal-instruction", "deadlock",
      "assertion",     "trap",           "tensor-memory",       "tcgen05-hazard"};
  return names[size_t(check)];
}

std::string toText(Hex number) {
  char digits[18] = "0x";
  return {digits, std::to_chars(digits + 2, std::end(digits), number.value, 16).ptr};
}

} // namespace despina::sim
