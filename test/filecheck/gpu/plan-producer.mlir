// RUN: despina-opt %s --plan-producer | FileCheck %s

// A strided block gets a tensor map, and a channel whose depth is settled later.
// CHECK-LABEL: @strided(
// CHECK-SAME:    #gpu.tensor_map<element_bytes 2 swizzle 128 {{.*}} box [64, 64]>
// CHECK:         gpu.mapped_read {{.*}}#gpu.channel<tma by producer, depth 0>
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @strided(%in: !tile.ptr<f16>, %out: !tile.ptr<f16>, %h: f16, %zero: !F, %rows: i64, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %width = arith.constant 64 : i64
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.read %in[%k, %c0] extents [%rows, %width] strides [%width, %one]
        {aligned, checked = array<i1: true, true>} : !tile.ptr<f16>, !H
    %next = tile.dot %x, %x, %acc : !H, !H -> !F
    tile.store %out, %h : f16
    scf.yield %next : !F
  }
  return
}

// -----

// A producer would read the block before the previous iteration had written to it.
// CHECK:       [writes-source]
// CHECK-LABEL: @written(
// CHECK-NOT:     gpu.
// CHECK:         tile.read
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @written(%in: !tile.ptr<f16>, %out: !tile.ptr<f16>, %h: f16, %zero: !F, %rows: i64, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %width = arith.constant 64 : i64
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.read %in[%k, %c0] extents [%rows, %width] strides [%width, %one]
        {aligned, checked = array<i1: true, true>} : !tile.ptr<f16>, !H
    %next = tile.dot %x, %x, %acc : !H, !H -> !F
    tile.store %in, %h : f16
    scf.yield %next : !F
  }
  return
}
