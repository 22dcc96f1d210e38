# The pipeline: a matrix over the data sets and seeds in params.yaml.
#
# `prepare` writes data/.inputs: per stage, its settings and the hashes of the code that it imports,
# and per data set, the hashes of your files. That is how DVC notices a change to any of them.
# `evaluate` leaves a receipt per cell in data/.receipts, which lets `report` and `track` depend
# on the whole matrix.
params:
  - params.yaml

stages:
  prepare:
    cmd: exec sh stage.sh prepare
    always_changed: true
    outs:
      - data/.inputs

  ingest:
    matrix: &cells
      dataset: ${datasets}
      seed: ${seeds}
    cmd: exec sh stage.sh ingest '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/ingest.json
      - data/.inputs/datasets/${item.dataset}.json
    params:
      - datasets.${item.dataset}
    outs:
      - data/${item.dataset}/seed-${item.seed}/dataset

  classifier:
    matrix: *cells
    cmd: exec sh stage.sh classifier '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/classifier.json
      - data/${item.dataset}/seed-${item.seed}/dataset
    params:
      - device
      - effort
      - classifier
    outs:
      - data/${item.dataset}/seed-${item.seed}/classifier

  rank:
    matrix: *cells
    cmd: exec sh stage.sh rank '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/rank.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
    params:
      - device
      - effort
      - rank
    outs:
      - data/${item.dataset}/seed-${item.seed}/rankings.parquet
      - data/${item.dataset}/seed-${item.seed}/rankings_history.json

  sequences:
    matrix: *cells
    cmd: exec sh stage.sh sequences '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/sequences.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
      - data/${item.dataset}/seed-${item.seed}/rankings.parquet
    params:
      - device
      - effort
      - sequences
    outs:
      - data/${item.dataset}/seed-${item.seed}/sequences

  stage1:
    matrix: *cells
    cmd: exec sh stage.sh stage1 '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/stage1.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
      - data/${item.dataset}/seed-${item.seed}/sequences
    params:
      - device
      - effort
      - stage1
    outs:
      - data/${item.dataset}/seed-${item.seed}/stage1

  stage2:
    matrix: *cells
    cmd: exec sh stage.sh stage2 '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/stage2.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
      - data/${item.dataset}/seed-${item.seed}/rankings.parquet
      - data/${item.dataset}/seed-${item.seed}/sequences
      - data/${item.dataset}/seed-${item.seed}/stage1
    params:
      - device
      - effort
      - stage2
    outs:
      - data/${item.dataset}/seed-${item.seed}/stage2

  fixed_list:
    matrix: *cells
    cmd: exec sh stage.sh fixed_list '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/fixed_list.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
    params:
      - device
      - effort
      - fixed_list
    outs:
      - data/${item.dataset}/seed-${item.seed}/fixed_list

  rivals:
    matrix: *cells
    cmd: exec sh stage.sh rivals '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/rivals.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
    params:
      - device
      - effort
      - rivals
    outs:
      - data/${item.dataset}/seed-${item.seed}/rivals

  refine:
    matrix: *cells
    cmd: exec sh stage.sh refine '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/refine.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
      - data/${item.dataset}/seed-${item.seed}/fixed_list
    params:
      - device
      - effort
      - refine
    outs:
      - data/${item.dataset}/seed-${item.seed}/refine

  student:
    matrix: *cells
    cmd: exec sh stage.sh student '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/student.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/stage2
      - data/${item.dataset}/seed-${item.seed}/refine
    params:
      - device
      - effort
      - student
    outs:
      - data/${item.dataset}/seed-${item.seed}/student

  select:
    matrix: *cells
    cmd: exec sh stage.sh select '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/select.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
      - data/${item.dataset}/seed-${item.seed}/rankings.parquet
      - data/${item.dataset}/seed-${item.seed}/sequences
      - data/${item.dataset}/seed-${item.seed}/stage1
      - data/${item.dataset}/seed-${item.seed}/stage2
      - data/${item.dataset}/seed-${item.seed}/fixed_list
      - data/${item.dataset}/seed-${item.seed}/rivals
      - data/${item.dataset}/seed-${item.seed}/refine
      - data/${item.dataset}/seed-${item.seed}/student
    params:
      - device
    outs:
      - data/${item.dataset}/seed-${item.seed}/policy
      - data/${item.dataset}/seed-${item.seed}/cross_fitted
      - data/${item.dataset}/seed-${item.seed}/selection

  evaluate:
    matrix: *cells
    cmd: exec sh stage.sh evaluate '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/evaluate.json
      - data/${item.dataset}/seed-${item.seed}/dataset
      - data/${item.dataset}/seed-${item.seed}/classifier
      - data/${item.dataset}/seed-${item.seed}/rankings.parquet
      - data/${item.dataset}/seed-${item.seed}/sequences
      - data/${item.dataset}/seed-${item.seed}/selection
      - data/${item.dataset}/seed-${item.seed}/policy
    params:
      - device
      - evaluate
    outs:
      - data/${item.dataset}/seed-${item.seed}/traces.parquet
      - data/${item.dataset}/seed-${item.seed}/evaluation.json
      - data/.receipts/${item.dataset}-${item.seed}.json
    metrics:
      - data/${item.dataset}/seed-${item.seed}/metrics.json
    plots:
      - data/${item.dataset}/seed-${item.seed}/curves.csv:
          template: curves
          x: budget
          y: score

  budgeted:
    matrix:
      experiment: ${budgeted.experiments}
    cmd: exec sh stage.sh budgeted '${item.experiment}'
    deps:
      - data/.inputs/budgeted.json
    params:
      - budgeted
    outs:
      - data/budgeted/${item.experiment}.parquet

  report:
    cmd: exec sh stage.sh report
    deps:
      - data/.inputs/report.json
      - data/.receipts
      - data/budgeted
    params:
      - seeds
      - datasets
    outs:
      - data/report.html

  track:
    cmd: exec sh stage.sh track
    deps:
      - data/.inputs/track.json
      - data/.receipts
      - data/budgeted
      - data/report.html
    outs:
      # Never restored from the cache: it says that this machine's MLflow is up to date.
      - data/.tracked:
          cache: false
