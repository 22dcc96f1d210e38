# The poster's Imagenette, on a pretrained ResNet-50. It needs a GPU.
# The batches are cut to fit 8 GB: the authors' are 128 in pretraining and 96 in the stages.
# The authors show an image three times in each of their 200 + 16 epochs: 600 + 48 of ours.
seeds: [0, 1, 2]
datasets:
  imagenette: {preset: imagenette}

classifier:
  backbone: {name: resnet50, pretrained: true, pretrained_rate: 0.0005}
  images: {epochs: 100, max_updates: 1000000, batch_size: 24, learning_rate: 0.0005, weight_decay: 0}
rank:
  fast_shap: {epochs: 100, max_updates: 50000, batch_size: 12, learning_rate: 0.0005, weight_decay: 0}
stage1:
  layers: 3
  width: 512
  window: 4
  images: {epochs: 600, max_updates: 1000000, batch_size: 12, learning_rate: 0.0005, weight_decay: 0}
stage2:
  ablation: true
  window: 4
  images: {epochs: 48, max_updates: 1000000, batch_size: 12, learning_rate: 0.00001, weight_decay: 0}
fixed_list:
  images: {epochs: 200, max_updates: 50000, batch_size: 12, learning_rate: 0.0005, weight_decay: 0}
refine:
  images: {epochs: 200, max_updates: 50000, batch_size: 12, learning_rate: 0.0005, weight_decay: 0}

# dvc.yaml names these, and empty ones take their defaults.
device:
effort:
sequences:
rivals:
student:
evaluate:
budgeted:
  experiments: []
