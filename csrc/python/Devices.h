// Devices: where a launch runs, when its tensors do not all name one card.
#pragma once

#include "python/Specializer.h"

namespace despina::python {

/// For tensors that are all on the host. That is where they run, unless all are pinned and PyTorch
/// is using a card: copies to and from them may then be queued on its stream.
runtime::DeviceIndex deviceForHostTensors(const Specializer &arguments);

/// For tensors on several devices: their card, or the current one if they are on several. Raises
/// ValueError if a kernel there cannot reach one of them.
runtime::DeviceIndex deviceForMixedTensors(const Specializer &arguments,
                                           const Signature &signature);

} // namespace despina::python
