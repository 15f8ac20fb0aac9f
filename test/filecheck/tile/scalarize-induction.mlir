// RUN: despina-opt %s --scalarize-induction --simplify | FileCheck %s

// Pointers that an inner loop advances and an outer one rewinds are carried by neither. The
// distance has 64 bits, since a sum of 32-bit steps need not fit in 32.
// CHECK-LABEL: @nested(
// CHECK:         scf.for {{.*}} -> (i64)
// CHECK:           scf.for {{.*}} -> (i64)
// CHECK:             tile.store
// CHECK:         tile.offset {{.*}} tensor<8xi64>
// CHECK-NEXT:    tile.store
!P = tensor<8x!tile.ptr<i32>>
func.func @nested(%p: !tile.ptr<i32>, %n: i32, %back: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %forth = arith.constant dense<8> : tensor<8xi32>
  %iota = tile.iota : tensor<8xi32>
  %ps = tile.splat %p : !P
  %first = tile.offset %ps, %iota : !P, tensor<8xi32>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %first) -> !P : i32 {
    %walked = scf.for %j = %c0 to %n step %c1 iter_args(%inner = %outer) -> !P : i32 {
      tile.store %inner, %iota : tensor<8xi32>
      %next = tile.offset %inner, %forth : !P, tensor<8xi32>
      scf.yield %next : !P
    }
    %backs = tile.splat %back : tensor<8xi32>
    %rewound = tile.offset %walked, %backs : !P, tensor<8xi32>
    scf.yield %rewound : !P
  }
  tile.store %last, %iota : tensor<8xi32>
  return
}
// -----

// An integer tile may advance under a condition. One that does not move as a whole stays.
// CHECK-LABEL: @conditional(
// CHECK:         scf.for {{.*}} -> (tensor<8xi32>, i32)
// CHECK:           scf.if {{.*}} -> (i32)
!I = tensor<8xi32>
func.func @conditional(%n: i32, %go: i1) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %iota = tile.iota : !I
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%moved = %iota, %spread = %iota) -> (!I, !I) : i32 {
    %next = scf.if %go -> !I {
      %step = tile.splat %i : !I
      %back = arith.subi %moved, %step : !I
      scf.yield %back : !I
    } else {
      scf.yield %moved : !I
    }
    %wider = arith.addi %spread, %iota : !I
    scf.yield %next, %wider : !I, !I
  }
  tile.print "" {isSigned = array<i1: true, true>} %r#0, %r#1 : !I, !I
  return
}
