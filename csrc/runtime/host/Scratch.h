// Scratch: the memory in which one thread keeps a kernel's tiles.
#pragma once

#include <cstdint>

namespace despina::runtime {

/// Borrows the calling thread's area, which stays warm in its core's cache between launches.
class Scratch {
public:
  /// Throws std::bad_alloc.
  explicit Scratch(uint64_t bytes);
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch();

  void *data() const { return area.start; }

  struct Area {
    void *start = nullptr;
    uint64_t bytes = 0;
  };

private:
  Area area;
};

} // namespace despina::runtime
