// HostKernel: a kernel that runs as native code.
#pragma once

#include "runtime/host/HugePages.h"
#include "runtime/launch/Kernel.h"

namespace despina::runtime {

/// Its first variant takes some of its tensors to be disjoint. The general one assumes nothing, and
/// is compiled when a launch first overlaps them.
class HostKernel final : public Kernel {
public:
  HostKernel(Compilation compilation, tile::ParameterEffects effects);
  ~HostKernel() override;

  void wait(Poll poll) override { binary(false, poll); }
  void launch(const Launch &launch) override;

  const HostBinary &binary(bool general, Poll poll);
  /// Loads that variant.
  cpu::EntryPoint entry(bool general, Poll poll);
  /// Whether it is worth finding out `Launch::isPrivate`.
  bool mayLockPages() const;
  uint64_t generalLaunches() const { return generalLaunchCount; }

private:
  struct Loaded;
  struct Variant {
    PendingHostBinary pending;
    /// Owned. Set by the first launch.
    std::atomic<Loaded *> loaded = nullptr;
  };

  Loaded &load(bool general, Poll poll);

  /// Guards `pending`. It is never held while waiting for a compilation.
  std::mutex mutex;
  std::array<Variant, 2> variants;
  std::atomic<uint64_t> generalLaunchCount = 0;
  HugePages hugePages;
};

} // namespace despina::runtime
