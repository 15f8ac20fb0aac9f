// Launch: everything that one run of a kernel is given.
#pragma once

#include "eval/Evaluator.h"
#include "runtime/Target.h"
#include "runtime/compile/Workers.h"

namespace despina::runtime {

using eval::MemoryRange;

/// The storage of a tensor whose extent is not known. It overlaps every other.
inline constexpr MemoryRange anyMemory{0, UINT64_MAX};

struct Launch {
  /// No extent is zero.
  std::array<uint32_t, 3> grid{1, 1, 1};
  /// Each parameter's bits. Integers are sign-extended.
  std::span<const uint64_t> parameters;
  /// For each pointer parameter, the whole storage of its tensor.
  std::span<const MemoryRange> storage;
  DeviceIndex device = hostDevice;
  Poll poll = nullptr;

  /// On a card: the stream, and whether all programs must be resident at once.
  void *stream = nullptr;
  bool cooperative = false;

  /// On the host: each parameter's name.
  std::span<const std::string> names;
  void (*print)(std::string_view) = nullptr;
  /// For native code: how many threads may share the programs, and whether it is known that no
  /// other process can touch what the kernel writes.
  unsigned threads = 1;
  bool isPrivate = false;

  /// For each parameter, whether its storage is memory that somebody else allocated, and so may be
  /// a part of something larger. Empty if no such tensor is written.
  std::span<const bool> isBorrowed;

  uint64_t programs() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
};

} // namespace despina::runtime
