//! Affine maps, with their expressions in postfix order so that nothing about them recurses.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operator {
    Add,
    Multiply,
    FloorDivide,
    CeilDivide,
    Modulo,
}

impl Operator {
    /// `None` on overflow, or for a divisor that is not positive.
    pub fn apply(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Operator::Add => a.checked_add(b),
            Operator::Multiply => a.checked_mul(b),
            _ if b <= 0 => None,
            Operator::FloorDivide => Some(a.div_euclid(b)),
            Operator::CeilDivide => Some(a.div_euclid(b) + i64::from(a.rem_euclid(b) != 0)),
            Operator::Modulo => Some(a.rem_euclid(b)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Term {
    Constant(i64),
    /// A dimension, or a symbol counted after the dimensions.
    Input(usize),
    Operator(Operator),
}

#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Expression(pub Vec<Term>);

/// `offset + Σ coefficients[d] * d`.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Linear {
    pub offset: i64,
    pub coefficients: Vec<i64>,
}

impl Linear {
    fn as_constant(&self) -> Option<i64> {
        self.coefficients.iter().all(|&c| c == 0).then_some(self.offset)
    }

    fn zip(&self, other: &Linear, f: impl Fn(i64, i64) -> Option<i64>) -> Option<Linear> {
        let pairs = self.coefficients.iter().zip(&other.coefficients);
        let coefficients = pairs.map(|(&a, &b)| f(a, b)).collect::<Option<_>>()?;
        Some(Linear { offset: f(self.offset, other.offset)?, coefficients })
    }
}

impl Expression {
    pub fn input(dimension: usize) -> Expression {
        Expression(vec![Term::Input(dimension)])
    }

    /// `Σ coefficient * dimension`.
    pub fn weighted(terms: &[(usize, i64)]) -> Expression {
        let mut all = vec![Term::Constant(0)];
        for &(dimension, coefficient) in terms {
            all.extend([Term::Input(dimension), Term::Constant(coefficient)]);
            all.extend([Operator::Multiply, Operator::Add].map(Term::Operator));
        }
        Expression(all)
    }

    /// Computes the expression over any kind of value; `None` if it is malformed.
    pub fn fold<T, E>(
        &self,
        mut constant: impl FnMut(i64) -> Result<T, E>,
        mut input: impl FnMut(usize) -> Result<T, E>,
        mut combine: impl FnMut(Operator, T, T) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        let mut stack = Vec::new();
        for term in &self.0 {
            let value = match *term {
                Term::Constant(value) => constant(value)?,
                Term::Input(index) => input(index)?,
                Term::Operator(operator) => match (stack.pop(), stack.pop()) {
                    (Some(right), Some(left)) => combine(operator, left, right)?,
                    _ => return Ok(None),
                },
            };
            stack.push(value);
        }
        Ok(stack.pop())
    }

    /// The expression as a linear form over `inputs` dimensions, unless it divides or overflows.
    pub fn linear(&self, inputs: usize) -> Option<Linear> {
        let constant = |offset| Linear { offset, coefficients: vec![0; inputs] };
        let unit = |index| Linear { offset: 0, coefficients: (0..inputs).map(|d| i64::from(d == index)).collect() };
        let combine = |operator: Operator, a: Linear, b: Linear| match (operator, a.as_constant(), b.as_constant()) {
            (_, Some(a), Some(b)) => operator.apply(a, b).map(constant),
            (Operator::Add, ..) => a.zip(&b, i64::checked_add),
            (Operator::Multiply, Some(scale), _) => b.zip(&b, |x, _| x.checked_mul(scale)),
            (Operator::Multiply, _, Some(scale)) => a.zip(&a, |x, _| x.checked_mul(scale)),
            _ => None,
        };
        self.fold(|c| Ok(constant(c)), |d| Ok(unit(d)), |op, a, b| combine(op, a, b).ok_or(())).ok()?
    }

    /// The dimension that the expression is, if it is no more than that.
    pub fn as_input(&self, inputs: usize) -> Option<usize> {
        let linear = self.linear(inputs).filter(|linear| linear.offset == 0)?;
        let mut used = linear.coefficients.iter().enumerate().filter(|(_, c)| **c != 0);
        match (used.next(), used.next()) {
            (Some((dimension, 1)), None) => Some(dimension),
            _ => None,
        }
    }

    pub fn uses(&self, dimension: usize) -> bool {
        self.0.contains(&Term::Input(dimension))
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct AffineMap {
    pub dimensions: usize,
    pub symbols: usize,
    pub results: Vec<Expression>,
}

impl AffineMap {
    /// The map that picks these dimensions, in this order.
    pub fn picking(dimensions: usize, picked: impl IntoIterator<Item = usize>) -> AffineMap {
        AffineMap { dimensions, symbols: 0, results: picked.into_iter().map(Expression::input).collect() }
    }
}
