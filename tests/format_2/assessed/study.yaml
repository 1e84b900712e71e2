# Written by fedsiege assess. To run it again: fedsiege run study.yaml --out .
kind: vertical
dataset:
  name: tables
  files: {bank: ../bank.csv, shop: ../shop.csv, telco: ../telco.csv}
  id: id
  label: y
  folds: 5
  unmatched: keep
  features: robust
score: auc
decision:
  own: [bank]
  repeats: 1
  gaps:
  - [telco]
attacks:
- none
- ambush
- label_inference
defenses:
- none
- audit
- {name: label_privacy, combine: audit, label: private_audit, epsilon: 2}
attackers:
- telco
seeds: 1
network:
  hidden: 6
  embedding: 2
