// The attributes that only the passes of a kernel written by hand exchange.
#pragma once

#include "gpu/ir/Attributes.h"

namespace despina::gpu::attribute {

/// On a kernel: a fence that its author left out stays out, so that the simulator reports it.
inline constexpr Flag KeepsFaults{{"gpu.keeps_faults"}};
/// On a signal of an mbarrier, or a wait for one: it orders accesses throughout the cluster.
inline constexpr Flag OrdersCluster{{"gpu.orders_cluster"}};

} // namespace despina::gpu::attribute
