# Every setting, at its default. Override any with --configfile FILE, or with
# `deatlas run --config NAME=VALUE`. docs/configuration.md gives the limits.

# Seeds for every study that is run; null gives each its own number.
seeds: null
# The taxonomy's optimiser: a method of `deatlas sweep`, or your own as file.py:name.
method: de
# all, catalogue names, bbob, bbob:1-5, file.py, file.py:name, or {name: ..., bounds: ...}.
functions: [all]
# Dimensions of the sweep, each a multiple of every function's tile.
dims: [16, 32, 64]
# Sweep the catalogue even where your functions could join its shipped results.
sweep_catalogue: false

# DE's settings. A list makes any of them an axis of the grid, as it does F and cr.
# Another method takes its own settings here, and of these only those that you set.
# Differential weights, in (0, 2].
F: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
# Crossover rates, in [0, 1].
cr: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
# Points in the population.
population: 64
# Evaluations of one run, the first population included.
budget: 100000
# A run has converged once its error is below this share of the function's range.
threshold: 0.01
# If set, errors are f - f_min, and a run has converged below this instead.
target: null

# rand1, best1, currenttobest1 or rand2, followed by the crossover: bin or exp.
strategy: rand1bin
# Whether a trial's donors are distinct or may repeat.
donors: distinct
# Whether winners enter after the whole generation, or in-place at once.
update: generation
# Whether to clip or redraw a coordinate that leaves the box.
bounds: clip
# Whether to reject or accept a trial that equals its parent's value.
ties: reject
# Stop after the first generation that converges; false spends the whole budget.
stop: true
# Record the evaluations to each of COCO's targets; by default only if `target` is set.
runtimes: null
# Record AOCC and the errors at fixed budgets; by default whenever runtimes are recorded.
aocc: null
# The error at which AOCC's term is 1; by default 1e-8.
aocc_lower: null
# The error at which AOCC's term is 0; by default 100.
aocc_upper: null

# Where the kernel runs: cpu or cuda.
backend: cpu
# Also compute pflacco's features. Its first run downloads packages.
pflacco: true

# How the taxonomy is drawn from the sweep.
analysis:
  # Whether an argmin that lies on a cut, such as cr* = 0.5, counts as high.
  cut_is_high: true
  # Agreement with a UPGMA tree is the largest ARI over K = 2 up to this.
  max_clusters: 8
  # The quantiles at which a single feature may be split.
  quantiles: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
  # Bootstrap resamples of the seeds.
  resamples: 1000
  # Shuffles behind each p-value.
  permutations: 999
  # Landscape features use this many points per dimension, and at most 5,000.
  points_per_dim: 50
  # The dimension at which MMD compares functions.
  mmd_dim: 4
  # Points per function for MMD.
  mmd_points: 2000
  # The seed of the points for landscape features and MMD.
  sample_seed: 0

# The target `robustness`.
robustness:
  # Each changes one setting of the sweep, as setting=value.
  variants:
    - donors=repeat
    - update=in-place
    - bounds=redraw
    - ties=accept
    - stop=false
    - threshold=0.1
    - threshold=0.001
    - strategy=best1bin
    - strategy=currenttobest1bin
    - strategy=rand2bin
    - strategy=rand1exp

# The target `optimizers`.
optimizers:
  # The optimisers to compare.
  methods: [de, pso, l-shade, cma-es]
  # BBOB, solved to 1e-8. Seed s runs instance s + 1.
  bbob:
    # bbob for all 24, or some as bbob:10.
    functions: [bbob]
    # Dimensions.
    dims: [5, 10, 20]
    # Evaluations of one run, for each coordinate.
    budget_per_dim: 10000
    # Axes that replace or add to those that `deatlas sweep` tries.
    grids:
      de: {population: [16, 64]}
      pso: {population: [16, 64]}
      l-shade: {p: [0.05, 0.11, 0.2, 0.35, 0.5]}
      cma-es: {}
  # The paper's functions, solved to 1% of their range.
  catalogue:
    # As at the top level.
    functions: [all]
    # Dimensions.
    dims: [16, 32, 64]
    # Evaluations of one run.
    budget: 100000
    # As for BBOB. DE comes from the shipped atlas if that has these terms, unless it is named.
    grids:
      pso: {c: [0.5, 1.0, 1.5, 2.0, 2.5], population: [64]}
      l-shade: {population_factor: [2, 6, 18], p: [0.05, 0.11, 0.2, 0.35, 0.5]}
      cma-es: {population_factor: [1, 4, 16], step: [0.02, 0.05, 0.2, 0.5]}
  # Bootstrap resamples of the functions, and draws of each null.
  resamples: 1000

# The target `aede`.
aede:
  # Evaluations from one merge to the next.
  cycle_budget: 2000
  # The latent share of a cycle: the min or max of 1/10 and (1 - spent share) / 4, or none.
  share: min
  # The most latent points offered at a merge, as a fraction of the population.
  migrant_fraction: 0.25
  # The largest first latent population, as a fraction of the cycle's latent evaluations.
  latent_start_fraction: 0.25
  # The last latent population as a fraction of the first, if populations shrink.
  latent_end_fraction: 0.25
  # How far the latent box reaches past the codes, as a fraction of their range.
  latent_margin: 0.1
  # Full-batch Adam steps in the first cycle.
  first_epochs: 200
  # Full-batch Adam steps in each later cycle.
  epochs: 100
  # Adam's step size.
  learning_rate: 0.001
  # Evaluations of one run. Verdicts need the paper's 100,000.
  budget: 100000
  # Also run the controls and the sensitivity to our choices, which the paper lacks.
  extras: true

# The target `apwgnn`.
apwgnn:
  # Numbers of BBOB functions, 1 to 24.
  functions: [1, 2, 3, 4, 5, 8, 10, 14, 15, 17, 21, 22]
  # Dimensions, 2 to 40.
  dims: [2, 3, 5]
  # Evaluations of one run.
  budget: 50000
  # Also run restarted Nelder-Mead and BFGS, IPOP-CMA-ES, and AP-WGNN without clustering.
  extras: true
  # The training steps, Nw and Ng, that Figure 5 crosses; at most 12.
  grid_steps: [10, 25, 50, 100, 200]
  # Figure 5's functions.
  grid_functions: [1, 15]
  # Figure 5's dimension.
  grid_dim: 5
  # Evaluations of one run of Figure 5.
  grid_budget: 10000
  # AP-WGNN's own settings.
  method:
    # Points in the archive, K.
    archive: 75
    # New points in an iteration, m, and the generator's batch.
    batch: 30
    # The generator's inputs for each coordinate.
    noise_per_dim: 2
    # Units in each hidden layer of both networks.
    width: 50
    # Hidden layers of both networks.
    depth: 1
    # Adam's rate for the world model.
    world_rate: 0.005
    # Adam's rate for the generator.
    generator_rate: 0.0001
    # The world model's training steps in an iteration, Nw.
    world_steps: 75
    # The generator's training steps in an iteration, Ng.
    generator_steps: 75
    # The mean rating of the generated points, or its squared distance from the best value.
    generator_loss: mean
    # Draw the generator's weights anew in every iteration.
    restart_generator: false
    # Select by clusters; false keeps just the best points.
    clustering: true
    # Fill the places that the clusters' quotas leave by rank of clusters, or by value alone.
    fill: value
    # The least standard deviation of a coordinate, as a share of the box's width.
    spread_floor: 1.0e-13
  # EGL's own settings.
  egl:
    # Units in each hidden layer.
    hidden: [64, 64]
    # Training steps in an iteration.
    steps: 60
    # Pairs of points in a training step.
    batch: 256
    # Adam's rate.
    rate: 0.001

# The target `custom`.
custom:
  # A method of `deatlas sweep`, or your own as file.py:name.
  method: pso
  # As at the top level, or cec2022:5. null: those that you set there, or bbob:1 and bbob:10.
  functions: null
  # Dimensions. null: those that you set at the top level, or the nearest to 5 that fits.
  dims: null
  # The method's own, and budget, stop, threshold or target. A list makes an axis.
  # They add to, and override, those that you set at the top level.
  settings: {}
