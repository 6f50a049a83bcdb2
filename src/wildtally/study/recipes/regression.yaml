default: &default
  split: {test: equal, blocks: false}
  model: {network: summed_map, encoder: resnet18.tv_in1k}
  training:
    batch_size: 16
    least_steps: 10
    optimizer: muon
    learning_rate: 0.001
    schedule: one_cycle
    weight_decay: 0.01
    frozen_stem: auto
    loss: scaled_huber
    correct_total: true
    occupied_share: 0.3
    augmentation: {flips: all, lighting: 0.2, scale: 0.3}

fast:
  <<: *default
  model: {network: summed_map, encoder: resnet18.tv_in1k, input_factor: 0.625}

# Hoekendijk et al. 2021.
paper:
  split: {test: equal, blocks: false}
  model: {network: pooled, encoder: resnet18.tv_in1k}
  training:
    batch_size: 32
    frozen_epochs: 50
    frozen_learning_rate: find
    epochs: 50
    learning_rate: find
    rate_spread: 100
    schedule: one_cycle
    weight_decay: 0.01
    loss: huber
    augmentation: {flips: horizontal, lighting: 0.2, warp: 0.2, zoom: 0.05}
