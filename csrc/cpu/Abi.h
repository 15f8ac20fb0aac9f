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

/// Why a kernel calls `Worker::wait`.
// NOLINTNEXTLINE(performance-enum-size): C passes it as an int.
enum class Waiting : int32_t {
  No,      ///< it has worked for a while, and may be asked to stop
  Perhaps, ///< it has gone round a loop that may be waiting for another program
  Retrying ///< it has looked at the same place again, in a loop that will give up
};

/// One thread's part in a launch. The kernel only reads it.
struct Worker {
  /// Each parameter's bits, in the low end of its entry.
  const uint64_t *parameters;
  /// For each parameter, where its storage begins and ends. No write leaves that.
  const uint64_t *storage;
  /// `Manifest::scratchBytes` bytes of any content, which no other thread uses meanwhile.
  void *scratch;
  /// Writes as `printf` does. A text need not end its line.
  void (*print)(Worker *, const char *format, ...);
  /// Reports that `Manifest::assertions[assertion]` is false at a row-major `element`.
  void (*fail)(Worker *, uint32_t assertion, uint64_t program, uint64_t element);
  /// If a program waits for long, or retries, programs that have not started must be given threads.
  /// Non-zero stops the kernel.
  int32_t (*wait)(Worker *, Waiting);
  /// Gives up the page that it last locked, and locks this one. Non-zero says that no other thread
  /// will do an atomic there until the next call. It may always do nothing and return zero.
  int32_t (*lock)(Worker *, uint64_t page);
  /// Whether a pointer that has no tensor may write the bytes from `first` to `last`.
  int32_t (*mayWrite)(Worker *, uint64_t first, uint64_t last);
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
  /// The words that open its report.
  std::string failure = "assertion failed";
};

/// What a launcher must know of a kernel.
struct Manifest {
  /// The object's one global symbol, an `EntryPoint`.
  std::string entry;
  uint64_t scratchBytes = 0;
  /// Whether a program may wait for another. Such programs are handed out one at a time, in order,
  /// since one that waits would hold up the rest of its range.
  bool waits = false;
  /// Whether another loop, which may be long, also calls `wait` now and then, to be stoppable.
  bool polls = false;
  bool prints = false;
  /// Whether it does atomics without calling `lock`, and with.
  bool hasUnlockedAtomics = false;
  bool locksPages = false;
  std::vector<Assertion> assertions;
};

} // namespace despina::cpu
