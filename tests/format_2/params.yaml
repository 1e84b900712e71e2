suite: fixture
suites: {fixture: [plain, numbers, arrays, bcw, clients]}
studies:
  plain:
    dataset: {name: tables, files: [bank.csv, book.xlsx], id: id, label: y}
    network: {hidden: 6, embedding: 2}
    defenses: [none, late_labels]
  numbers:
    dataset: {name: tables, files: [bank.csv, shop.csv], id: id, label: income, task: regression}
    network: {hidden: 6, embedding: 2}
  arrays:
    dataset: {name: arrays, files: {left: left.npz, right: right.npz}, labels: labels.npz}
    network: {hidden: 4, embedding: 2}
    training: {epochs: 2}
  bcw:
    dataset: bcw
    network: {hidden: 4}
    attacks: [none, random]
    attackers: [A]
    defenses: [audit, label_privacy]
    training: {epochs: 3}
  clients:
    kind: personalized
    dataset: digits
    clients: 3
    network: {name: mlp, hidden: 4}
    methods: [pfeddef]
    refresh: 1
    training: {rounds: 2}
    threats: []
