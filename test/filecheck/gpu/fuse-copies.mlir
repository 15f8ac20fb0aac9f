// RUN: despina-opt %s --num-warps=1 --fuse-copies | FileCheck %s

// CHECK-LABEL: @words(
// CHECK-NEXT:    arith.constant true
// CHECK-NEXT:    gpu.async_copy
// CHECK-NEXT:    return
#lanes = #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>
!P = tensor<32x!tile.ptr<f32>, #lanes>
!F = tensor<32xf32, #lanes>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @words(%p: !P, %tile: !Tile) {
  %x = tile.load %p : !F
  gpu.shared_store %x, %tile {gpu.copied} : (!F, !Tile) -> ()
  return
}

// -----

// cp.async moves at least 4 bytes.
// CHECK-LABEL: @halves(
// CHECK-NEXT:    tile.load
// CHECK-NOT:     gpu.async_copy
// CHECK:         gpu.shared_store
#lanes = #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>
!P = tensor<32x!tile.ptr<f16>, #lanes>
!F = tensor<32xf16, #lanes>
!Tile = !gpu.buffer<tensor<32xf16> offsets [1, 2, 4, 8, 16]>
func.func @halves(%p: !P, %tile: !Tile) {
  %x = tile.load %p : !F
  gpu.shared_store %x, %tile {gpu.copied} : (!F, !Tile) -> ()
  return
}
