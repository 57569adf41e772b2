"""What any filter says of the hidden half: the marginals, and more for the planners."""

from flax import struct
from jax import Array

CANDIDATE_SITES = 3  # T


class Posterior(struct.PyTreeNode):
    """Probabilities, all float32, given the observations so far.

    `exact` is false with several faults at once, several undocumented edges or more than 32
    components. Chains then come in the order of how well their sites are known. It is false with
    any mechanism too, and with neglect the seeds are C further chains.
    """

    exact: bool = struct.field(pytree_node=False)
    live: Array  # [C, N, K]: the chain has a live fault of this site and kind
    cured_by: Array  # [C, M]: this change cured the fault that woke last
    edge: Array  # [N, N]: j depends on i without being documented to; 1 once found
    tolerance: Array  # [N, L]: over the L = 2 * tolerance_noise + 1 levels centred on the hint
    wake_pending: Array  # [C]
    spill_pending: Array  # []
    repaired: Array  # []: `final_verify` would succeed now
    lies: Array | None = None  # [4, 2], with traits: by class, that history and probe_kind lie
    risky: Array | None = None  # [4, S], with traits: by class, that each strategy is risky


class Suspicion(struct.PyTreeNode):
    """The belief about one chain's fault. Its rows are those of `Effects`."""

    by_site: Array  # float32[N + 1]
    kind: Array  # float32[N, K], given the site
    follows: Array  # float32[N]: the chance of a further fault, if there is room downstream
    recent: Array  # The set of changes that mask it if it degrades their component.
    stage: Array  # int32[]: faults that woke after the first
    sites: Array  # int32[T]: the likeliest
    edge_found: Array  # float32[T, N + 1]: that inspecting each of those would find an edge


class Summary(struct.PyTreeNode):
    posterior: Posterior
    suspicions: Suspicion  # With a leading [C].
