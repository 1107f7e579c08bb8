//! `MPI_Dims_create`, which splits a number into factors that lie close together.

use std::cmp::Reverse;

use super::prelude::*;

pub fn dims_create(nnodes: Arg<c_int>, ndims: Arg<c_int>, dims: Arg<*mut c_int>) -> Result {
    let (total, dims) = (nnodes.natural(MPI_ERR_ARG)?, dims.array(ndims.natural(MPI_ERR_DIMS)?)?);
    ensure!(total > 0, MPI_ERR_ARG, "nnodes is 0, but must be positive");
    let given: Vec<_> =
        dims.0.iter().map(|dim| dim.natural(MPI_ERR_DIMS)).collect::<Result<_>>()?;
    let fixed = given.iter().fold(1, |product: usize, &dim| product.saturating_mul(dim.max(1)));
    let open: Vec<_> = (0..given.len()).filter(|&index| given[index] == 0).collect();
    let fits = if open.is_empty() { total == fixed } else { total.is_multiple_of(fixed) };
    ensure!(fits, MPI_ERR_DIMS, "nnodes is {total}, but the fixed dims multiply to {fixed}");
    let rest = total / fixed;
    let small = (1..=rest.isqrt()).filter(|&divisor| rest.is_multiple_of(divisor));
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, rest / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    // The least spread, and among equals the largest small factors, which is what MPICH chooses.
    let is_prime =
        |&it: &usize| divisors[1..].iter().find(|&&by| it.is_multiple_of(by)) == Some(&it);
    let largest_prime = divisors.iter().rposition(is_prime).unwrap_or(0);
    // An `int` has fewer factors, so one of these is 1, as are all further ones.
    let parts = open.len().min(c_int::BITS as usize);
    let choices = (largest_prime..divisors.len())
        .filter_map(|most| balanced(rest, parts, &divisors[..=most]));
    let merit = |factors: &Vec<usize>| {
        (
            factors.first().zip(factors.last()).map(|(least, most)| most - least),
            Reverse(factors.clone()),
        )
    };
    let mut factors = choices.min_by_key(merit).expect("a number is its own factor");
    open.into_iter().for_each(|index| dims.set(index, factors.pop().unwrap_or(1) as c_int));
    Ok(())
}

/// `parts` of the `divisors` that multiply to `number`, smallest first. The smallest is as large as
/// it can be, then the next smallest, and so on.
fn balanced(number: usize, parts: usize, divisors: &[usize]) -> Option<Vec<usize>> {
    let power = |factor: usize| factor.saturating_pow(parts as u32);
    if power(*divisors.last()?) < number {
        return None;
    }
    if parts == 0 {
        return Some(Vec::new());
    }
    let candidates = &divisors[..divisors.partition_point(|&least| power(least) <= number)];
    let mut usable =
        candidates.iter().enumerate().rev().filter(|(_, least)| number.is_multiple_of(**least));
    usable.find_map(|(index, &least)| {
        let mut factors = balanced(number / least, parts - 1, &divisors[index..])?;
        factors.insert(0, least);
        Some(factors)
    })
}
