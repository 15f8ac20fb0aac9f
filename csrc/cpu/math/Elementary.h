// Elementary: the common functions of `f32`, as inline vector code.
#pragma once

#include "cpu/Target.h"
#include "cpu/math/Lanes.h"

namespace despina::cpu {

/// The C library's function `name`, such as "exp", of `f32` operands; nothing if it is not one of
/// those here. A lane's result never depends on its neighbours, nor on how many there are.
std::optional<Lanes> emitElementary(const Target &target, llvm::StringRef name,
                                    llvm::ArrayRef<Lanes> operands);

} // namespace despina::cpu
