// Launch: everything that one run of a kernel is given.
#pragma once

#include "eval/Evaluator.h"
#include "runtime/Target.h"
#include "runtime/compile/Workers.h"

namespace despina::runtime {

using eval::MemoryRange;

/// The storage of a tensor whose extent is not known. It overlaps every other.
inline constexpr MemoryRange anyMemory{0, UINT64_MAX};

/// Where a tensor's library got its storage, if it did not allocate that itself.
enum class Lender : uint8_t {
  None,
  Allocator, ///< it may be a part of something larger
  Mapping    ///< its bytes may also show at other addresses
};

struct Launch {
  /// No extent is zero.
  std::array<uint32_t, 3> grid{1, 1, 1};
  /// Each parameter's bits. Integers are sign-extended.
  std::span<const uint64_t> parameters;
  /// For each pointer parameter, the whole storage of its tensor.
  std::span<const MemoryRange> storage;
  DeviceIndex device = hostDevice;
  Poll poll = nullptr;

  /// On a card: the stream, whether all programs must be resident at once, and `launch_pdl`.
  void *stream = nullptr;
  bool cooperative = false;
  bool dependent = false;

  /// On the host: each parameter's name.
  std::span<const std::string> names;
  void (*print)(std::string_view) = nullptr;
  /// For native code: how many threads may share the programs, and whether it is known that no
  /// other process can touch what the kernel writes.
  unsigned threads = 1;
  bool isPrivate = false;

  /// One for each parameter. It may be empty unless two have one, and one of those is written.
  std::span<const Lender> lenders;
  /// On the host: the storages whose addresses the kernel is given to write to, apart and in
  /// order. Empty unless all of them are known.
  std::span<const MemoryRange> pointees;

  uint64_t programs() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
};

} // namespace despina::runtime
