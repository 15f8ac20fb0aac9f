// InlineVector: a list that takes nothing from the heap until it outgrows `Room` elements.
//
// A launch builds several short lists, in folders that cannot see LLVM's SmallVector.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>

namespace despina {

// NOLINTBEGIN(readability-identifier-naming): the names are those of the standard containers.
template <typename T, size_t Room>
class InlineVector {
public:
  using value_type = T;

  // Not `= default`, which would have `InlineVector()` clear the storage.
  InlineVector() {
    first = last = reinterpret_cast<T *>(storage.data());
    limit = first + Room;
  }
  InlineVector(const InlineVector &) = delete;
  InlineVector &operator=(const InlineVector &) = delete;
  ~InlineVector() { release(); }

  T *begin() { return first; }
  T *end() { return last; }
  T *data() { return first; }
  const T *begin() const { return first; }
  const T *end() const { return last; }
  const T *data() const { return first; }
  size_t size() const { return last - first; }
  bool empty() const { return first == last; }
  T &back() { return last[-1]; }
  T &operator[](size_t index) { return first[index]; }
  const T &operator[](size_t index) const { return first[index]; }

  T &push_back(T value) { return *std::construct_at(extend(1), std::move(value)); }

  void append(std::span<const T> values) {
    std::uninitialized_copy_n(values.data(), values.size(), extend(values.size()));
  }

  void resize(size_t count) {
    if (count > size()) {
      const size_t added = count - size();
      std::uninitialized_value_construct_n(extend(added), added);
    } else {
      std::destroy(first + count, last);
      last = first + count;
    }
  }

  void clear() { resize(0); }

private:
  /// Returns room for `count` more elements, which the caller must construct.
  T *extend(size_t count) {
    if (size_t(limit - last) < count) [[unlikely]]
      grow(2 * (size() + count));
    last += count;
    return last - count;
  }

  [[gnu::noinline]] void grow(size_t capacity) {
    T *moved = std::allocator<T>().allocate(capacity);
    T *movedEnd = std::uninitialized_move(first, last, moved);
    release();
    first = moved;
    last = movedEnd;
    limit = moved + capacity;
  }

  void release() {
    std::destroy(first, last);
    if (size_t(limit - first) > Room) [[unlikely]]
      std::allocator<T>().deallocate(first, limit - first);
  }

  T *first, *last, *limit;
  alignas(T) std::array<std::byte, Room * sizeof(T)> storage;
};
// NOLINTEND(readability-identifier-naming)

} // namespace despina
