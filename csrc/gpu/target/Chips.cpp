#include "gpu/target/Chips.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace despina::gpu {

static constexpr uint32_t KiB = 1 << 10;
static constexpr uint64_t GiB = 1 << 30;

static constexpr unsigned Hopper = WarpgroupProducts | MovableRegisters;
static constexpr unsigned BlackwellUltra = TensorMemoryProducts | MovableRegisters;
static constexpr unsigned Blackwell = BlackwellUltra | TensorMemoryIntegers;
static constexpr unsigned BlackwellRtx = ScaledWarpProducts | MovableRegisters;

static constexpr std::array Chips{
    Chip{80, 70, 164 * KiB, 2048, 32, 108, 80 * GiB},                   // A100
    Chip{86, 71, 100 * KiB, 1536, 16, 82, 24 * GiB},                    // RTX 3090
    Chip{87, 74, 164 * KiB, 1536, 16, 16, 64 * GiB},                    // AGX Orin
    Chip{88, 90, 100 * KiB, 1536, 16, 12, 12 * GiB},                    //
    Chip{89, 78, 100 * KiB, 1536, 24, 128, 24 * GiB},                   // RTX 4090
    Chip{90, 80, 228 * KiB, 2048, 32, 132, 80 * GiB, Hopper},           // H100
    Chip{100, 86, 228 * KiB, 2048, 32, 148, 180 * GiB, Blackwell},      // B200
    Chip{103, 88, 228 * KiB, 2048, 32, 148, 270 * GiB, BlackwellUltra}, // B300
    Chip{107, 94, 228 * KiB, 2048, 32, 148, 270 * GiB}, // taken to have its family's limits
    Chip{110, 90, 228 * KiB, 1536, 24, 20, 128 * GiB, Blackwell},    // Thor
    Chip{120, 87, 100 * KiB, 1536, 24, 170, 32 * GiB, BlackwellRtx}, // RTX 5090
    Chip{121, 88, 100 * KiB, 1536, 24, 48, 128 * GiB, BlackwellRtx}, // DGX Spark
};

const Chip &chipFor(unsigned arch) {
  return *(std::ranges::upper_bound(Chips, std::max(arch, OldestArch), {}, &Chip::arch) - 1);
}

std::optional<unsigned> parseArch(std::string_view name) {
  name.remove_prefix(name.starts_with("sm_") ? 3 : name.starts_with("sm") ? 2 : 0);
  name.remove_suffix(name.ends_with('a') || name.ends_with('f') ? 1 : 0);
  unsigned arch = 0;
  const auto [rest, error] = std::from_chars(name.begin(), name.end(), arch);
  return error == std::errc() && rest == name.end() ? std::optional(arch) : std::nullopt;
}

} // namespace despina::gpu
