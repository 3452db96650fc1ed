"""Every SPIR-V op of the table against NumPy and Python's own integers."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from mlir_engines import assert_same, generic_form, run_sumac
from scipy import special

TABLE = Path(__file__).parents[2] / "stdlib/mlir/src/import/spirv.rs"
VALUES: dict[str, tuple[str, Any]] = {
    "x": ("V", np.float32([0.25, -0.75, 0.5, -0.125])),
    "y": ("V", np.float32([2.5, 1.5, -3.5, -0.125])),
    "p": ("V", np.float32([1.25, 2.0, 3.5, 9.0])),
    "n": ("V", np.float32([np.nan, np.inf, 1.0, -0.125])),
    "i": ("I", np.int32([-7, 2**31 - 1, 0, -(2**31)])),
    "j": ("I", np.int32([2, -3, 5, 7])),
    "k": ("I", np.int32([3, 0, 31, 8])),
    "b": ("B", np.array([True, True, False, False])),
    "c": ("B", np.array([True, False, True, False])),
    "s": ("f32", np.float32(0.75)),
    "one": ("i32", np.int32(1)),
    "five": ("i32", np.int32(5)),
    "u": ("W", np.float32([1, 2, 3])),
    "w": ("W", np.float32([-2, 0.5, 4])),
    "m": ("M", np.float32([[1, 2, 0], [3, -1, 2], [0, 1, 1], [2, 2, -3]])),
    "q": ("Q", np.float32([[2, 1, 0], [1, 3, 1], [-1, 0, 4]])),
}
TYPES = {
    "V": "vector<4xf32>",
    "W": "vector<3xf32>",
    "I": "vector<4xi32>",
    "B": "vector<4xi1>",
    "L": "vector<4xi64>",
    "D": "vector<4xf64>",
    "M": "!spirv.matrix<3 x vector<4xf32>>",
    "Q": "!spirv.matrix<3 x vector<3xf32>>",
    "T": "!spirv.matrix<4 x vector<3xf32>>",
    "P": "!spirv.struct<(vector<4xi32>, vector<4xi32>)>",
    "E": "!spirv.struct<(vector<4xf32>, vector<4xi32>)>",
}
x, y, p, n, i, j, k, b, c, s, one, five, u, w, m, q = (value for _, value in VALUES.values())
ui, uj = i.view(np.uint32), j.view(np.uint32)
unordered = np.isnan(n) | np.isnan(y)


def low(values: Any) -> Any:
    return np.array([int(value) % 2**32 for value in values], np.uint32).view(np.int32)


def halves(values: Any) -> tuple[Any, Any]:
    return low(values), low(values >> 32)


def exact(values: Any) -> Any:
    return values.astype(object)


def highest(values: Any) -> Any:
    return low([int(value).bit_length() - 1 for value in values])


def smoothstep(t: Any) -> Any:
    return t * t * (3 - 2 * t)


ORDERS = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "LessThan": np.less,
    "LessThanEqual": np.less_equal,
    "GreaterThan": np.greater,
    "GreaterThanEqual": np.greater_equal,
}
BOTH = {"Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan}
BOTH |= {"Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Asinh": np.arcsinh, "Atanh": np.arctanh, "Exp": np.exp}
BOTH |= {"Exp2": np.exp2, "Floor": np.floor, "Ceil": np.ceil, "Trunc": np.trunc, "FAbs": np.abs}
BOTH |= {"Degrees": np.degrees, "Radians": np.radians}
POSITIVE = {"Log": np.log, "Log2": np.log2, "Sqrt": np.sqrt, "Acosh": np.arccosh}
OPENCL = {"cbrt": np.cbrt, "erf": special.erf, "erfc": special.erfc, "expm1": np.expm1, "log1p": np.log1p}
OPENCL |= {"exp10": lambda t: 10**t, "sign": np.sign, "tgamma": special.gamma, "lgamma": special.gammaln}
lowest = highest(exact(ui) & -exact(ui))
refracted = 1 - s * s * (1 - (y @ x) ** 2)

# Names, with spaces between those that agree; the operands and types; the result's type; the answer.
CASES: list[tuple[str, str, str, Any]] = [
    *((f"GL.{name} CL.{name.lower()}", "%x : V", "V", f(x)) for name, f in BOTH.items()),
    *((f"GL.{name} CL.{name.lower()}", "%p : V", "V", f(p)) for name, f in POSITIVE.items()),
    *((f"CL.{name}", "%x : V", "V", f(x)) for name, f in OPENCL.items()),
    *((f"FOrd{name}", "%n, %y : V", "B", f(n, y) & ~unordered) for name, f in ORDERS.items()),
    *((f"FUnord{name}", "%n, %y : V", "B", f(n, y) | unordered) for name, f in ORDERS.items()),
    *(
        (f"{'I' if name in ('Equal', 'NotEqual') else 'S'}{name}", "%i, %j : I", "B", f(i, j))
        for name, f in ORDERS.items()
    ),
    *((f"U{name}", "%i, %j : I", "B", f(ui, uj)) for name, f in ORDERS.items() if "Than" in name),
    ("FAdd", "%x, %y : V", "V", x + y),
    ("FSub", "%x, %y : V", "V", x - y),
    ("FMul", "%x, %y : V", "V", x * y),
    ("FDiv", "%x, %y : V", "V", x / y),
    ("FRem CL.fmod", "%y, %p : V", "V", np.fmod(y, p)),
    ("FMod", "%y, %p : V", "V", y % p),
    ("FNegate", "%x : V", "V", -x),
    ("IAdd", "%i, %j : I", "I", low(exact(i) + j)),
    ("ISub", "%i, %j : I", "I", low(exact(i) - j)),
    ("IMul", "%i, %j : I", "I", low(exact(i) * j)),
    ("SDiv", "%i, %j : I", "I", low(np.trunc(i / j))),
    ("UDiv", "%i, %j : I", "I", low(ui // uj)),
    ("SRem", "%i, %j : I", "I", np.fmod(i, j)),
    ("SMod", "%i, %j : I", "I", i % j),
    ("UMod", "%i, %j : I", "I", low(ui % uj)),
    ("SNegate", "%i : I", "I", low(-exact(i))),
    ("IAddCarry", "%i, %j : P", "P", halves(exact(ui) + exact(uj))),
    ("ISubBorrow", "%i, %j : P", "P", (low(exact(i) - j), low(ui < uj))),
    ("UMulExtended", "%i, %j : P", "P", halves(exact(ui) * exact(uj))),
    ("SMulExtended", "%i, %j : P", "P", halves(exact(i) * exact(j))),
    ("SDot", "%i, %j : I -> i64", "i64", np.int64(exact(i) @ exact(j))),
    ("UDot", "%j, %k : I -> i64", "i64", np.int64(exact(uj) @ exact(k))),
    ("SUDot", "%j, %j : I -> i64", "i64", np.int64(exact(j) @ exact(uj))),
    ("SDot", "%five, %five, <PackedVectorFormat4x8Bit> : i32 -> i32", "i32", np.int32(25)),
    ("SDotAccSat UDotAccSat SUDotAccSat", "%k, %k, %five : I -> i32", "i32", np.int32(k @ k + 5)),
    ("LogicalAnd", "%b, %c : B", "B", b & c),
    ("LogicalOr", "%b, %c : B", "B", b | c),
    ("LogicalEqual", "%b, %c : B", "B", b == c),
    ("LogicalNotEqual", "%b, %c : B", "B", b != c),
    ("LogicalNot", "%b : B", "B", ~b),
    ("Any", "%b : B", "i1", np.True_),
    ("All", "%b : B", "i1", np.False_),
    ("IsNan", "%n : V", "B", np.isnan(n)),
    ("IsInf", "%n : V", "B", np.isinf(n)),
    ("IsFinite", "%n : V", "B", np.isfinite(n)),
    ("Ordered", "%n, %y : V", "B", ~unordered),
    ("Unordered", "%n, %y : V", "B", unordered),
    ("Select", "%b, %x, %y : B, V", "V", np.where(b, x, y)),
    ("BitwiseAnd", "%i, %j : I", "I", i & j),
    ("BitwiseOr", "%i, %j : I", "I", i | j),
    ("BitwiseXor", "%i, %j : I", "I", i ^ j),
    ("Not", "%i : I", "I", ~i),
    ("ShiftLeftLogical", "%i, %k : I, I", "I", i << k),
    ("ShiftRightArithmetic", "%i, %k : I, I", "I", i >> k),
    ("ShiftRightLogical", "%i, %k : I, I", "I", low(ui >> k)),
    ("BitCount CL.popcount", "%i : I", "I", low(np.bitwise_count(ui))),
    ("BitReverse", "%i : I", "I", low([int(f"{value:032b}"[::-1], 2) for value in ui])),
    ("BitFieldInsert", "%i, %j, %one, %five : I, i32, i32", "I", i & ~0b111110 | j << 1 & 0b111110),
    ("BitFieldUExtract", "%i, %one, %five : I, i32, i32", "I", i >> 1 & 31),
    ("BitFieldSExtract", "%i, %one, %five : I, i32, i32", "I", i << 26 >> 27),
    ("GL.FindILsb", "%i : I", "I", lowest),
    ("GL.FindUMsb", "%i : I", "I", highest(ui)),
    ("GL.FindSMsb", "%i : I", "I", highest(np.where(i < 0, ~i, i))),
    ("CL.clz", "%i : I", "I", 31 - highest(ui)),
    ("CL.ctz", "%i : I", "I", np.where(i == 0, np.int32(32), lowest)),
    ("Bitcast", "%x : V to I", "I", x.view(np.int32)),
    ("Bitcast", "%i : I to vector<2xi64>", "vector<2xi64>", i.view(np.int64)),
    ("ConvertFToS", "%y : V to I", "I", np.int32(y)),
    ("ConvertFToU", "%p : V to L", "L", np.int64(p)),
    ("ConvertSToF", "%i : I to D", "D", np.float64(i)),
    ("ConvertUToF", "%i : I to D", "D", np.float64(ui)),
    ("FConvert", "%x : V to D", "D", np.float64(x)),
    ("SConvert", "%i : I to L", "L", np.int64(i)),
    ("UConvert", "%i : I to L", "L", np.int64(ui)),
    ("Dot", "%x, %y : V -> f32", "f32", x @ y),
    ("VectorTimesScalar", "%x, %s : (V, f32) -> V", "V", x * s),
    ("MatrixTimesScalar", "%m, %s : M, f32", "M", m * s),
    ("MatrixTimesVector", "%m, %u : M, W -> V", "V", m @ u),
    ("VectorTimesMatrix", "%x, %m : V, M -> W", "W", x @ m),
    ("MatrixTimesMatrix", "%m, %q : M, Q -> M", "M", m @ q),
    ("OuterProduct", "%x, %u : V, W -> M", "M", np.outer(x, u)),
    ("Transpose", "%m : M -> T", "T", m.T),
    ("CompositeConstruct", "%s, %u : (f32, W) -> V", "V", np.append(s, u)),
    ("CompositeConstruct", "%x, %y, %p : (V, V, V) -> M", "M", np.stack([x, y, p], axis=1)),
    ("CompositeConstruct", "%x, %i : (V, I) -> E", "E", (x, i)),
    ("CompositeExtract", "%m[2 : i32] : M", "V", m[:, 2]),
    ("CompositeExtract", "%m[0 : i32, 1 : i32] : M", "f32", m[1, 0]),
    ("CompositeInsert", "%s, %m[0 : i32, 1 : i32] : f32 into M", "M", np.where(np.arange(12).reshape(4, 3) == 3, s, m)),
    ("VectorExtractDynamic", "%x[%one] : V, i32", "f32", x[1]),
    ("VectorInsertDynamic", "%s, %x[%one] : V, i32", "V", np.where(np.arange(4) == 1, s, x)),
    ("VectorShuffle", "[5 : i32, 0 : i32, 3 : i32] %x, %u : V, W -> W", "W", np.append(x, u)[[5, 0, 3]]),
    ("Constant", "dense<[1.0, 2.0, 3.0]> : W", "W", u),
    ("Undef", ": W", "W", 0 * u),
    ("FunctionCall", "@twice(%s) : (f32) -> f32", "f32", s + s),
    ("GL.InverseSqrt CL.rsqrt", "%p : V", "V", p**-0.5),
    ("CL.log10", "%p : V", "V", np.log10(p)),
    ("GL.Round CL.round", "%y : V", "V", np.float32([3, 2, -4, 0])),
    ("GL.RoundEven CL.rint", "%y : V", "V", np.rint(y)),
    ("GL.Fract", "%y : V", "V", y - np.floor(y)),
    ("GL.FSign", "%y : V", "V", np.sign(y)),
    ("GL.SSign", "%i : I", "I", np.sign(i)),
    ("GL.SAbs CL.s_abs", "%i : I", "I", np.abs(i)),
    ("GL.Pow CL.pow CL.powr", "%p, %y : V", "V", p**y),
    ("CL.pown", "%y, %j : V, I -> V", "V", np.float32(y**j)),
    ("CL.rootn", "%p, %j : V, I -> V", "V", np.float32(p ** (1 / j))),
    ("GL.Atan2 CL.atan2", "%x, %y : V", "V", np.arctan2(x, y)),
    ("CL.hypot", "%x, %y : V", "V", np.hypot(x, y)),
    ("CL.copysign", "%x, %y : V", "V", np.copysign(x, y)),
    ("CL.nextafter", "%x, %y : V", "V", np.nextafter(x, y)),
    ("CL.fdim", "%x, %y : V", "V", np.maximum(x - y, 0)),
    ("GL.FMax GL.NMax CL.fmax", "%n, %y : V", "V", np.fmax(n, y)),
    ("GL.FMin GL.NMin CL.fmin", "%n, %y : V", "V", np.fmin(n, y)),
    ("GL.SMax CL.s_max", "%i, %j : I", "I", np.maximum(i, j)),
    ("GL.SMin CL.s_min", "%i, %j : I", "I", np.minimum(i, j)),
    ("GL.UMax CL.u_max", "%i, %j : I", "I", low(np.maximum(ui, uj))),
    ("GL.UMin CL.u_min", "%i, %j : I", "I", low(np.minimum(ui, uj))),
    ("GL.FClamp GL.NClamp CL.fclamp", "%y, %x, %p : V", "V", np.clip(y, x, p)),
    ("GL.SClamp CL.s_clamp", "%i, %j, %k : I", "I", np.clip(i, j, k)),
    ("GL.UClamp CL.u_clamp", "%i, %j, %k : I", "I", low(np.clip(ui, uj, k))),
    ("GL.Fma CL.fma CL.mad", "%x, %y, %p : V", "V", x * y + p),
    ("GL.FMix", "%x : V, %y : V, %p : V -> V", "V", x * (1 - p) + y * p),
    ("CL.mix", "%x, %y, %p : V", "V", x + (y - x) * p),
    ("GL.Step CL.step", "%x, %y : V", "V", np.float32(y >= x)),
    ("GL.SmoothStep CL.smoothstep", "%x, %p, %y : V", "V", smoothstep(np.clip((y - x) / (p - x), 0, 1))),
    ("GL.Ldexp", "%x : V, %j : I -> V", "V", np.ldexp(x, j)),
    ("CL.ldexp", "%x, %j : V, I -> V", "V", np.ldexp(x, j)),
    ("GL.FrexpStruct", "%y : V -> E", "E", np.frexp(y)),
    ("GL.Length CL.length", "%x : V -> f32", "f32", np.linalg.norm(x)),
    ("GL.Distance CL.distance", "%x, %y : V, V -> f32", "f32", np.linalg.norm(x - y)),
    ("GL.Normalize CL.normalize", "%x : V", "V", x / np.linalg.norm(x)),
    ("GL.Cross CL.cross", "%u, %w : W", "W", np.cross(u, w)),
    ("GL.Reflect", "%x, %y : V", "V", x - 2 * (x @ y) * y),
    ("GL.FaceForward", "%p, %x, %y : V", "V", p if x @ y < 0 else -p),
    ("GL.Refract", "%x, %y, %s : V, V, f32 -> V", "V", s * x - (s * (y @ x) + np.sqrt(refracted)) * y),
    ("GL.Determinant", "%q : Q -> f32", "f32", np.linalg.det(q)),
    ("GL.MatrixInverse", "%q : Q", "Q", np.linalg.inv(q)),
]
OPS = [(name, *rest) for names, *rest in CASES for name in names.split()]


def module(name: str, operands: str, result: str) -> str:
    """Matrices and structs are taken apart or passed as they are; `@main` reads every value."""
    parameters = ", ".join(f"%{value}: {ty}" for value, (ty, _) in VALUES.items())
    text = f"""spirv.module Logical GLSL450 {{
      spirv.func @main({parameters}) -> {result} "None" {{
        %r = spirv.{name} {operands}
        spirv.ReturnValue %r : {result}
      }}
      spirv.func @twice(%a: f32) -> f32 "Inline" {{
        %r = spirv.FAdd %a, %a : f32
        spirv.ReturnValue %r : f32
      }}
    }}"""
    return re.sub(r"\b[A-Z]\b", lambda letter: TYPES[letter[0]], text)


def check(text: str, want: Any, folder: Path) -> None:
    wanted = list(want) if isinstance(want, tuple) else [want]
    assert_same(run_sumac(text, [value for _, value in VALUES.values()], len(wanted), folder), wanted)


def test_every_op_of_the_table_has_a_case() -> None:
    listed = {name for names in re.findall(r'"((?:spirv\.[\w.]+ ?)+)"', TABLE.read_text()) for name in names.split()}
    assert len(listed) > 200 and listed <= {f"spirv.{name}" for name, *_ in OPS}


@pytest.mark.parametrize(("name", "operands", "result", "want"), OPS, ids=[name for name, *_ in OPS])
def test_op(name: str, operands: str, result: str, want: Any, tmp_path: Path) -> None:
    text = module(name, operands, result)
    check(text, want, tmp_path)
    try:
        generic = generic_form(text)
    except Exception as error:
        # MLIR's dialect lacks some of SPIR-V's ops, and its integer dots of wide vectors; any other complaint is
        # about this test's text.
        if not re.search("is unknown|insufficient bit-width", str(error)):
            raise
    else:
        check(generic, want, tmp_path)
