// RUN: despina-opt %s --transpose-dots --simplify | FileCheck %s
// RUN: despina-opt %s --arch=80 --transpose-dots --simplify | FileCheck %s --check-prefix=AMPERE

// Converted weights become the left operand, and the 16 rows become wgmma's columns.
// CHECK-LABEL: @transposed(
// CHECK:         tile.dot {{.*}} : tensor<64x32xf16>, tensor<32x16xf16> -> tensor<64x16xf32>

// Without wgmma, neither operand is better placed than the other.
// AMPERE:        tile.dot {{.*}} -> tensor<16x64xf32>
!C = tensor<16x64xf32>
func.func @transposed(%x: tensor<16x32x!tile.ptr<f16>>, %w: tensor<32x64x!tile.ptr<i8>>,
                      %out: tensor<16x64x!tile.ptr<f32>>, %zero: !C, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zero) -> (!C) : i32 {
    %a = tile.load %x : tensor<16x32xf16>
    %bytes = tile.load %w : tensor<32x64xi8>
    %b = arith.sitofp %bytes : tensor<32x64xi8> to tensor<32x64xf16>
    %next = tile.dot %a, %b, %acc : tensor<16x32xf16>, tensor<32x64xf16> -> !C
    scf.yield %next : !C
  }
  tile.store %out, %sum : !C
  return
}
