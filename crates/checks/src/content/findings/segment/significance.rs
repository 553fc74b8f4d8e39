//! The chance that rows drawn at random from a table crowd into a segment as a pattern's rows do.

/// How many of some rows lie in a segment.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    pub inside: u64,
    pub rows: u64,
}

impl Share {
    pub fn fraction(self) -> f64 {
        self.inside as f64 / self.rows.max(1) as f64
    }

    pub fn plus(self, other: Self) -> Self {
        Self { inside: self.inside + other.inside, rows: self.rows + other.rows }
    }

    fn outside(self) -> u64 {
        self.rows - self.inside
    }
}

/// The logarithm of a bound on that chance: Fisher's exact test, one-sided. The pattern's rows are
/// among the `population`.
///
/// The segment was chosen to fit the pattern, by taking the values of `chosen` of its rows. So those
/// rows are no evidence, and the chance is multiplied by the ways to choose them. That allows for
/// every value that the column has, however many there are.
pub fn ln_chance(pattern: Share, population: Share, chosen: u64) -> f64 {
    // Counts of two moments, or estimates, may not fit together.
    let do_fit = chosen <= pattern.inside
        && pattern.inside <= population.inside
        && population.inside <= population.rows
        && pattern.outside() <= population.outside();
    if !do_fit {
        return 0.0;
    }
    let drawn = pattern.rows - chosen;
    let inside = population.inside - chosen;
    let all_draws = ln_choose(population.rows - chosen, drawn);
    let ln_exactly = |hits: u64| {
        ln_choose(inside, hits) + ln_choose(population.outside(), drawn - hits) - all_draws
    };
    let terms: Vec<_> = (pattern.inside - chosen..=drawn.min(inside)).map(ln_exactly).collect();
    let largest = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let ln_tail = largest + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().ln();
    ln_tail + ln_choose(pattern.rows, chosen)
}

fn ln_choose(all: u64, some: u64) -> f64 {
    ln_factorial(all) - ln_factorial(some) - ln_factorial(all - some)
}

/// From 10 up, Stirling's series is right to five decimals.
fn ln_factorial(number: u64) -> f64 {
    if number < 10 {
        return ((1..=number).product::<u64>() as f64).ln();
    }
    let number = number as f64;
    number * number.ln() - number
        + (std::f64::consts::TAU * number).ln() / 2.0
        + 1.0 / (12.0 * number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chance_is_that_of_a_hand_of_cards() {
        let hearts = Share { inside: 13, rows: 52 };
        let chance = |inside, chosen| ln_chance(Share { inside, rows: 5 }, hearts, chosen).exp();
        // Of 2,598,960 hands, 1,287 are all hearts, and 27,885 have four.
        assert!((chance(5, 0) - 1287.0 / 2_598_960.0).abs() < 1e-7);
        assert!((chance(4, 0) - 29_172.0 / 2_598_960.0).abs() < 1e-6);
        // A flush in whichever suit is four times as likely, and the bound is above that.
        assert!((4.0..=20.01).contains(&(chance(5, 1) / chance(5, 0))));
    }
}
