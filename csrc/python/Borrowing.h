// Borrowing: which of a launch's tensors lie in memory that their library did not allocate.
#pragma once

#include "python/Specializer.h"

namespace despina::python {

/// Whether the tensor's library was handed its memory.
bool isBorrowed(const Specializer::Origin &origin);

/// Fills `lenders` as `Launch::lenders` is defined. `written` are parameters' numbers.
void findLenders(const Specializer &arguments, std::span<const unsigned> written,
                 LaunchList<runtime::Lender> &lenders);

} // namespace despina::python
