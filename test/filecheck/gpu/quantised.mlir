// RUN: despina-opt %s --broadcast-repeats --simplify --narrow-floats --transpose-dots --simplify | FileCheck %s

// Two neighbours share each byte, so half as many are loaded.
// CHECK-LABEL: @repeated_address(
// CHECK:         %[[X:.+]] = tile.load {{.*}} : tensor<16xi8>
// CHECK:         tile.broadcast {{.*}} -> tensor<16x2xi8>
func.func @repeated_address(%in: !tile.ptr<i8>, %out: tensor<32x!tile.ptr<i8>>) {
  %two = arith.constant dense<2> : tensor<32xi32>
  %i = tile.iota : tensor<32xi32>
  %half = arith.divsi %i, %two : tensor<32xi32>
  %base = tile.splat %in : tensor<32x!tile.ptr<i8>>
  %p = tile.offset %base, %half : tensor<32x!tile.ptr<i8>>, tensor<32xi32>
  %x = tile.load %p : tensor<32xi8>
  tile.store %out, %x : tensor<32xi8>
  return
}

// -----

// Four bits times a bfloat16 is exact in float32, but sixteen bits are no bfloat16.
// CHECK-LABEL: @narrowed(
// CHECK:         arith.mulf {{.*}} : tensor<32xbf16>
// CHECK:         arith.mulf {{.*}} : tensor<32xf32>
!I = tensor<32xi32>
!F = tensor<32xf32>
!H = tensor<32xbf16>
func.func @narrowed(%w: !I, %scale: !H, %out: tensor<32x!tile.ptr<bf16>>) {
  %few = arith.constant dense<15> : !I
  %many = arith.constant dense<65535> : !I
  %wide = tile.convert %scale : !H -> !F
  %small = arith.andi %w, %few : !I
  %a = arith.sitofp %small : !I to !F
  %b = arith.mulf %a, %wide : !F
  %c = tile.convert %b : !F -> !H
  tile.store %out, %c : !H
  %large = arith.andi %w, %many : !I
  %d = arith.sitofp %large : !I to !F
  %e = arith.mulf %d, %wide : !F
  %f = tile.convert %e : !F -> !H
  tile.store %out, %f : !H
  return
}

// -----

// Converted weights become the left operand, and the 16 rows become wgmma's columns.
// CHECK-LABEL: @transposed(
// CHECK:         tile.dot {{.*}} : tensor<64x32xf16>, tensor<32x16xf16> -> tensor<64x16xf32>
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
