// RUN: despina-opt %s --num-warps=1 --allocate-shared --fence-proxies | FileCheck %s

// The threads' read comes round again before each copy but the first.
// CHECK-LABEL: @read_then_refilled(
// CHECK:         scf.for
// CHECK-NEXT:      gpu.proxy_fence
// CHECK-NEXT:      gpu.mbarrier_signal
// CHECK-NEXT:      gpu.tma_load
!F = tensor<32xf32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>>
!Ring = !gpu.buffer<1 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<1 x !gpu.mbarrier>
func.func @read_then_refilled(%zero: i32, %n: i32) attributes {gpu.by_hand, gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [1] strides [] box [32]>]} {
  %ring = gpu.alloc : !Ring
  %full = gpu.alloc : !Mbarriers
  %tile = gpu.subview %ring, %zero : (!Ring, i32) -> !Tile
  scf.for %i = %zero to %n step %n : i32 {
    gpu.mbarrier_signal %full[%zero] {bytes = 128 : i32} : !Mbarriers
    gpu.tma_load %tile at(%i) on %full[%zero] {axes = array<i32: 0>} : !Tile, !Mbarriers
    gpu.mbarrier_wait %full[%zero] parity %i : !Mbarriers
    %x = gpu.shared_load %tile : (!Tile) -> !F
  }
  return
}
