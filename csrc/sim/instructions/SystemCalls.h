// The functions that the driver provides to a kernel: vprintf and __assertfail.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace despina::sim {

class Warp;

struct SystemCall {
  std::string_view name;
  size_t arguments;
  /// Runs for the warp's current lane.
  uint64_t (*run)(Warp &warp, std::span<const uint64_t> arguments);
};

/// Null if there is none of this name.
const SystemCall *findSystemCall(std::string_view name);

} // namespace despina::sim
