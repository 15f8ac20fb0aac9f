// OpenMp: borrows the threads of the OpenMP runtime that PyTorch has loaded. Despina links none.
#pragma once

namespace despina::runtime {

/// Looks for that runtime. Call it once, after PyTorch has been imported.
void adoptTorchThreads();

/// Runs `work(argument)` as a parallel region of up to `size` threads. Returns false, having done
/// nothing, if there is no runtime that is safe to use.
bool runOnOpenMp(unsigned size, void (*work)(void *), void *argument);

} // namespace despina::runtime
