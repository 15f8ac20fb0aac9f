// RUN: despina-opt %s --trim-stages | FileCheck %s

// 3,072 floats are laid out as 4,096. Nothing touches the last quarter, so the next stage starts
// there. In the second ring, the padding lies between real elements.
// CHECK-LABEL: @padded(
// CHECK-NEXT:    gpu.alloc {stageBytes = 12288 : i32} :
// CHECK-NEXT:    gpu.alloc :
!F = tensor<3072xf32, #gpu.layout<registers [128, 256, 512, 1024, 2048] lanes [1, 2, 4, 8, 16] warps [32, 64]>>
!Ring = !gpu.buffer<2 x tensor<3072xf32> offsets [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]>
!Tile = !gpu.buffer<tensor<3072xf32> offsets [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]>
!MixedRing = !gpu.buffer<2 x tensor<3072xf32> offsets [1, 2, 4, 8, 16, 32, 256, 512, 1024, 2048, 64, 128]>
!MixedTile = !gpu.buffer<tensor<3072xf32> offsets [1, 2, 4, 8, 16, 32, 256, 512, 1024, 2048, 64, 128]>
func.func @padded(%stage: i32) {
  %ring = gpu.alloc : !Ring
  %mixedRing = gpu.alloc : !MixedRing
  %tile = gpu.index %ring[%stage] : !Ring
  %mixedTile = gpu.index %mixedRing[%stage] : !MixedRing
  %x = gpu.shared_load %tile : (!Tile) -> !F
  %y = gpu.shared_load %mixedTile : (!MixedTile) -> !F
  return
}
