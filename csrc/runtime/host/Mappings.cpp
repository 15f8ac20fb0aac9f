#include "runtime/host/Mappings.h"

#include <atomic>
#include <fcntl.h>
#include <fstream>
#include <pthread.h>
#include <string>
#include <unistd.h>

namespace despina::runtime {

namespace {

uint64_t findHeapStart() {
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);)
    if (line.ends_with(" [heap]"))
      return std::stoull(line, nullptr, 16);
  return UINT64_MAX;
}

std::atomic<int> pageMap = -1;

/// An inherited descriptor describes the parent.
[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { close(pageMap.exchange(-1)); });

int openPageMap() {
  if (int none = -1; pageMap == none) {
    const int opened = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (!pageMap.compare_exchange_strong(none, opened))
      close(opened);
  }
  return pageMap;
}

} // namespace

bool isInHeap(MemoryRange storage) {
  static const uint64_t start = findHeapStart();
  return start <= storage.begin && storage.end <= reinterpret_cast<uint64_t>(sbrk(0));
}

bool mayBeMappedTwice(MemoryRange storage) {
  // The bits of a page's entry that tell private memory in use from a file's or a shared page.
  constexpr uint64_t present = uint64_t{1} << 63, fileOrShared = uint64_t{1} << 61;
  uint64_t entry = 0;
  const auto place = off_t(storage.begin / getpagesize() * sizeof entry);
  return pread(openPageMap(), &entry, sizeof entry, place) != sizeof entry ||
         (entry & (present | fileOrShared)) != present;
}

} // namespace despina::runtime
