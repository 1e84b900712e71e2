# Every setting is described in docs/settings.md. `fedsiege plan` checks this file and lists the cells.

suite: offline  # the suite that `all` builds

suites:
  # Every BCW cell of CC-VFed, and a small image study. Minutes on two cores, with no download.
  offline: [bcw_2_parties, bcw_3_parties, digits]
  # Every cell of CC-VFed at the paper's scale. Needs a GPU.
  paper: [bcw_2_parties, bcw_3_parties, cifar10_2_parties, cifar10_3_parties]
  # The conditions of Table 4, reduced to about half an hour on two cores.
  cifar_cpu: [cifar10_reduced]
  # A check that the installation works.
  smoke: [smoke]

# A copy that you already have, as an archive or a folder. With null, the official one is downloaded.
paths:
  cifar10: null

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

  smoke:
    kind: vertical
    dataset: bcw
    attacks: [none, sign_flip]
    defenses: [none, cc_vfed]
    training: {epochs: 3}
    seeds: 2
