# Edit this file, or use `afa run -S stage2.tables.epochs=40`. Only what a change affects is rerun.
# A key that is left out takes its default.

seeds: [0]  # every data set is split and trained once per seed

datasets:  # by name: a preset, or your own data with its label and prices
  #   preset: a built-in data set; or give `data`
  #   data: your table, npz file or folder of images
  #   results: a table or a folder with a row per result of the cases in `data`
  #   label: the column to predict
  #   prices: column, price[, panel, group, group_fee, requires, minutes, unit, …]
  #   penalties: a file with true, decided, penalty
  #   budget: the most that one case may cost
  #   mean_budget: the most that cases may cost on average
  #   encoding: of text files that are not Unicode or Western, such as cp1251
  #   ignore: columns to leave out
  #   allow: columns to use as they are, which afa would leave out or refuse
  #   group: rows that agree in this column share a split
  #   split_by: test on the latest cases by this date, or on unseen sites
  #   compare: existing scores to set beside the policy; they are not features
  #   by: columns that make subgroups; a sensitivity then holds in each
  #   columns: column: numeric, categorical, yes_no or date
  #   missing: codes that stand for a missing value; COLUMN=CODE for one column
  #   empty: what a test's empty cell means: not_ordered, or unavailable
  #   positive: of two classes, the one to catch
  #   sensitivity: the share of `positive` cases that must be caught, such as 0.95
  #   rounds: tables only: order features together, at most this many times
  #   task: classification or regression; by default the label shows which
  #   error_price: regression only: the price of each unit of error
  #   width: regression only: stop once the 90% interval is no wider
  #   start: with `results`: the column that says when each case began
  #   at: with `results`: decision times from the start (default: 0h)
  #   window: with `results`: how long tests can be bought (default: 24h)
  #   headings: with `results`: ROLE=COLUMN, for case, test, value, unit, collected, reported and end
  #   patch: images only: a patch's side in pixels
  #   size: images only: resize to this square
  #   views: images only: 1, 2 to train on mirror images too, 8 to add quarter turns
  clinic:
    data: examples/clinic/patients.csv
    label: outcome
    prices: examples/clinic/prices.csv
    penalties: examples/clinic/penalties.csv
    budget: 150.0

device: auto  # auto uses CUDA for images if present, and the CPU for tables

effort: 1.0  # images: times the epochs; deepens on large data

classifier:  # The model to explain, and the masked predictor, pretrained on random masks.
  tables:
    epochs: 40  # passes over the training cases
    max_updates: 1000  # cuts the epochs short on large data
    batch_size: 64  # cases per update
    learning_rate: 0.003  # Adam's peak rate; it decays along a cosine
    weight_decay: 0.01  # decoupled, as in AdamW
  images:
    epochs: 20
    max_updates: 20000
    batch_size: 64
    learning_rate: 0.004
    weight_decay: 0.05
  width: 128  # units per layer of the predictor for tables
  dropout: 0.3  # in the predictor for tables
  prior: 1.0  # its L2 penalty is this over the training cases
  trees: 80  # most boosting rounds of the explained model
  held_out_cases: 750  # with fewer validation cases, choices are cross-validated
  absence: true  # whether a feature's being unavailable counts as evidence
  backbone:  # The masked predictor for images.
    name: patch_transformer  # patch_transformer, vit (pretrained), cnn, resnet18 or resnet50
    width: 0  # of patch_transformer; 0 for 96, or 48 on small data
    layers: 0  # likewise; 0 for 2, or more with `effort`
    pretrained: false  # start a ResNet from its ImageNet weights
    weights: null  # a model's name on the hub, or a folder; null for vit's facebook/dinov2-small
    pretrained_rate: 0.0  # highest rate of pretrained layers; 0 for 1e-5 (vit) or 1e-4
    first_layers: 0  # vit keeps this many; 0 for all
    max_images: 8000  # that a stage trains vit on, counting repeats
    enlarge: 1  # a ResNet sees the masked image this enlarged

rank:  # Each case's features, in order of their attribution to its true class.
  tables: tree_shap  # tree_shap, sampling_shap (on the masked predictor) or random
  images: fast_shap  # fast_shap or random
  max_cases: null  # training cases ranked; null for 4,000 rows or 50,000 images
  fast_shap:
    epochs: 10
    max_updates: 1200
    batch_size: 64
    learning_rate: 0.004
    weight_decay: 0.05

sequences:  # The opening, and stage 1's mask/target steps.
  opening: 3  # most features that every case buys first
  max_steps: 35  # longest training sequence

stage1:  # The decision transformer, and its training on masks that follow the rankings.
  tables:
    epochs: 10
    max_updates: 60
    batch_size: 32
    learning_rate: 0.004
    weight_decay: 0.01
  images:
    epochs: 4
    max_updates: 800
    batch_size: 64
    learning_rate: 0.001
    weight_decay: 0.05
  layers: 1
  heads: 4
  width: 64  # a multiple of heads
  context: 4  # steps that a token attends to, its own included
  window: 0  # train on random windows this long; 0 for whole

stage2:  # Training on the policy's own masks, which are made anew as it learns.
  tables:
    epochs: 10
    max_updates: 120
    batch_size: 32
    learning_rate: 0.004
    weight_decay: 0.01
  images:
    epochs: 8
    max_updates: 4000
    batch_size: 64
    learning_rate: 0.002
    weight_decay: 0.05
  ablation: false  # also train stage 1 as long as both, and on other rankings
  window: 0  # train on random windows this long; 0 for whole

fixed_list:  # The baseline that buys the same features for everyone.
  candidates: 6  # features tried by refitting, at each step
  max_cases: 6000  # training cases that the search uses
  images:
    epochs: 15
    max_updates: 7500
    batch_size: 64
    learning_rate: 0.003
    weight_decay: 0.05

rivals:  # More methods; only gdfs runs on images. exact_tree takes part where its search fits.
  methods: [exact_tree]  # of exact_tree, naive_bayes, gdfs, dime, eddi, aaco, dqn
  exact_tree:
    distribution: empirical  # empirical or naive_bayes: what the tree is optimal for
    prices: auto  # counted, or only bounded; auto counts them where there are penalties
    bins: 3  # ranges that a numeric column is cut into
    smoothing: null  # imaginary cases in each empirical leaf; null regularises by cross-validation
    max_states: 2000000  # a larger search is refused, and left out of evaluation
  width: 128  # units per layer of their networks; more on large tables
  pretraining:  # of their predictors
    epochs: 70
    max_updates: 1750
    batch_size: 256
    learning_rate: 0.003
    weight_decay: 0.01
  gdfs:  # at each of five temperatures
    epochs: 40
    max_updates: 1000
    batch_size: 256
    learning_rate: 0.003
    weight_decay: 0.01
  images:  # of gdfs on images
    epochs: 15
    max_updates: 7500
    batch_size: 64
    learning_rate: 0.003
    weight_decay: 0.05
  dime:  # at each of three exploration rates
    epochs: 50
    max_updates: 1250
    batch_size: 256
    learning_rate: 0.003
    weight_decay: 0.01
  eddi:  # of the partial VAE
    epochs: 150
    max_updates: 3750
    batch_size: 256
    learning_rate: 0.003
    weight_decay: 0.01
  aaco:  # of the oracle's clone
    epochs: 120
    max_updates: 3000
    batch_size: 256
    learning_rate: 0.003
    weight_decay: 0.01
  dqn:  # of the Q-network
    epochs: 120
    max_updates: 3000
    batch_size: 256
    learning_rate: 0.003
    weight_decay: 0.01

refine:  # afa's own learner, for the least loss per money spent.
  tables:
    epochs: 4
    max_updates: 400
    batch_size: 64
    learning_rate: 0.008
    weight_decay: 0.01
  images:
    epochs: 15
    max_updates: 7500
    batch_size: 64
    learning_rate: 0.003
    weight_decay: 0.05
  enabled: true
  effort: 1.0  # tables: multiplies the cases, columns, components and updates used
  max_cases: 60000  # training cases used; more are sampled

student:  # Tables: stage 2's transformer learns to rank as `refined` does, and takes its predictor.
  enabled: true
  tables:
    epochs: 16
    max_updates: 160
    batch_size: 64
    learning_rate: 0.01
    weight_decay: 0.01

evaluate:  # The choice of method and operating point on validation cases, and the test scores.
  confidence: null  # stop once a class is this probable; 1 spends the budget; null picks a level
  quality: null  # AUROC, accuracy or R² to reach; null for ordering everything's
  tolerance: 0.005  # a score this close to ordering everything counts as equal
  draws: 1000  # bootstrap resamples per paired interval
  max_cases: 5000  # sample for choices, priced curves and the shared predictor

budgeted:
  experiments: []  # coins, synthetic; with their data: mushroom, nursery, votes, heart
  seed: 0  # of every simulation
  coins: 10  # coins to choose among
  flips: 40  # the largest budget of flips
  coin_trials: 200  # paired trials for each prior and budget
  synthetic_trials: 3  # generated problems of each kind
  folds: 5  # of the cross-validation on real data
  repeats: 1  # of the whole cross-validation
  purchases: 100  # the learner's budget, in cells at price 1
  case_budget: 3  # features per case, for the classifier on heart
  depth: 10  # purchases that the look-ahead imagines
