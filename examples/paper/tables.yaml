# The poster's five tables, with the authors' schedule and their sizes for Spambase, CTGS and CKD.
# Their classifier.width and stage1.width are 1024 and 512 for METABRIC, and 128 and 64 for CPS.
seeds: [0, 1, 2, 3, 4]
datasets:
  spambase: {preset: spambase}
  metabric: {preset: metabric}
  cirrhosis: {preset: cirrhosis}  # CPS
  actg175: {preset: actg175}  # CTGS
  ckd: {preset: ckd}

classifier:
  width: 512
stage1:
  layers: 3
  width: 128
  window: 4
  tables: {epochs: 200, max_updates: 1000000, batch_size: 128, learning_rate: 0.001}
stage2:
  ablation: true
  window: 4
  tables: {epochs: 16, max_updates: 1000000, batch_size: 128, learning_rate: 0.001}

# dvc.yaml names these, and empty ones take their defaults.
device:
effort:
rank:
sequences:
fixed_list:
rivals:
refine:
student:
evaluate:
budgeted:
  experiments: []
