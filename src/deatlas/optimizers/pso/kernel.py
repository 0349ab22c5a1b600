"""Particle swarm optimisation with inertia and a global best (Shi and Eberhart, 1998)."""

import numpy as np

from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.optimizers import counter_rng
from deatlas.optimizers.populations import allocate_points, copy_elements, draw_initial_points
from deatlas.problems.tile_aggregation import call_evaluator

_ACCELERATION, _VELOCITY = 1, 2
# Without this cutoff, a converged particle's speed would decay to slow subnormal numbers.
_MIN_SPEED = 1e-200


@jit_inline
def _move_particles(
    swarm: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    uniforms: np.ndarray,
    coordinate_count: int,
    w: float,
    c: float,
    max_velocity: float,
    restitution: float,
) -> None:
    """Update the velocities and positions of `swarm` in place, for one generation."""
    points, velocities, personal_bests, global_best = swarm
    social_uniforms = uniforms[coordinate_count:]
    for index in range(coordinate_count):
        x = points[index]
        v = w * velocities[index] + c * uniforms[index] * (personal_bests[index] - x)
        v += c * social_uniforms[index] * (global_best[index] - x)
        v = v if v < max_velocity else max_velocity
        v = v if v > -max_velocity else -max_velocity
        unclipped = x + v
        x = unclipped if unclipped < 1.0 else 1.0
        x = x if x > 0.0 else 0.0
        v = v if x == unclipped else -restitution * v
        points[index], velocities[index] = x, v if abs(v) > _MIN_SPEED else 0.0


@jit
def search(
    evaluator: int,
    dim: int,
    seed: int,
    population: int,
    w: float,
    c: float,
    max_velocity: float,
    restitution: float,
) -> None:
    """Run PSO on the unit cube until `evaluator` ends the run.

    A coordinate that leaves the cube is clipped, and its velocity is scaled by -`restitution`.
    """
    coordinate_count, points = population * dim, draw_initial_points(seed, population, dim)
    velocities, stream_state = (
        np.empty(coordinate_count),
        counter_rng.create_stream(seed, 0, _VELOCITY),
    )
    for index in range(coordinate_count):
        velocities[index] = (2 * counter_rng.draw_uniform(stream_state, index) - 1) * max_velocity
    personal_bests, personal_best_values = points.copy(), np.full(population, np.inf)
    # The global best is repeated for each particle, so that one flat loop moves them all.
    global_best, best_index, best_value = allocate_points(population, dim), 0, np.inf
    values, uniforms, generation = np.empty(population + PADDING), np.empty(2 * coordinate_count), 0

    while call_evaluator(evaluator, points, population, values) < 0:
        has_new_global_best = generation == 0
        for particle in range(population):
            if values[particle] < personal_best_values[particle]:
                personal_best_values[particle] = values[particle]
                copy_elements(points, particle * dim, personal_bests, particle * dim, dim)
                if values[particle] < best_value:
                    best_index, best_value, has_new_global_best = particle, values[particle], True
        for particle in range(population if has_new_global_best else 0):
            copy_elements(personal_bests, best_index * dim, global_best, particle * dim, dim)
        generation += 1
        counter_rng.fill_uniform(
            counter_rng.create_stream(seed, generation, _ACCELERATION),
            uniforms,
            2 * coordinate_count,
        )
        _move_particles(
            (points, velocities, personal_bests, global_best),
            uniforms,
            coordinate_count,
            w,
            c,
            max_velocity,
            restitution,
        )
