// RUN: despina-opt %s --assume-small-extents | FileCheck %s
// RUN: despina-opt %s --general --assume-small-extents | FileCheck %s --check-prefix=GENERAL

// The launcher can check an argument, so its comparison goes. It cannot check a loaded extent.
// CHECK-LABEL: @extents(
// CHECK-NOT:     arith.cmpi
// CHECK:         %[[LOADED:.+]] = tile.load
// CHECK:         arith.cmpi sgt, %[[LOADED]]

// The general variant has no guards, and keeps both.
// GENERAL-COUNT-2: arith.cmpi sgt
func.func @extents(%given: i64, %p: !tile.ptr<i64>, %out: !tile.ptr<i8>) {
  %limit = arith.constant 2147483647 : i64
  %first = arith.cmpi sgt, %given, %limit {tile.huge_extent} : i64
  %loaded = tile.load %p : i64
  %second = arith.cmpi sgt, %loaded, %limit {tile.huge_extent} : i64
  %either = arith.ori %first, %second : i1
  %byte = arith.extui %either : i1 to i8
  tile.store %out, %byte : i8
  return
}
