"""What is a probability, and does counting agree with trying?

List every outcome of an experiment. An event is a set of them, and its probability is the share of
the outcomes that it holds. Unions, complements, conditioning and independence are then matters of
counting, which a computer can do outright for four dice or a hand of cards. Simulation comes at the
same numbers from the other side, with an error that shrinks as 1/√trials.
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import montecarlo, report, sampling
from justenough_jax import probability as pr
from justenough_jax.report import Claim, Formula, Lesson, Plot, Result, claims, setting


def union_rule(space: pr.Space, a: Array, b: Array) -> Array:
    return pr.probability(space, a) + pr.probability(space, b) - pr.probability(space, a & b)


LESSON = Lesson(
    80,
    "Coins, dice and poker",
    "Pearson",
    [
        Formula(
            r"P(A) = \dfrac{\text{outcomes in } A}{\text{all outcomes}}",
            pr.probability,
            ["jnp.where"],
            "A is the event: true or false at each outcome. Here every outcome has the same "
            "weight.",
        ),
        Formula(
            r"P(A \cup B) = P(A) + P(B) - P(A \cap B)",
            union_rule,
            ["return"],
            "A ∪ B is either event, and A ∩ B is both, which would otherwise count twice.",
        ),
        Formula(
            r"P(A \mid B) = \dfrac{P(A \cap B)}{P(B)}",
            pr.conditional,
            ["return"],
            "A is the event, and B is given.",
        ),
        Formula(
            r"P(k) = \binom{n}{k}\, p^k (1 - p)^{n - k}",
            pr.binomial,
            ["factors = ", "log_ways =", " xlog1py"],
            "That is the chance of k heads in n tosses, where p is ½. The code builds C(n, k) "
            "pᵏ a factor at a time, in logs. xlog1py(a, b) is a ln(1 + b), which keeps the "
            "digits of a small b.",
        ),
    ],
)
BMI_MEAN = 25.0  # for illustration: the lecture gives no distribution
BMI_SD = 4.0


@dataclass(frozen=True)
class Config(report.Settings):
    tosses: int = setting(1000, "coins in a trial", 2, 100_000)
    trials: int = setting(20_000, "trials of tossing", 100, 10**7)
    hands: int = setting(1_000_000, "poker hands dealt", 100, 10**9)


@jax.jit
def count_dice() -> dict[str, Array]:
    dice = pr.repeat(pr.equally_likely(jnp.arange(1, 7)), times=4)
    first, second, total = dice.outcomes[:, 0], dice.outcomes[:, 1], dice.outcomes.sum(axis=1)
    six, high = first == 6, total >= 20
    by_first = jnp.stack([pr.conditional(dice, high, first == face) for face in range(1, 7)])
    coins = pr.repeat(pr.equally_likely(jnp.array([False, True])), times=2)
    return {
        "outcomes": jnp.asarray(len(total)),
        "each": pr.probability(dice, (dice.outcomes == 6).all(axis=1)),
        "totals": jax.vmap(lambda value: pr.probability(dice, total == value))(jnp.arange(37)),
        "no six": pr.probability(dice, ~(dice.outcomes == 6).any(axis=1)),
        "either": pr.probability(dice, six | (second == 6)),
        "by the rule": union_rule(dice, six, second == 6),
        "both": pr.probability(dice, six & (second == 6)),
        "independent": pr.independent(dice, six, second == 6) & ~pr.independent(dice, six, high),
        "high given six": pr.conditional(dice, high, given=six),
        "high": pr.total_probability(jnp.full(6, 1 / 6), by_first),
        "two heads": pr.probability(coins, coins.outcomes.all(axis=1)),
        "bmi": pr.normal_interval(15, 20, BMI_MEAN, BMI_SD),
    }


def has_four_alike(ranks: Array) -> Array:
    return (ranks[..., :, None] == ranks[..., None, :]).sum(axis=-1).max(axis=-1) == 4


@jax.jit
def count_hands() -> tuple[Array, Array]:
    """All hands, and P(four of a kind). A run of ranks is weighted by the ways to deal it."""
    ranks = pr.repeat(pr.equally_likely(jnp.arange(13)), times=5).outcomes
    already_dealt = jnp.tril(ranks[:, :, None] == ranks[:, None, :], k=-1).sum(axis=-1)
    hands = pr.Space(ranks, (4.0 - already_dealt).prod(axis=1) / math.factorial(5))
    return hands.weights.sum(), pr.probability(hands, has_four_alike(ranks))


def deal(key: PRNGKeyArray) -> Array:
    """Five cards, each uniform among those left, and whether four of them share a rank."""
    left, ranks = jnp.full(13, 4), []
    for dealt, card_key in enumerate(jax.random.split(key, 5)):
        card = sampling.integers(card_key, (), 52 - dealt).astype(jnp.int32)
        ranks.append(jnp.sum(jnp.cumsum(left) <= card))
        left -= jnp.arange(13) == ranks[-1]
    return has_four_alike(jnp.stack(ranks))


def toss(key: PRNGKeyArray, tosses: int) -> Array:
    return jnp.sum(jax.random.bits(key, (tosses,), jnp.uint8) & 1, dtype=jnp.int32)


def dice_claims(dice: dict[str, Array]) -> list[Claim]:
    def cdf(x: float) -> float:
        return (1 + math.erf((x - BMI_MEAN) / BMI_SD / math.sqrt(2))) / 2

    totals = dice["totals"]
    return [
        claims.equal("Four dice have 6⁴ outcomes", dice["outcomes"], 6**4, "6⁴", tolerance=0),
        claims.equal("Each is as likely as four sixes", dice["each"], 1 / 6**4, "1/6⁴"),
        claims.between("Axiom: no total has a negative probability", totals.min(), 0),
        claims.equal("Axiom: the disjoint totals add up to the whole space", totals.sum(), 1, "1"),
        claims.equal("The dice sum to 36: an empty event", totals[36], 0, "an event", tolerance=0),
        claims.equal("Complement: not one six", dice["no six"], (5 / 6) ** 4),
        claims.equal("Union: a six on the first or the second die", dice["either"], 2 / 6 - 1 / 36),
        claims.equal("The union rule gives that count", dice["by the rule"], 11 / 36),
        claims.equal("Intersection: P(A ∩ B) = P(A) P(B) for those two", dice["both"], 1 / 36),
        claims.equal(
            "Two dice are independent; a die and the total are not",
            dice["independent"],
            1,
            tolerance=0,
        ),
        claims.equal("P(total ≥ 20 | the first is 6)", dice["high given six"], 35 / 216),
        claims.equal("P(total ≥ 20) as Σ P(A | Bᵢ) P(Bᵢ)", dice["high"], 70 / 1296, "misprinted"),
        claims.equal("Two heads from two coins", dice["two heads"], 1 / 4, "1/4"),
        claims.equal(
            f"P(15 ≤ x ≤ 20) is F(20) − F(15), for a normal with μ = {BMI_MEAN:g}, σ = {BMI_SD:g}",
            dice["bmi"],
            cdf(20) - cdf(15),
        ),
    ]


def draw(totals: np.ndarray, heads: np.ndarray, exact: np.ndarray) -> Plot:
    figure, (left, right) = report.panels(2)
    left.bar(range(4, 25), totals[4:25], color=["C0"] * 16 + ["C1"] * 5)
    left.set(title="Four dice, all 1,296 outcomes", xlabel="total", ylabel="probability")
    left.set_xticks(range(4, 25, 4))
    seen = np.arange(heads.min(), heads.max() + 1)
    shares = np.bincount(heads)[seen] / len(heads)
    right.fill_between(seen, shares, step="mid", alpha=0.45, linewidth=0, label="simulated")
    right.plot(seen, exact[seen], color="C1", label="exact")
    right.set(title=f"{len(exact) - 1:,} tosses", xlabel="heads", ylabel="probability")
    right.legend()
    return Plot(
        figure,
        "Left: the event “total ≥ 20” is the orange part of the sample space. Right: about half "
        "heads is almost certain, yet exactly half is rare.",
    )


def run(config: Config) -> Result:
    toss_key, deal_key = jax.random.split(sampling.key_from_seed(config.seed))
    n, trials = config.tosses, config.trials
    with jax.enable_x64(True):
        dice, (hands, four) = jax.device_get((count_dice(), count_hands()))
        exact = np.asarray(jax.jit(pr.binomial, static_argnums=2)(n, 0.5, n))
    heads = np.asarray(montecarlo.outcomes(toss, toss_key, trials, tosses=n))
    dealt = montecarlo.estimate(deal, deal_key, config.hands)

    sd, p_half, p_four = math.sqrt(n) / 2, math.comb(n, n // 2) / 2**n, 624 / math.comb(52, 5)
    checked = [
        *dice_claims(dice),
        claims.simulated(
            f"Mean heads in {n:,} tosses", heads.mean(), sd / trials**0.5, n / 2, "about half"
        ),
        claims.simulated("Their SD", heads.std(ddof=1), sd / (2 * trials) ** 0.5, sd),
        claims.equal(f"P(exactly {n // 2:,} heads)", exact[n // 2], p_half),
        claims.simulated_share("The same, simulated", np.mean(heads == n // 2), trials, p_half),
        claims.equal("Poker hands, counted", np.round(hands), 2_598_960, tolerance=0),
        claims.equal("P(four of a kind): 624 of them", four, p_four, "0.000240"),
        claims.simulated_share("The same, by dealing", dealt.mean, config.hands, p_four),
    ]
    answer = (
        f"It is a share of the outcomes. Of the {hands:,.0f} poker hands, {hands * four:,.0f} are "
        f"four of a kind, a share of {four:.6f}. Dealing {config.hands:,} hands gave "
        f"{dealt.mean:.6f}, give or take {2 * dealt.standard_error:.6f}."
    )
    return Result(checked, [draw(dice["totals"], heads, exact)], answer=answer)


if __name__ == "__main__":
    report.run_as_script()
