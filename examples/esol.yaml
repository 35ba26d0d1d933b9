# Water solubility, with the default GINE. The data is ESOL (Delaney, 2004) from MoleculeNet: a CSV of SMILES.
task: graph
data:
  path: data/esol.csv.gz
  targets: log_solubility  # In MoleculeNet's own file: measured log solubility in mols per litre
  split: scaffold
model: {name: gine}
