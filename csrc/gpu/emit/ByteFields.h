// ByteFields: converts some bits of each byte of a tile to 16-bit floats, two at a time.
//
// Weights of four bits or fewer are cut out of their bytes by shifts and masks. Those need not be
// done at all. The bits are planted, where they lie, in the fraction of a float whose exponent
// gives them their weight. One `lop3` does that, and flips a sign bit, and one subtraction makes it
// exact:
//
//   float(int8(byte << 4))  =  bits(0x4500 | (byte & 15) ^ 8) - (2048 + 128)     in bfloat16
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

/// The results of `conversion`, an `arith.sitofp` or `arith.uitofp`. Empty if it is not of that
/// kind.
Registers convertByteFields(Emitter &emitter, mlir::Operation *conversion);

} // namespace despina::gpu
