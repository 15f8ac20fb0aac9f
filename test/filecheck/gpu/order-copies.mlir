// RUN: despina-opt %s --allocate-shared --order-copies | FileCheck %s

// CHECK-LABEL: @shared_first(
// CHECK:         %[[OWN:.*]] = tile.program_id 0
// CHECK:         %[[SHARED:.*]] = tile.program_id 1
// CHECK:         gpu.tma_load {{.*}} at(%[[SHARED]])
// CHECK-NEXT:    gpu.tma_load {{.*}} at(%[[OWN]])
!Ring = !gpu.buffer<512 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<1 x !gpu.mbarrier>
func.func @shared_first(%full: !Mbarriers, %zero: i32) attributes {gpu.by_hand, gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [1] strides [] box [32]>]} {
  %own = tile.program_id 0
  %shared = tile.program_id 1
  %left = gpu.alloc : !Ring
  %right = gpu.alloc : !Ring
  %a = gpu.subview %left, %zero : (!Ring, i32) -> !Tile
  %b = gpu.subview %right, %zero : (!Ring, i32) -> !Tile
  gpu.tma_load %a at(%own) on %full[%zero] {axes = array<i32: 0>} : !Tile, !Mbarriers
  gpu.tma_load %b at(%shared) on %full[%zero] {axes = array<i32: 0>} : !Tile, !Mbarriers
  return
}
