default: &default
  split: {test: proportional, blocks: true}
  model: {network: light_unet, encoder: auto}
  training: &training
    batch_size: 16
    optimizer: muon
    learning_rate: 0.003
    schedule: one_cycle
    weight_decay: 0.01
    loss: focal
    density: true
    distil: true
    augmentation: {flips: all, lighting: 0.2, scale: 0.3}

fast:
  <<: *default
  model: {network: fast_unet, encoder: plain}
  training:
    <<: *training
    learning_rate: 0.01
    distil: false

# Bowler et al. 2020
paper:
  split: {test: proportional, blocks: true}
  model: {network: vgg_unet, encoder: vgg16.tv_in1k, scale: 1}
  training:
    epochs: 10
    batch_size: 4
    learning_rate: 0.0001
    schedule: step
    weight_decay: 0
    loss: focal
    target: square
    crop_px: 412
    tiles_per_site: {size_px: 500, land: 500, sea: 250}
    augmentation: {flips: all}
