"""Weighs the answers since the last event against all the live faults together."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul, unit
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.factored.tracks import Tracks
from bdr_jax.core.ops.chance import word_at
from bdr_jax.core.tables import Reading

SAMPLES = 32  # P
_NEGLIGIBLE = 2e-3  # The chance of a live fault below which a track is left out.
_SHARING = 8.0  # Nats against two faults on one site.
_STREAM = np.array([0x243F6A88, 0x85A308D3], np.uint32)


class Signs(struct.PyTreeNode):
    """Log-odds from the answers since the last event, float32[N] each."""

    symptom: Array  # That the component shows symptoms.
    local: Array  # That it does while nothing upstream does.
    site: Array  # That it is the site of an exposed fault.

    def after(self, scene: Scene, documented: Array, asked: Array, yes: Array) -> "Signs":
        """`documented` is bool[N, N], and the others are bool[R, N] of the new answers."""
        terms = scene.observation.terms

        def odds(row: Reading, if_so: Array, if_not: Array) -> Array:
            if_so, if_not = (jnp.clip(percent, 1, 99) / 100 for percent in (if_so, if_not))
            ratio = jnp.where(yes[row], if_so / if_not, (1 - if_so) / (1 - if_not))
            return asked[row] * jnp.log(ratio)

        def of(row: Reading) -> Array:
            return odds(row, 100 - terms.sensor_error[row], terms.sensor_error[row])

        alarms = odds(Reading.ALARM, 100 - terms.sensor_error[Reading.ALARM], terms.false_alarm)
        echoes = odds(Reading.ALARM, terms.neighbour_alarm, terms.false_alarm)
        return Signs(
            symptom=self.symptom + alarms + of(Reading.METRICS),
            local=self.local + of(Reading.COMPONENT),
            site=self.site + of(Reading.PROBE) + matmul(echoes, documented * (1 - scene.reach.T)),
        )


class Fit(struct.PyTreeNode):
    """How well the signs fit each track's fault, with the other tracks averaged out."""

    samples: Array  # int32[T, P]: joint draws of the sites; N where no fault is live
    live: Array  # float32[T, N]: a likelihood for each site,
    otherwise: Array  # float32[T]: and one for no live fault
    on_top: Array  # float32[T, N]: given that site, that no other fault degrades it

    def spent(self) -> "Fit":
        """Once the tracks have taken it in."""
        return self.replace(live=jnp.ones_like(self.live), otherwise=jnp.ones_like(self.otherwise))


def first_fit(tracks: Tracks) -> Fit:
    count, size = tracks.live.shape
    ones = jnp.ones_like(tracks.live)
    return Fit(jnp.full((count, SAMPLES), size, np.int32), ones, ones[:, 0], ones)


def visible(tracks: Tracks, scene: Scene) -> Array:
    """float32[N, N]: where a live fault at the row shows symptoms, in spite of recent changes."""
    masks = jnp.any(tracks.masking, axis=0)[:, None] * matmul(scene.target, scene.reach)
    return scene.reach * (matmul(matmul(scene.reach, scene.target.T), masks) == 0)


def refitted(fit: Fit, tracks: Tracks, signs: Signs, scene: Scene, sweeps: Array) -> Fit:
    count, size = tracks.live.shape
    chances = jnp.concatenate([tracks.live, tracks.not_live[:, None]], axis=1) + 1e-12
    in_play = jnp.sum(tracks.live, axis=1) > _NEGLIGIBLE
    (playing,) = jnp.nonzero(in_play, size=count)
    shows = jnp.pad(visible(tracks, scene), ((0, 1), (0, 0)))  # The last row is no fault's.
    unmasked, buries = jnp.diagonal(shows), scene.prior.heeds_order
    if_on_top = unmasked * (signs.local + buries * signs.site)
    if_there = unmasked * ~buries * signs.site
    places, log_chances = np.arange(size + 1, dtype=np.int32), jnp.log(chances)
    ends = np.tri(size + 1, dtype=np.float32).T

    def occupies(track: Array, sites: Array) -> Array:
        return ((sites[:, None] == places[None, :-1]) & (track < count - 1)) * np.float32(1)

    def redrawn(turn: Array, carry: tuple[Fit, Array, Array]) -> tuple[Fit, Array, Array]:
        """The counts, float32[P, N], are of faults that show at a component, and that lie on it."""
        fit, showing, lying = carry
        track = playing[turn % jnp.sum(in_play)]
        showing -= shows[fit.samples[track]]
        lying -= occupies(track, fit.samples[track])
        is_clear = showing == 0
        hidden = jnp.where((lying > 0) & (showing == 1), if_on_top[None], 0)
        own = jnp.where(track < count - 1, if_on_top, unmasked * signs.local)
        logs = matmul(jnp.where(is_clear, signs.symptom[None], -hidden), shows[:-1].T)
        logs += is_clear * own[None] + (track < count - 1) * (if_there[None] - _SHARING * lying)
        logs = jnp.pad(logs, ((0, 0), (0, 1))) + log_chances[track][None]
        weights = jnp.exp(logs - jnp.max(logs, axis=1, keepdims=True))
        running = matmul(weights, ends)
        counter = (scene.observation.tick * 256 + turn) * SAMPLES + np.arange(SAMPLES)
        drawn = unit(word_at(jnp.asarray(_STREAM), counter)) * running[:, -1]
        sites = jnp.sum(running[:, :-1] < drawn[:, None], axis=1, dtype=np.int32)
        shares = 1 / (SAMPLES * running[:, -1])
        mean, clear = matmul(shares, weights), matmul(shares, weights[:, :-1] * is_clear)
        ratio = (mean + 1e-12) / chances[track]
        fit = Fit(
            fit.samples.at[track].set(sites),
            fit.live.at[track].set(ratio[:-1]),
            fit.otherwise.at[track].set(ratio[-1]),
            fit.on_top.at[track].set(clear / (mean[:-1] + 1e-30)),
        )
        return fit, showing + shows[sites], lying + occupies(track, sites)

    def sweep(number: Array, fit: Fit) -> Fit:
        samples = _aligned(fit, tracks, log_chances)
        showing = jnp.sum(shows[samples], axis=0)
        lying = jnp.sum(samples[:-1, :, None] == places[None, None, :-1], axis=0, dtype=np.float32)
        first, start = number * jnp.sum(in_play), (fit.replace(samples=samples), showing, lying)
        return jax.lax.fori_loop(first, first + jnp.sum(in_play), redrawn, start)[0]

    fit = fit.replace(
        samples=jnp.where(in_play[:, None], fit.samples, size),
        live=jnp.where(in_play[:, None], fit.live, 1),
        otherwise=jnp.where(in_play, fit.otherwise, 1),
    )
    return jax.lax.fori_loop(0, sweeps, sweep, fit)


def _aligned(fit: Fit, tracks: Tracks, log_chances: Array) -> Array:
    """The samples, each after the best swap of two tracks' sites.

    The signs cannot tell which chain a fault belongs to. Unless all samples give a clear site to
    the same track, taking the tracks as independent would blur it.
    """
    live = tracks.weighed(fit.live, fit.otherwise).live[:-1]
    agreement = (
        2 * jnp.log(live + 0.05) * jnp.minimum(jnp.sum(live * fit.on_top[:-1], axis=0), 1)[None]
    )
    scores = log_chances[:-1] + jnp.pad(agreement, ((0, 0), (0, 1)))
    sites, count = fit.samples[:-1], len(scores)
    crossed = scores[:, sites]  # [L, L, P]: the first track's score for the second's site
    gains = crossed - jnp.diagonal(crossed).T[:, None]
    gains = (gains + jnp.swapaxes(gains, 0, 1)).reshape(-1, SAMPLES)
    one, other = jnp.divmod(jnp.argmax(gains, axis=0), count)
    track = np.arange(count)[:, None]
    partner = jnp.where(
        track == one[None], other[None], jnp.where(track == other[None], one[None], track)
    )
    return fit.samples.at[:-1].set(jnp.take_along_axis(sites, partner, axis=0))
