// Target: the back end that runs a kernel, and the chip that it is compiled for.
#pragma once

#include <cstdint>
#include <string>

namespace despina::cpu {
struct Target;
} // namespace despina::cpu

namespace despina::runtime {

struct Settings;

/// The number of a CUDA device, or `hostDevice`.
using DeviceIndex = int;
inline constexpr DeviceIndex hostDevice = -1;

enum class Backend : uint8_t { Reference, Simulator, Cuda, Native };

struct Target {
  Backend backend = Backend::Reference;
  /// The compute capability, times ten, that the PTX is written for. 0 when there is no PTX.
  unsigned arch = 0;
  /// The compute capability of the card, which the cubin is assembled for. At least `arch`.
  unsigned chip = 0;
  /// What native code is compiled for. It lives as long as the process.
  const cpu::Target *processor = nullptr;

  /// As DESPINA_BACKEND spells it, or such as "cuda:sm_90".
  std::string name() const;
};

/// The target for a card of compute capability `chip`. Throws UsageError if it is too old.
Target cardTarget(unsigned chip, const Settings &settings);

/// Native code for this processor, as DESPINA_ARCH narrows it, or for a `level` such as
/// "x86-64-v3". Throws UsageError if there is no such thing.
Target nativeTarget(const Settings &settings, const std::string &level = "");

/// The target for tensors on `device`. Only a CUDA device needs the driver.
Target targetFor(DeviceIndex device, const Settings &settings);

} // namespace despina::runtime
