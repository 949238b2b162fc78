"""What follows a fit: the delta method, profiles, tests and the bootstrap."""

from jaxest.inference.bootstraps import Bootstrap, bootstrap
from jaxest.inference.criteria import compare
from jaxest.inference.derived import Delta, delta
from jaxest.inference.hypotheses import HypothesisTest
from jaxest.inference.one_fit_tests import score_test, wald_test
from jaxest.inference.profiles import Profile, profile
from jaxest.inference.ratios import lr_test
from jaxest.inference.regions import Region, region

__all__ = [
    "Bootstrap",
    "Delta",
    "HypothesisTest",
    "Profile",
    "Region",
    "bootstrap",
    "compare",
    "delta",
    "lr_test",
    "profile",
    "region",
    "score_test",
    "wald_test",
]
