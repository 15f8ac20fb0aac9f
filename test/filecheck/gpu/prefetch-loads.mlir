// RUN: despina-opt %s --prefetch-loads | FileCheck %s

// Each iteration uses what the one before has loaded. A mask keeps the last from reading on.
// CHECK-LABEL: @ahead(
// CHECK:         %[[FIRST:.+]] = tile.load %{{.+}} mask
// CHECK:         scf.for {{.*}} %[[X:[a-z0-9]+]] = %[[FIRST]]
// CHECK:           tile.load %{{.+}} mask
// CHECK:           tile.store %arg1, %[[X]]
func.func @ahead(%in: !tile.ptr<f32>, %out: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %i = %c0 to %n step %c1 : i32 {
    %p = tile.offset %in, %i : !tile.ptr<f32>, i32
    %x = tile.load %p : f32
    tile.store %out, %x : f32
  } {tile.num_stages = 2 : i32}
  return
}

// -----

// An iteration may write what the next one reads.
// CHECK-LABEL: @in_place(
// CHECK-NOT:     tile.load
// CHECK:         scf.for
func.func @in_place(%in: !tile.ptr<f32>, %out: !tile.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %i = %c0 to %n step %c1 : i32 {
    %p = tile.offset %in, %i : !tile.ptr<f32>, i32
    %x = tile.load %p : f32
    tile.store %in, %x : f32
  } {tile.num_stages = 2 : i32}
  return
}
