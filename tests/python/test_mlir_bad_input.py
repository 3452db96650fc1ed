"""A module that is wrong gets an error that gives its line, and never a panic."""

import random
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from harness import run
from mlir_engines import save_inputs
from test_mlir_linalg import CASES, function

VECTOR = "tensor<2xf32>"


def with_op(op: str) -> str:
    """The op stands on line 4."""
    return f"""func.func @main() {{
      %a = stablehlo.constant dense<[1.0, 2.0]> : {VECTOR}
      %n = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
      {op}
      return
    }}"""


def constant(elements: str, ty: str) -> str:
    return with_op(f"%r = stablehlo.constant dense<{elements}> : tensor<{ty}>")


BAD = {
    "unknown op `stablehlo.frobnicate`": with_op(f"%r = stablehlo.frobnicate %a : {VECTOR}"),
    "unknown op `tosa.abs`": with_op(f'%r = "tosa.abs"(%a) : ({VECTOR}) -> {VECTOR}'),
    "unknown type `bf16`": constant("1.0", "2xbf16"),
    "unknown type `complex`": constant("(1.0, 0.0)", "complex<f16>"),
    "`%b` is not defined": with_op(f"%r = stablehlo.add %a, %b : {VECTOR}"),
    "`%a` is defined twice": with_op(f"%a = stablehlo.abs %a : {VECTOR}"),
    "expected `,`": with_op(f"%r = stablehlo.add %a %a : {VECTOR}"),
    "takes 2 operands, not 1": with_op(f"%r = stablehlo.add %a : {VECTOR}"),
    "operand 2 is tensor<3xi32>": with_op(f"%r = stablehlo.add %a, %n : {VECTOR}"),
    "needs one type throughout": with_op(f'%r = "stablehlo.add"(%a, %n) : ({VECTOR}, tensor<3xi32>) -> {VECTOR}'),
    "takes .* values, not tensor<3xi32>": with_op("%r = arith.addf %n, %n : tensor<3xi32>"),
    "but is declared as tensor<3xf32>": with_op(f"%r = stablehlo.slice %a [0:1] : ({VECTOR}) -> tensor<3xf32>"),
    "cannot slice": with_op(f"%r = stablehlo.slice %a [0:9] : ({VECTOR}) -> tensor<9xf32>"),
    "does not hold the shape": constant("[1.0, 2.0]", "4000000000xf32"),
    "does not hold the shape ": constant("[[1.0, 2.0], [3.0]]", "2x2xf32"),
    "holds 8 bytes": constant('"0x0000803F0000803F"', "4000000000xf32"),
    "more elements than any memory": constant("1.0", "4000000000x4000000000x4000000000xf32"),
    "not a value of i32": constant("5000000000", "i32"),
    "the custom call `@lapack_potrf`": with_op(f"stablehlo.custom_call @lapack_potrf(%a) : ({VECTOR}) -> ()"),
    "there is no function `@other`": with_op("call @other() : () -> ()"),
    "nested more than 400 deep": with_op("call @main() : () -> ()"),
    "nested more than 200 deep": with_op("scf.execute_region {" * 100_000),
    "nested more than 200": with_op("%r = stablehlo.abs %a {k = " + "[" * 100_000),
    "nested more than": with_op("%r = stablehlo.tuple : " + "tuple<" * 100_000),
    "the only rounding mode": with_op("%x = arith.constant 0.1 : f64 %r = arith.truncf %x downward : f64 to f32"),
    "must be the last axes": with_op(
        f"%m = stablehlo.constant dense<1.0> : tensor<2x2xf32> %r = chlo.broadcast_add %m, %a "
        f"{{broadcast_dimensions = array<i64: 0>}} : (tensor<2x2xf32>, {VECTOR}) -> tensor<2x2xf32>"
    ),
    "no constant global `@g`": "memref.global @g : memref<2xf32> = dense<1.0> "
    + with_op("%r = memref.get_global @g : memref<2xf32>"),
    "may only read a memref, but has `memref.store`": with_op(
        f"%m = memref.alloc() : memref<f32> %r = linalg.map ins(%a : {VECTOR}) outs(%a : {VECTOR}) (%x: f32) "
        "{ memref.store %x, %m[] : memref<f32> linalg.yield %x : f32 }"
    ),
    "`padding_value` is needed": with_op(
        "%e = tensor.empty() : tensor<1x3xf32> "
        f"%r = tensor.pack %a inner_dims_pos = [0] inner_tiles = [3] into %e : {VECTOR} -> tensor<1x3xf32>"
    ),
    "the check failed at .0.": with_op(f"check.expect_eq_const %a, dense<[1.5, 2.0]> : {VECTOR}"),
}


@pytest.mark.parametrize("message", BAD)
def test_error_gives_the_line(message: str, tmp_path: Path) -> None:
    (tmp_path / "m.mlir").write_text(BAD[message])
    stderr = run('load("m.mlir").main()', tmp_path, may_fail=True, timeout=20).stderr
    assert "m.mlir:4: " in stderr and re.search(message, stderr), stderr


def test_damaged_modules_never_panic(tmp_path: Path) -> None:
    def program(a):
        pooled = jax.lax.reduce_window(a, 0.0, jax.lax.add, (2, 2), (1, 2), "SAME")
        picked = a.at[jnp.argsort(a[:, 0])].add(a[::-1])[:, jnp.argmax(a, 1)]
        return jax.lax.scan(lambda c, row: (c + row, c), picked[0], picked)[1] @ pooled, jnp.convolve(a[0], a[1])

    modules = [(function(*case), case[1]) for case in CASES.values()]
    modules += [(jax.jit(program).lower(modules[0][1][0]).as_text(), modules[0][1])] * 10
    chance = random.Random(3)
    for text, arrays in modules:
        call = f'load("m.mlir").main({save_inputs(arrays, tmp_path)});'
        for _ in range(15):
            word = chance.choice(list(re.finditer(r"\b\d+\b|%\w+|[^\w\s]", text)))
            other = chance.choice(re.findall(r"%\w+", text) if word[0][0] == "%" else ["0", "1", "2", "7", "-1", ""])
            (tmp_path / "m.mlir").write_text(text[: word.start()] + other + text[word.end() :])
            # A damaged loop may rightly never end, so its counter is left alone.
            if not re.search(r"%next|%iterArg|dense<1>", text[max(word.start() - 60, 0) : word.end() + 60]):
                done = run(call, tmp_path, may_fail=True, timeout=20)
                assert done.returncode == 0 or re.search(r"m\.mlir:\d+: ", done.stderr), done.stderr
