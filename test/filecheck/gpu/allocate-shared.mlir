// RUN: despina-opt %s --num-warps=1 --allocate-shared | FileCheck %s

// The first ring is done with before the second begins, so they share their bytes.
// CHECK-LABEL: @in_turn(
// CHECK-COUNT-2: #gpu.area<256 at 0>
!F = tensor<32xf32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>>
!Ring = !gpu.buffer<2 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @in_turn(%x: !F, %i: i32, %n: i32) {
  %first = gpu.alloc : !Ring
  %a = gpu.index %first[%i] : !Ring
  gpu.shared_store %x, %a : (!F, !Tile) -> ()
  %second = gpu.alloc : !Ring
  %b = gpu.index %second[%i] : !Ring
  gpu.shared_store %x, %b : (!F, !Tile) -> ()
  return
}

// -----

// In a loop, the next iteration reads the first ring again.
// CHECK-LABEL: @in_a_loop(
// CHECK:         #gpu.area<256 at 0>
// CHECK:         #gpu.area<256 at 256>
!F = tensor<32xf32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>>
!Ring = !gpu.buffer<2 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @in_a_loop(%x: !F, %i: i32, %n: i32) {
  %first = gpu.alloc : !Ring
  %a = gpu.index %first[%i] : !Ring
  scf.for %k = %i to %n step %n : i32 {
    %y = gpu.shared_load %a : (!Tile) -> !F
    %second = gpu.alloc : !Ring
    %b = gpu.index %second[%i] : !Ring
    gpu.shared_store %y, %b : (!F, !Tile) -> ()
  }
  return
}
