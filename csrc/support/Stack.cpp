#include "support/Stack.h"

#include <cstdint>
#include <pthread.h>

namespace despina {

namespace {

struct Bounds {
  Bounds() {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
      return;
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
  }

  void *lowest = nullptr;
  size_t bytes = 0;
};

} // namespace

size_t stackBytesLeft() {
  static thread_local const Bounds stack;
  const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
                         reinterpret_cast<uintptr_t>(stack.lowest);
  // A coroutine may run on a stack of its own.
  return left < stack.bytes ? left : SIZE_MAX;
}

} // namespace despina
