// Kernel: one specialisation of a `@jit` function, ready to launch on its back end.
#pragma once

#include "runtime/compile/Pipeline.h"
#include "runtime/launch/Footprints.h"
#include "runtime/launch/Guards.h"
#include "tile/analysis/ParameterEffects.h"

#include <atomic>

namespace despina::runtime {

/// Any number of threads may use a kernel at once.
class Kernel {
public:
  virtual ~Kernel() = default;

  /// Starts compiling, and may return before that is done.
  static std::unique_ptr<Kernel> create(Compilation compilation, tile::ParameterEffects effects);

  /// Waits until it is compiled. Throws whatever compiling threw.
  virtual void wait(Poll poll) = 0;
  virtual void launch(const Launch &launch) = 0;

  const Compilation compilation;
  const tile::ParameterEffects effects;
  Footprints footprints{compilation};

protected:
  Kernel(Compilation compilation, tile::ParameterEffects effects)
      : compilation(std::move(compilation)), effects(std::move(effects)) {}
};

/// A kernel that runs as PTX, on a card or in the simulator.
///
/// Its first variant takes on trust whatever the launcher can check. The general one assumes
/// nothing, and is compiled when a launch first fails those checks.
class PtxKernel : public Kernel {
public:
  PtxKernel(Compilation compilation, tile::ParameterEffects effects);

  void wait(Poll poll) override { binary(false, poll); }
  void launch(const Launch &launch) override;

  /// Whether the first variant may run `launch`. If so, appends its tensor maps' arguments.
  bool passesGuards(const Launch &launch, TensorMapList &tensorMaps);

  const Binary &binary(bool general, Poll poll);
  const Function &load(bool general, DeviceIndex device, void *stream, Poll poll);

  uint64_t generalLaunches() const { return generalLaunchCount; }

private:
  struct Variant {
    PendingBinary pending;
    /// Set once `pending` is ready.
    std::atomic<const Binary *> ready = nullptr;
    std::map<DeviceIndex, std::unique_ptr<Function>> loaded;
    /// The entry of `loaded` that was used last, which can be had without the lock.
    std::atomic<const decltype(loaded)::value_type *> latest = nullptr;
  };

  /// Guards `pending` and `loaded`. It is never held while waiting for a compilation.
  std::mutex mutex;
  std::array<Variant, 2> variants;
  std::atomic<uint64_t> generalLaunchCount = 0;
};

} // namespace despina::runtime
