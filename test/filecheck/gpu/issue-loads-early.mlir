// RUN: despina-opt %s --issue-loads-early | FileCheck %s

// The load and its address move above the loop, which then hides its latency.
// CHECK-LABEL: @bias(
// CHECK:         tile.offset
// CHECK-NEXT:    tile.load
// CHECK-NEXT:    scf.for
func.func @bias(%p: !tile.ptr<f32>, %out: !tile.ptr<f32>, %seed: f32, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %power = scf.for %k = %c0 to %n step %c1 iter_args(%x = %seed) -> f32 : i32 {
    %next = arith.mulf %x, %x : f32
    scf.yield %next : f32
  }
  %place = tile.offset %p, %n : !tile.ptr<f32>, i32
  %bias = tile.load %place : f32
  %sum = arith.addf %power, %bias : f32
  tile.store %out, %sum : f32
  return
}

// -----

// The loop's store may be to what the load reads.
// CHECK-LABEL: @after_stores(
// CHECK:         scf.for
// CHECK:         tile.load
func.func @after_stores(%p: !tile.ptr<f32>, %out: !tile.ptr<f32>, %seed: f32, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %power = scf.for %k = %c0 to %n step %c1 iter_args(%x = %seed) -> f32 : i32 {
    %next = arith.mulf %x, %x : f32
    tile.store %out, %next : f32
    scf.yield %next : f32
  }
  %place = tile.offset %p, %n : !tile.ptr<f32>, i32
  %bias = tile.load %place : f32
  %sum = arith.addf %power, %bias : f32
  tile.store %out, %sum : f32
  return
}
