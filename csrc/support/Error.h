// The exceptions that leave the C++ core. Nothing in it aborts.
#pragma once

#include <cstdint>
#include <source_location>
#include <stdexcept>
#include <string>
#include <vector>

namespace despina {

/// A place in the user's Python source. Lines and columns count from 1.
struct SourcePosition {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

/// A mistake in the user's kernel, found while compiling or running it.
class KernelError : public std::runtime_error {
public:
  KernelError(const std::string &message, std::vector<SourcePosition> stack)
      : std::runtime_error(message), stack(std::move(stack)) {}

  /// The faulty line first, then the calls that led to it.
  std::vector<SourcePosition> stack;
};

/// The kernel is valid, but needs more of something than the target has.
class OutOfResources : public std::runtime_error {
public:
  OutOfResources(uint64_t required, uint64_t limit, const std::string &resource)
      : std::runtime_error("out of " + resource), required(required), limit(limit),
        resource(resource) {}

  uint64_t required;
  uint64_t limit;
  std::string resource;
};

/// A fault in Despina itself.
class CompilerBug : public std::logic_error {
public:
  explicit CompilerBug(const std::string &message,
                       std::source_location where = std::source_location::current());
};

/// Throws CompilerBug unless an internal invariant holds.
inline void require(bool holds, const char *invariant,
                    std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]]
    throw CompilerBug(invariant, where);
}

} // namespace despina
