// Target: what a generation of NVIDIA GPU offers.
#pragma once

#include "gpu/target/Chips.h"

#include <string>

namespace despina::gpu {

struct Target {
  /// Compute capability times ten.
  unsigned arch = 90;

  /// A chip that is not listed has none, since it gets a portable target.
  bool has(Feature feature) const { return arch == chip().arch && (chip().features & feature); }
  bool hasWgmma() const { return has(WarpgroupProducts); }
  bool hasTensorMemory() const { return has(TensorMemoryProducts); }
  bool movesRegisters() const { return has(MovableRegisters); }
  /// Whether TMA is used. Every later chip has it too, but a producer needs `setmaxnreg`.
  bool hasTma() const { return movesRegisters(); }
  /// Whether tensor cores read shared memory themselves, through the async proxy.
  bool multipliesFromShared() const { return hasWgmma() || hasTensorMemory(); }
  /// `stmatrix`, vector atomics, and bfloat16 arithmetic beyond `fma`.
  bool hasSm90Instructions() const { return arch >= 90; }
  /// Conversions and `mma.sync` on 8-bit floats.
  bool hasFloat8() const { return arch >= 89; }

  /// Whether `mma.sync` multiplies 8-bit floats in hardware. Elsewhere ptxas emulates that.
  bool hasFloat8Mma() const { return arch == 89 || arch >= 120; }

  const Chip &chip() const { return chipFor(arch); }

  /// The PTX target, with the instructions that only this chip has, for users' inline PTX. A chip
  /// that is not listed gets the portable target of the one before it.
  std::string name() const {
    return "sm_" + std::to_string(chip().arch) + (arch >= 90 && arch == chip().arch ? "a" : "");
  }

  /// The most shared memory that one program may ask for.
  uint32_t sharedBytes() const { return chip().sharedBytesPerProgram(); }
};

} // namespace despina::gpu
