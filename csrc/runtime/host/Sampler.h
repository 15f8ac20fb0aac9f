// Sampler: finds which line of a native kernel is running, by interrupting the launching thread.
//
// That thread runs its share of the programs, so it stands for the others.
#pragma once

#include "cpu/Compile.h"

#include <chrono>
#include <functional>

namespace despina::runtime {

/// Calls `work`, which launches the loaded `binary` of a kernel whose lines are marked. For each
/// `period` of that, gives the line's number plus one, or zero if other code was running.
std::vector<uint32_t> sampleLines(const cpu::Kernel &binary, cpu::EntryPoint entry,
                                  std::chrono::nanoseconds period,
                                  const std::function<void()> &work);

} // namespace despina::runtime
