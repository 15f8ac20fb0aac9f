#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

void emitConvertLayout(Emitter &emitter, ConvertLayoutOp op);

} // namespace despina::gpu
