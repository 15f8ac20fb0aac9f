// RUN: despina-opt %s --annotate-accesses --assign-layouts --pin-loads | FileCheck %s

// A load is pinned if long arithmetic could hide its latency, and not if that arithmetic needs it.
// CHECK-LABEL: @noise(
// CHECK:         tile.load {{.*}}gpu.pinned
// CHECK:         tile.load
// CHECK-NOT:     gpu.pinned
// CHECK:         tile.store
!F = tensor<8192xf32>
!P = tensor<8192x!tile.ptr<f32>>
func.func @noise(%a: !tile.ptr<f32>, %b: !tile.ptr<f32>) {
  %i = tile.iota : tensor<8192xi32>
  %as = tile.splat %a : !P
  %bs = tile.splat %b : !P
  %first = tile.offset %as, %i : !P, tensor<8192xi32>
  %second = tile.offset %bs, %i : !P, tensor<8192xi32>
  %x = tile.load %first : !F
  %angle = arith.sitofp %i : tensor<8192xi32> to !F
  %noise = math.sin %angle : !F
  %noisy = arith.mulf %x, %noise : !F
  %y = tile.load %second : !F
  %grown = math.exp %y : !F
  %sum = arith.addf %noisy, %grown : !F
  tile.store %first, %sum : !F
  return
}

// -----

// A loop that only accumulates asks for both its tiles before it waits for either.
// CHECK-LABEL: @inner_product(
// CHECK:         tile.load
// CHECK-NOT:     math.exp
// CHECK:         tile.load {{.*}}gpu.pinned
// CHECK:         math.exp
!F = tensor<512xf32>
!P = tensor<512x!tile.ptr<f32>>
func.func @inner_product(%a: !tile.ptr<f32>, %b: !tile.ptr<f32>, %n: i32, %step: i32) {
  %zero = arith.constant dense<0.0> : !F
  %i = tile.iota : tensor<512xi32>
  %as = tile.splat %a : !P
  %bs = tile.splat %b : !P
  %first = tile.offset %as, %i : !P, tensor<512xi32>
  %second = tile.offset %bs, %i : !P, tensor<512xi32>
  %total = scf.for %k = %step to %n step %step iter_args(%sum = %zero) -> !F : i32 {
    %x = tile.load %first : !F
    %grown = math.exp %x : !F
    %y = tile.load %second : !F
    %next = math.fma %grown, %y, %sum : !F
    scf.yield %next : !F
  }
  tile.store %first, %total : !F
  return
}
