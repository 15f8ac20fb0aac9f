// Chips: the one table of NVIDIA's GPUs, which Python reads too.
//
// The limits are those of the CUDA Programming Guide's "Compute Capabilities", and the versions
// those of the PTX ISA's `.target` directive.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace despina::gpu {

/// The instructions that only some chips have. The PTX ISA's "Target ISA Notes" say which.
enum Feature : uint8_t {
  /// `wgmma`.
  WarpgroupProducts = 1,
  /// `setmaxnreg`.
  MovableRegisters = 2,
  /// Tensor memory and `tcgen05.mma`, with block scaling.
  TensorMemoryProducts = 4,
  /// `tcgen05.mma` on 8-bit integers.
  TensorMemoryIntegers = 8,
  /// `mma.sync` with block scaling.
  ScaledWarpProducts = 16,
};

struct Chip {
  /// The driver keeps this much shared memory for each block.
  static constexpr uint32_t ReservedSharedBytes = 1024;
  static constexpr uint32_t Registers = 64 << 10;

  /// Compute capability times ten.
  unsigned arch;
  /// The first version of PTX, times ten, that has it as a target.
  unsigned ptxVersion;
  /// What one SM holds.
  uint32_t sharedBytes, threads, programs;
  /// The SMs and the memory of a typical GPU.
  uint32_t processors;
  uint64_t memoryBytes;
  /// Its `Feature`s. They need its own PTX target, such as "sm_90a".
  unsigned features = 0;

  uint32_t sharedBytesPerProgram() const { return sharedBytes - ReservedSharedBytes; }
};

inline constexpr unsigned OldestArch = 80;

/// A chip that is not listed is taken to be like the one before it.
const Chip &chipFor(unsigned arch);

/// The compute capability, times ten, in a name such as "sm_90", "sm_90a", "sm90" or "90".
std::optional<unsigned> parseArch(std::string_view name);

} // namespace despina::gpu
