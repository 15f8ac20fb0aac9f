// RUN: despina-opt %s --allocate-shared --insert-barriers | FileCheck %s

// Two stages of a ring swap roles as loop-carried values. Each iteration reads one, stores the
// other through another layout, and needs scratch too: out = in + 2 * iterations.
// test/python/sim/test_explicit_level.py runs it.

// The ring is reached only through the loop's arguments, and is still kept apart from the scratch.
// The barrier at the top publishes the previous iteration's store. Yielding a buffer reads nothing.
// CHECK:       gpu.alloc {gpu.area = #gpu.area<512 at 0>}
// CHECK:       scf.for
// CHECK-NEXT:    tile.barrier
// CHECK-NEXT:    gpu.shared_load
// CHECK:         gpu.convert_layout {{.*}} at 512>
// CHECK-NEXT:    gpu.shared_store
// CHECK-NEXT:    scf.yield
// CHECK:       tile.barrier
// CHECK-NEXT:  gpu.shared_load

#halves = #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps [32]>
#woven = #gpu.layout<registers [] lanes [2, 4, 8, 16, 32] warps [1]>
!Halves = tensor<64xi32, #halves>
!Woven = tensor<64xi32, #woven>
!Pointers = tensor<64x!tile.ptr<i32>, #halves>
!Ring = !gpu.buffer<2 x tensor<64xi32> offsets [1, 2, 4, 8, 16, 32]>
!Tile = !gpu.buffer<tensor<64xi32> offsets [1, 2, 4, 8, 16, 32]>

func.func @carried_buffers(%in: !tile.ptr<i32>, %out: !tile.ptr<i32>, %iterations: i32) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 2>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %two = arith.constant dense<2> : !Halves
  %i = tile.iota : !Halves
  %ins = tile.splat %in : !Pointers
  %sources = tile.offset %ins, %i : !Pointers, !Halves
  %x = tile.load %sources : !Halves
  %ring = gpu.alloc : !Ring
  %first = gpu.index %ring[%c0] : !Ring
  %second = gpu.index %ring[%c1] : !Ring
  gpu.shared_store %x, %first : (!Halves, !Tile) -> ()
  %last:2 = scf.for %k = %c0 to %iterations step %c1
      iter_args(%read = %first, %written = %second) -> (!Tile, !Tile) : i32 {
    %old = gpu.shared_load %read : (!Tile) -> !Halves
    %new = arith.addi %old, %two : !Halves
    %moved = gpu.convert_layout %new : (!Halves) -> !Woven
    gpu.shared_store %moved, %written : (!Woven, !Tile) -> ()
    scf.yield %written, %read : !Tile, !Tile
  }
  %y = gpu.shared_load %last#0 : (!Tile) -> !Halves
  %outs = tile.splat %out : !Pointers
  %targets = tile.offset %outs, %i : !Pointers, !Halves
  tile.store %targets, %y : !Halves
  return
}
