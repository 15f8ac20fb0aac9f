// Contain: turns a crash in some work into a result, so that the process lives on.
//
// The work is abandoned where it stood: no destructor runs, and what it held is leaked. So it must
// own all that it changes, and hold no lock that others need, Python's least of all.
//
// The signal handlers are installed at first use. A crash anywhere else goes to the handler that
// was there before.
#pragma once

#include "support/Error.h"

#include <optional>

namespace despina {

struct Crash {
  int signal;
  /// The memory, or the instruction, at fault.
  uint64_t address;

  /// Such as "SIGSEGV at 0x10".
  std::string describe() const;
};

/// Calls `work(argument)`, and gives nothing if that returns. Exceptions pass through. It nests,
/// survives a stack overflow, and makes no system call after a thread's first.
std::optional<Crash> contain(void (*work)(void *), void *argument);

/// Gives what `work` does, or throws CompilerBug if it crashes.
template <typename Work>
auto contained(const Work &work) {
  std::optional<decltype(work())> result;
  auto run = [&] { result.emplace(work()); };
  if (std::optional<Crash> crash =
          contain([](void *each) { (*static_cast<decltype(run) *>(each))(); }, &run))
    throw CompilerBug("the compiler crashed with " + crash->describe());
  return std::move(*result);
}

} // namespace despina
