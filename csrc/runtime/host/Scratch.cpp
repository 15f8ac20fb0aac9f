#include "runtime/host/Scratch.h"

#include <algorithm>
#include <new>
#include <sys/mman.h>
#include <utility>

namespace despina::runtime {

namespace {

/// Only the pages that are touched take memory.
constexpr uint64_t LeastBytes = 1 << 20;
/// A larger area is given back after each launch.
constexpr uint64_t MostBytesKept = 16 << 20;

void unmap(Scratch::Area area) {
  if (area.start)
    munmap(area.start, area.bytes);
}

/// Empty while it is lent, since a signal handler may launch a kernel in the middle of another.
thread_local struct Spare {
  ~Spare() { unmap(area); }
  Scratch::Area area;
} spare;

} // namespace

Scratch::Scratch(uint64_t bytes) {
  if (bytes == 0)
    return;
  area = std::exchange(spare.area, {});
  if (area.bytes >= bytes)
    return;
  unmap(area);
  area.bytes = std::max(bytes, LeastBytes);
  area.start =
      mmap(nullptr, area.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area.start == MAP_FAILED)
    throw std::bad_alloc();
}

Scratch::~Scratch() {
  if (area.start)
    unmap(area.bytes > MostBytesKept ? area : std::exchange(spare.area, area));
}

} // namespace despina::runtime
