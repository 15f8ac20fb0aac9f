// What the race detector is told about a launch's code and tensors, and what it finds.
#pragma once

#include "support/Error.h"

namespace despina::races {

enum class Kind : uint8_t {
  Load,
  Store,
  AtomicLoad, ///< a volatile load too
  Update,     ///< any other atomic but the next, and an atomic store
  CompareExchange,
};

/// An atomic's `sem` and `scope`.
struct Order {
  bool acquires = false;
  bool releases = false;
  /// Its scope is the CTA, so for other programs it is neither atomic nor ordered.
  bool isLocal = false;
};

/// One access in the kernel's code.
struct Site {
  Kind kind = Kind::Load;
  Order order;
  /// Whether anything uses the value that it reads.
  bool isObserved = true;
  /// It stores a sum of what it loaded from the same addresses: see tile/analysis/Sharing.h.
  bool accumulates = false;
  std::vector<SourcePosition> where;
  /// Names the parts of a store, such as "element [3, 1]" or "thread 7".
  std::string (*namePart)(const Site &site, uint32_t part) = nullptr;
  std::vector<int64_t> shape;
};

/// A pointer argument, and its storage from `begin` up to `end`.
struct Tensor {
  std::string name;
  uint64_t pointer = 0, begin = 0, end = 0;
  unsigned elementBytes = 1;
  bool isWritten = false;
};

struct Race {
  std::string message;
  std::vector<SourcePosition> where;
  /// The earlier access. Both are empty if one store races with itself.
  std::string otherMessage;
  std::vector<SourcePosition> otherWhere;
  std::string help;
};

/// Thrown once a launch has run to its end. It holds the first race on each tensor.
class RacesFound : public KernelError {
public:
  explicit RacesFound(std::vector<Race> found)
      : KernelError(found.front().message, found.front().where), races(std::move(found)) {}

  std::vector<Race> races;
};

} // namespace despina::races
