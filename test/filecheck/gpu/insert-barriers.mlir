// RUN: despina-opt %s --num-warps=2 --allocate-shared --insert-barriers | FileCheck %s
// RUN: despina-opt %s --num-warps=2 --general --allocate-shared --insert-barriers | FileCheck %s --check-prefixes=CHECK,GENERAL

// Different arguments need a barrier only if the launcher cannot check that they are disjoint.
// The same argument always does.
// CHECK-LABEL: @ordering(
// CHECK:         tile.load
// GENERAL-NEXT:  tile.barrier
// CHECK-NEXT:    tile.store
// CHECK-NEXT:    tile.barrier
// CHECK-NEXT:    tile.load
func.func @ordering(%in: !tile.ptr<f32>, %out: !tile.ptr<f32>, %copy: !tile.ptr<f32>) {
  %x = tile.load %in : f32
  tile.store %out, %x : f32
  %y = tile.load %out : f32
  tile.store %copy, %y : f32
  return
}

// -----

// Each warp reads what the other has stored. Two reads need no order.
// CHECK-LABEL: @through_a_buffer(
// CHECK:         gpu.shared_store
// CHECK-NEXT:    tile.barrier
// CHECK-NEXT:    gpu.shared_load
// CHECK-NEXT:    gpu.shared_load
!Halves = tensor<64xf32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps [32]>>
!Woven = tensor<64xf32, #gpu.layout<registers [] lanes [2, 4, 8, 16, 32] warps [1]>>
!Ring = !gpu.buffer<1 x tensor<64xf32> offsets [1, 2, 4, 8, 16, 32]>
!Tile = !gpu.buffer<tensor<64xf32> offsets [1, 2, 4, 8, 16, 32]>
func.func @through_a_buffer(%x: !Halves, %stage: i32) {
  %ring = gpu.alloc : !Ring
  %tile = gpu.index %ring[%stage] : !Ring
  gpu.shared_store %x, %tile : (!Halves, !Tile) -> ()
  %first = gpu.shared_load %tile : (!Tile) -> !Woven
  %second = gpu.shared_load %tile : (!Tile) -> !Halves
  return
}

// -----

// A conversion between warps has a barrier of its own, which orders the accesses around it.
// CHECK-LABEL: @in_place(
// CHECK-NOT:     tile.barrier
#halves = #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps [32]>
#woven = #gpu.layout<registers [] lanes [2, 4, 8, 16, 32] warps [1]>
func.func @in_place(%from: tensor<64x!tile.ptr<f32>, #halves>, %to: tensor<64x!tile.ptr<f32>, #woven>) {
  %x = tile.load %from : tensor<64xf32, #halves>
  %y = gpu.convert_layout %x : (tensor<64xf32, #halves>) -> tensor<64xf32, #woven>
  tile.store %to, %y : tensor<64xf32, #woven>
  return
}
