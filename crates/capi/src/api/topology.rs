//! Process topologies.

use super::prelude::*;
use crate::object::comm;

/// No call that gives a communicator a topology is implemented.
pub fn topo_test(comm: CommArg, status: Out<c_int>) -> Result {
    comm::local(comm)?;
    status.put(MPI_UNDEFINED)
}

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
    let mut factors = balanced(rest, open.len(), &divisors).expect("a number is its own factor");
    open.into_iter().for_each(|index| dims.set(index, factors.pop().unwrap_or(1) as c_int));
    Ok(())
}

/// At most `parts` of the `divisors` that multiply to `number`, smallest first and without ones.
/// The largest is as small as it can be, then the next largest, and so on.
fn balanced(number: usize, parts: usize, divisors: &[usize]) -> Option<Vec<usize>> {
    if number == 1 {
        return Some(Vec::new());
    }
    let suffices = |largest: usize| largest.saturating_pow(parts.min(64) as u32) >= number;
    let usable =
        |&(_, &largest): &(usize, &usize)| number.is_multiple_of(largest) && suffices(largest);
    divisors.iter().enumerate().filter(usable).find_map(|(index, &largest)| {
        let mut factors = balanced(number / largest, parts - 1, &divisors[..=index])?;
        factors.push(largest);
        Some(factors)
    })
}
