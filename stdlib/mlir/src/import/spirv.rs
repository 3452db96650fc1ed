//! The table of SPIR-V. Each op has one of a few shapes, which fix its operands, its types and its custom form.

use super::arith::{compare_floats, compare_integers, constant, resize, select, to_unsigned, wide_product};
use super::machine::{Call, Item, items};
use super::spirv_rules as rules;
use super::table::{MANY, OpDef, Rule, binary, library, many, one, op, test, unary};
use super::{bits, products, special, tensor};
use crate::arithmetic::{self as exact, convert, on_signed, on_unsigned, signed, unsigned};
use crate::parse::Typing::{Element, First, Free, Part, Predicate, Result as Gives, Same, Select};
use std::f64::consts::PI;
use sumac_array::Result;
use sumac_graph::Class::{Any, Bits, Float, Integer};
use sumac_graph::{Class, Reducer, Tensor};

type One = fn(&mut Call) -> Result<Tensor>;

/// Operands and a result of one type.
const fn alike(names: &'static str, operands: usize, class: Class, rule: One) -> OpDef {
    one(names, operands, Same, rule).on(class)
}

/// A value and counts or exponents, each with its own type; the result is like the value.
const fn counted(names: &'static str, operands: usize, class: Class, rule: One) -> OpDef {
    one(names, operands, First, rule).on(class)
}

/// `from to result`, or `operands -> result`.
const fn changing(names: &'static str, operands: usize, class: Class, rule: One) -> OpDef {
    one(names, operands, Free, rule).on(class)
}

/// Two integers, and a struct of two as the result.
const fn extended(names: &'static str, rule: fn(&mut Call) -> Result<Vec<Item>>) -> OpDef {
    many(names, 2, Gives, rule).on(Integer)
}

/// A question about each float.
const fn classify(names: &'static str, function: &'static str) -> OpDef {
    library(names, 1, function).typed(Predicate)
}

fn pair(parts: [Tensor; 2]) -> Vec<Item> {
    vec![Item::Tuple(items(parts))]
}

pub static OPS: &[OpDef] = &[
    binary("spirv.FAdd", Float, exact::add),
    binary("spirv.FSub", Float, exact::subtract),
    binary("spirv.FMul", Float, exact::multiply),
    binary("spirv.FDiv", Float, exact::divide),
    binary("spirv.FRem spirv.CL.fmod", Float, exact::remainder),
    binary("spirv.FMod", Float, exact::modulo),
    unary("spirv.FNegate", Float, exact::negate),
    binary("spirv.IAdd", Integer, exact::add),
    binary("spirv.ISub", Integer, exact::subtract),
    binary("spirv.IMul", Integer, exact::multiply),
    binary("spirv.SDiv", Integer, |a, b| on_signed(a, b, &exact::divide)),
    binary("spirv.UDiv", Integer, |a, b| on_unsigned(a, b, &exact::divide)),
    binary("spirv.SRem", Integer, |a, b| on_signed(a, b, &exact::remainder)),
    binary("spirv.SMod", Integer, |a, b| on_signed(a, b, &exact::modulo)),
    binary("spirv.UMod", Integer, |a, b| on_unsigned(a, b, &exact::remainder)),
    unary("spirv.SNegate", Integer, exact::negate),
    extended("spirv.IAddCarry", |c| rules::carrying(c, true).map(pair)),
    extended("spirv.ISubBorrow", |c| rules::carrying(c, false).map(pair)),
    extended("spirv.UMulExtended", |c| wide_product(c, false).map(pair)),
    extended("spirv.SMulExtended", |c| wide_product(c, true).map(pair)),
    changing("spirv.SDot spirv.SDotAccSat", 2, Integer, |c| rules::integer_dot(c, [true, true])).up_to(3),
    changing("spirv.UDot spirv.UDotAccSat", 2, Integer, |c| rules::integer_dot(c, [false, false])).up_to(3),
    changing("spirv.SUDot spirv.SUDotAccSat", 2, Integer, |c| rules::integer_dot(c, [true, false])).up_to(3),
    // Comparisons and logic.
    test("spirv.FOrdEqual", Float, |a, b| compare_floats("oeq", a, b)),
    test("spirv.FOrdNotEqual", Float, |a, b| compare_floats("one", a, b)),
    test("spirv.FOrdLessThan", Float, |a, b| compare_floats("olt", a, b)),
    test("spirv.FOrdLessThanEqual", Float, |a, b| compare_floats("ole", a, b)),
    test("spirv.FOrdGreaterThan", Float, |a, b| compare_floats("ogt", a, b)),
    test("spirv.FOrdGreaterThanEqual", Float, |a, b| compare_floats("oge", a, b)),
    test("spirv.FUnordEqual", Float, |a, b| compare_floats("ueq", a, b)),
    test("spirv.FUnordNotEqual", Float, |a, b| compare_floats("une", a, b)),
    test("spirv.FUnordLessThan", Float, |a, b| compare_floats("ult", a, b)),
    test("spirv.FUnordLessThanEqual", Float, |a, b| compare_floats("ule", a, b)),
    test("spirv.FUnordGreaterThan", Float, |a, b| compare_floats("ugt", a, b)),
    test("spirv.FUnordGreaterThanEqual", Float, |a, b| compare_floats("uge", a, b)),
    test("spirv.Ordered", Float, |a, b| compare_floats("ord", a, b)),
    test("spirv.Unordered", Float, |a, b| compare_floats("uno", a, b)),
    test("spirv.IEqual spirv.LogicalEqual", Bits, |a, b| a.eq(b)),
    test("spirv.INotEqual spirv.LogicalNotEqual", Bits, |a, b| a.ne(b)),
    test("spirv.SLessThan", Integer, |a, b| compare_integers("slt", a, b)),
    test("spirv.SLessThanEqual", Integer, |a, b| compare_integers("sle", a, b)),
    test("spirv.SGreaterThan", Integer, |a, b| compare_integers("sgt", a, b)),
    test("spirv.SGreaterThanEqual", Integer, |a, b| compare_integers("sge", a, b)),
    test("spirv.ULessThan", Integer, |a, b| compare_integers("ult", a, b)),
    test("spirv.ULessThanEqual", Integer, |a, b| compare_integers("ule", a, b)),
    test("spirv.UGreaterThan", Integer, |a, b| compare_integers("ugt", a, b)),
    test("spirv.UGreaterThanEqual", Integer, |a, b| compare_integers("uge", a, b)),
    classify("spirv.IsNan", "isnan"),
    classify("spirv.IsInf", "isinf"),
    classify("spirv.IsFinite", "isfinite"),
    op("spirv.Any", 1, Element, Rule::Unary(|x| x.reduce_all(Reducer::Any))),
    op("spirv.All", 1, Element, Rule::Unary(|x| x.reduce_all(Reducer::All))),
    one("spirv.Select", 3, Select, select),
    // Bits.
    binary("spirv.BitwiseAnd spirv.LogicalAnd", Bits, |a, b| a.and(b)),
    binary("spirv.BitwiseOr spirv.LogicalOr", Bits, |a, b| a.or(b)),
    binary("spirv.BitwiseXor", Integer, |a, b| a.xor(b)),
    unary("spirv.Not spirv.LogicalNot", Bits, Tensor::not),
    binary("spirv.ShiftLeftLogical", Integer, exact::shift_left).typed(First),
    binary("spirv.ShiftRightLogical", Integer, exact::shift_right_logical).typed(First),
    binary("spirv.ShiftRightArithmetic", Integer, exact::shift_right_arithmetic).typed(First),
    alike("spirv.BitCount spirv.CL.popcount", 1, Integer, bits::population),
    library("spirv.BitReverse", 1, "bit_reverse").on(Integer),
    one("spirv.BitFieldInsert", 4, Gives, rules::insert_field).on(Integer),
    counted("spirv.BitFieldSExtract", 3, Integer, |c| rules::extract_field(c, exact::shift_right_arithmetic)),
    counted("spirv.BitFieldUExtract", 3, Integer, |c| rules::extract_field(c, exact::shift_right_logical)),
    alike("spirv.GL.FindILsb", 1, Integer, |c| rules::find_bit(c, "find_lsb", unsigned)),
    alike("spirv.GL.FindUMsb", 1, Integer, |c| rules::find_bit(c, "find_msb", unsigned)),
    alike("spirv.GL.FindSMsb", 1, Integer, |c| rules::find_bit(c, "find_msb", signed)),
    alike("spirv.CL.clz", 1, Integer, bits::leading_zeros),
    alike("spirv.CL.ctz", 1, Integer, bits::trailing_zeros),
    // Conversions.
    changing("spirv.Bitcast", 1, Any, rules::bitcast),
    changing("spirv.FConvert", 1, Float, |c| convert(&c.tensor(0)?, c.dtype()?)),
    changing("spirv.ConvertFToS", 1, Float, |c| {
        convert(&convert(&c.tensor(0)?, signed(&exact::number(0, c.dtype()?))?.dtype())?, c.dtype()?)
    }),
    changing("spirv.ConvertFToU", 1, Float, to_unsigned),
    changing("spirv.SConvert spirv.ConvertSToF", 1, Integer, |c| resize(&signed(&c.tensor(0)?)?, c.dtype()?)),
    changing("spirv.UConvert spirv.ConvertUToF", 1, Integer, |c| resize(&unsigned(&c.tensor(0)?)?, c.dtype()?)),
    // Vectors, matrices and structs.
    one("spirv.Constant", 0, Gives, constant),
    one("spirv.Undef", 0, Gives, |c| Tensor::zeros(&c.shape()?, c.dtype()?)),
    changing(
        "spirv.Dot spirv.MatrixTimesVector spirv.VectorTimesMatrix spirv.MatrixTimesMatrix",
        2,
        Float,
        products::dot,
    ),
    binary("spirv.VectorTimesScalar spirv.MatrixTimesScalar", Float, exact::multiply).typed(First),
    changing("spirv.OuterProduct", 2, Float, |c| c.tensor(0)?.expand_dims(1)?.mul(c.tensor(1)?)),
    changing("spirv.Transpose", 1, Float, |c| c.tensor(0)?.matrix_transpose()),
    many("spirv.CompositeConstruct", 1, Gives, rules::construct).up_to(MANY),
    many("spirv.CompositeExtract", 1, Part, rules::extract).with("indices"),
    many("spirv.CompositeInsert", 2, Free, rules::insert).with("indices"),
    one("spirv.VectorExtractDynamic", 2, Element, |c| tensor::extract(&c.tensor(0)?, &c.tensors(1..)?)),
    one("spirv.VectorInsertDynamic", 3, Gives, rules::insert_dynamic),
    changing("spirv.VectorShuffle", 2, Any, rules::shuffle).with("components"),
    // GLSL.std.450 and OpenCL.std.
    library("spirv.GL.Sin spirv.CL.sin", 1, "sin"),
    library("spirv.GL.Cos spirv.CL.cos", 1, "cos"),
    library("spirv.GL.Tan spirv.CL.tan", 1, "tan"),
    library("spirv.GL.Asin spirv.CL.asin", 1, "asin"),
    library("spirv.GL.Acos spirv.CL.acos", 1, "acos"),
    library("spirv.GL.Atan spirv.CL.atan", 1, "atan"),
    library("spirv.GL.Atan2 spirv.CL.atan2", 2, "atan2"),
    library("spirv.GL.Sinh spirv.CL.sinh", 1, "sinh"),
    library("spirv.GL.Cosh spirv.CL.cosh", 1, "cosh"),
    library("spirv.GL.Tanh spirv.CL.tanh", 1, "tanh"),
    library("spirv.GL.Asinh spirv.CL.asinh", 1, "asinh"),
    library("spirv.GL.Acosh spirv.CL.acosh", 1, "acosh"),
    library("spirv.GL.Atanh spirv.CL.atanh", 1, "atanh"),
    unary("spirv.GL.Radians spirv.CL.radians", Float, |x| x.mul(PI / 180.0)),
    unary("spirv.GL.Degrees spirv.CL.degrees", Float, |x| x.mul(180.0 / PI)),
    library("spirv.GL.Exp spirv.CL.exp", 1, "exp"),
    library("spirv.GL.Exp2 spirv.CL.exp2", 1, "exp2"),
    unary("spirv.CL.exp10", Float, |x| Tensor::from(10).pow(x)),
    library("spirv.CL.expm1", 1, "expm1"),
    library("spirv.GL.Log spirv.CL.log", 1, "log"),
    library("spirv.GL.Log2 spirv.CL.log2", 1, "log2"),
    library("spirv.CL.log10", 1, "log10"),
    library("spirv.CL.log1p", 1, "log1p"),
    library("spirv.GL.Sqrt spirv.CL.sqrt", 1, "sqrt"),
    library("spirv.GL.InverseSqrt spirv.CL.rsqrt", 1, "rsqrt"),
    library("spirv.CL.cbrt", 1, "cbrt"),
    library("spirv.CL.hypot", 2, "hypot"),
    binary("spirv.GL.Pow spirv.CL.pow spirv.CL.powr", Float, exact::power),
    binary("spirv.CL.pown", Float, |x, n| x.pow(convert(&signed(n)?, x.dtype())?)).typed(First),
    binary("spirv.CL.rootn", Float, rules::root).typed(First),
    library("spirv.CL.erf", 1, "erf"),
    library("spirv.CL.erfc", 1, "erfc"),
    library("spirv.CL.tgamma", 1, "gamma"),
    library("spirv.CL.lgamma", 1, "gammaln"),
    library("spirv.GL.Floor spirv.CL.floor", 1, "floor"),
    library("spirv.GL.Ceil spirv.CL.ceil", 1, "ceil"),
    library("spirv.GL.Trunc spirv.CL.trunc", 1, "trunc"),
    library("spirv.GL.RoundEven spirv.CL.rint", 1, "rint"),
    alike("spirv.GL.Round spirv.CL.round", 1, Float, bits::round_away),
    library("spirv.GL.Fract", 1, "fract"),
    unary("spirv.GL.FAbs spirv.CL.fabs", Float, exact::absolute),
    unary("spirv.GL.SAbs spirv.CL.s_abs", Integer, |x| convert(&exact::absolute(&signed(x)?)?, x.dtype())),
    unary("spirv.GL.FSign", Float, exact::sign),
    unary("spirv.CL.sign", Float, |x| x.eq(x)?.select(exact::sign(x)?, 0)),
    unary("spirv.GL.SSign", Integer, |x| convert(&exact::sign(&signed(x)?)?, x.dtype())),
    library("spirv.CL.copysign", 2, "copysign"),
    library("spirv.CL.nextafter", 2, "nextafter"),
    binary("spirv.CL.fdim", Float, |a, b| a.le(b)?.select(0, a.sub(b)?)),
    library("spirv.GL.FMax spirv.GL.NMax spirv.CL.fmax", 2, "fmax"),
    library("spirv.GL.FMin spirv.GL.NMin spirv.CL.fmin", 2, "fmin"),
    binary("spirv.GL.SMax spirv.CL.s_max", Integer, |a, b| on_signed(a, b, &exact::maximum)),
    binary("spirv.GL.SMin spirv.CL.s_min", Integer, |a, b| on_signed(a, b, &exact::minimum)),
    binary("spirv.GL.UMax spirv.CL.u_max", Integer, |a, b| on_unsigned(a, b, &exact::maximum)),
    binary("spirv.GL.UMin spirv.CL.u_min", Integer, |a, b| on_unsigned(a, b, &exact::minimum)),
    alike("spirv.GL.FClamp spirv.GL.NClamp spirv.CL.fclamp", 3, Float, rules::clamp_floats),
    alike("spirv.GL.SClamp spirv.CL.s_clamp", 3, Integer, |c| rules::clamp_integers(c, signed)),
    alike("spirv.GL.UClamp spirv.CL.u_clamp", 3, Integer, |c| rules::clamp_integers(c, unsigned)),
    alike("spirv.GL.Fma spirv.CL.fma spirv.CL.mad", 3, Float, |c| special::fused_multiply_add(&c.first()?)),
    alike("spirv.GL.FMix", 3, Float, |c| {
        c.first().and_then(|[x, y, a]| x.mul(Tensor::from(1).sub(&a)?)?.add(y.mul(a)?))
    }),
    alike("spirv.CL.mix", 3, Float, |c| c.first().and_then(|[x, y, a]| y.sub(&x)?.mul(a)?.add(x))),
    binary("spirv.GL.Step spirv.CL.step", Float, |edge, x| convert(&x.lt(edge)?.not()?, x.dtype())),
    alike("spirv.GL.SmoothStep spirv.CL.smoothstep", 3, Float, rules::smooth_step),
    counted("spirv.GL.Ldexp spirv.CL.ldexp", 2, Float, |c| c.first().and_then(|[x, n]| rules::scale(c, &x, &n))),
    many("spirv.GL.FrexpStruct", 1, Free, |c| rules::split_exponent(c).map(pair)).on(Float),
    changing("spirv.GL.Length spirv.CL.length", 1, Float, |c| rules::length(&c.tensor(0)?)),
    changing("spirv.GL.Distance spirv.CL.distance", 2, Float, |c| rules::length(&c.tensor(0)?.sub(c.tensor(1)?)?)),
    unary("spirv.GL.Normalize spirv.CL.normalize", Float, |x| x.div(rules::length(x)?)),
    library("spirv.GL.Cross spirv.CL.cross", 2, "cross"),
    binary("spirv.GL.Reflect", Float, |v, n| v.sub(rules::inner(v, n)?.mul(2)?.mul(n)?)),
    alike("spirv.GL.FaceForward", 3, Float, |c| {
        c.first().and_then(|[n, v, other]| rules::inner(&other, &v)?.lt(0)?.select(&n, n.neg()?))
    }),
    counted("spirv.GL.Refract", 3, Float, rules::refract),
    library("spirv.GL.Determinant", 1, "det").typed(Free),
    library("spirv.GL.MatrixInverse", 1, "inv"),
];
