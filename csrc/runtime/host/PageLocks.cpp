// A holder takes its lock and then reads `unlockedLaunches`. A launch adds itself to that and then
// reads the locks. All four are sequentially consistent, so one of the two sees the other.
#include "runtime/host/PageLocks.h"

#include <array>
#include <pthread.h>
#include <sched.h>
#include <utility>

namespace despina::runtime {

namespace {

constexpr unsigned StripeBits = 8;
/// A page takes about a microsecond, so a holder that takes longer has lost its processor.
constexpr unsigned SpinsBeforeYielding = 2000;

struct alignas(64) Stripe {
  std::atomic<bool> isHeld = false;
};

std::array<Stripe, 1 << StripeBits> stripes;
alignas(64) std::atomic<int> unlockedLaunches = 0;
/// Spares a process that never locks a page the look at every stripe.
std::atomic<bool> everLocked = false;

void waitUntilFree(const std::atomic<bool> &isHeld) {
  for (unsigned spins = 0; isHeld; ++spins)
    if (spins >= SpinsBeforeYielding)
      sched_yield();
}

/// A forked child has none of the threads that held them.
void freeAll() {
  for (Stripe &stripe : stripes)
    stripe.isHeld = false;
}

[[maybe_unused]] const int forkHandler = pthread_atfork(nullptr, nullptr, freeAll);

} // namespace

bool PageLock::hold(uint64_t page) {
  release();
  if (!everLocked)
    everLocked = true;
  // Threads often work a power of two apart, which a hash keeps on different stripes.
  std::atomic<bool> &isHeld = stripes[page * 0x9E3779B97F4A7C15 >> (64 - StripeBits)].isHeld;
  while (isHeld.exchange(true))
    waitUntilFree(isHeld);
  held = &isHeld;
  return unlockedLaunches == 0;
}

void PageLock::release() {
  if (held)
    std::exchange(held, nullptr)->store(false, std::memory_order_release);
}

UnlockedAtomics::UnlockedAtomics() {
  ++unlockedLaunches;
  if (everLocked)
    for (const Stripe &stripe : stripes)
      waitUntilFree(stripe.isHeld);
}

UnlockedAtomics::~UnlockedAtomics() { --unlockedLaunches; }

} // namespace despina::runtime
