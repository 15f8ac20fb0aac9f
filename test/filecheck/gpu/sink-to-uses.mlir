// RUN: despina-opt %s --sink-to-uses | FileCheck %s

// A stage of a scheduled ring stays valid, so it is read only when needed. Any other buffer may be
// overwritten by then.
// CHECK-LABEL: @late(
// CHECK:         %[[STAGE:.+]] = gpu.index
// CHECK-NEXT:    %[[PLAIN:.+]] = gpu.index
// CHECK-NEXT:    gpu.shared_load %[[PLAIN]]
// CHECK-NEXT:    math.exp
// CHECK-NEXT:    gpu.shared_load %[[STAGE]]
// CHECK-NEXT:    math.fma
!F = tensor<32xf32>
!Ring = !gpu.buffer<2 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @late(%x: !F, %i: i32) {
  %staged = gpu.alloc {scheduled} : !Ring
  %other = gpu.alloc : !Ring
  %stage = gpu.index %staged[%i] : !Ring
  %plain = gpu.index %other[%i] : !Ring
  %a = gpu.shared_load %stage : (!Tile) -> !F
  %b = gpu.shared_load %plain : (!Tile) -> !F
  %c = math.exp %x : !F
  %d = math.fma %a, %b, %c : !F
  return
}
