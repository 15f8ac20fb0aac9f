// LaunchRecipe: what a launcher must know about a compiled GPU kernel, beyond its code.
#pragma once

#include "support/LaunchProgram.h"

#include <string>
#include <utility>

namespace despina {

/// What a tensor map says beyond where its elements are.
struct TensorMapFormat {
  /// Numbered as CUtensorMapDataType. Only reductions, rounding and NaNs need more than `Bits`.
  enum class Element : uint8_t {
    Bits,
    Int32 = 3,
    Int64 = 5,
    Float16,
    Float32,
    Float64,
    BFloat16,
    Tf32 = 11
  };

  Element element = Element::Bits;
  /// Otherwise what is out of bounds reads as zero.
  bool fillsWithNan = false;
  /// How much L2 fetches at a time: 64, 128, 256, or 0 to leave that alone.
  uint16_t promotionBytes = 128;

  /// As CUtensorMapDataType, CUtensorMapL2promotion and CUtensorMapFloatOOBfill number them.
  uint32_t dataType(uint32_t elementBytes) const {
    return element == Element::Bits ? elementBytes / 2 : uint32_t(element);
  }
  uint32_t promotion() const { return promotionBytes == 256 ? 3 : promotionBytes / 64; }
  uint32_t fill() const { return fillsWithNan; }

  bool operator==(const TensorMapFormat &) const = default;
};

/// The arguments of cuTensorMapEncodeTiled. Axes run innermost first. `base`, `extents` and
/// `byteStrides` name steps of the launch program, and take each step's greatest value.
struct TensorMapRecipe {
  uint32_t elementBytes = 0;
  uint32_t swizzleBytes = 0; ///< 0, 32, 64 or 128
  uint32_t base = 0;
  std::vector<uint32_t> extents;
  std::vector<uint32_t> byteStrides; ///< omits the innermost axis
  std::vector<uint32_t> box;
  TensorMapFormat format;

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

/// Whether a kernel may start before the one before it in its stream has ended.
enum class EarlyStart : uint8_t {
  Never,     ///< it does not wait for that kernel
  OnRequest, ///< it waits where its author says, so it takes `launch_pdl`
  Always,    ///< every thread waits before it touches memory
};

struct LaunchRecipe {
  std::string entry;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0; ///< all of it dynamic
  /// The launcher starts this many blocks along the first axis for each program of the grid. A
  /// kernel that has `residentPrograms` gets a multiple of it instead.
  uint32_t clusterBlocks = 1;
  LaunchGuards guards;
  /// Passed by value after the kernel's own parameters. Their steps are in `guards.program`.
  std::vector<TensorMapRecipe> tensorMaps;
  /// If not zero, the kernel loops over the grid's programs itself, and this many copies of it fit
  /// on a processor. The launcher then starts no more copies than fit, along one axis, and passes
  /// the grid as three `u32` between the kernel's own parameters and the tensor maps.
  uint32_t residentPrograms = 0;
  EarlyStart earlyStart = EarlyStart::Never;
  /// A grid of up to this many programs has so little to do that it may be placed anywhere, and
  /// wait there while the kernel before it runs.
  uint32_t briefPrograms = 0;
};

} // namespace despina
