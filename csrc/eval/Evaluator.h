// The reference evaluator: runs tile IR on the host, and so defines what each op means.
//
// This header names no MLIR header, so the runtime can hold an evaluator.
#pragma once

#include "tile/Module.h"

#include <array>
#include <functional>
#include <span>
#include <string_view>

namespace despina::races {
class Detector;
} // namespace despina::races

namespace despina::eval {

/// The addresses from `begin` up to, but not including, `end`.
struct MemoryRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// What a launch may touch through one parameter.
struct Footprint {
  MemoryRange read;
  MemoryRange written;
};

/// Runs a piece of inline PTX `count` times. `inputs` holds one row of register bits per run, and
/// the result one row of outputs.
using InlinePtxRunner =
    std::function<std::vector<uint64_t>(std::string_view text, std::string_view constraints,
                                        std::span<const uint64_t> inputs, size_t count)>;

struct Options {
  /// Check every fact that the address analysis infers against the real values, and throw
  /// CompilerBug if one is false.
  bool checkFacts = false;
  /// Without it, `tile.inline_asm` is an error.
  InlinePtxRunner runInlinePtx;
  /// What inline PTX reads as `%ntid.x`.
  uint32_t threads = 128;
};

struct Launch {
  std::array<uint32_t, 3> grid = {1, 1, 1};
  /// Each parameter's bits, in the low end of its entry. The bits above are ignored.
  std::span<const uint64_t> parameters;
  /// Per parameter, the storage of the tensor that it points into; empty for other parameters.
  /// An access through a parameter must lie within one of these. A pointer that was loaded, or
  /// made from an integer, may also address any other mapped memory.
  std::span<const MemoryRange> storage;
  /// Called every few milliseconds, on the launching thread. It may throw to stop the launch.
  std::function<void()> poll;
  /// Receives what `tile.print` writes, in whole lines. Without it, they go to standard output.
  std::function<void(std::string_view)> print;
  /// If given, one for each parameter. An access outside them throws CompilerBug.
  std::span<const Footprint> footprints;
  /// If given, the only other memory that a loaded pointer may write.
  std::span<const MemoryRange> pointees;
  /// If given, it is told of every access. Programs are numbered with axis 0 fastest.
  races::Detector *races = nullptr;
};

class Evaluator {
public:
  /// Prepares the kernel in `module`, which may then be changed or destroyed.
  explicit Evaluator(const tile::Module &module, const Options &options = {});
  Evaluator(Evaluator &&) noexcept;
  Evaluator &operator=(Evaluator &&) noexcept;
  ~Evaluator();

  /// Runs the grid's programs in turn, axis 0 fastest; one that waits lets others run. An access
  /// out of bounds or a failed assertion throws KernelError. Several threads may call this at once.
  void run(const Launch &launch) const;

private:
  struct Program;
  std::unique_ptr<Program> program;
};

} // namespace despina::eval
