# The first steps of the `paper` suite's CIFAR-10 studies, with their real data and networks.
# It shows that they run on a machine, and how fast. Its scores mean nothing.
#   fedsiege run examples/scale_check.yaml --out out
suite: check
suites:
  check: [one_epoch, two_rounds]
paths:
  cifar10: null
studies:
  one_epoch:
    kind: vertical
    dataset: cifar10
    attacks: [{name: sign_flip, c: 0.1}]
    attackers: [B]
    defenses: [none, {name: cc_vfed, threshold: null, history: false}]
    training: {epochs: 1, clean_epochs: 0}
  two_rounds:  # one clean, and one with adversarial images
    kind: personalized
    dataset: cifar10
    preset: poster
    network: mobilenet_v2
    methods: [pfeddef]
    training: {rounds: 2}
    refresh: 1
    attack: {samples: 4}
    threats: []
