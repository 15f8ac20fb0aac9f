// Team: the threads that run native kernels.
//
// After each operator PyTorch's threads spin for a while, and would compete with any others for the
// cores. So a team is made of those very threads, through the OpenMP runtime that PyTorch loaded.
// Without one, or in a forked child, where OpenMP cannot be trusted, Despina keeps its own.
#pragma once

namespace despina::runtime {

/// Calls `work(argument)`, which must not throw, on this thread and on up to `size - 1` others, and
/// waits for them all. Any number of threads may call this at once.
void runOnTeam(unsigned size, void (*work)(void *), void *argument);

/// OMP_NUM_THREADS, or else the cores that this process may use.
unsigned defaultThreads();

} // namespace despina::runtime
