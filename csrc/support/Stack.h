// The calling thread's stack.
#pragma once

#include <cstddef>

namespace despina {

/// How many bytes are left below the caller's frame; SIZE_MAX if the system does not say.
/// A thread's first call may take a millisecond.
size_t stackBytesLeft();

} // namespace despina
