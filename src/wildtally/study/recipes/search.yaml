# What a search varies unless the study says otherwise, for each network.
# The study's own value joins each list of choices.

# Hoekendijk et al. 2021 compared ResNets, losses, rates and batch sizes.
summed_map: &regressor
  model.encoder: &encoders
    - resnet18.tv_in1k
    - resnet34.tv_in1k
    - resnet50.tv_in1k
    - mobilenetv4_conv_small.e2400_r224_in1k
    - vit_small_patch14_dinov2.lvd142m
  training.loss: [huber, mse]
  training.learning_rate: {low: 0.0001, high: 0.003, log: true}
  training.batch_size: [8, 16, 32, 64]

pooled:
  <<: *regressor
  # Pruning may be over before the frozen stage is, so that stage's rate must vary too.
  training.frozen_learning_rate: {low: 0.0003, high: 0.03, log: true}

# Bowler et al. 2020 compared focal losses and sets of training labels.
light_unet: &detector
  model.encoder: *encoders
  training.focal_gamma: {low: 0, high: 3}
  training.focal_alpha: {low: 0.25, high: 0.9}
  training.labels: [majority, union, intersection, mixed, soft]
  training.learning_rate: {low: 0.0002, high: 0.005, log: true}
  training.batch_size: [8, 16, 32]

fast_unet:
  <<: *detector
  model.encoder: [plain, mobilenetv4_conv_small.e2400_r224_in1k]
  training.learning_rate: {low: 0.001, high: 0.02, log: true}

token_head:
  <<: *detector
  model.encoder: [vit_small_patch14_dinov2.lvd142m]

vgg_unet:
  <<: *detector
  model.encoder: [vgg11.tv_in1k, vgg16.tv_in1k, vgg19.tv_in1k]
  training.learning_rate: {low: 0.00002, high: 0.0005, log: true}
  training.batch_size: [2, 4, 8]
