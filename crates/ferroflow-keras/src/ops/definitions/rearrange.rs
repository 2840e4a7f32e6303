//! `rearrange`, which splits, moves and joins axes by a pattern such as `b (h w) c -> b c h w`.

use super::prelude::*;

definitions! { |a|
    in Some("einops") => {
        Rearrange "tensor pattern **" rearrange(a);
    }
}

/// For each axis of one side of a pattern, the names of the axes that it is made of.
fn groups(side: &str) -> Vec<Vec<&str>> {
    let mut groups = Vec::new();
    for (index, text) in side.split(['(', ')']).enumerate() {
        match index % 2 {
            0 => groups.extend(text.split_whitespace().map(|name| vec![name])),
            _ => groups.push(text.split_whitespace().collect()),
        }
    }
    groups
}

fn rearrange(a: &Arguments) -> Result<Tensor> {
    let (x, pattern) = (a.x()?, a.get::<String>("pattern")?);
    let (from, to) = pattern.split_once("->").ok_or_else(|| error!(InvalidArgument, "{pattern:?} has no ->"))?;
    let (from, to) = (groups(from), groups(to));
    ensure!(x.rank() == Some(from.len()), "{pattern:?} does not fit shape {}", x.shape());

    let mut sizes = Vec::new();
    for (axis, group) in (0..).zip(&from) {
        let given = |name: &&str| a.get::<Option<usize>>(name);
        let given = group.iter().map(given).collect::<Result<Vec<_>>>()?;
        ensure!(given.iter().filter(|size| size.is_none()).count() <= 1, "all but one of {group:?} need a size");
        let known = given.iter().flatten().fold(1, |product: usize, &size| product.saturating_mul(size));
        for own in given {
            sizes.push(own.map_or_else(|| math::floordiv(size_of(&x, axis), size(known)), size)?);
        }
    }
    let names = from.concat();
    let position = |name: &&str| {
        let found = names.iter().position(|own| own == name);
        found.ok_or_else(|| error!(InvalidArgument, "{name} is not on the left of {pattern:?}"))
    };
    let order = to.concat().iter().map(position).collect::<Result<Vec<_>>>()?;
    let joined =
        |group: &Vec<&str>| group.iter().try_fold(size(1)?, |all, name| tf::multiply(all, &sizes[position(name)?]));
    reshaped(tf::transpose(reshaped(x, &sizes), order), &to.iter().map(joined).collect::<Result<Vec<_>>>()?)
}
