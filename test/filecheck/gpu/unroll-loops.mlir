// RUN: despina-opt %s --unroll-loops | FileCheck %s

// Whole groups of three come first, and the original loop runs the iterations that are left.
// CHECK-LABEL: @by_three(
// CHECK:         scf.for
// CHECK-COUNT-3:   tile.store
// CHECK-NOT:       tile.store
// CHECK:         scf.for %{{.+}} = %{{[0-9]+}} to %arg1
// CHECK-NEXT:      tile.store
func.func @by_three(%out: !tile.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %i = %c0 to %n step %c1 : i32 {
    tile.store %out, %i : i32
  } {tile.unroll = 3 : i32}
  return
}

// -----

// Each copy of a pipelined body would need stages of its own.
// CHECK:       [may-pipeline]
// CHECK-LABEL: @pipelined(
// CHECK:         tile.store
// CHECK-NOT:     tile.store
func.func @pipelined(%out: !tile.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %i = %c0 to %n step %c1 : i32 {
    tile.store %out, %i : i32
  } {tile.unroll = 3 : i32, tile.num_stages = 2 : i32}
  return
}
