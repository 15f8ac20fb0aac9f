// Target: what a generation of NVIDIA GPU offers.
#pragma once

#include <cstdint>
#include <string>

namespace despina::gpu {

struct Target {
  /// Compute capability times ten.
  unsigned arch = 90;

  /// `wgmma`, `setmaxnreg` and the rest of sm_90a, which later chips dropped.
  bool isHopper() const { return arch == 90; }
  /// `stmatrix`, vector atomics, and bfloat16 arithmetic beyond `fma`.
  bool hasSm90Instructions() const { return arch >= 90; }
  /// Conversions and `mma.sync` on 8-bit floats.
  bool hasFloat8() const { return arch >= 89; }

  /// The PTX target. A newer chip runs plain sm_90 code.
  std::string name() const {
    return isHopper() ? "sm_90a" : "sm_" + std::to_string(arch > 90 ? 90 : arch);
  }

  /// The most shared memory that one program may ask for.
  uint32_t sharedBytes() const {
    if (arch == 90 || arch / 10 == 10)
      return 227 * 1024;
    return (arch == 80 || arch == 87 ? 163 : 99) * 1024;
  }
};

} // namespace despina::gpu
