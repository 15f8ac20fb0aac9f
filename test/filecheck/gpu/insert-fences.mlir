// RUN: despina-opt %s --insert-fences | FileCheck %s

// An mbarrier does not order cp.async before wgmma, which reads through the async proxy. The tile
// that no thread has written needs no fence.
// CHECK-LABEL: @copied_for_wgmma(
// CHECK:         gpu.mbarrier_wait
// CHECK-NEXT:    gpu.proxy_fence
// CHECK-NEXT:    gpu.mbarrier_wait
// CHECK-NEXT:    gpu.wgmma
#acc = #gpu.layout<registers [1, 8, 128] lanes [2, 4, 16, 32, 64] warps [256, 512]>
!Sum = tensor<64x16xf32, #acc>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
!Lefts = !gpu.buffer<2 x tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Rights = !gpu.buffer<2 x tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
!Pointers = tensor<64x16x!tile.ptr<f16>>
func.func @copied_for_wgmma(%p: !Pointers, %acc: !Sum, %stage: i32, %parity: i32, %on: i1) {
  %lefts = gpu.alloc {scheduled} : !Lefts
  %rights = gpu.alloc {scheduled} : !Rights
  %a = gpu.index %lefts[%stage] : !Lefts
  %b = gpu.index %rights[%stage] : !Rights
  %full = gpu.alloc : !Mbarriers
  gpu.async_copy %p, %a, %on : (!Pointers, !Left, i1) -> ()
  %left = gpu.mbarrier_wait %full[%stage] parity %parity : !Mbarriers for %a : !Left -> !Left
  %right = gpu.mbarrier_wait %full[%stage] parity %parity : !Mbarriers for %b : !Right -> !Right
  %sum = gpu.wgmma %left, %right, %acc : (!Left, !Right, !Sum) -> !Sum
  return
}

// -----

// TMA may not overwrite a stage until the threads' reads of it are ordered before it. The producer
// has nothing else to wait for, so it takes the fence.
// CHECK-LABEL: @refilled_by_tma(
// CHECK:         gpu.partitions
// CHECK-NEXT:      gpu.mbarrier_wait
// CHECK-NEXT:      gpu.proxy_fence
// CHECK-NOT:     gpu.proxy_fence
!Ring = !gpu.buffer<2 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @refilled_by_tma(%stage: i32, %parity: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [1] strides [] box [32]>]} {
  %ring = gpu.alloc {scheduled} : !Ring
  %full = gpu.alloc : !Mbarriers
  %empty = gpu.alloc : !Mbarriers
  %tile = gpu.index %ring[%stage] : !Ring
  gpu.partitions warps [4] {
    gpu.mbarrier_wait %empty[%stage] parity %parity : !Mbarriers
    gpu.tma_load %tile at(%stage) on %full[%stage] {map = 0 : i32, axes = array<i32: 0>}
        : !Tile, !Mbarriers
  }
  %ready = gpu.mbarrier_wait %full[%stage] parity %parity : !Mbarriers for %tile : !Tile -> !Tile
  %x = gpu.shared_load %ready : (!Tile) -> tensor<32xf32>
  return
}
