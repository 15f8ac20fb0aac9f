// RUN: despina-opt %s --num-warps=2 --choose-shuffles | FileCheck %s

// Shuffles serve where each warp keeps its own elements. They cannot reach another warp.
// CHECK-LABEL: @conversions(
// CHECK-NEXT:    gpu.convert_layout %arg0 {gpu.shuffled} :
// CHECK-NEXT:    gpu.convert_layout %arg0 :
!From = tensor<64xf32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps [32]>>
!SameWarps = tensor<64xf32, #gpu.layout<registers [] lanes [16, 8, 4, 2, 1] warps [32]>>
!OtherWarps = tensor<64xf32, #gpu.layout<registers [] lanes [2, 4, 8, 16, 32] warps [1]>>
func.func @conversions(%x: !From) {
  %near = gpu.convert_layout %x : (!From) -> !SameWarps
  %far = gpu.convert_layout %x : (!From) -> !OtherWarps
  return
}
