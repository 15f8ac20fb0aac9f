#include "runtime/Target.h"

#include "cpu/Target.h"
#include "gpu/target/Chips.h"
#include "runtime/Errors.h"
#include "runtime/Settings.h"
#include "runtime/cuda/Card.h"

namespace despina::runtime {

static std::string archName(unsigned arch) { return "sm_" + std::to_string(arch); }

std::string Target::name() const {
  if (backend == Backend::Reference)
    return "reference";
  if (backend == Backend::Native)
    return "native";
  return (backend == Backend::Simulator ? "sim:" : "cuda:") + archName(arch);
}

Target cardTarget(unsigned chip, const Settings &settings) {
  if (chip < gpu::OldestArch)
    throw UsageError("Despina needs a GPU of compute capability 8.0 or later, got " +
                     archName(chip));
  if (!settings.arch)
    return {Backend::Cuda, chip, chip};
  // Hopper's PTX uses instructions that no later chip has.
  if (settings.arch > chip || (settings.arch == 90 && chip != 90))
    throw UsageError("DESPINA_ARCH is " + archName(settings.arch) + ", whose code cannot run on " +
                     archName(chip));
  return {Backend::Cuda, settings.arch, chip};
}

Target nativeTarget(const Settings &settings, const std::string &level) {
  try {
    return {.backend = Backend::Native,
            .processor =
                level.empty() ? &cpu::hostTarget(settings.hostArch) : &cpu::portableTarget(level)};
  } catch (const std::invalid_argument &error) {
    throw UsageError((level.empty() ? "DESPINA_ARCH: " : "") + std::string(error.what()));
  }
}

Target targetFor(DeviceIndex device, const Settings &settings) {
  if (device == hostDevice)
    return settings.hostTarget;
  return cardTarget(cuda::Card::get(device, settings).properties().capability, settings);
}

} // namespace despina::runtime
