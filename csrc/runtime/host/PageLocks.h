// PageLocks: let a kernel update a row of floats atomically with plain vector instructions.
//
// A processor has no atomic add for floats, and a swap of 16 bytes takes several times as long as
// adding 64. So a kernel whose atomics are all on long rows locks each page as it comes to it. The
// locks are the whole process's, which orders such kernels among themselves. While a kernel with
// any other atomic runs, or one on memory that another process may share, they go back to swaps,
// which agree with everything.
#pragma once

#include <atomic>
#include <cstdint>

namespace despina::runtime {

/// One thread's hold on at most one page.
class PageLock {
public:
  PageLock() = default;
  PageLock(const PageLock &) = delete;
  PageLock &operator=(const PageLock &) = delete;
  ~PageLock() { release(); }

  /// Exchanges its page for another. Returns whether nobody else will update that meanwhile.
  bool hold(uint64_t page);
  void release();

private:
  std::atomic<bool> *held = nullptr;
};

/// While one exists, no page is anybody's alone. Making one waits for those that now are.
class UnlockedAtomics {
public:
  UnlockedAtomics();
  UnlockedAtomics(const UnlockedAtomics &) = delete;
  UnlockedAtomics &operator=(const UnlockedAtomics &) = delete;
  ~UnlockedAtomics();
};

} // namespace despina::runtime
