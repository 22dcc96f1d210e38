# The poster's CIFAR, on a ResNet-18 with a 3 × 3 stem of stride 1. It needs a GPU.
# On CIFAR-100 the authors halve the learning rates.
# The authors show an image three times in each of their 200 + 16 epochs: 600 + 48 of ours.
seeds: [0, 1, 2]
datasets:
  cifar10: {preset: cifar10}
  cifar100: {preset: cifar100}

classifier:
  backbone: {name: resnet18}
  images: {epochs: 100, max_updates: 1000000, batch_size: 128, learning_rate: 0.001, weight_decay: 0}
rank:
  fast_shap: {epochs: 100, max_updates: 100000, batch_size: 64, learning_rate: 0.001, weight_decay: 0}
stage1:
  layers: 3
  width: 512
  window: 4
  images: {epochs: 600, max_updates: 1000000, batch_size: 96, learning_rate: 0.001, weight_decay: 0}
stage2:
  ablation: true
  window: 4
  images: {epochs: 48, max_updates: 1000000, batch_size: 96, learning_rate: 0.001, weight_decay: 0}
fixed_list:
  images: {epochs: 200, max_updates: 100000, batch_size: 64, learning_rate: 0.001, weight_decay: 0}
refine:
  images: {epochs: 200, max_updates: 100000, batch_size: 64, learning_rate: 0.001, weight_decay: 0}

# dvc.yaml names these, and empty ones take their defaults.
device:
effort:
sequences:
rivals:
student:
evaluate:
budgeted:
  experiments: []
