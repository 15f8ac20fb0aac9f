// The marks that tell `tile::widenAddresses` what only the frontend knows. They change no value,
// and none is made unless `Options::widensAddresses` holds.
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

/// `value`, where widening stops.
Value sealed(const Value &value);

/// `value`, noted to be unsigned if it is a `uint32`.
Value markedIfUnsigned(const Value &value);

/// The `int64` `value`, which bounds a loop or is its index.
Value exact(const Value &value);

bool mayBeWidened(const Value &value);

/// `left`, disguised if `op` on it and `right` would otherwise be folded to a wrapped constant.
Value keptFromWrapping(std::string_view op, const Value &left, const Value &right);

} // namespace despina::frontend
