"""Whether jaxest's maxima and verdicts are right, judged in plain JAX."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.baselines import derivatives, flat, loss, newton, to_free
from benchmarks.harness import BY_NAME, draw, fit_many, take
from benchmarks.report import Table, Target

SAME_MAXIMUM = 1e-6  # In standard errors.
# The baseline takes its Hessian a last small step from the maximum.
SAME_ERROR = 1e-3
# Two stationary points this many standard errors apart are not one maximum, loosely located.
_DISTINCT = 0.1
_STATIONARY = 1e-6  # The Newton decrement.
# At a regular maximum a step of this many standard errors costs about what the quadratic says.
_PROBE, _PROBE_RATIO = 0.1, 2.0
_VERDICTS = 10_000
# The slowest workloads get no more than this many of their usual batches.
_VERDICT_BATCHES = 20
_PEER_DATASETS = 20


def _is_regular(workload, estimate, data):
    free = to_free(workload, estimate)
    value, slope, hessian = derivatives(workload, free, data)
    # The columns are steps of one standard error; they are NaN unless the curvature is definite.
    axes = jax.scipy.linalg.solve_triangular(
        jnp.linalg.cholesky(hessian).T, jnp.eye(len(free)), lower=False
    )
    probes = free + _PROBE * jnp.concatenate([axes.T, -axes.T])
    ratios = (jax.lax.map(lambda at: loss(workload, at, data), probes) - value) / (_PROBE**2 / 2)
    quadratic = jnp.all(jnp.abs(jnp.log(ratios)) < np.log(_PROBE_RATIO))
    return quadratic & (jnp.sum((slope @ axes) ** 2) < _STATIONARY)


@cache
def _judge(workload):
    return jax.jit(jax.vmap(partial(_is_regular, workload)))


def regular(workload, estimates, data):
    """Whether each estimate [datasets, p] is a regular local maximum of its dataset."""
    return np.asarray(_judge(workload)(estimates, data))


def flat_fits(workload, data):
    """jaxest's estimates and standard errors [datasets, p], and which fits converged."""
    (params, se), converged = fit_many(workload, data)
    return flat(workload, params), flat(workload, se), converged


def compare(workload, data, estimate, se, converged):
    """Sort datasets by how these fits stand to the Newton baseline's."""
    theirs = jax.device_get(newton(workload)(data))
    usable = theirs.converged & regular(workload, theirs.estimate, data)
    gap = np.abs((estimate - theirs.estimate) / theirs.se).max(axis=1)
    error_gap = np.abs(se / theirs.se - 1).max(axis=1)
    other = usable & converged & (gap > _DISTINCT) & regular(workload, estimate, data)
    compared = usable & ~other
    agree = compared & converged & (gap <= SAME_MAXIMUM) & (error_gap <= SAME_ERROR)
    return {
        "Datasets": len(gap),
        "Agree": agree.sum(),
        "Disagree": (compared & ~agree).sum(),
        "Baseline failed": (~usable).sum(),
        "Another maximum": other.sum(),
        "Largest gap": gap[compared & converged].max(initial=0),
        "Largest relative gap in errors": error_gap[compared & converged].max(initial=0),
    }


def _peer_gap(workload, data, estimate, se):
    if workload.peer is None:
        return "-"
    count = min(len(estimate), _PEER_DATASETS)
    theirs = np.array([workload.peer.fit(workload, take(data, i))[0] for i in range(count)])
    return np.median(np.abs((theirs - estimate[:count]) / se[:count]).max(axis=1))


def agreement(options):
    """Agreement of maxima"""
    rows = []
    for workload in options.among(BY_NAME.values()):
        data = draw(workload, options.scaled(workload.replicates))
        estimate, se, converged = flat_fits(workload, data)
        rows.append(
            {"Workload": workload.name}
            | compare(workload, data, estimate, se, converged)
            | {"Peer's median gap": _peer_gap(workload, data, estimate, se)}
        )
    table = Table("jaxest beside the Newton baseline; gaps are in standard errors.", rows)
    yield table
    yield from agreement_targets(table)


def agreement_targets(table):
    """What a table of the rows of `compare` must show."""
    differing, gap = table.column("Disagree").sum(), table.column("Largest gap").max()
    share = 100 * (table.column("Agree") / table.column("Datasets")).min()
    yield Target("Fits that disagree with the baseline", differing, most=0, unit="", required=True)
    yield Target("Largest gap between maxima", gap, most=SAME_MAXIMUM, unit=" standard errors")
    # Otherwise a baseline that always failed would pass for agreement.
    yield Target("Fits that the baseline confirms: worst", share, least=90, unit="%", required=True)


def _judged_batch(workload, count, seed):
    """[3, count]: converged; regular where jaxest stopped; regular there or at the baseline's."""
    data = draw(workload, count, seed=seed)
    estimate, _, converged = flat_fits(workload, data)
    exists = here = regular(workload, estimate, data)
    if not here.all():
        exists = here | regular(workload, newton(workload)(data).estimate, data)
    return np.stack([converged, here, exists])


def verdicts(options):
    """Verdicts"""
    rows = []
    for workload in options.among(BY_NAME.values()):
        count, total = options.scaled(workload.replicates), options.scaled(_VERDICTS)
        seeds = range(min(-(-total // count), _VERDICT_BATCHES))
        batches = np.hstack([_judged_batch(workload, count, seed) for seed in seeds])
        converged, here, exists = batches[:, :total]
        rows.append(
            {
                "Workload": workload.name,
                "Datasets": len(converged),
                "`converged`": f"{converged.mean():.2%}",
                "Regular maximum": f"{exists.mean():.2%}",
                "Regular, not `converged`": (exists & ~converged).sum(),
                "`converged`, not regular": (converged & ~here).sum(),
            }
        )
    yield Table(
        "A maximum is regular if, in plain JAX, the score is zero, the curvature definite, and "
        f"the likelihood close to quadratic for {_PROBE} standard errors around.",
        rows,
    )
