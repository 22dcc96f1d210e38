# The poster's BloodMNIST, on a small CNN. It needs a GPU.
# The authors show an image three times in each of their 200 + 16 epochs: 600 + 48 of ours.
seeds: [0, 1, 2]
datasets:
  bloodmnist: {preset: bloodmnist}

classifier:
  backbone: {name: cnn}
  images: {epochs: 100, max_updates: 1000000, batch_size: 512, learning_rate: 0.001, weight_decay: 0}
rank:
  fast_shap: {epochs: 100, max_updates: 30000, batch_size: 64, learning_rate: 0.001, weight_decay: 0}
stage1:
  layers: 3
  width: 128
  window: 4
  images: {epochs: 600, max_updates: 1000000, batch_size: 384, learning_rate: 0.001, weight_decay: 0}
stage2:
  ablation: true
  window: 4
  images: {epochs: 48, max_updates: 1000000, batch_size: 384, learning_rate: 0.001, weight_decay: 0}
fixed_list:
  images: {epochs: 200, max_updates: 30000, batch_size: 64, learning_rate: 0.001, weight_decay: 0}
refine:
  images: {epochs: 200, max_updates: 30000, batch_size: 64, learning_rate: 0.001, weight_decay: 0}

# dvc.yaml names these, and empty ones take their defaults.
device:
effort:
sequences:
rivals:
student:
evaluate:
budgeted:
  experiments: []
