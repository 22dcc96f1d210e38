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

{% for stage in stages %}
  {{ stage.name }}:
    matrix: *cells
    cmd: exec sh stage.sh {{ stage.name }} '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/{{ stage.name }}.json
{% for path in ["dataset"] + stage.deps %}
      - data/${item.dataset}/seed-${item.seed}/{{ path }}
{% endfor %}
    params:
      - device
{% if not loop.last %}
      - effort
      - {{ stage.name }}
    outs:
{% for path in stage.outs %}
      - data/${item.dataset}/seed-${item.seed}/{{ path }}
{% endfor %}

{% endif %}
{% endfor %}
    outs:
      - data/${item.dataset}/seed-${item.seed}/policy
      - data/${item.dataset}/seed-${item.seed}/cross_fitted
      - data/${item.dataset}/seed-${item.seed}/selection

  evaluate:
    matrix: *cells
    cmd: exec sh stage.sh evaluate '${item.dataset}' '${item.seed}'
    deps:
      - data/.inputs/evaluate.json
{% for path in ["dataset", "classifier", "rankings.parquet", "sequences", "selection", "policy"] %}
      - data/${item.dataset}/seed-${item.seed}/{{ path }}
{% endfor %}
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
