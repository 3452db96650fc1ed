"""Imported linalg, with arith, math, tensor, memref and scf, against NumPy; each in the custom and the generic form."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from mlir_engines import assert_same, generic_form, results_of, run_iree, run_sumac, save_inputs, tensor_type
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

rng = np.random.default_rng(8)
A, B, C = rng.normal(size=(4, 5)), rng.normal(size=(5, 3)), rng.normal(size=(4, 3))
v = rng.normal(size=12)
LAYOUTS = {
    "strided": ("memref<?xf64, strided<[?], offset: ?>>", "memref<?x?xf64, strided<[?, 1], offset: ?>>"),
    "older": ("memref<?xf64, offset: ?, strides: [?]>", "memref<?x?xf64, offset: ?, strides: [?, 1]>"),
}
ON_MEMREFS = """
!v = VECTOR
!m = MATRIX
#permuted = {
  indexing_maps = [affine_map<(k, j, i) -> (k, i)>, affine_map<(k, j, i) -> (j, k)>, affine_map<(k, j, i) -> (i, j)>],
  iterator_types = ["reduction", "parallel", "parallel"]
}
func.func @dot(%a: !v, %b: !v, %c: memref<f64>) {
  linalg.dot ins(%a, %b : !v, !v) outs(%c : memref<f64>)
  return
}
func.func @matvec(%a: !m, %b: !v, %c: !v) {
  linalg.matvec ins(%a, %b : !m, !v) outs(%c : !v)
  return
}
func.func @matmul(%a: !m, %b: !m, %c: !m) {
  linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m)
  return
}
func.func @permuted(%a: !m, %b: !m, %c: !m) {
  linalg.generic #permuted ins(%a, %b : !m, !m) outs(%c : !m) {
  ^bb0(%x: f64, %y: f64, %sum: f64):
    %product = arith.mulf %x, %y : f64
    %next = arith.addf %sum, %product : f64
    linalg.yield %next : f64
  }
  return
}
"""


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_on_strided_memrefs(layout: str, tmp_path: Path) -> None:
    vector, matrix = LAYOUTS[layout]
    (tmp_path / "m.mlir").write_text(ON_MEMREFS.replace("VECTOR", vector).replace("MATRIX", matrix))
    prelude = f'm = load("m.mlir")\nA, B, C, v = {save_inputs([A, B, C, v], tmp_path)}'
    calls = (
        "m.dot(v[::2], v[11:5:-1], 1.5), m.matvec(A[::2, 1:], v[::3], C[:2, 1]), m.matmul(A[1:], B[:, 1:], C[1:, :2]),"
        "m.permuted(A.T, B.T, C), grad(a => sum(m.matmul(a, B, C)))(A), C"
    )
    want = [
        v[::2] @ v[11:5:-1] + 1.5,
        A[::2, 1:] @ v[::3] + C[:2, 1],
        A[1:] @ B[:, 1:] + C[1:, :2],
        A @ B + C,
        np.ones((4, 3)) @ B.T,
        C,
    ]
    assert_same(results_of(calls, len(want), tmp_path, prelude), want)


def function(body: str, arrays: list[Any], want: list[Any]) -> str:
    """The arguments are %a, %b and so on, of the types !a, !b; the results are %r, %s, of the types !r, !s."""
    inputs, outputs = "abcd"[: len(arrays)], "rstuvwxyz"[: len(want)]
    aliases = "".join(f"!{n} = {tensor_type(x)}\n" for n, x in zip(inputs + outputs, [*arrays, *want], strict=True))
    parameters, types = ", ".join(f"%{n}: !{n}" for n in inputs), ", ".join(f"!{n}" for n in outputs)
    indices = "".join(f"%c{k} = arith.constant {k} : index\n" for k in range(5))
    returned = ", ".join(f"%{n}" for n in outputs)
    return f"{aliases}func.func @main({parameters}) -> ({types}) {{\n{indices}{body}\nreturn {returned} : {types}\n}}"


def check(body: str, arrays: list[Any], want: list[Any], folder: Path) -> None:
    text = function(body, arrays, want)
    for form in (text, generic_form(text)):
        assert_same(run_sumac(form, arrays, len(want), folder), want)


def generic(maps: str, iterators: str, operands: str, body: str, results: str) -> str:
    dimensions = ", ".join("ijk"[: len(iterators)])
    listed = ", ".join(f"affine_map<({dimensions}) -> ({one})>" for one in maps.split(";"))
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in iterators)
    return f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}} {operands} {{ {body} }} -> {results}"


def put(array: Any, where: Any, value: Any) -> Any:
    changed = array.copy()
    changed[where] = value
    return changed


def horner(rows: Any, total: Any) -> Any:
    for column in rows.T:
        total = total * 0.5 + column
    return total


UNARY = "ins(%a : !a) outs(%b : !b)"
CASES: dict[str, tuple[str, list[Any], list[Any]]] = {
    "fill, transpose and broadcast": (
        """%x = arith.constant 2.5 : f64
        %r = linalg.fill ins(%x : f64) outs(%a : !a) -> !a
        %e = tensor.empty() : !s
        %s = linalg.transpose ins(%a : !a) outs(%e : !s) permutation = [1, 0]
        %f = tensor.empty() : !t
        %t = linalg.broadcast ins(%a : !a) outs(%f : !t) dimensions = [1]""",
        [A],
        [np.full_like(A, 2.5), A.T, np.stack([A, A], axis=1)],
    ),
    "tiles in parallel": (
        """%r = scf.forall (%i, %j) in (2, %c2) shared_outs(%o = %c) -> (!c) {
          %row = affine.apply affine_map<(d) -> (d * 2)>(%i)
          %column = affine.apply affine_map<(d) -> (d * 2)>(%j)
          %n = affine.min affine_map<(d) -> (3 - d, 2)>(%column)
          %x = tensor.extract_slice %a[%row, 0] [2, 5] [1, 1] : !a to tensor<2x5xf64>
          %y = tensor.extract_slice %b[0, %column] [5, %n] [1, 1] : !b to tensor<5x?xf64>
          %z = tensor.extract_slice %o[%row, %column] [2, %n] [1, 1] : !c to tensor<2x?xf64>
          %p = linalg.matmul ins(%x, %y : tensor<2x5xf64>, tensor<5x?xf64>) outs(%z : tensor<2x?xf64>) -> tensor<2x?xf64>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %p into %o[%row, %column] [2, %n] [1, 1] : tensor<2x?xf64> into !c
          }
        }
        %s = scf.forall (%i) = (%c1) to (4) step (2) shared_outs(%o = %c) -> (!c) {
          %x = tensor.extract_slice %b[%i, 0] [1, 3] [1, 1] : !b to tensor<3xf64>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %x into %o[%i, 0] [1, 3] [1, 1] : tensor<3xf64> into !c
          }
        }""",
        [A, B, C],
        [A @ B + C, put(C, np.s_[1::2], B[1:4:2])],
    ),
    "packing": (
        """%x = arith.constant 9.0 : f64
        %e = tensor.empty() : !r
        %r = linalg.pack %a padding_value(%x : f64) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
          inner_tiles = [2, 3] into %e : !a -> !r
        %s = linalg.unpack %r outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, 3] into %a : !r -> !a
        %f = tensor.empty() : !t
        %t = linalg.pack %a inner_dims_pos = [0] inner_tiles = [2] into %f : !a -> !t""",
        [A],
        [
            np.pad(A, ((0, 2), (0, 1)), constant_values=9).reshape(2, 3, 3, 2).transpose(2, 0, 3, 1),
            A,
            A.reshape(2, 2, 5).transpose(0, 2, 1),
        ],
    ),
    "gather and scatter": (
        """%r = tensor.gather %a[%b] gather_dims([1]) : (!a, !b) -> !r
        %s = tensor.gather %a[%c] gather_dims([0, 1]) unique : (!a, !c) -> !s
        %n = arith.negf %r : !r
        %t = tensor.scatter %n into %a[%b] scatter_dims([1]) unique : (!r, !a, !b) -> !a""",
        [A, np.int32([[4], [0]]), np.array([[3, 1], [0, 4], [2, 2]])],
        [A.T[[4, 0], :, None], A[[3, 0, 2], [1, 4, 2]], put(A, np.s_[:, [4, 0]], -A[:, [4, 0]])],
    ),
    "map, reduce and softmax": (
        """%r = linalg.map { arith.subf } ins(%a, %a : !a, !a) outs(%a : !a)
        %s = linalg.reduce { arith.maximumf } ins(%a : !a) outs(%b : !b) dimensions = [1]
        %t = linalg.reduce ins(%a : !a) outs(%b : !b) dimensions = [1] (%x: f64, %sum: f64) {
          %next = arith.subf %sum, %x : f64
          linalg.yield %next : f64
        }
        %u = linalg.softmax dimension(0) ins(%a : !a) outs(%a : !a) -> !a""",
        [A, v[:4]],
        [0 * A, np.maximum(A.max(1), v[:4]), v[:4] - A.sum(1), special.softmax(A, 0)],
    ),
    "a reduction whose order matters": (
        "%h = arith.constant 0.5 : f64\n%r = "
        + generic(
            "i, j; i",
            "pr",
            UNARY,
            "^bb0(%x: f64, %y: f64): %p = arith.mulf %y, %h : f64\n%q = arith.addf %p, %x : f64\nlinalg.yield %q : f64",
            "!b",
        ),
        [A, v[:4]],
        [horner(A, v[:4])],
    ),
    "argmax": (
        "%r, %s = "
        + generic(
            "i, j; i; i",
            "pr",
            "ins(%a : !a) outs(%b, %c : !b, !c)",
            """^bb0(%x: f64, %best: f64, %at: i64):
            %j = linalg.index 1 : index
            %here = arith.index_cast %j : index to i64
            %wins = arith.cmpf ogt, %x, %best : f64
            %p = arith.select %wins, %x, %best : f64
            %q = arith.select %wins, %here, %at : i64
            linalg.yield %p, %q : f64, i64""",
            "(!b, !c)",
        ),
        [A, np.full(4, -np.inf), np.zeros(4, np.int64)],
        [A.max(1), A.argmax(1)],
    ),
    "any affine map": (
        "%r = "
        + generic(
            "(2 * i + j) floordiv 3 + j mod 2; 11 - i * 2 - j; j, i",
            "pp",
            "ins(%a, %a : !a, !a) outs(%b : !b)",
            "^bb0(%x: f64, %y: f64, %z: f64): %p = arith.subf %x, %y : f64\nlinalg.yield %p : f64",
            "!b",
        ),
        [v, C],
        [np.array([[v[(2 * i + j) // 3 + j % 2] - v[11 - 2 * i - j] for i in range(3)] for j in range(4)])],
    ),
    "an output that is not a permutation": (
        "%r = "
        + generic(
            "i, j; i + j",
            "pr",
            UNARY,
            "^bb0(%x: f64, %y: f64): %p = arith.addf %x, %y : f64\nlinalg.yield %p : f64",
            "!b",
        ),
        [A, v[:8]],
        [v[:8] + [np.trace(A[::-1], k) for k in range(-3, 5)]],
    ),
    "a body that gathers and branches": (
        "%r = "
        + generic(
            "i; i",
            "p",
            "ins(%b : !b) outs(%c : !c)",
            """^bb0(%n: i64, %old: f64):
            %at = arith.index_cast %n : i64 to index
            %i = linalg.index 0 : index
            %small = arith.cmpi slt, %at, %c4 : index
            %p = scf.if %small -> f64 {
              %x = tensor.extract %a[%at, %i] : !a
              scf.yield %x : f64
            } else {
              scf.yield %old : f64
            }
            linalg.yield %p : f64""",
            "!c",
        ),
        [A, np.array([3, 9, 0]), v[:3]],
        [np.array([A[3, 0], v[1], A[0, 2]])],
    ),
    "slices and shapes": (
        """%r = tensor.extract_slice %a[%c1, 0] [1, 3] [1, 2] : !a to !r
        %s = tensor.insert_slice %r into %a[1, %c4] [3, 1] [1, 1] : !r into !a
        %t = tensor.collapse_shape %a [[0, 1]] : !a into !t
        %u = tensor.expand_shape %a [[0, 1], [2]] output_shape [2, 2, 5] : !a into !u
        %x = tensor.extract %a[%c2, %c3] : !a
        %v = tensor.pad %a low[1, 0] high[0, 2] {
        ^bb0(%i: index, %j: index):
          tensor.yield %x : f64
        } : !a to !v
        %w = tensor.concat dim(1) %a, %s : (!a, !s) -> !w""",
        [A],
        [
            A[1, ::2],
            inserted := put(A, np.s_[1:, 4], A[1, ::2]),
            A.ravel(),
            A.reshape(2, 2, 5),
            np.pad(A, ((1, 0), (0, 2)), constant_values=A[2, 3]),
            np.hstack([A, inserted]),
        ],
    ),
    "dynamic shapes": (
        """%d = tensor.cast %a : !a to tensor<?x?xf64>
        %n = tensor.dim %d, %c1 : tensor<?x?xf64>
        %g = tensor.generate %n {
        ^bb0(%i: index):
          %j = affine.apply affine_map<(d)[s] -> (s - 1 - d)>(%i)[%n]
          %x = tensor.extract %d[%c0, %j] : tensor<?x?xf64>
          tensor.yield %x : f64
        } : tensor<?xf64>
        %r = tensor.cast %g : tensor<?xf64> to !r
        %m = arith.index_cast %n : index to i64
        %s = tensor.from_elements %m, %m : !s
        %t = tensor.splat %m : !t""",
        [A],
        [A[0, ::-1], np.array([5, 5]), np.full((2, 3), 5)],
    ),
    "loops": (
        """%r = scf.for %i = %c1 to %c4 step %c2 iter_args(%t = %a) -> (!a) {
          %x = tensor.extract %t[%i] : !a
          %y = math.exp %x : f64
          %next = tensor.insert %y into %t[%i] : !a
          scf.yield %next : !a
        }
        %n, %s = scf.while (%k = %c0, %t = %a) : (index, !a) -> (index, !a) {
          %more = arith.cmpi ult, %k, %c3 : index
          %twice = arith.addf %t, %t : !a
          scf.condition(%more) %k, %twice : index, !a
        } do {
        ^bb0(%k: index, %t: !a):
          %next = arith.addi %k, %c1 : index
          scf.yield %next, %t : index, !a
        }
        %t = scf.index_switch %n -> !a
        case 3 { scf.yield %r : !a }
        default { scf.yield %a : !a }""",
        [v],
        [stepped := put(v, [1, 3], np.exp(v[[1, 3]])), 16 * v, stepped],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_on_tensors(name: str, tmp_path: Path) -> None:
    check(*CASES[name], tmp_path)


def test_ops_that_newer_mlir_has_dropped(tmp_path: Path) -> None:
    body = """%r = linalg.div ins(%a, %b : !a, !b) outs(%a : !a) -> !a
    %s = linalg.tanh ins(%a : !a) outs(%a : !a) -> !a
    %t = linalg.elemwise_binary {fun = #linalg.binary_fn<max_signed>} ins(%a, %b : !a, !b) outs(%a : !a) -> !a
    %u = linalg.matmul_transpose_b ins(%a, %b : !a, !b) outs(%c : !c) -> !c"""
    arrays, want = [A, A[::-1], np.eye(4)], [A / A[::-1], np.tanh(A), np.maximum(A, A[::-1]), A @ A[::-1].T + np.eye(4)]
    assert_same(run_sumac(function(body, arrays, want), arrays, len(want), tmp_path), want)


def test_views_of_memrefs_alias(tmp_path: Path) -> None:
    text = """
    memref.global "private" constant @scale : memref<2xf64> = dense<[2.0, 3.0]>
    func.func @main(%a: memref<?x5xf64>, %b: memref<12xf64>, %unwritten: memref<4x3xf64>) -> f64 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %a, %c0 : memref<?x5xf64>
      %scale = memref.get_global @scale : memref<2xf64>
      %factor = memref.load %scale[%c1] : memref<2xf64>
      %column = memref.subview %a[0, 2] [%n, 1] [1, 1] : memref<?x5xf64> to memref<?xf64, strided<[5], offset: 2>>
      scf.for %i = %c0 to %n step %c1 {
        %x = memref.load %column[%i] : memref<?xf64, strided<[5], offset: 2>>
        %y = arith.mulf %x, %factor : f64
        memref.store %y, %column[%i] : memref<?xf64, strided<[5], offset: 2>>
      }
      %grid = memref.expand_shape %b [[0, 1]] output_shape [4, 3] : memref<12xf64> into memref<4x3xf64>
      %spare = memref.alloc() : memref<4x3xf64>
      memref.copy %unwritten, %spare : memref<4x3xf64> to memref<4x3xf64>
      linalg.map { arith.addf } ins(%spare, %grid : memref<4x3xf64>, memref<4x3xf64>) outs(%grid : memref<4x3xf64>)
      memref.dealloc %spare : memref<4x3xf64>
      %total = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%factor) -> f64 {
        %x = memref.load %a[%i, %c1] : memref<?x5xf64>
        scf.reduce(%x : f64) {
        ^bb0(%p: f64, %q: f64):
          %sum = arith.addf %p, %q : f64
          scf.reduce.return %sum : f64
        }
      }
      return %total : f64
    }"""
    want = [3 + A[:, 1].sum(), put(A, np.s_[:, 2], 3 * A[:, 2]), v + C.ravel()]
    for form in (text, generic_form(text)):
        assert_same(run_sumac(form, [A, v, C], 3, tmp_path), want)


# The shapes of the inputs and the output, and any strides and dilations.
NAMED = {
    "vecmat": "5 5x3 3",
    "batch_matmul": "2x4x5 2x5x3 2x4x3",
    "batch_matvec": "2x4x5 2x5 2x4",
    "batch_vecmat": "2x5 2x5x3 2x3",
    "batch_reduce_matmul": "2x4x5 2x5x3 4x3",
    "mmt4d": "2x3x4x5 2x3x3x5 2x2x4x3",
    "conv_1d": "7 3 5",
    "conv_2d": "7x6 3x2 5x5",
    "conv_1d_nwc_wcf": "2x7x3 3x3x4 2x3x4 2 1",
    "conv_1d_ncw_fcw": "2x3x7 4x3x3 2x4x3 1 2",
    "conv_2d_nhwc_hwcf": "2x7x7x3 3x2x3x4 2x3x3x4 2 1",
    "conv_2d_nhwc_fhwc": "2x7x6x3 4x3x2x3 2x3x4x4 1 2",
    "conv_2d_nchw_fchw": "2x3x7x7 4x3x3x2 2x4x3x3 2 1",
    "conv_2d_ngchw_fgchw": "1x2x3x5x5 4x2x3x2x2 1x2x4x4x4 1 1",
    "conv_2d_ngchw_gfchw": "1x2x3x5x5 2x4x3x2x2 1x2x4x4x4 1 1",
    "conv_3d_ndhwc_dhwcf": "1x4x4x4x2 2x2x2x2x3 1x3x3x3x3 1 1",
    "depthwise_conv_1d_nwc_wc": "2x7x3 3x3 2x3x3 2 1",
    "depthwise_conv_2d_nchw_chw": "2x3x5x5 3x2x2 2x3x4x4 1 1",
    "depthwise_conv_2d_nhwc_hwcm": "2x5x5x3 2x2x3x2 2x4x4x3x2 1 1",
    "pooling_nhwc_sum": "2x7x7x3 3x2 2x3x3x3 2 1",
    "pooling_nhwc_min": "2x7x7x3 3x2 2x3x5x3 1 2",
    "pooling_nchw_max": "2x3x7x7 3x2 2x3x3x3 2 1",
    "pooling_nwc_max": "2x7x3 3 2x3x3 2 1",
}


def test_named_ops_against_iree(tmp_path: Path) -> None:
    arrays, lines, types = [], [], []
    for position, (name, words) in enumerate(NAMED.items()):
        shapes, window = words.split()[:3], words.split()[3:]
        rank = shapes[0].count("x") - 1 - ("ngchw" in name)
        pairs = zip(("strides", "dilations"), window, strict=False)
        attributes = ", ".join(f"{key} = dense<{value}> : tensor<{rank}xi64>" for key, value in pairs)
        *inputs, output = (f"%a{len(arrays) + k}" for k in range(len(shapes)))
        *input_types, output_type = (f"tensor<{shape}xf32>" for shape in shapes)
        arrays += [rng.normal(size=[int(n) for n in shape.split("x")]).astype(np.float32) for shape in shapes]
        operands = f"ins({', '.join(inputs)} : {', '.join(input_types)}) outs({output} : {output_type})"
        lines.append(f"%r{position} = linalg.{name} {{{attributes}}} {operands} -> {output_type}")
        types.append(output_type)
    parameters = ", ".join(f"%a{k}: {tensor_type(array)}" for k, array in enumerate(arrays))
    lines.append(f"return {', '.join(f'%r{k}' for k in range(len(types)))} : {', '.join(types)}")
    text = f"func.func @main({parameters}) -> ({', '.join(types)}) {{\n" + "\n".join(lines) + "\n}"
    want = run_iree(text, [array.copy() for array in arrays])
    assert_same(want[6:7], [arrays[20] + sliding_window_view(arrays[18], 3) @ arrays[19]])
    for form in (text, generic_form(text)):
        assert_same(run_sumac(form, arrays, len(want), tmp_path), want)


def test_scalar_ops_against_iree(tmp_path: Path) -> None:
    x, y = np.float32([0.5, 0.25, 0.75, 0.125]), np.float32([2.5, -1.5, np.nan, 3.0])
    i, j = np.int32([-7, 2**31 - 1, 12, -(2**31)]), np.int32([2, 3, 5, 7])
    unary = "absf acos asin asinh atan atanh cbrt ceil cos cosh erf exp exp2 expm1 floor log log10 log1p log2 round"
    integer = "addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori shli shrsi shrui"
    floats = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true false"
    ops = [
        *((f"math.{op} %x : F", "F") for op in f"{unary} roundeven rsqrt sin sinh sqrt tan tanh".split()),
        *(
            (f"arith.{op}f %x, %y : F", "F")
            for op in ("add", "sub", "mul", "div", "maximum", "minimum", "maxnum", "minnum")
        ),
        *((f"arith.{op} %i, %j : I", "I") for op in f"{integer} maxsi maxui minsi minui".split()),
        *((f"math.{op} %i : I", "I") for op in ("ctlz", "cttz", "ctpop")),
        *((f"arith.cmpf {op}, %x, %y : F", "B") for op in floats.split()),
        *((f"arith.cmpi {op}, %i, %j : I", "B") for op in ("eq", "ne", "slt", "sge", "ult", "ule", "ugt")),
        ("math.fma %x, %y, %x : F", "F"),
        ("math.powf %x, %x : F", "F"),
        ("math.copysign %x, %y : F", "F"),
        ("arith.uitofp %i : I to F", "F"),
        ("arith.sitofp %i : I to F", "F"),
        ("arith.bitcast %x : F to I", "I"),
        ("arith.extui %i : I to L", "L"),
        ("arith.extsi %i : I to L", "L"),
        ("arith.trunci %i : I to B", "B"),
    ]
    types = ", ".join(result for _, result in ops)
    body = "".join(f"%r{k} = {op}\n" for k, (op, _) in enumerate(ops))
    text = f"func.func @main(%x: F, %y: F, %i: I, %j: I) -> ({types}) {{\n{body}"
    text += f"return {', '.join(f'%r{k}' for k in range(len(ops)))} : {types}\n}}"
    for letter, element in {"F": "f32", "I": "i32", "L": "i64", "B": "i1"}.items():
        text = text.replace(letter, f"tensor<4x{element}>")
    want = run_iree(text, [x, y, i, j])
    for form in (text, generic_form(text)):
        assert_same(run_sumac(form, [x, y, i, j], len(want), tmp_path), want)
