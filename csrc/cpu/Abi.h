// Abi: how compiled host code is called, and what it may call in return.
//
// A kernel is one function in an object file that needs nothing but the C and math libraries. All
// else comes through the `Worker`, which is plain C, so any program can run a kernel.
#pragma once

#include "support/Error.h"

namespace despina::cpu {

/// A worker's scratch area starts at a multiple of this many bytes.
inline constexpr uint64_t ScratchAlignment = 64;

/// `Worker::lock` takes an address shifted right by `PageBits`, or else `NoPage`.
inline constexpr unsigned PageBits = 12;
inline constexpr uint64_t NoPage = UINT64_MAX;

/// One thread's part in a launch. The kernel only reads it.
struct Worker {
  /// Each parameter's bits, in the low end of its entry.
  const uint64_t *parameters;
  /// `Manifest::scratchBytes` bytes of any content, which no other thread uses meanwhile.
  void *scratch;
  /// Writes as `printf` does. A text need not end its line.
  void (*print)(Worker *, const char *format, ...);
  /// Reports that `Manifest::assertions[assertion]` is false at a row-major `element`.
  void (*fail)(Worker *, uint32_t assertion, uint64_t program, uint64_t element);
  /// Called on each trip round a loop that may be waiting for another program. If it is called for
  /// long, programs that have not started must be given threads. Non-zero stops the kernel.
  int32_t (*wait)(Worker *);
  /// Gives up the page that it last locked, and locks this one. Non-zero says that no other thread
  /// will do an atomic there until the next call. It may always do nothing and return zero.
  int32_t (*lock)(Worker *, uint64_t page);
  uint32_t grid[3];
};

/// Runs the programs numbered from `first` up to, but not including, `last`, where program
/// (x, y, z) has the number `x + grid[0] * (y + grid[1] * z)`. Returns 0, or 1 if `fail` or `wait`
/// stopped it. No tile is kept on the stack.
using EntryPoint = int32_t (*)(Worker *, uint64_t first, uint64_t last);

struct Assertion {
  std::string message;
  /// The condition's shape; empty for a scalar.
  std::vector<int64_t> shape;
  std::vector<SourcePosition> stack;
};

/// What a launcher must know of a kernel.
struct Manifest {
  /// The object's one global symbol, an `EntryPoint`.
  std::string entry;
  uint64_t scratchBytes = 0;
  /// Whether a program may wait for another. Such programs are handed out one at a time, in order,
  /// since one that waits would hold up the rest of its range.
  bool waits = false;
  /// Whether another loop, which may never end, also calls `wait` now and then, to be stoppable.
  bool polls = false;
  bool prints = false;
  /// Whether it does atomics without calling `lock`.
  bool hasUnlockedAtomics = false;
  std::vector<Assertion> assertions;
};

} // namespace despina::cpu
