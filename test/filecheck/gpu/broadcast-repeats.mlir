// RUN: despina-opt %s --broadcast-repeats --simplify | FileCheck %s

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

// Each volatile read is an event of its own, so none may be dropped.
// CHECK-LABEL: @volatile(
// CHECK:         tile.load {{.*}} : tensor<32xi8>
func.func @volatile(%in: !tile.ptr<i8>, %out: tensor<32x!tile.ptr<i8>>) {
  %p = tile.splat %in : tensor<32x!tile.ptr<i8>>
  %x = tile.load %p {isVolatile} : tensor<32xi8>
  tile.store %out, %x : tensor<32xi8>
  return
}
