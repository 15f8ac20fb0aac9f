// The key under which an autotuner keeps its choice.
#pragma once

#include "python/Call.h"
#include "runtime/Target.h"

namespace despina::python {

/// The values of the arguments named in `keys`, then each tensor's dtype as text. For CPU tensors
/// the back end's name follows, because a choice made for one need not even fit another.
py::object tuningKey(py::handle keys, const Call &call);

/// Where a call will run, going by the arguments that it has so far.
runtime::DeviceIndex deviceOf(const Call &call);

} // namespace despina::python
