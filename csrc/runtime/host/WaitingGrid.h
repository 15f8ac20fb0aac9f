// WaitingGrid: runs programs that may wait for each other, at a lock or a barrier across the grid.
//
// Programs start one at a time and in order, so one that waits for an earlier one always gets on.
// One that waits for a later one may hold its thread for good. So when every thread has waited for
// a while with no program finishing, more threads are started for the programs that are left. A
// program that will try only so often cannot wait for that, and has them all started at once.
#pragma once

#include "runtime/host/Runner.h"

namespace despina::runtime {

void runWaitingGrid(GridRun &run);

} // namespace despina::runtime
