# Every setting is described in docs/settings.md. `fedsiege plan` checks this file and lists the cells.

suite: offline  # the suite that `all` builds

suites:
  # Every BCW cell of CC-VFed, and both papers on digits. Minutes on two cores, with no download.
  offline: [bcw_2_parties, bcw_3_parties, digits, pfeddef_digits]
  # Both papers at their own scale. Needs a GPU, and a copy of CelebA under `paths`.
  paper:
    [bcw_2_parties, bcw_3_parties, cifar10_2_parties, cifar10_3_parties, pfeddef_cifar10, pfeddef_celeba]
  # The 284 cells of CC-VFed alone.
  paper_cc_vfed: [bcw_2_parties, bcw_3_parties, cifar10_2_parties, cifar10_3_parties]
  # Each paper's CIFAR-10 experiment, reduced to about half an hour on two cores.
  cifar_cpu: [cifar10_reduced]
  pfeddef_cpu: [pfeddef_reduced]
  # A check that the installation works.
  smoke: [smoke]

# Copies that you already have. With null, CIFAR-10 is downloaded; CelebA never is.
paths:
  cifar10: null
  celeba: null

studies:
  bcw_2_parties:
    kind: vertical
    dataset: bcw
    parties: 2
    activation: [elu, relu]  # a list is an axis of the grid
    attacks: &paper_attacks
      - none
      - random
      - permutation
      - sign_flip
      - {name: sign_flip, c: 0.1}
    attackers: [A, B]
    defenses: &all_variants
      - none
      - {name: cc_vfed, threshold: 0, history: true}
      - {name: cc_vfed, threshold: null, history: true}
      - {name: cc_vfed, threshold: 0, history: false}
      - {name: cc_vfed, threshold: null, history: false}
    seeds: 20  # a defended run either recovers or collapses, so few seeds mislead

  bcw_3_parties:
    kind: vertical
    dataset: bcw
    parties: 3
    activation: [elu, relu]
    attacks: *paper_attacks
    attackers: [A, B, C]
    defenses: [none, cc_vfed]
    seeds: 20

  cifar10_2_parties:
    kind: vertical
    dataset: cifar10
    parties: 2
    activation: [elu, relu]
    attacks: *paper_attacks
    defenses: *all_variants
    seeds: 3

  cifar10_3_parties:
    kind: vertical
    dataset: cifar10
    parties: 3
    activation: [elu, relu]
    attacks: *paper_attacks
    defenses: &image_defenses  # the variant that the paper prefers for images
      - none
      - {name: cc_vfed, threshold: null, history: false}
    seeds: 3

  cifar10_reduced:
    kind: vertical
    dataset: {name: cifar10, train_rows: 10000}
    network: {name: resnet, blocks: 1}
    attacks: *paper_attacks
    defenses: *image_defenses
    training: {epochs: 10, clean_epochs: 2, milestones: [6, 9]}
    seeds: 2

  digits:
    kind: vertical
    dataset: digits
    attacks: [none, random, {name: sign_flip, c: 0.1}]
    attackers: [B]
    defenses: *image_defenses
    seeds: 2

  pfeddef_cifar10: &poster
    kind: personalized
    dataset: cifar10
    preset: poster
    methods:
      - local
      - fedavg
      - fedem
      - local_adv
      - fat
      - pfeddef
      - &poster_table_2
        name: pfeddef
        label: no propagation
        share: 0.15
        resources: {rich: 0.7, poor: 0.001, probability: 0.2}
        propagation: none
      - {<<: *poster_table_2, label: greedy propagation, propagation: greedy}
    seeds: 3
    compute: {checkpoint_seconds: 300}  # a checkpoint of FedEM takes over 1 GB

  pfeddef_celeba:
    <<: *poster
    dataset: celeba

  pfeddef_reduced:
    kind: personalized
    dataset: cifar10
    clients: 20
    split: {rows: 7500, outside_rows: 3000, outsiders: 8, min_rows: 40}
    network: cnn
    training: {rounds: 40, batch_size: 32}
    refresh: 5
    training_attack: {steps: 5, step_size: 0.01}
    attack: {restarts: 1, losses: [cross_entropy]}  # a quarter of the strict preset's cost
    methods:
      - local
      - fedavg
      - fedem
      - local_adv
      - fat
      - pfeddef
      - &reduced_table_2
        name: pfeddef
        label: no propagation
        share: 0.15
        resources: {rich: 0.7, count: 4}
        propagation: none
      - {<<: *reduced_table_2, label: greedy propagation, propagation: greedy}
    seeds: 3

  pfeddef_digits:
    kind: personalized
    dataset: digits
    methods:
      - local
      - fedavg
      - fedem
      - local_adv
      - fat
      - pfeddef
      - &digits_table_2
        name: pfeddef
        label: no propagation
        share: 0.15
        resources: {rich: 0.7, count: 2}
        propagation: none
      - {<<: *digits_table_2, label: greedy propagation, propagation: greedy}
      - {<<: *digits_table_2, label: exact propagation, propagation: exact}
    seeds: 3

  smoke:
    kind: vertical
    dataset: bcw
    attacks: [none, sign_flip]
    defenses: [none, cc_vfed]
    training: {epochs: 3}
    seeds: 2
