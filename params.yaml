# Every setting is described in docs/settings.md. `fedsiege plan` checks this file and lists the cells.

suite: offline  # the suite that `all` builds

suites:
  # Every BCW cell of CC-VFed, a small leaderboard, and both papers on digits. Minutes on two cores,
  # with no download.
  offline: [bcw_2_parties, bcw_3_parties, bcw_small_leaderboard, digits, pfeddef_digits]
  # The 142 BCW cells alone.
  bcw: [bcw_2_parties, bcw_3_parties]
  # Tables 6 to 9 again, with each other reading of section 4.1 in turn.
  readings: [bcw_readings]
  # Every defense against every attack. scripts/public_tables.py writes mfeat and credit to data/.
  leaderboard:
    - bcw_leaderboard
    - bcw_collusion
    - bcw_sweep
    - mfeat_leaderboard
    - credit_leaderboard
    - digits_leaderboard
  leaderboard_cifar: [cifar10_leaderboard]
  # Both papers at their own scale. Needs a GPU, and a copy of CelebA under `paths`.
  paper:
    [bcw_2_parties, bcw_3_parties, cifar10_2_parties, cifar10_3_parties, pfeddef_cifar10, pfeddef_celeba]
  # The 284 cells of CC-VFed alone.
  paper_cc_vfed: [bcw_2_parties, bcw_3_parties, cifar10_2_parties, cifar10_3_parties]
  # CC-VFed's own networks and all images, over 12 epochs in place of 100: seven runs, and all of
  # Table 4.
  cifar_short: [cifar10_short, cifar10_short_audit]
  cifar_short_table_4: [cifar10_short_table_4]
  # pFedDef with a pretrained MobileNetV2, reduced to about three core-hours, and three controls.
  pfeddef_pretrained:
    [pfeddef_pretrained, scratch_surrogate, scratch_victims, scratch_both]
  # Each paper's CIFAR-10 experiment, reduced to between half an hour and an hour on two cores.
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

  bcw_readings:
    kind: vertical
    dataset: bcw
    attacks: *paper_attacks
    defenses:
      - none
      - &both {name: cc_vfed, threshold: 0, history: true}
      - &history {name: cc_vfed, threshold: null, history: true}
      - &threshold {name: cc_vfed, threshold: 0, history: false}
      - &neither {name: cc_vfed, threshold: null, history: false}
      - {<<: *both, contribution_mode: train}
      - {<<: *history, contribution_mode: train}
      - {<<: *threshold, contribution_mode: train}
      - {<<: *neither, contribution_mode: train}
      - {<<: *both, contribution_output: log_softmax}
      - {<<: *history, contribution_output: log_softmax}
      - {<<: *threshold, contribution_output: log_softmax}
      - {<<: *neither, contribution_output: log_softmax}
      - {<<: *both, prediction_mode: eval}
      - {<<: *history, prediction_mode: eval}
      - {<<: *threshold, prediction_mode: eval}
      - {<<: *neither, prediction_mode: eval}
      - {<<: *both, ties: first}
      - {<<: *history, ties: first}
      - {<<: *threshold, ties: first}
      - {<<: *neither, ties: first}
      - {<<: *both, step1_updates_weights: true}
      - {<<: *history, step1_updates_weights: true}
      - {<<: *threshold, step1_updates_weights: true}
      - {<<: *neither, step1_updates_weights: true}
      - {<<: *both, step1_updates_statistics: false}
      - {<<: *history, step1_updates_statistics: false}
      - {<<: *threshold, step1_updates_statistics: false}
      - {<<: *neither, step1_updates_statistics: false}
      - {<<: *both, start: first_epoch}
      - {<<: *history, start: first_epoch}
      - {<<: *threshold, start: first_epoch}
      - {<<: *neither, start: first_epoch}
      - {<<: *both, history_counts: rows}
      - {<<: *history, history_counts: rows}
      - {<<: *both, quiet_batch: history}
      - {<<: *history, quiet_batch: history}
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

  cifar10_short: &short
    kind: vertical
    dataset: cifar10
    network: {name: resnet, compiled: true}
    attacks: [none, random, {name: sign_flip, c: 0.1}]
    attackers: [B]
    defenses: *image_defenses
    # bfloat16 is slow on a CPU without AMX or AVX-512 BF16. There, write float32, which uses the
    # compiled kernels.
    training: {epochs: 12, milestones: [8, 11], precision: bfloat16}

  cifar10_short_audit:
    <<: *short
    attacks: [{name: sign_flip, c: 0.1}]
    defenses: [audit]

  cifar10_short_table_4:
    <<: *short
    attacks: *paper_attacks
    attackers: [A, B]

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

  bcw_small_leaderboard:
    kind: vertical
    dataset: bcw
    parties: 3
    attacks: [none, {name: sign_flip, c: 0.1}, sleeper, drift, cluster_swap, ambush]
    attackers: [C]
    defenses: &every_defense
      [none, oracle, alone, random_flags, cc_vfed, party_dropout, autoencoder, median_vote, audit]
    seeds: 8

  bcw_leaderboard:
    kind: vertical
    dataset: bcw
    parties: [2, 3]
    attacks:
      - none
      - random
      - permutation
      - sign_flip
      - {name: sign_flip, c: 0.1}
      - {name: sign_flip, c: 0.1, start_epoch: 0}
      - sleeper
      - drift
      - partial_flip
      - cluster_swap
      - bursts
      - {name: two_faced, start_epoch: 0}  # a later start would show in audit's row memory
      - {name: two_faced, start_epoch: 0, recognizes: requested_rows}
      - ambush
      - {name: ambush, share: 0.3, disguise: true}
      - gaussian_output
      - same_value
      - output_flip
    defenses: *every_defense
    seeds: 20

  bcw_collusion:
    kind: vertical
    dataset: bcw
    parties: 3
    attacks: &input_attacks
      - none
      - random
      - permutation
      - sign_flip
      - {name: sign_flip, c: 0.1}
      - {name: sign_flip, c: 0.1, start_epoch: 0}
      - sleeper
      - drift
      - partial_flip
      - cluster_swap
      - bursts
    attackers: [[A, B], [A, C], [B, C]]
    defenses: [none, oracle, cc_vfed, party_dropout, median_vote, audit]
    seeds: 20

  bcw_sweep:
    kind: vertical
    dataset: bcw
    attacks:
      - none
      - {name: sign_flip, c: 0.01}
      - {name: sign_flip, c: 0.03}
      - {name: sign_flip, c: 0.1}
      - {name: sign_flip, c: 0.3}
      - sign_flip
      - {name: sign_flip, c: 3}
      - {name: sign_flip, c: 10}
    defenses: [none, oracle, cc_vfed, audit]
    seeds: 20

  mfeat_leaderboard:
    kind: vertical
    dataset:
      name: tables
      files:
        fou: data/mfeat/fou.csv
        fac: data/mfeat/fac.csv
        kar: data/mfeat/kar.csv
        pix: data/mfeat/pix.csv
        zer: data/mfeat/zer.csv
        mor: data/mfeat/mor.csv
      id: id
      label: digit
      label_file: data/mfeat/labels.csv
    attacks: *input_attacks
    attackers: [fac, [fac, pix]]
    defenses: *every_defense
    seeds: 5

  credit_leaderboard:
    kind: vertical
    dataset:
      name: tables
      files:
        profile: data/credit/profile.csv
        repayment: data/credit/repayment.csv
        bills: data/credit/bills.csv
        payments: data/credit/payments.csv
      id: customer_id
      label: defaulted
    score: auc
    attacks: *input_attacks
    attackers: [repayment, bills]  # the party that tells most, and one that tells little
    defenses: *every_defense
    seeds: 5

  digits_leaderboard:
    kind: vertical
    dataset: digits
    parties: 3
    attacks: *input_attacks
    attackers: [B]  # the center strip, which tells most
    defenses: [none, oracle, {name: cc_vfed, threshold: null, history: false}, audit]
    compute: {runs_per_job: 25}  # so that starting a worker is a small part of each job
    seeds: 5

  cifar10_leaderboard:
    kind: vertical
    dataset: {name: cifar10, train_rows: 5000, test_rows: 2000}
    parties: 3
    network: {name: resnet, blocks: 1}
    attacks: [none, random, sign_flip, {name: sign_flip, c: 0.1}, sleeper]
    attackers: [B]
    defenses:
      - none
      - oracle
      - {name: random_flags, threshold: null, history: false}
      - {name: cc_vfed, threshold: null, history: false}
      - audit
    training: {epochs: 8, clean_epochs: 2, milestones: [6]}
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

  pfeddef_pretrained: &pretrained
    kind: personalized
    dataset: cifar10
    preset: poster
    clients: 8
    split: {rows: 4000, outside_rows: 4000, outsiders: 8, min_rows: 100}
    network: &imagenet {name: mobilenet_v2, hub: timm/mobilenetv2_100.ra_in1k, fast_kernels: true}
    training: {rounds: 16, batch_size: 32}
    refresh: 4
    attack: {samples: 32}
    methods: [fedavg, fedem, fat, pfeddef]
    threats: [external, insider]
    seeds: 3
    compute: {checkpoint_seconds: 120}

  # Does the external attack need weights in common with its victims? These start one side, or
  # both, from random weights.
  scratch_surrogate: &control
    <<: *pretrained
    surrogate: &random_start {name: mobilenet_v2, pretrained: false, fast_kernels: true}
    methods: [fedavg]
    threats: [external]

  scratch_victims:
    <<: *control
    network: *random_start
    surrogate: *imagenet

  scratch_both:
    <<: *control
    network: *random_start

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
