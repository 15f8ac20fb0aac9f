// The key under which an autotuner keeps its choice.
#pragma once

#include "python/Call.h"

namespace despina::python {

struct TuningKey {
  /// The values of some arguments, then each tensor's dtype as text. For CPU tensors the back
  /// end's name follows, because a choice made for one need not even fit another.
  py::tuple key;
  /// Where the call will run, going by the arguments that it has so far.
  runtime::DeviceIndex device;
};

/// `names` lists the arguments whose values are in the key.
TuningKey tuningKey(py::handle names, Call &call);

} // namespace despina::python
