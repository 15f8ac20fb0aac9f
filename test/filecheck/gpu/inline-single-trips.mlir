// RUN: despina-opt %s --inline-single-trips | FileCheck %s

// If one iteration covers the range, the row is loaded once. Any other range keeps both loops.
// CHECK-LABEL: @two_passes(
// CHECK:         scf.if
// CHECK:           tile.load
// CHECK-NOT:       {{tile.load|scf.for}}
// CHECK:           tile.store
// CHECK-NEXT:    } else {
// CHECK-COUNT-2:   scf.for
!F = tensor<256xf32>
!P = tensor<256x!tile.ptr<f32>>
func.func @two_passes(%in: !tile.ptr<f32>, %out: !P, %zero: !F, %n: i32, %m: i32) {
  %c0 = arith.constant 0 : i32
  %c256 = arith.constant 256 : i32
  %i = tile.iota : tensor<256xi32>
  %base = tile.splat %in : !P
  %p = tile.offset %base, %i : !P, tensor<256xi32>
  %sum = scf.for %k = %c0 to %n step %c256 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.load %p : !F
    %next = arith.addf %acc, %x : !F
    scf.yield %next : !F
  }
  scf.for %k = %c0 to %n step %c256 : i32 {
    %x = tile.load %p : !F
    %y = arith.divf %x, %sum : !F
    tile.store %out, %y : !F
  }
  return
}

// -----

// One iteration of the first loop says nothing about the second.
// CHECK-LABEL: @different_ranges(
// CHECK-NOT:     scf.if
!F = tensor<256xf32>
!P = tensor<256x!tile.ptr<f32>>
func.func @different_ranges(%in: !tile.ptr<f32>, %out: !P, %zero: !F, %n: i32, %m: i32) {
  %c0 = arith.constant 0 : i32
  %c256 = arith.constant 256 : i32
  %i = tile.iota : tensor<256xi32>
  %base = tile.splat %in : !P
  %p = tile.offset %base, %i : !P, tensor<256xi32>
  %sum = scf.for %k = %c0 to %n step %c256 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.load %p : !F
    %next = arith.addf %acc, %x : !F
    scf.yield %next : !F
  }
  scf.for %k = %c0 to %m step %c256 : i32 {
    %x = tile.load %p : !F
    %y = arith.divf %x, %sum : !F
    tile.store %out, %y : !F
  }
  return
}
