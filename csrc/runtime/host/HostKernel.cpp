#include "runtime/host/HostKernel.h"

#include "runtime/Errors.h"
#include "runtime/host/LoadedCode.h"
#include "runtime/host/Scheduler.h"
#include "runtime/host/WaitingGrid.h"

namespace despina::runtime {

struct HostKernel::Loaded {
  explicit Loaded(const HostBinary &binary) : binary(binary), code(binary) {}

  const HostBinary &binary;
  LoadedCode code;
  Scheduler scheduler;
};

HostKernel::HostKernel(Compilation source, tile::ParameterEffects effects)
    : Kernel(std::move(source), std::move(effects)),
      hugePages(compilation.options.disabled.contains(cpu::fastpath::HugePages)
                    ? tile::ParameterEffects()
                    : this->effects) {
  variants[0].pending = startCompilingForHost(compilation);
}

HostKernel::~HostKernel() {
  for (const Variant &variant : variants)
    delete variant.loaded;
}

const HostBinary &HostKernel::binary(bool general, Poll poll) {
  Variant &variant = variants[general];
  std::unique_lock lock(mutex);
  if (!variant.pending.valid()) {
    Compilation unguarded = compilation;
    unguarded.options.general = true;
    variant.pending = startCompilingForHost(unguarded);
  }
  const PendingHostBinary pending = variant.pending;
  lock.unlock();
  return await(pending, poll);
}

bool HostKernel::mayLockPages() const {
  const Loaded *first = variants[0].loaded.load(std::memory_order_acquire);
  return !first || first->binary.manifest.locksPages;
}

HostKernel::Loaded &HostKernel::load(bool general, Poll poll) {
  std::atomic<Loaded *> &slot = variants[general].loaded;
  Loaded *known = slot.load(std::memory_order_acquire);
  if (known) [[likely]]
    return *known;

  if (const cpu::Target &processor = *compilation.target.processor; !processor.runsHere())
    throw UsageError("kernel '" + compilation.name + "' was compiled for " + processor.processor +
                     ", which this CPU lacks");
  const HostBinary &code = binary(general, poll);
  try {
    auto made = std::make_unique<Loaded>(code);
    return slot.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  } catch (const CompilerBug &fault) {
    reportBug(compilation, fault);
  }
}

cpu::EntryPoint HostKernel::entry(bool general, Poll poll) {
  return load(general, poll).code.entry();
}

void HostKernel::launch(const Launch &launch) {
  Loaded *variant = &load(false, launch.poll);
  if (!footprints.areApart(variant->binary.disjoint, launch)) [[unlikely]] {
    variant = &load(true, launch.poll);
    ++generalLaunchCount;
  }
  GridRun run(compilation.name, variant->code.entry(), variant->binary.manifest, launch);
  std::optional<UnlockedAtomics> unlocked;
  // Other processes know nothing of the locks.
  if (run.manifest.hasUnlockedAtomics || (run.manifest.locksPages && !launch.isPrivate))
    unlocked.emplace();
  const uint64_t watched = hugePages.advise(launch);
  if (run.manifest.waits)
    runWaitingGrid(run);
  else
    variant->scheduler.run(run);
  run.throwFailure();
  hugePages.learn(launch, watched);
}

} // namespace despina::runtime
