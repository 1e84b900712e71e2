suite: fixture
suites: {fixture: [own, bcw, clients]}
studies:
  own:
    dataset: {name: tables, files: [bank.csv, shop.csv], id: customer_id, label: defaulted}
    attacks: [none, sign_flip]
    attackers: [shop]
    defenses: [none, cc_vfed, audit]
    training: {epochs: 3}
  bcw: {dataset: bcw, attacks: [random], attackers: [A], training: {epochs: 2}}
  clients:
    kind: personalized
    dataset: digits
    clients: 3
    network: {name: mlp, hidden: 4}
    methods: [pfeddef]
    refresh: 1
    training: {rounds: 2}
    threats: []
