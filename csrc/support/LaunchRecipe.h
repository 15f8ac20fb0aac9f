// LaunchRecipe: what a launcher must know about a compiled GPU kernel, beyond its code.
#pragma once

#include "support/LaunchProgram.h"

#include <string>
#include <utility>

namespace despina {

/// The arguments of cuTensorMapEncodeTiled. Axes run innermost first. `base`, `extents` and
/// `byteStrides` name steps of the launch program, and take each step's greatest value.
/// Elements are unsigned integers of the given size, and those out of bounds read as zero.
struct TensorMapRecipe {
  uint32_t elementBytes = 0;
  uint32_t swizzleBytes = 0; ///< 0, 32, 64 or 128
  uint32_t base = 0;
  std::vector<uint32_t> extents;
  std::vector<uint32_t> byteStrides; ///< omits the innermost axis
  std::vector<uint32_t> box;

  bool operator==(const TensorMapRecipe &) const = default;
};

/// What the compiler took on trust. When any of it fails to hold, the launcher must use the
/// kernel's general variant, which assumes nothing.
struct LaunchGuards {
  LaunchProgram program;
  /// Steps of `program` whose least value must be zero or more.
  std::vector<uint32_t> nonNegative;
  /// Pairs of pointer parameters whose tensors must not overlap.
  std::vector<std::pair<uint32_t, uint32_t>> disjoint;

  bool operator==(const LaunchGuards &) const = default;
};

struct LaunchRecipe {
  std::string entry;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0; ///< all of it dynamic
  LaunchGuards guards;
  /// Passed by value after the kernel's own parameters. Their steps are in `guards.program`.
  std::vector<TensorMapRecipe> tensorMaps;
  /// If not zero, the kernel loops over the grid's programs itself, and this many copies of it fit
  /// on a processor. The launcher then starts no more copies than fit, along one axis, and passes
  /// the grid as three `u32` between the kernel's own parameters and the tensor maps.
  uint32_t residentPrograms = 0;
};

} // namespace despina
