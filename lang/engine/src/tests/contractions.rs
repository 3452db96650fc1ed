//! Random contractions against the sum over every combination of labels.

use super::*;
use crate::{contract, matmul};

fn plain(operands: &[(&Array, &[u32])], output: &[u32], lengths: &[usize]) -> Array {
    let dtype = operands[0].0.dtype();
    let (times, plus) = if dtype.is_bool() { (&funcs::AND, &funcs::OR) } else { (&funcs::MUL, &funcs::ADD) };
    let of =
        |labels: &[u32], per_label: &[usize]| labels.iter().map(|&label| per_label[label as usize]).collect::<Shape>();
    let is_used = |label: usize| operands.iter().any(|(_, labels)| labels.contains(&(label as u32)));
    let looped: Shape = (0..lengths.len()).map(|label| if is_used(label) { lengths[label] } else { 1 }).collect();
    let mut result = Array::zeros(&of(output, lengths), dtype).unwrap();
    for index in indices(&looped) {
        let factors = operands.iter().map(|(array, labels)| array.get(&of(labels, &index)).unwrap());
        let (term, position) = (factors.reduce(|a, b| times.apply(&[a, b]).unwrap()).unwrap(), of(output, &index));
        result.set(&position, plus.apply(&[result.get(&position).unwrap(), term]).unwrap()).unwrap();
    }
    result
}

#[test]
fn contractions_equal_the_plain_loops() {
    for_each_seed(400, |random| {
        let mut lengths: Shape = (0..6).map(|_| random.pick(&[1, 2, 3, 5, 7, 13, 21, 40])).collect();
        while lengths.iter().product::<usize>() > 12_000 {
            lengths[random.below(6)] = random.pick(&[1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 0]);
        }
        let dtype = [random.pick(&DType::ALL), DType::F64, DType::F32][random.below(3)];
        let operands: Vec<(Array, Vec<u32>)> = (0..random.pick(&[1, 2, 2, 2, 2, 2, 3, 4]))
            .map(|_| {
                let labels: Vec<u32> = random.shuffled(6).iter().take(random.below(6)).map(|&k| k as u32).collect();
                let shape: Shape = labels.iter().map(|&label| lengths[label as usize]).collect();
                if shape.len() < 2 || shape.contains(&0) || random.below(4) > 0 {
                    return (random.array(&shape, dtype), labels);
                }
                let mut stored = Shape::from_slice(&shape[1..]);
                stored[0] += shape[0] - 1;
                let mut window = View::spread(&shape[1..], &shape, 1..shape.len());
                window.steps.push(Step { axis: 0, source: 0, by: 1 });
                (random.array(&stored, dtype).view(&window).unwrap(), labels)
            })
            .collect();
        let operands: Vec<(&Array, &[u32])> = operands.iter().map(|(array, labels)| (array, &labels[..])).collect();
        let mut output: Vec<u32> = random.shuffled(6).iter().map(|&k| k as u32).collect();
        output.retain(|label| match operands.iter().filter(|(_, labels)| labels.contains(label)).count() {
            0 => false,
            1 => random.below(8) > 0,
            _ => random.below(3) == 0,
        });
        let wrapping = random.below(4) == 0;
        assert_same(&contract(&operands, &output, wrapping).unwrap(), &plain(&operands, &output, &lengths));
    });
}

#[test]
fn image_filters_equal_the_plain_loops() {
    for_each_seed(20, |random| {
        let (lengths, dtype) =
            ([3, random.pick(&[9, 33, 50]), 2, random.pick(&[3, 10])], random.pick(&[DType::F32, DType::F64]));
        let mut window = View::spread(&lengths[..2], &lengths, 0..2);
        window.steps.extend([0, 1].map(|source| Step { axis: source + 2, source, by: 1 }));
        let image = random.array(&[lengths[0] + lengths[2], lengths[1] + lengths[3]], dtype).view(&window).unwrap();
        let operands = [(&image, &[0, 1, 2, 3][..]), (&random.array(&lengths[2..], dtype), &[2, 3])];
        assert_same(&contract(&operands, &[0, 1], false).unwrap(), &plain(&operands, &[0, 1], &lengths));
    });
}

#[test]
fn matrix_products_equal_the_plain_loops() {
    for_each_seed(300, |random| {
        let lengths: Shape = (0..3).map(|_| random.pick(&[0, 1, 2, 3, 4, 4, 6, 8, 9, 17, 35])).collect();
        let dtype = random.pick(&[DType::F64, DType::F64, DType::F32, DType::C128, DType::I64]);
        let (left, right) = (random.pick(&[0, 0, 1]), random.pick(&[1, 1, 0]));
        let (a, b) = (random.array(&lengths[left..2], dtype), random.array(&lengths[1..=1 + right], dtype));
        let expected = plain(&[(&a, &[0, 1][left..]), (&b, &[1, 2][..=right])], &[0, 2][left..=right], &lengths);
        assert_same(&matmul(&a, &b).unwrap(), &expected);
    });
}

#[test]
fn products_of_an_array_with_itself_equal_the_plain_loops() {
    for_each_seed(40, |random| {
        let lengths = [random.pick(&[1, 1, 2]), random.pick(&[1, 3, 12, 30]), random.pick(&[16, 19, 37, 70])];
        let dtype = random.pick(&[DType::F64, DType::F64, DType::F32]);
        let x = random.array(&lengths, dtype);
        let operands = [(&x, &[0, 1, 2][..]), (&x, &[0, 1, 3])];
        let output = random.pick(&[&[0, 2, 3][..], &[2, 0, 3], &[3, 2]]);
        let expected = plain(&operands, output, &[lengths[0], lengths[1], lengths[2], lengths[2]]);
        assert_same(&contract(&operands, output, false).unwrap(), &expected);
    });
}

#[test]
fn a_signed_product_fails_only_if_its_result_does_not_fit() {
    let dot = |a: &[i64], b: &[i64]| matmul(&Array::vector(a)?, &Array::vector(b)?).map(|sum| sum.get(&[]));
    let (big, low) = (i64::MAX, i64::MIN);
    assert_eq!(dot(&[big, big, 5], &[big, -big, 1]).unwrap(), Some(Scalar::I64(5)));
    assert_eq!(dot(&[low, low, low, low, low, low], &[low, low, big, big, 1, 1]).unwrap(), Some(Scalar::I64(0)));
    assert!(dot(&[low; 4], &[low; 4]).unwrap_err().message().contains("overflow"));
    assert!(dot(&[big, 1], &[1, 1]).is_err());
    let wide = Array::full(&[40, 40], Scalar::I32(10_000)).unwrap();
    assert!(matmul(&wide, &wide).unwrap_err().message().contains("overflow"));
}
