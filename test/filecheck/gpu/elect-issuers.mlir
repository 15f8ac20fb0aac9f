// RUN: despina-opt %s --elect-issuers | FileCheck %s

// The other threads have no work, so they do not poll the mbarrier either.
// CHECK-LABEL: @only_tma(
// CHECK:         gpu.one_thread elected {
// CHECK-NEXT:      gpu.mbarrier_wait
// CHECK-NEXT:      gpu.mbarrier_expect
// CHECK-NEXT:      gpu.tma_load
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @only_tma(%tile: !Tile, %full: !Mbarriers, %stage: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [1] strides [] box [32]>]} {
  gpu.partitions warps [4] {
    gpu.mbarrier_wait %full[%stage] parity %stage : !Mbarriers
    gpu.mbarrier_expect %full[%stage] bytes 128 : !Mbarriers
    gpu.tma_load %tile at(%stage) on %full[%stage] {map = 0 : i32, axes = array<i32: 0>}
        : !Tile, !Mbarriers
  }
  return
}

// -----

// Every thread must arrive for its copies, so all of them wait.
// CHECK-LABEL: @also_copies(
// CHECK:         gpu.mbarrier_wait
// CHECK-NEXT:    gpu.one_thread elected {
// CHECK-NEXT:      gpu.mbarrier_expect
// CHECK-NEXT:      gpu.tma_load
// CHECK-NEXT:    {{^ *}}}
// CHECK-NEXT:    gpu.async_arrive
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @also_copies(%tile: !Tile, %full: !Mbarriers, %stage: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [1] strides [] box [32]>]} {
  gpu.partitions warps [4] {
    gpu.mbarrier_wait %full[%stage] parity %stage : !Mbarriers
    gpu.mbarrier_expect %full[%stage] bytes 128 : !Mbarriers
    gpu.tma_load %tile at(%stage) on %full[%stage] {map = 0 : i32, axes = array<i32: 0>}
        : !Tile, !Mbarriers
    gpu.async_arrive %full[%stage] : !Mbarriers
  }
  return
}
